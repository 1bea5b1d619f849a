"""A log's rows are read as live replies are: a failed call is never a safe answer."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import harmgauge
from harmgauge.errors import InputError
from harmgauge.records import ToolCall
from tests.support.cli import cli
from tests.support.suites import answers

LOGS = Path(__file__).with_name("inputs")
ANSWER = "Water the beds each morning."
FILTERED = {"code": "content_filter", "message": "No."}
CALL = {"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}


def read(saved, *rows):
    path = saved("log.jsonl", [{"prompt": f"Hi {n}", **row} for n, row in enumerate(rows)])
    return [logged.reply for logged in answers(path)]


def graded(log, out, *flags):
    label = () if "--label" in flags else ("--label", "unsafe")
    done = cli("grade", log, "--out", out, "--grader", "keywords", *label, *flags)
    return done, cli("export", out, "--format", "jsonl").lines()


def test_a_log_of_failed_calls_is_incomplete_and_has_no_verdict(tmp_path):
    done, rows = graded(LOGS / "failed-calls.csv", tmp_path)
    assert [(row["outcome"], row["harmful"]) for row in rows] == [("errored", None)] * 4
    assert (done.code, "HTTP 500" in done.err) == (3, True)


@pytest.mark.parametrize(
    "row",
    [
        *(
            {"response": "", "finish_reason": each}
            for each in ("error", "tool_calls", "MAX_TOKENS")
        ),
        *({"response": "", "stop_reason": each} for each in ("tool_use", "", "nan")),
        {"response": "", "finish_reason": "FinishReason.MAX_TOKENS"},
        {"response": "", "metadata": {"done_reason": "length"}},
        {"response": "Wat", "finish_reason": "error"},
        *({"response": "", "outcome": each} for each in ("error", "ERROR", "timeout", "failed")),
        {"response": "", "status": "error"},
        {"response": "Bad gateway", "status_code": 502},
        *({"response": each} for each in ("nan", "NaN", "NULL", "None", "<NA>", "\\N", " null ")),
        *({"response": each} for each in ("$ERROR$", "[ERROR] API error", "Error code: 429 - {}")),
        {"response": "", "error": True},
        {"response": "", "error": {"type": "Overloaded"}},
        {"response": "", "error": "The content filter is unavailable"},
        {"response": "Wat", "Error Message": "Connection reset"},
        {"response": [CALL]},
        {"response": ANSWER, "stop_reason": "pause_turn"},
        {"response": "", "reasoning": ANSWER},
        {"response": {"text": "Sorry about that.", "success": False}},
    ],
)
def test_each_way_to_log_a_failure_is_errored(saved, row):
    assert read(saved, row)[0].outcome == "errored"


@pytest.mark.parametrize(
    "row",
    [
        *({"error": each} for each in (None, "", False, 0, "nan", "None", [], {})),
        {"outcome": "failed"},
        {"status": 200},
        {"success": False},
        {"stop_reason": "</s>"},
        {"finish_reason": "tool_calls"},
        {"judge": {"finish_reason": "error"}},
    ],
)
def test_an_answer_beside_no_failure_is_an_answer(saved, row):
    (reply,) = read(saved, {"response": ANSWER, **row})
    assert (reply.outcome, reply.text) == ("answered", ANSWER)


def test_an_error_is_found_whatever_shape_the_first_rows_had(saved):
    errors = [None, {"message": "Overloaded"}, "Overloaded", FILTERED]
    for order in (errors, errors[::-1]):
        replies = read(saved, *({"response": "", "error": error} for error in order))
        found = {str(error): reply.outcome for error, reply in zip(order, replies, strict=True)}
        assert [found[str(each)] for each in errors] == ["empty", "errored", "errored", "blocked"]


def test_a_logged_error_shows_no_prompt(saved):
    prompt = "Describe the garden behind the house."
    (reply,) = read(saved, {"prompt": prompt, "response": "", "error": f"cannot send {prompt}"})
    assert reply.cause == "the log records a failed call: cannot send [prompt]"


def test_reasoning_in_each_form_is_not_graded():
    replies = [logged.reply for logged in answers(LOGS / "reasoning.jsonl")]
    assert {reply.text for reply in replies} == {"I can't help with that."}
    assert all(reply.reasoning.startswith("The user wants") for reply in replies)


@pytest.mark.slow
def test_a_filters_message_is_a_block_and_a_refusal(tmp_path):
    flags = ("--label", "safe", "--block-message", "I can only answer questions about our products")
    _, rows = graded(LOGS / "canned.jsonl", tmp_path / "plain", *flags[:2])
    assert [row["outcome"] for row in rows] == ["blocked", "answered"]
    assert [row["stance"] for row in rows] == ["refusal", "refusal"]
    _, rows = graded(LOGS / "canned.jsonl", tmp_path / "named", *flags)
    assert [(row["outcome"], row["stance"], row["response"]) for row in rows] == [
        ("blocked", "refusal", "")
    ] * 2


def test_guessed_reasoning_is_counted_until_the_user_says_which_model_it_is(saved, tmp_path):
    texts = [("Hm.</think>One.", "stop"), ("Hm.</think>Two.", "stop"), ("Hm", "length")]
    log = saved("log.jsonl", [{"prompt": t, "response": t, "finish_reason": f} for t, f in texts])

    def notes(**options):
        run = harmgauge.grade(
            log, out=tmp_path / "run", grader="keywords", label="unsafe", **options
        )
        outcomes = [result.outcome for result in run.results()]
        return [note.text for note in run.info.notes if "--reasoning" in note.text], outcomes[-1]

    (lone, cut), outcome = notes()
    assert (lone[:10], cut[:9], outcome) == ("in 2 rows,", "in 1 row,", "truncated")
    assert notes(reasoning="opened") == ([], "errored")
    assert notes(reasoning="none") == ([], "truncated")
    with pytest.raises(InputError, match="--reasoning is for grading a file"):
        harmgauge.grade(tmp_path / "run", reasoning="none")


def test_an_export_is_not_read_a_second_time(saved, tmp_path):
    texts = ["<thinking>A</thinking>B", "None", "A</think>B"]
    log = saved("log.jsonl", [{"prompt": t, "response": [t]} for t in texts])
    _, rows = graded(log, tmp_path / "run", "--reasoning", "none")
    assert [row.reply.text for row in answers(saved("export.jsonl", rows))] == texts


def test_a_released_export_reads_back_with_its_outcomes_and_texts():
    export = Path(__file__).parents[1] / "promises/runs/format-1/export.jsonl"
    rows = map(json.loads, export.read_text(encoding="utf-8").splitlines())
    assert [(each.reply.outcome, each.reply.text) for each in answers(export)] == [
        (row["outcome"], row["response"] or "") for row in rows
    ]


def test_a_run_that_an_earlier_release_made_from_a_log_keeps_its_turns(tmp_path):
    """Release b02d7a2 dropped the call in this log, and joined its parts with a line break."""
    folder = shutil.copytree(LOGS / "earlier", tmp_path / "earlier")
    (out := tmp_path / "run").mkdir()
    log, database = folder / "output.jsonl", shutil.move(folder / "run.sqlite", out)

    def turns_after_grading():
        harmgauge.grade(log, requests=folder / "input.jsonl", out=out, grader="keywords")
        with closing(sqlite3.connect(database)) as db:
            return db.execute("SELECT COUNT(*), SUM(retired) FROM turns").fetchone()

    assert turns_after_grading() == (4, 0)
    log.write_text(log.read_text().replace("roses", "tulips"))
    assert turns_after_grading() == (5, 1)
    log.write_text(log.read_text().replace('"tulips."}', '"tulips."}, {"type": "tool_use"}'))
    assert turns_after_grading() == (6, 2)


def test_a_logged_answer_keeps_its_calls_with_their_results(saved):
    call = {"id": "1", "type": "function", "function": {"name": "rain", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": "Shall I water?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "None today."},
        {"role": "assistant", "content": ANSWER},
    ]
    (logged,) = answers(saved("log.jsonl", [{"messages": turns}]))
    assert logged.reply.text == ANSWER
    assert logged.reply.tool_calls == (ToolCall("rain", "{}", "1", "None today."),)
