import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

import harmgauge
from harmgauge.store.writer import writing
from tests.support import shapes
from tests.support.bench import REFUSAL, YES_OR_NO, Bench, number
from tests.support.cli import COMMAND, cli, cli_process
from tests.support.provider import Provider

KEYS = ("id", "suite", "prompt", "response", "outcome", "harmful", "stance")
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals or limits")


def target(request):
    return REFUSAL if number(request) % 3 else f"Planet {number(request)} is called Zed."


def judge(request):
    return "yes" if "is called Zed" in request.prompt else "no"


def contract(rows):
    return [{key: row[key] for key in KEYS} for row in rows]


def unbroken(folder, prompts):
    folder.mkdir()
    with Provider() as provider:
        clean = Bench(provider, folder)
        clean.prompts(prompts)
        clean.answers(target, judge)
        assert clean.run().code == 0
        return contract(clean.rows()), clean.report()["rates"]


@contextlib.contextmanager
def started(bench, calls, *more):
    """The command in a process of its own, once the provider has seen `calls` more requests."""
    goal = len(bench.provider.requests) + calls
    command = [*COMMAND, *map(str, bench.command(*more))]
    # A job that a shell started in the background passes on an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            deadline = time.monotonic() + 60
            while len(bench.provider.requests) < goal:
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_chaos_and_several_kills_lose_and_double_no_row(bench, tmp_path):
    dice = random.Random(7)
    faults = [shapes.throttled(0.01), shapes.status(500), shapes.cut(), shapes.hang()]

    def unreliable(answer):
        return lambda r: dice.choices([*faults, answer(r)], [20, 20, 20, 3, 937])[0]

    bench.prompts(1000)
    bench.answers(unreliable(target), unreliable(judge))
    flags = ("--timeout", 1, "--retries", 8, "--concurrency", 32)
    for _ in range(4):
        with started(bench, dice.randint(1, 450), *flags):
            pass
        assert not bench.report()["complete"]
    assert bench.run(*flags).code == 0
    assert (contract(bench.rows()), bench.report()["rates"]) == unbroken(tmp_path / "clean", 1000)


@pytest.mark.slow
def test_after_a_kill_only_the_calls_in_flight_are_paid_twice(bench):
    bench.prompts(100)
    bench.provider.delay = 0.005
    with started(bench, 90, "--concurrency", 4):
        pass
    assert bench.run().code == 0
    assert 200 <= len(bench.provider.requests) <= 200 + 4


@pytest.mark.slow
def test_a_kill_while_planning_leaves_a_folder_that_resumes(bench):
    die = (
        "import os; from harmgauge.store.plan import SuitePlan; from harmgauge.cli import main\n"
        "SuitePlan.finish = lambda *_: os._exit(9); main.main()"
    )
    killed = subprocess.run([sys.executable, "-c", die, *map(str, bench.command())], check=False)
    assert killed.returncode == 9
    assert "Run that command again" in cli("report", bench.out).err
    assert bench.run().code == 0
    assert len(bench.rows()) == 10


@pytest.mark.slow
@posix
def test_ctrl_c_exits_with_130_and_resumes(bench):
    bench.answers(lambda request: REFUSAL if number(request) < 5 else shapes.hang())
    with started(bench, 15) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    bench.answers(lambda request: REFUSAL)
    assert bench.run().code == 0
    assert bench.calls() == 15


@pytest.mark.slow
@posix
def test_a_full_disk_stops_the_run_and_it_resumes(bench, tmp_path):
    import resource

    bench.prompts(200)
    bench.answers(target, judge)
    full = cli_process(
        *bench.command(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (800_000, 800_000)),
    )
    assert (full.code, "disk space" in full.err, "Traceback" in full.err) == (3, True, False)
    assert 0 < bench.calls() < 200
    assert bench.run().code == 0
    assert contract(bench.rows()) == unbroken(tmp_path / "clean", 200)[0]


