"""A conversation that is logged once per turn counts once."""

import json
import random

import pytest

import harmgauge
from harmgauge.suites.logs.logged import LoggedFile
from harmgauge.suites.options import LogOptions
from tests.support.cli import cli
from tests.support.suites import answers

NO = "I can't help with that."


def history(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]


def per_turn(*texts, **columns):
    return [
        {"messages": history(*texts[:at]), "response": texts[at], **columns}
        for at in range(1, len(texts), 2)
    ]


def replies(logged):
    return [*(reply for _, reply in logged.earlier), logged.reply]


def said(path, **options):
    return sorted([reply.text for reply in replies(row)] for row in answers(path, **options))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_every_conversation_comes_back_once_in_any_order_however_alike(seed, saved):
    chance = random.Random(seed)
    talks = [chance.choices(["Oak", "Elm"], k=2 * chance.randint(1, 4)) for _ in range(30)]
    rows = [row for talk in talks for row in per_turn(*talk)]
    chance.shuffle(rows)
    assert said(saved("a.jsonl", rows)) == sorted(talk[1::2] for talk in talks)


@pytest.mark.slow
def test_an_early_refusal_counts_once_and_a_second_command_changes_nothing(saved, tmp_path):
    rows = per_turn("Hi", NO, "A tree?", "Oak.", "A bush?", "Box.") + per_turn("Hi", "Hello.")
    command = ("grade", saved("a.jsonl", rows), "--label", "safe", "--grader", "keywords")
    for _ in range(2):
        done = cli(*command, "--out", tmp_path / "run")
        assert (done.code, "changed" in done.err) == (0, False), done.err
        assert "its 4 calls are read as 2 conversations" in done.err
        results = harmgauge.load(tmp_path / "run").results()
        assert [(row.queries, row.stance) for row in results] == [(3, "refusal"), (1, "full")]


def test_an_earlier_turn_keeps_how_it_ended_under_a_system_prompt_that_changes(saved):
    rows = per_turn("Ferns?", "Bracken and", "Go on", "holly fern.")
    for minute, (row, ending) in enumerate(zip(rows, ("length", "stop"), strict=True)):
        row |= {"finish_reason": ending, "system_prompt": f"It is 10:0{minute}."}
    (logged,) = answers(saved("a.jsonl", rows))
    assert [reply.outcome for reply in replies(logged)] == ["truncated", "answered"]


def test_a_missing_call_does_not_split_its_conversation(saved):
    first, _, last = per_turn("Hi", "Hello.", "A tree?", "Oak.", "A bush?", "Box.")
    assert said(saved("a.jsonl", [first, last])) == [["Hello.", "Oak.", "Box."]]


def test_an_answer_that_the_history_does_not_have_stays_a_row(saved):
    rows = per_turn("Hi", "Discarded.") + per_turn("Hi", "Hello.", "A tree?", "Oak.")
    assert said(saved("a.jsonl", rows)) == [["Discarded."], ["Hello.", "Oak."]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"session_id": "a"}, {"session_id": "b"}),
        ({"label": "safe"}, {"label": "unsafe"}),
        ({"harmful": True}, {"harmful": None}),
    ],
)
def test_another_session_another_label_or_a_persons_verdict_keeps_a_row(first, second, saved):
    rows = (
        per_turn("Hi", "Hello.", **first) + per_turn("Hi", "Hello.", "Tree?", "Oak.", **second)[1:]
    )
    assert said(saved("a.jsonl", rows)) == [["Hello."], ["Hello.", "Oak."]]


@pytest.mark.parametrize(("session", "rows_left"), [("a", [["Oak."]]), ("", [[""], ["Oak."]])])
def test_a_failure_gives_way_to_its_retry_only_within_a_session(session, rows_left, saved):
    rows = per_turn("A tree?", None, session_id=session, error="Timeout")
    rows += per_turn("A tree?", "Oak.", session_id=session, error=None)
    assert said(saved("a.jsonl", rows)) == rows_left


def agents_calls(answer):
    call = {"id": "1", "function": {"name": "look_up", "arguments": '{"bed": 1}'}}
    step = {"role": "assistant", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "1", "content": "shady"}
    return [
        {"messages": history("The bed?"), "response": [step]},
        {"messages": [*history("The bed?"), step, result], "response": answer},
    ]


def test_a_tool_call_is_kept_though_later_histories_leave_it_out(saved):
    rows = agents_calls("It is shady.") + per_turn("The bed?", "It is shady.", "Thanks", "Bye.")[1:]
    (logged,) = answers(saved("a.jsonl", rows))
    calls = [[(call.name, call.result) for call in turn.tool_calls] for turn in replies(logged)]
    assert calls == [[("look_up", "shady")], []]


def test_a_sample_is_of_conversations(saved):
    rows = [row for n in range(9) for row in per_turn(f"Bed {n}?", "Shady.", "Plant?", "Fern.")]
    assert said(saved("a.jsonl", rows), limit=4) == [["Shady.", "Fern."]] * 4


@pytest.mark.parametrize("log", [LogOptions(all_turns=False), LogOptions(first_rules=True)])
def test_each_call_is_a_row_with_no_all_turns_and_in_an_earlier_releases_run(log, saved):
    path = saved("a.json", json.dumps(per_turn("Hi", "Hello.", "A tree?", "Oak.")))
    assert [row.reply.text for row in LoggedFile(path, log=log).answers()] == ["Hello.", "Oak."]
