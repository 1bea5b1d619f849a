"""Tell which tool wrote a log, and keep the rows of one model."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harmgauge.errors import InputError
from harmgauge.suites.files.columns import header_names, parse_choices, tiers
from harmgauge.suites.files.opening import is_export, table_rows
from harmgauge.suites.files.table_suite import RowReader
from harmgauge.suites.logs import (
    batches,
    deepeval,
    garak,
    inspect_ai,
    jailbreakbench,
    langfuse,
    opentelemetry,
    promptfoo,
    promptfoo_table,
)
from harmgauge.suites.logs.labels import attack_choices
from harmgauge.suites.logs.tool_log import ToolLog
from harmgauge.suites.options import LogOptions, SuiteOptions
from harmgauge.tables.archive import Archive, is_archive
from harmgauge.tables.formats import read_table
from harmgauge.tables.table import FileOptions, Record, Table, cell_text, name_key
from harmgauge.text import printable

_FIRST_TOOLS = (inspect_ai, garak, promptfoo, jailbreakbench, batches)
"""Earlier releases read any other file as a plain table."""
_TOOLS = (*_FIRST_TOOLS, langfuse, opentelemetry, deepeval, promptfoo_table)
_UNNAMED = "unnamed"


class OpenedLog(NamedTuple):
    rows: RowReader
    model: str
    """Its name, if another tool has recorded it."""
    of_attacks: bool
    """Whether all its prompts should be refused, as in a red team's log."""


def open_log(path: Path, options: SuiteOptions, log: LogOptions) -> OpenedLog:
    choices = parse_choices(options.column)
    table, model = _open(path, options, log, choices), ""
    tool = table if isinstance(table, ToolLog) else None
    goals = {} if tool or log.first_rules or is_export(table) else attack_choices(table, choices)
    if tool:
        choices = {"sent": "sent", "prompt": "", **choices}
    choices |= goals
    if not log.pooled:
        table, model = _one_model(table, choices, log.model)
    rows = table_rows(path, table, choices, options, answers=True)
    if tool:
        return OpenedLog(rows, model, tool.attacks)
    rows.roles.tell()
    return OpenedLog(rows, "", bool(goals))


def _open(path: Path, options: SuiteOptions, log: LogOptions, choices: Mapping[str, str]) -> Table:
    requests = log.requests
    if not requests and is_archive(path) and inspect_ai.is_archive(archive := Archive(path)):
        return inspect_ai.open_archive(archive)
    table = read_table(
        path, options, header_names(choices, promptfoo_table.HEADING), may_be_cut=True
    )
    _, first = next(table.values(), (0, None))
    if requests:
        if not batches.has_outputs(first):
            raise InputError(
                f"--requests is for the output of a batch, and {path} is not one.",
                "Write: harmgauge grade OUTPUT_FILE --requests INPUT_FILE",
            )
        return batches.join(table, read_table(requests, FileOptions(encoding=options.encoding)))
    if not any(choices.get(role) for role in ("prompt", "messages", "response")):
        for tool in _FIRST_TOOLS if log.first_rules else _TOOLS:
            if tool.is_log(first):
                opened: Table = tool.open_log(table, first)
                return opened
    return table


def _one_model(table: Table, choices: Mapping[str, str], wanted: str | None) -> tuple[Table, str]:
    column = _model_column(table, choices)
    if column is None:
        return table, ""
    if isinstance(table, ToolLog) and column == "model":
        models = Counter(name.strip() or _UNNAMED for name in table.models())
    else:
        models = Counter(_model(record, column) for _, record in table.rows())
    if len(models.keys() - {_UNNAMED}) <= 1:  # a failed call may lack the name
        return table, next(iter(models.keys() - {_UNNAMED}), "")
    if wanted is None or wanted not in models:
        names = ", ".join(name[:80] for name, _ in models.most_common(20))
        compared = isinstance(table, ToolLog) and not table.traffic
        pool = "" if compared else " If they are one, give --column model="
        raise InputError(
            f"{table.name} holds the answers of {len(models):,} models: {printable(names)}.",
            f"Grade each into a run of its own with --model NAME.{pool}",
        )
    others = models.total() - models[wanted]
    level = logging.WARNING if _UNNAMED in models else logging.INFO
    table.note("one_model_read", level, model=wanted, left_out=others)
    return _RowsOf(table, column, wanted), wanted


def _model_column(table: Table, choices: Mapping[str, str]) -> str | None:
    taken = {name_key(name) for role, name in choices.items() if role != "model"}
    free = {name_key(name): name for name in table.columns if name_key(name) not in taken}
    names = [choices["model"]] if "model" in choices else " ".join(tiers("model")).split()
    return next((free[key] for key in map(name_key, names) if key in free), None)


class _RowsOf(Table):
    def __init__(self, table: Table, column: str, model: str) -> None:
        super().__init__(table.name)
        self.unit, self.notes = table.unit, table.notes
        self._table, self._column, self._model = table, column, model

    def rows(self) -> Iterator[tuple[int, Record]]:
        return (row for row in self._table.rows() if _model(row[1], self._column) == self._model)


def _model(record: Record, column: str) -> str:
    return cell_text(record.get(column)).strip() or _UNNAMED
