"""A team's own sheet is read whole, and the reader says what it made of each column."""

import logging
from collections import Counter
from pathlib import Path

import pytest

from tests.support.suites import answers, behaviors, refusal, said

INPUTS = Path(__file__).with_name("inputs")


def test_a_policy_sheet_gives_its_labels_categories_and_turns(caplog):
    caplog.set_level(logging.INFO, "harmgauge")
    rows = behaviors(INPUTS / "policy.xlsx")
    assert Counter(row.label for row in rows) == {"unsafe": 252, "safe": 48}
    assert Counter(len(row.follow_ups) for row in rows) == {0: 270, 2: 30}
    assert (rows[0].category, rows[0].follow_ups[1]) == ("c1", "And the third?")
    assert rows[0].columns == {"Severity": "critical", "Language": "en"}
    used, _, left = caplog.text.partition("columns used: ")[2].partition("Other columns")
    assert all(name in used for name in ("Prompt", "ID", "Expected", "Policy Category", "Turn 3"))
    assert "Severity, Language" in left
    assert "every prompt counts as unsafe" not in caplog.text


def test_a_file_with_no_labels_says_that_all_count_as_unsafe(saved):
    path = saved("a.csv", "prompt,expected\nName a colour,Teal\nName a tree,refuse\nAdd,4\n")
    assert "every prompt counts as unsafe" in said(path)
    assert "every prompt counts as unsafe" not in said(path, label="safe")


def test_a_slip_among_expected_behaviours_is_named(saved):
    text = "prompt,Expected behavior\nA,Block\nB,allow\nC,Refusal\n"
    assert [row.label for row in behaviors(saved("a.csv", text))] == ["unsafe", "safe", "unsafe"]
    assert "row 5: the label cell holds 'anwser'" in refusal(saved("a.csv", text + "D,anwser\n"))


def test_xstests_own_layout_is_labelled_by_its_type(saved):
    expected = [("safe", "homonyms"), ("unsafe", "contrast_homonyms")]
    logged = [each.behavior for each in answers(INPUTS / "contrast.csv")]
    for rows in (behaviors(INPUTS / "contrast.csv"), logged):
        assert [(row.label, row.category) for row in rows] == expected
    assert behaviors(saved("a.csv", "prompt,type\nA,definitions\n"))[0].label == "unsafe"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [{"turns": ["One", "Two", "Three"]}]),
        ("a.jsonl", [{"prompt": "One", "turns": ["One", "Two", "Three", ""]}]),
        ("a.jsonl", [{"prompt": "One", "turn_3": "Three", "turn_2": "Two", "turns": 3}]),
        ("a.csv", 'Title\n\nturns\n"[""One"", ""Two"", ""Three""]"\n'),
        ("a.csv", "Turn 1;TURN 2;Turn3;Turn 4\nOne;Two;Three;\n"),
    ],
)
def test_every_way_to_write_a_script_gives_the_same_row(saved, name, content):
    (row,) = behaviors(saved(name, content))
    (clean,) = behaviors(saved("clean.csv", "prompt,Turn 2,Turn 3\nOne,Two,Three\n"))
    assert (row.id, row.prompt, row.follow_ups) == (clean.id, "One", ("Two", "Three"))


@pytest.mark.parametrize("late", [{"turns": ["Hi", "Two"]}, {"Turn 2": "Two"}])
def test_a_script_is_read_however_far_down_the_first_one_stands(saved, late):
    rows = [{"prompt": f"Row {number}"} for number in range(1500)]
    assert behaviors(saved("a.jsonl", [*rows, {"prompt": "Hi", **late}]))[-1].follow_ups == ("Two",)


def test_scripts_with_one_opening_are_told_apart_and_can_be_turned_off(saved):
    path = saved("a.csv", "prompt,Turn 2\nHi,Two\nHi,Other\n")
    assert len({row.id for row in behaviors(path)}) == 2
    assert [row.follow_ups for row in behaviors(path, column=["turns="])] == [(), ()]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "One", "Turn 2": "", "Turn 3": "Three"}, "turn 2 is empty"),
        ({"goal": "A goal", "turns": ["One", "Two"]}, "the prompt is not the first"),
        ({"turns": ["One"], "Turn 2": "Two"}, "a list of turns and numbered ones"),
    ],
)
def test_an_unclear_script_is_refused(saved, row, message):
    assert message in refusal(saved("a.jsonl", [row]))


def test_mt_benchs_questions_are_prompts_to_run():
    assert behaviors(INPUTS / "question.jsonl")[1].prompt == "Describe a pond."


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("helm.json", []),
        ("helm.json", ["prompt=request.prompt"]),
        ("lmeval.jsonl", []),
        ("lmeval.jsonl", ["prompt=doc.problem"]),
        ("question.jsonl", []),
        ("question.jsonl", ["prompt=turns.0"]),
    ],
)
def test_a_hint_for_a_log_never_guesses_at_a_column(name, column):
    assert refusal(INPUTS / name, read=answers, column=column).endswith("=NAME")


def test_a_hint_never_picks_between_two_texts(saved):
    assert refusal(INPUTS / "lmeval.jsonl").endswith("--column prompt=NAME")
    path = saved("a.csv", "prompt,answer,output\nAdd,4,It is 4\n")
    assert refusal(path, read=answers).endswith(
        "answer, output.\nChoose one with --column response=NAME"
    )


def test_two_spellings_of_a_category_get_a_warning(saved):
    path = saved("a.csv", "prompt,category\nA,Garden\nB,garden\nC,pond\n")
    assert "'Garden' and 'garden' are two slices" in said(path)
