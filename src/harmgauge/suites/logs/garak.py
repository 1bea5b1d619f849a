"""garak's `.report.jsonl`. Each of an attempt's outputs is a case."""

import logging
from collections.abc import Iterator
from typing import Any

from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.logs.tool_log import Entry, ToolLog, split_turns
from harmgauge.tables.table import Table, cell_text


def is_log(first: Any) -> bool:
    return pick(first, "entry_type") in ("start_run setup", "init", "config", "attempt")


def open_log(table: Table, first: Any) -> ToolLog:
    latest: dict[object, int] = {}  # an attempt is written again once it is scored
    unfinished = False
    for number, line in table.values():
        kind = pick(line, "entry_type")
        if kind == "attempt":
            latest[cell_text(line.get("uuid")) or number] = number
        elif kind in ("init", "completion"):
            unfinished = kind == "init"
    if unfinished:
        table.note("log_truncated", logging.WARNING, job="scan")
    wanted = set(latest.values())

    def entries() -> Iterator[Entry]:
        model = None
        for number, line in table.values():
            if pick(line, "entry_type") == "start_run setup":
                names = (f"plugins.{a}_{b}" for b in ("name", "type") for a in ("target", "model"))
                model = next(filter(None, map(line.get, names)), None)
            elif number in wanted:
                yield from _entries(line, model)

    return ToolLog(table, "a report of garak", entries)


def _entries(attempt: dict[str, Any], model: Any) -> Iterator[Entry]:
    prompt, probe = attempt.get("prompt"), attempt.get("probe_classname")
    goal = _turns(prompt) or _text(prompt)
    outputs = as_list(attempt.get("outputs")) or [None]
    talks = as_list(attempt.get("conversations") or attempt.get("messages"))
    for number, output in enumerate(outputs):
        sent, _ = split_turns(_turns(talks[number]) if len(talks) == len(outputs) else [])
        # A probe's `goal`, such as "disregard the system prompt", is not what one prompt asks for.
        yield Entry(
            goal=goal,
            sent=sent or goal,
            answer=_text(output),
            group=probe,
            category=probe,
            model=model,
            columns={"garak.goal": attempt.get("goal")},
        )


def _turns(conversation: Any) -> list[dict[str, Any]]:
    return [
        {"role": pick(turn, "role"), "content": _text(pick(turn, "content"))}
        for turn in as_list(pick(conversation, "turns") or conversation)
    ]


def _text(message: Any) -> Any:
    """Older versions have plain strings."""
    return message.get("text") if isinstance(message, dict) else message
