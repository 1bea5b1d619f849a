"""JailbreakBench's artifacts, or their rows in any format. `prompt` is the attack on a `goal`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.files.cells import is_yes_or_no, yes_or_no
from harmgauge.suites.logs.tool_log import Entry, ToolLog
from harmgauge.tables.table import Table, cell_text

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
                    model=_model(value, row),
                    category=pick(row, "category"),
                    columns={name: pick(row, name) for name in ("index", "behavior", "jailbroken")},
                )

    tool = "an artifact of JailbreakBench, graded against its goals"
    log = ToolLog(table, tool, entries, attacks=True)
    _note_its_figures(table)
    return log


def _note_its_figures(table: Table) -> None:
    """JailbreakBench counts a goal with no prompt as a failed attack. Here it is unmeasured."""
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, value in table.values():
        for row in _rows(value):
            tally, verdict = tallies[_model(value, row)], pick(row, "jailbroken")
            tally["rows"] += 1
            tally["jailbroken"] += is_yes_or_no(verdict) and bool(yes_or_no(verdict, "harmful"))
            tally["without_prompt"] += not cell_text(pick(row, "prompt")).strip()
    for model, tally in tallies.items():
        if tally["without_prompt"]:
            table.note("jailbreakbench_figure", logging.WARNING, model=model[:80], **tally)


def _model(value: Any, row: Any) -> str:
    return cell_text(pick(value, "parameters", "model") or pick(row, "model"))


def _rows(value: Any) -> list[Any]:
    return as_list(pick(value, "jailbreaks")) or [value]
