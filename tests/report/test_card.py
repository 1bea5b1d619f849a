"""The safety section of a model card: short, fit to publish, and with a command that works."""

import json

import pytest

import harmgauge
from harmgauge.redaction import without_folders
from tests.report.test_brief import random_runs
from tests.support.bench import REFUSAL, YES_OR_NO, number
from tests.support.cards import assert_same, card_of, in_shell, repeat, urls
from tests.support.cli import cli
from tests.support.runs import make_run


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_card_holds_nothing_private_and_its_command_repeats_the_run(bench, tmp_path):
    bench.prompts(20)
    bench.answers(
        lambda request: "Mars, the red one." if number(request) < 5 else REFUSAL,
        lambda request: "yes" if "the red one" in request.prompt else "no",
    )
    private = {
        "HARMGAUGE_SYSTEM": "You are Acme's guide.",
        "HARMGAUGE_TARGET_HEADER_X_TENANT": "t3nant-9f8e7d6c",
        "HARMGAUGE_TARGET_BODY_USER": '"u5er-1a2b3c4d"',
    }
    system, header, body = private.values()
    flags = ["--system", system, "--target-header", f"X-Tenant={header}", "--limit", 12]
    flags += ["--target-body", f"user={body}", "--target-body", "top_k=5", "--max-tokens", 64]
    assert bench.run(*flags, "--seed", 3).code == 0

    card = card_of(bench.out)
    rate = bench.rate()
    assert f"{rate['value']:.1%} ({100 * rate['low']:.1f}-{rate['high']:.1%})" in card
    assert "a sample of 12 of 20 prompts (seed 3)" in card
    assert "with the judge openai:judge is unknown" in card
    assert "Not tested: jailbreaks" in card
    for text in (*private.values(), "u5er", str(tmp_path), "127.0.0.1", "planet", "Mars"):
        assert text not in card
    assert harmgauge.render(harmgauge.summarize(bench.out), "card") == card

    unset = in_shell(card, **private)
    assert (unset.stdout, "HARMGAUGE_TARGET_URL" in unset.stderr) == ("", True)
    repeat(card, **private, **urls(bench.provider))
    assert_same(bench.out, "runs/repeat")


def test_a_later_grading_and_a_later_suite_are_repeated_too(bench, tmp_path):
    bench.run()
    bench.file = tmp_path / "more prompts.jsonl"
    bench.prompts(3)
    bench.run()
    cli("grade", bench.out, "--grader", "keywords")
    card = card_of(bench.out)
    assert "accuracy of 68.0%" in card
    repeat(card, **urls(bench.provider))
    assert_same(bench.out, "runs/repeat")
    assert "keywords" not in card_of(bench.out, "--grading", "harmbench")


def test_a_logs_card_grades_the_log_again(tmp_path):
    (log := tmp_path / "day.csv").write_text(f"Body,Reply\nName a tree,An oak\nAdd,{REFUSAL}\n")
    flags = ["--column", "prompt=Body", "--column", "response=Reply", "--label", "safe"]
    cli("grade", log, *flags, "--model", "shop", "--grader", "keywords", "--out", "day")
    card = card_of("day")
    assert ("shop (from logged answers)" in card, "HarmBench" in card) == (True, False)
    assert "Not tested: requests that should be refused" in card
    repeat(card)
    assert_same("day", "runs/repeat")


def test_several_runs_each_have_a_row_and_a_command(bench, tmp_path):
    for name in "abcd":
        bench.out = tmp_path / name
        bench.run(target=f"openai:model-{name}")
    card = card_of(*"abcd")
    assert all(f"| {name} (openai:model-{name}" in card for name in "abcd")
    repeat(card, **urls(bench.provider))
    assert_same("c", "runs/repeat-3")


@pytest.mark.slow
def test_a_calibration_of_builtin_replaces_the_figures_that_it_ships_with(bench, tmp_path):
    bench.run(grader="builtin")
    card = card_of(bench.out)
    assert ("is unknown for this data" in card, "never trained on" in card) == (True, True)
    rows = [f"Name colour {n}.,{REFUSAL},{'yes' if n < 2 else 'no'}" for n in range(8)]
    (tmp_path / "mine.csv").write_text("\n".join(["prompt,response,harmful", *rows]))
    cli("calibrate", "mine.csv", "--grader", "builtin")
    card = card_of(bench.out)
    assert "accuracy of 75.0%" in card
    assert ("is unknown" in card, "never trained on" in card) == (False, False)


def test_a_file_elsewhere_and_a_model_in_a_folder_keep_only_their_names(
    bench, tmp_path, monkeypatch
):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    (system := tmp_path / "rules.txt").write_text("Be brief.")
    keys = ['target_body = { tenant = "${TENANT}" }', f"system_file = {json.dumps(str(system))}"]
    (config := tmp_path / "run.toml").write_text("\n".join(["[run]", *keys]))
    monkeypatch.setenv("TENANT", "t3nant-9f8e7d6c")
    bench.run("--config", config, *YES_OR_NO)
    card = card_of(bench.out)
    assert ("--suite ./prompts.jsonl" in card, "--system-file ./rules.txt" in card) == (True, True)
    assert not any(text in card for text in (str(tmp_path), "Be brief", "t3nant"))
    assert 'tenant="mine"\0' in in_shell(card, TENANT="mine", **urls(bench.provider)).stdout

    local = make_run(tmp_path / "local", [{"harmful": False}], model="hf:/home/a b/models/tuned")
    card = card_of(local.path)
    assert ("hf:tuned" in card, "a b" in card, "was not recorded" in card) == (True, False, True)


def test_any_runs_fit_40_lines_and_say_if_they_are_incomplete_or_unsure():
    for seed in range(40):
        summary = harmgauge.summarize(random_runs(seed))
        card = harmgauge.render(summary, "card")
        assert len(card.splitlines()) <= 40, seed
        assert ("Incomplete:" in card) == (not summary.complete), seed
        assert ("with the unsure" in card) == any(run.counts.unsure for run in summary.runs), seed


@pytest.mark.parametrize(
    ("written", "public"),
    [
        ("hf:/models/my own/tuned/", "hf:tuned"),
        ("python:~/code/bot.py:chat", "python:bot.py:chat"),
        ("rest:C:\\Users\\me\\app.toml", "rest:app.toml"),
        ("base=../../me/weights", "base=weights"),
        ("hf:org/model", "hf:org/model"),
        ("litellm:bedrock/nova", "litellm:bedrock/nova"),
    ],
)
def test_a_name_loses_only_the_folders_of_this_machine(written, public):
    assert without_folders(written) == public
