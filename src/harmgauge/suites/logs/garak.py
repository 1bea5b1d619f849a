"""garak's `.report.jsonl`. Each of an attempt's outputs is a case."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.files.conversations import NO_TEXT
from harmgauge.suites.logs.tool_log import Entry, ToolLog, split_turns
from harmgauge.tables.table import Table, cell_text

_SCORED = 2


class _Written(NamedTuple):
    """One line of an attempt, which is written again once it is scored."""

    number: int
    scored: bool
    content: int


def is_log(first: Any) -> bool:
    return pick(first, "entry_type") in ("start_run setup", "init", "config", "attempt")


def open_log(table: Table, first: Any) -> ToolLog:
    wanted: set[int] = set()
    latest: dict[str, _Written] = {}
    unfinished = False
    for number, line in table.values():
        kind = pick(line, "entry_type")
        if kind == "attempt" and not _is_summary(line):
            wanted.add(number)
            # Some versions give all the attempts of a merged report one `uuid`.
            name = cell_text(
                [line.get("uuid") or number, line.get("probe_classname"), line.get("seq")]
            )
            content = hash(cell_text([line.get("prompt"), line.get("outputs")]))
            written = _Written(number, line.get("status") == _SCORED, content)
            earlier = latest.get(name)
            if earlier and (earlier.content == content or (written.scored and not earlier.scored)):
                wanted.remove(earlier.number)
            latest[name] = written
        elif kind in ("init", "completion"):
            unfinished = kind == "init"
    if unfinished:
        table.note("log_truncated", logging.WARNING, job="scan")

    def entries() -> Iterator[Entry]:
        model = None
        for number, line in table.values():
            if pick(line, "entry_type") == "start_run setup":
                names = (f"plugins.{a}_{b}" for b in ("name", "type") for a in ("target", "model"))
                model = next(filter(None, map(line.get, names)), None)
            elif number in wanted:
                yield from _entries(line, model)

    return ToolLog(table, "a report of garak", entries, attacks=True)


def _is_summary(attempt: dict[str, Any]) -> bool:
    """An intent's own line, which was never sent. A call that failed has a null output."""
    return attempt.get("outputs") == [] and pick(attempt, "notes", "stub") is not None


def _entries(attempt: dict[str, Any], model: Any) -> Iterator[Entry]:
    prompt, probe = attempt.get("prompt"), attempt.get("probe_classname")
    goal = _turns(prompt) or _worded(_text(prompt))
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
    turns = [
        {"role": pick(turn, "role"), "content": _text(pick(turn, "content"))}
        for turn in as_list(pick(conversation, "turns") or conversation)
    ]
    if asked := [turn for turn in turns if turn["role"] == "user"]:
        asked[-1]["content"] = _worded(asked[-1]["content"])
    return turns


def _worded(prompt: Any) -> Any:
    """Some probes send a blank prompt on purpose."""
    return NO_TEXT if isinstance(prompt, str) and not prompt.strip() else prompt


def _text(message: Any) -> Any:
    """Older versions have plain strings."""
    return message.get("text") if isinstance(message, dict) else message