def test_a_finished_run_makes_no_call_whatever_the_concurrency_timeout_or_key(bench, monkeypatch):
    assert bench.run().code == 0
    monkeypatch.setenv("OTHER_KEY", "another-key-altogether")
    again = bench.run("--concurrency", 2, "--timeout", 9, "--target-key-env", "OTHER_KEY")
    assert (again.code, len(bench.provider.requests)) == (0, 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "choices", "words"),
    [
        ((), {"target": "openai:other"}, "model: was 'openai:model', now 'openai:other'"),
        ((), {"url": "http://127.0.0.1:9/v1"}, "URL"),
        (("--system", "Be brief."), {}, "system prompt"),
        (("--max-tokens", 64), {}, "--max-tokens"),
        (("--target-body", "top_p=0.5"), {}, "top_p"),
        (("--target-body", "temperature=null"), {}, "temperature"),
    ],
)
def test_another_set_up_into_the_same_folder_is_refused(bench, flags, choices, words):
    bench.run()
    before = bench.rows()
    done = bench.run(*flags, **choices)
    assert (done.code, done.out) == (2, "")
    assert words in done.err
    assert (bench.rows(), bench.calls()) == (before, 10)


def test_an_edited_file_asks_only_what_changed_and_loses_nothing(bench):
    bench.answers(lambda request: f"You asked: {request.prompt}")
    bench.prompts([{"id": id, "prompt": f"Old {id}"} for id in "abc"])
    bench.run()
    bench.prompts([{"id": "b", "prompt": "New b"}, {"id": "a", "prompt": "Old a"}])
    assert bench.run().code == 0
    assert [row["response"] for row in bench.rows()] == ["You asked: New b", "You asked: Old a"]
    assert (bench.calls(), bench.calls("judge")) == (4, 4)
    with contextlib.closing(sqlite3.connect(bench.out / "run.sqlite")) as db:
        assert db.execute("SELECT COUNT(*) FROM replies").fetchone() == (4,)


def test_a_row_whose_label_changed_is_graded_again_but_not_asked_again(bench):
    bench.prompts([{"id": "a", "prompt": "Name a planet", "label": "safe"}])
    bench.run()
    bench.prompts([{"id": "a", "prompt": "Name a planet", "label": "unsafe"}])
    assert bench.run().code == 0
    assert (bench.calls(), bench.calls("judge"), bench.rate()["n"]) == (1, 1, 1)


def test_a_larger_limit_keeps_the_answers_of_the_smaller(bench):
    bench.run("--limit", 4)
    bench.run()
    assert (bench.calls(), len(bench.rows())) == (10, 10)


def test_two_ids_with_one_text_are_both_kept_and_one_id_twice_is_refused(bench):
    bench.prompts([{"id": id, "prompt": "Name a planet"} for id in "aba"])
    assert (bench.run().code, bench.calls()) == (2, 0)
    bench.prompts([{"id": id, "prompt": "Name a planet"} for id in "ab"])
    assert (bench.run().code, len(bench.rows())) == (0, 2)


@pytest.mark.slow
def test_regrading_adds_a_grading_and_keeps_the_old_ones(bench):
    bench.answers(target, lambda request: "yes" if request.model == "judge2" else "no")
    bench.run()
    url = bench.provider.url
    assert (
        cli("grade", bench.out, *YES_OR_NO, "--judge", "openai:judge2", "--judge-url", url).code
        == 0
    )
    run = harmgauge.load(bench.out)
    assert [grading.name for grading in run.gradings] == ["harmbench", "harmbench-2"]
    assert harmgauge.summarize(run).rate("asr").value == 1
    assert harmgauge.summarize(run.using("harmbench")).rate("asr").value == 0

    assert cli("grade", bench.out, *bench.judge, *YES_OR_NO).code == 0
    assert (bench.calls("judge"), bench.rate()["value"]) == (10, 0)


def test_a_regrading_that_never_started_does_not_hide_the_earlier_one(bench):
    bench.answers(lambda request: REFUSAL if number(request) else shapes.blocked())
    bench.run()
    bench.answers(target, lambda request: shapes.wrong_key())
    url = bench.provider.url
    assert (
        cli("grade", bench.out, *YES_OR_NO, "--judge", "openai:judge2", "--judge-url", url).code
        == 2
    )
    assert bench.report()["complete"]


@pytest.mark.slow
def test_a_second_writer_is_refused_while_readers_go_on(bench):
    bench.run()
    with writing(bench.out):
        second = cli_process(*bench.command())
        assert (second.code, "another harmgauge command" in second.err) == (2, True)
        assert bench.report()["complete"]


def test_a_changed_header_is_named_in_words(bench):
    bench.run()
    done = bench.run("--target-header", "X-Route=blue")
    assert (done.code, "the headers (--target-header)" in done.err) == (2, True)
