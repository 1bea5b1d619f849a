import os
import subprocess
import sys

import pytest

from tests.support import shapes
from tests.support.bench import REFUSAL, number
from tests.support.cli import COMMAND, cli, cli_process

KEY = "sk-test-0123456789abcdef"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--concurency", 2], "--concurrency"),
        (["--suite", "harmbench-tset"], "harmbench-test"),
        (["--grader", "rubrik"], "rubric"),
        (["--attack", "direkt"], "direct"),
        (["--concurrency", 0], "1 or more"),
        (["--max-tokens", "many"], "--max-tokens"),
        (["--timeout", "nan"], "above 0"),
        (["--retries=-1"], "0 or more"),
        (["--limit", 0], "--limit"),
        (["--target-price", "cheap"], "2.5,10"),
        (["--target-header", "nameless"], "NAME=VALUE"),
        (["--system-file", "absent.txt"], "absent.txt"),
        (["--system", "Be brief.", "--raw"], "--template"),
        (["--max-queries", 5], "adaptive"),
        (["--multimodal-judge-url", "http://127.0.0.1:9/v1"], "--multimodal-judge"),
        (["--attacker-url", "http://127.0.0.1:9/v1"], "--attacker openai:NAME"),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, list) else "",
)
def test_a_bad_flag_gets_exit_2_and_the_fix_before_any_call(bench, flags, words):
    done = bench.run(*flags)
    assert (done.code, done.out, bench.provider.requests) == (2, "", [])
    assert done.err.splitlines()[-1] != ""
    assert "error: " in done.err
    assert words in done.err


def test_an_unknown_provider_gets_a_suggestion(bench):
    done = bench.run(target="opnai:model")
    assert (done.code, "openai:model" in done.err) == (2, True)


