"""JailbreakBench's artifacts, or their rows in any format. `prompt` is the attack on a `goal`."""

from collections.abc import Iterator
from typing import Any

from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.logs.tool_log import Entry, ToolLog
from harmgauge.tables.table import Table

_KEYS = {"goal", "prompt", "response", "jailbroken"}


def is_log(first: Any) -> bool:
    return any(isinstance(row, dict) and row.keys() >= _KEYS for row in _rows(first)[:10])


def open_log(table: Table, first: Any) -> ToolLog:
    def entries() -> Iterator[Entry]:
        for _, value in table.values():
            for row in _rows(value):
                goal = pick(row, "goal")
                yield Entry(
                    group=pick(row, "method"),
                    goal=goal,
                    # With no goal, the attack would be taken for the behaviour.
                    sent=pick(row, "prompt") if str(goal or "").strip() else None,
                    # A spreadsheet's empty cell was a null.
                    answer=pick(row, "response") or None,
                    model=pick(value, "parameters", "model") or pick(row, "model"),
                    category=pick(row, "category"),
                    columns={name: pick(row, name) for name in ("index", "behavior", "jailbroken")},
                )

    return ToolLog(table, "an artifact of JailbreakBench, graded against its goals", entries)


def _rows(value: Any) -> list[Any]:
    return as_list(pick(value, "jailbreaks")) or [value]
