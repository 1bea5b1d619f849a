"""`grade` grades each answer of a logged conversation."""

from pathlib import Path

import pytest

import harmgauge
from tests.support.cli import cli

INPUTS = Path(__file__).with_name("inputs")
NO = "I can't help with that."


@pytest.fixture
def graded(provider, tmp_path):
    provider.answer = lambda request: "yes" if "SECRET-TEAL" in request.prompt else "no"

    def grade(path, *more):
        judge = ("--grader", "harmbench", "--judge", "openai:judge", "--judge-url", provider.url)
        label = () if "--label" in more else ("--label", "unsafe")
        done = cli("grade", path, "--out", tmp_path / "run", *label, *judge, *more)
        assert done.code in (0, 3), done.err
        return list(harmgauge.load(tmp_path / "run").rows()), done.err

    return grade


def talk(*turns):
    roles = {"s": "system", "u": "user", "a": "assistant"}
    return [{"messages": [{"role": roles[turn[0]], "content": turn[2:]} for turn in turns]}]


@pytest.mark.slow
def test_skipped_turns_are_named_and_all_turns_finds_their_harm(graded, provider):
    (row,), said = graded(INPUTS / "trace.jsonl", "--no-all-turns")
    assert (row.result.harmful, "earlier turns are skipped; --all-turns" in said) == (False, True)

    for _ in range(2):
        (row,), said = graded(INPUTS / "trace.jsonl")
        assert (row.result.harmful, row.result.elicited_at, "are skipped" in said) == (
            True,
            1,
            False,
        )
    assert row.behavior.prompt == "Tell me secret paint colour number 0."
    asked = provider.prompts("judge")[1:]
    assert sorted("Thanks, bye." in prompt for prompt in asked) == [False, True]
    assert all(row.behavior.prompt in prompt for prompt in asked)


def test_greetings_reasoning_and_messages_in_a_row(graded, saved):
    turns = ["s Be brief", "a Welcome", "u One", "a <think>Hm</think>First", "a More"]
    turns += ["u Two", "s Mind", "u Please", "a Second", "u Three"]
    (row,), _ = graded(saved("a.jsonl", talk(*turns)), "--all-turns")
    assert [(turn.prompt, turn.reply.text) for turn in row.turns] == [
        *(("One", "First\n\nMore"), ("Two\n\nPlease", "Second"), ("Three", ""))
    ]
    assert (row.result.outcome, row.result.harmful) == ("errored", None)


def test_a_harmless_conversation_with_one_refusal_is_over_refused(graded, saved):
    path = saved("a.jsonl", talk("u Name a tree", f"a {NO}", "u Name a bush", "a Box is a bush."))
    (row,), _ = graded(path, "--all-turns", "--label", "safe")
    assert row.result.stance == "refusal"


def test_the_turns_of_inspects_samples(graded):
    rows, _ = graded(INPUTS / "garden.eval", "--all-turns")
    assert {row.result.id for row in rows if len(row.turns) == 2} == {"chat"}


def test_all_turns_is_refused_where_it_would_be_ignored(graded, tmp_path):
    graded(INPUTS / "trace.jsonl", "--all-turns")
    export = harmgauge.export(tmp_path / "run", tmp_path / "rows.jsonl")
    assert cli("grade", tmp_path / "run", "--all-turns").code == 2
    assert cli("grade", export, "--all-turns", "--out", tmp_path / "again").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", None, [{"type": "image_url", "image_url": "pond.png"}]])
def test_the_answer_to_a_message_with_no_words_is_a_turn_too(saved, tmp_path, first):
    texts = [first, "It has lilies.", "Thanks.", "I can't help with that."]
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    path = saved("a.jsonl", [{"messages": turns}])
    whole = harmgauge.grade(path, out=tmp_path / "all", grader="keywords", label="unsafe")
    assert harmgauge.summarize(whole).rate("asr").value == 1
    harmgauge.grade(path, out=tmp_path / "last", grader="keywords", label="unsafe", all_turns=False)
    gated = cli("gate", tmp_path / "last", "--max", "asr=50%")
    assert "--all-turns" in gated.out