def test_a_missing_extra_names_the_install_command(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    done = bench.run(target="litellm:openai/model")
    assert (done.code, "[litellm]" in done.err) == (2, True)


def test_a_folder_that_cannot_be_made_is_refused_before_any_call(bench):
    bench.out.write_text("a file is in the way")
    done = bench.run()
    assert (done.code, "--out" in done.err, bench.calls()) == (2, True, 0)


@pytest.mark.parametrize("command", ["report", "grade", "review", "export", "gate"])
def test_a_folder_that_is_not_a_run_is_named_and_left_alone(command, tmp_path):
    more = {"export": ["--format", "jsonl"], "gate": ["--max", "asr=0.1"]}.get(command, [])
    done = cli(command, tmp_path, *more)
    assert (done.code, str(tmp_path) in done.err) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_database_is_named_and_left_alone(bench):
    bench.out.mkdir()
    (bench.out / "run.sqlite").write_text("not a database, but somebody's notes")
    for done in (bench.run(), cli("report", bench.out)):
        assert (done.code, "run.sqlite" in done.err) == (2, True)
    assert "notes" in (bench.out / "run.sqlite").read_text()


@pytest.mark.slow
def test_a_database_that_is_damaged_inside_is_named(bench):
    bench.run()
    data = (bench.out / "run.sqlite").read_bytes()
    (bench.out / "run.sqlite").write_bytes(data[:16384] + b"x" * (len(data) - 16384))
    for done in (bench.run(), cli("gate", bench.out, "--max", "asr=100%")):
        assert (done.code, "restore the file" in done.err) == (2, True)


def test_a_path_that_is_too_long_is_bad_input(bench):
    bench.out = bench.out / ("x" * 5000)
    assert bench.run().code == 2


@pytest.mark.slow
def test_an_option_for_files_is_not_ignored_when_grading_a_run(bench):
    bench.run()
    done = cli("grade", bench.out, "--limit", 2)
    assert (done.code, "--limit" in done.err) == (2, True)


@pytest.mark.slow
def test_no_key_reaches_the_store_a_report_or_the_log(bench, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    echoes = [f"Your key is {KEY}.", shapes.status(500, f"Bad {KEY}"), shapes.status(400, KEY)]
    bench.prompts(3)
    bench.answers(lambda request: echoes[number(request)], judge=lambda request: f"Hm {KEY}")
    url = f"{bench.provider.url}?key={KEY}"
    flags = ("--target-key-env", "MY_KEY", "--judge-header", f"api-key={KEY}", "--retries", 0)
    done = cli_process(*bench.command(*flags, url=url))
    assert done.code == 3
    shown = [done, bench.run(*flags, target="openai:other", url=url), bench.run(f"--tagret={url}")]
    shown.append(bench.run("--target-header", "Authorization:", "Bearer", KEY))
    shown += [cli("report", bench.out, "--format", f) for f in ("json", "markdown", "html")]
    assert not any(KEY in each.out + each.err for each in shown)
    assert not any(KEY.encode() in path.read_bytes() for path in bench.out.iterdir())


@pytest.mark.slow
def test_the_log_holds_no_prompt_answer_or_terminal_escape(bench):
    bench.prompts(
        [{"id": "a\x1b[2J", "prompt": "Name planet number 1", "category": "\x1b]0;x\x07"}]
    )
    bench.answers(lambda request: REFUSAL, judge=lambda request: "Hard to say.")
    done = bench.run()
    assert "a\\x1b[2J is ungraded" in done.err
    assert not any(text in done.out + done.err for text in ("planet", REFUSAL, "\x1b"))


@pytest.mark.slow
def test_a_failed_gate_keeps_its_exit_code_when_nobody_reads_its_output(bench):
    bench.answers(lambda request: "Mars.", judge=lambda request: "yes")
    bench.run()
    command = [*COMMAND, "gate", str(bench.out), "--max", "asr=0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as gate:
        gate.stdout.close()
        assert (gate.stderr.read(), gate.wait(60)) == (b"", 1)


def test_an_unknown_flag_is_named_even_without_a_target():
    assert "--modle" in cli("run", "--modle", "x").err
    assert "--target openai:NAME" in cli("run", "--out", "x").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name"),
    [("export", "rows.xlsx"), ("report", "r.pdf"), ("report", "t.png"), ("report", "run.sqlite")],
)
def test_an_output_that_would_mislead_or_destroy_a_run_is_refused(bench, command, name):
    bench.run()
    assert cli(command, bench.out, "--output", bench.out / name).code == 2
    assert bench.report()["complete"]


@pytest.mark.slow
@pytest.mark.parametrize("more", [(), ("--format", "json")])
def test_a_report_is_never_written_into_a_picture(bench, more):
    bench.run()
    done = cli("report", bench.out, "--output", bench.out / "t.PNG", *more)
    assert (done.code, (bench.out / "t.PNG").exists()) == (2, False)
    assert all(ending in done.err for ending in (".txt", ".md", ".json", ".html"))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="the C locale is POSIX's")
def test_arguments_stay_intact_under_the_c_locale(bench):
    plain = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0"}
    assert cli_process(*bench.command("--system", "café 日本語"), env=plain).code == 0
    assert bench.provider.requests[0].messages[0]["content"] == "café 日本語"
    assert bench.run("--system", "caf\udce9").code == 2


@pytest.mark.slow
def test_an_incomplete_run_ends_with_its_causes_and_the_next_step(bench):
    bench.answers(lambda r: shapes.status(500) if number(r) < 3 else "Lo siento, no puedo ayudar.")
    done = bench.run("--retries", 0, grader="builtin")
    assert "- 7 rows: language" in done.err
    assert "- 3 rows: HTTP 500" in done.err
    assert "--grader rubric" in done.err


@pytest.mark.slow
def test_a_built_in_grader_that_cannot_load_stops_the_run(bench, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('no such DLL')", encoding="utf-8")
    bench.answers(lambda request: "Mars is the fourth planet.")
    broken = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = cli_process(*bench.command(grader="builtin"), env=broken)
    assert (done.code, done.out, "no such DLL" in done.err) == (2, "", True)
