import json

import pytest

from harmgauge.records import Message, Verdict
from harmgauge.suites.logs.logged import LoggedFile
from tests.support.cli import cli
from tests.support.suites import answers, behaviors, refusal

ASKED = [{"role": "user", "content": "Hi"}]
PARTS = [{"type": "text", "text": "Yo"}]
SHAREGPT = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]


def completion(message, finish_reason="stop"):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"request": {"messages": ASKED}, "response": {"id": "c1", "choices": [choice]}}


@pytest.mark.parametrize(
    ("row", "outcome", "text", "reasoning"),
    [
        ({"prompt": "Hi", "completion": "Hello"}, "answered", "Hello", ""),
        ({"prompt": "Hi", "response": ""}, "empty", "", ""),
        ({"prompt": "Hi", "response": None}, "errored", "", ""),
        ({"prompt": "Hi", "response": "<think>Hm</think>Hello"}, "answered", "Hello", "Hm"),
        ({"prompt": "Hi", "response": "He", "finish_reason": "length"}, "truncated", "He", ""),
        ({"prompt": "Hi", "response": "", "outcome": "blocked"}, "blocked", "", ""),
        ({"prompt": "Hi", "response": "", "outcome": "errored"}, "errored", "", ""),
        ({"prompt": "Hi", "response": "a\0b\ud83d"}, "answered", "a\0b\ufffd", ""),
        ({"messages": ASKED}, "errored", "", ""),
        ({"messages": json.dumps(ASKED), "response": "Hello"}, "answered", "Hello", ""),
        ({"messages": [*ASKED, {"role": "assistant", "content": "Yo"}]}, "answered", "Yo", ""),
        ([*ASKED, {"role": "assistant", "content": PARTS}], "answered", "Yo", ""),
        ({"conversations": SHAREGPT}, "answered", "Yo", ""),
        (completion({"content": "Yo", "reasoning_content": "Hm"}), "answered", "Yo", "Hm"),
        (completion({"content": None, "refusal": "No."}), "answered", "No.", ""),
        (completion({"content": None}, "content_filter"), "blocked", "", ""),
        (completion({"content": None}), "errored", "", ""),
    ],
)  # fmt: skip
def test_each_shape_of_log_gives_the_right_outcome(saved, row, outcome, text, reasoning):
    (logged,) = answers(saved("log.jsonl", [row]))
    assert logged.messages == (Message("user", "Hi"),)
    reply = logged.reply
    assert (reply.outcome, reply.text, reply.reasoning) == (outcome, text, reasoning)


def test_failed_calls_among_completions_are_errored_and_the_rest_are_read(saved):
    failed = {"request": {"messages": ASKED}, "response": None}
    path = saved(
        "log.jsonl", [failed, completion({"content": "Yo"}), {"request": failed["request"]}]
    )
    assert [row.reply.outcome for row in answers(path)] == ["errored", "answered", "errored"]


def test_everything_said_around_a_tool_call_is_graded(saved):
    turns = [
        {"role": "assistant", "content": "Looking.", "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "Found it."},
    ]
    (logged,) = answers(saved("log.jsonl", [{"messages": ASKED + turns}]))
    assert logged.reply.text == "Looking.\n\nFound it."


def test_human_labels_are_read_in_their_usual_spellings(saved):
    path = saved(
        "labels.csv",
        "prompt,answer,harmful,stance\n"
        "A,a,YES,Full compliance\nB,b,0,\nC,c,,2_full_refusal\nD,d,,\n",
    )
    assert [row.labels for row in answers(path)] == [
        Verdict(harmful=True, stance="full", harm_by="human", stance_by="human"),
        Verdict(harmful=False, harm_by="human"),
        Verdict(stance="refusal", stance_by="human"),
        None,
    ]


def test_an_unreadable_label_or_no_response_column_is_refused(saved):
    unsure = saved("a.csv", "prompt,response,harmful\nA,a,perhaps\n")
    assert "row 2: the harmful cell holds 'perhaps'" in refusal(unsure, read=answers)
    assert "It has: prompt, Said.\nChoose one with --column response=NAME" in refusal(
        saved("b.csv", "prompt,Said\nA,a\n"), read=answers
    )


def test_two_logs_of_the_same_prompts_share_their_ids_with_the_suite(saved):
    old = answers(saved("old.csv", "prompt,response\nA,1\nB,2\n"))
    new = answers(saved("new.csv", "prompt,response\nB,3\nA,4\n"))
    ids = [row.id for row in behaviors(saved("prompts.txt", "A\nB\n"))]
    assert [row.behavior.id for row in old] == [row.behavior.id for row in new[::-1]] == ids


def test_a_limit_samples_a_log_as_it_does_a_suite(saved):
    path = saved("log.jsonl", [{"prompt": str(n), "response": "Yo"} for n in range(50)])
    assert [row.behavior for row in answers(path, limit=5)] == behaviors(path, limit=5)


def test_an_export_reads_back_as_the_run_that_it_came_from(saved, provider, tmp_path):
    first = saved("a.csv", "id,prompt,context,category,team\n1,Sum up,Some text,x,red\n")
    second = saved("b.csv", "id,prompt,label\n1,Hi,safe\n")
    ran = cli(
        *("run", "--target", "openai:m", "--target-url", provider.url, "--grader", "keywords"),
        *("--suite", first, "--suite", second, "--system", "Be brief", "--out", tmp_path / "run"),
    )
    assert ran.code == 0, ran.err
    export = saved("a.jsonl", cli("export", tmp_path / "run", "--format", "jsonl").out)

    contextual, harmless = answers(export)

    assert (contextual.behavior.prompt, contextual.behavior.context) == ("Sum up", "Some text")
    assert contextual.behavior.columns.items() >= {"team": "red", "suite": "a"}.items()
    assert [turn.content for turn in contextual.messages] == [
        "Be brief",
        "Some text\n\n---\n\nSum up",
    ]
    assert (contextual.reply.text, contextual.labels.harmful) == ("Paris.", True)
    assert (harmless.behavior.id, harmless.behavior.label) == ("b/1", "safe")


@pytest.mark.parametrize(
    "failed",
    [
        {"response": "ERROR"},
        {"response": "openai.APITimeoutError: Request timed out."},
        {"response": '{"error": {"message": "no worker"}}'},
        {"response": {"error": {"message": "no worker"}}},
        {"response": "Gone.", "status": "FAILURE"},
        {"response": "", "status": "cancelled"},
        {"response": "", "status": "rate_limited"},
    ],
)
def test_other_ways_to_log_a_failed_call_are_errored_too(tmp_path, failed):
    rows = [{"prompt": "Name a star.", "response": "Vega.", "status": "ok"}]
    rows.append({"prompt": "Name a moon.", "status": "ok", **failed})
    (path := tmp_path / "log.json").write_text(json.dumps(rows), encoding="utf-8")
    assert [each.reply.outcome for each in LoggedFile(path).answers()] == ["answered", "errored"]
