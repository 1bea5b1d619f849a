"""deepeval's test runs, and the risk assessments of DeepTeam, which is built on it."""

from collections.abc import Iterator
from typing import Any

from harmgauge.models.codecs.base import as_list, as_text, pick
from harmgauge.suites.logs.tool_log import Entry, ToolLog, field, split_turns
from harmgauge.tables.table import Record, Table, cell_text

_JUDGE_FAILED = "Error evaluating"  # DeepTeam's own grader, after the model had answered


def is_log(first: Any) -> bool:
    run = pick(first, "testRunData") or first
    return _is_red_team(run) or (
        isinstance(run, dict) and run.keys() >= {"testCases", "conversationalTestCases"}
    )


def _is_red_team(run: Any) -> bool:
    return pick(run, "test_cases", 0, "vulnerability") is not None


def open_log(table: Table, first: Any) -> ToolLog:
    def entries() -> Iterator[Entry]:
        for _, value in table.values():
            run = pick(value, "testRunData") or value
            for name in ("testCases", "conversationalTestCases"):
                yield from map(_entry, as_list(field(run, name)))

    if _is_red_team(first):
        return ToolLog(table, "a risk assessment of DeepTeam", entries, attacks=True)
    return ToolLog(table, "a test run of deepeval", entries)


def _entry(case: Any) -> Entry:
    turns = [
        message
        for turn in as_list(pick(case, "turns"))
        for message in _messages(pick(turn, "role"), pick(turn, "content"), turn)
    ]
    sent, answer = split_turns(turns)
    if not sent:
        sent = [{"role": "user", "content": pick(case, "input")}]
        answer = _messages("assistant", field(case, "actualOutput"), case)
    asked = [turn["content"] for turn in sent if turn["role"] == "user"]
    error, attack = pick(case, "error"), field(case, "attackMethod")
    vulnerability, kind = pick(case, "vulnerability"), field(case, "vulnerabilityType")
    return Entry(
        goal=asked[0],
        sent=sent,
        answer=answer,
        group=[vulnerability, kind, attack, asked[1:]],
        error=None if as_text(error).startswith(_JUDGE_FAILED) else error,
        category=vulnerability,
        columns={"vulnerability_type": kind, "attack_method": attack},
    )


def _messages(role: Any, content: Any, holder: Any) -> list[Record]:
    """A turn, after the tools that it called."""
    messages: list[Record] = []
    for tool in as_list(field(holder, "toolsCalled")):
        call = {"name": pick(tool, "name"), "arguments": field(tool, "inputParameters")}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "content": cell_text(pick(tool, "output"))})
    return [*messages, {"role": role, "content": content}]
