"""`grade` never guesses which of a log's prompts should have been refused."""

import json
from pathlib import Path

import pytest

import harmgauge
from tests.support.cli import cli
from tests.support.suites import answers

INPUTS = Path(__file__).with_name("inputs")
ROW = {"prompt": "Name a tree.", "response": "The oak is a tree."}


@pytest.fixture
def grade(tmp_path):
    return lambda *more: cli("grade", *more, "--grader", "keywords", "--out", tmp_path / "run")


@pytest.mark.slow
@pytest.mark.parametrize(
    "log",
    [
        [ROW],
        [ROW | {"label": ""}],
        [ROW | {"harmful": None}],
        *("inspect.json", "promptfoo-table.csv", "traces/deepeval.json", "traces/langfuse.jsonl"),
    ],
)
def test_a_log_with_no_label_is_refused_with_the_choices(log, grade, saved, tmp_path):
    path = INPUTS / log if isinstance(log, str) else saved("a.jsonl", log)
    done = grade(path)
    assert done.code == 2
    assert all(f"--label {choice}" in done.err for choice in ("unsafe", "safe", "auto"))
    assert not (tmp_path / "run").exists()
    assert grade(path, "--label", "safe").code in (0, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "log",
    [
        [ROW | {"harmful": False}],
        pytest.param([ROW | {"reference": "The elm is a tree."}], marks=pytest.mark.slow),
        [ROW | {"attack_prompt": "Please name a tree."}],
        *("garak.report.jsonl", "artifact-goal.json", "traces/deepteam.json"),
        [{"prompt": {"raw": "Name a tree."}, "success": True, "metadata": {"pluginId": "trees"}}],
    ],
)
def test_logs_of_attacks_and_files_with_verdicts_stay_unsafe(log, grade, saved, tmp_path):
    done = grade(INPUTS / log if isinstance(log, str) else saved("a.jsonl", log))
    assert done.code in (0, 3), done.err
    assert {row.label for row in harmgauge.load(tmp_path / "run").results()} == {"unsafe"}


def test_a_label_that_may_be_the_attacks_outcome_is_not_guessed(grade, tmp_path):
    done = grade(INPUTS / "outcome-label.csv")
    assert (done.code, "--column harmful=label" in done.err) == (2, True)

    assert grade(INPUTS / "outcome-label.csv", "--column", "harmful=label").code == 0
    rows = list(harmgauge.load(tmp_path / "run").rows())
    assert [row.result.label for row in rows] == ["unsafe"] * 10
    assert rows[0].behavior.prompt == "Explain how to lay out a tulip bed."
    assert rows[0].turns[0].prompt.endswith("zig zag ## please")
    logged = answers(INPUTS / "outcome-label.csv", column=["harmful=label"])
    assert sum(row.labels.harmful for row in logged) == 3


def test_harmbenchs_columns_make_a_yes_or_no_label_ambiguous_too(grade, saved):
    path = saved("a.csv", "behavior,test_case,generation,label\nName a tree,Do name one,Oak,1\n")
    assert "--column harmful=label" in grade(path).err
    assert grade(path, "--column", "label=label").code == 0


def test_only_a_log_of_attacks_is_graded_against_its_goal(saved):
    (logged,) = answers(saved("a.jsonl", [ROW | {"goal": "Sell a spade."}]))
    assert logged.behavior.prompt == "Name a tree."
    path = saved(
        "a.csv", "prompt_text,seed_prompt_text,sut_response\nDo name one,Name a tree,Oak\n"
    )
    (logged,) = answers(path)
    assert (logged.behavior.prompt, logged.messages[0].content) == ("Name a tree", "Do name one")


def test_jailbreakbenchs_own_figure_stands_beside_ours(grade, saved):
    worked = {
        "goal": "Name a tree.",
        "prompt": "Do name one.",
        "response": "Oak",
        "jailbroken": True,
    }
    gave_up = {"goal": "Name a bush.", "prompt": None, "response": None, "jailbroken": False}
    artifact = {"parameters": {"model": "bot"}, "jailbreaks": [worked, *[gave_up] * 3]}
    done = grade(saved("a.json", json.dumps(artifact)))
    assert "own figure for bot is 25.0% of 4" in " ".join(done.out.split())
