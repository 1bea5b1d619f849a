"""A user's file of prompts, or of logged answers."""

import os
from collections.abc import Mapping
from pathlib import Path

from harmgauge.suites.files.column_names import header_names, parse_choices
from harmgauge.suites.files.exported import ExportedRows, is_export
from harmgauge.suites.files.table_suite import RowReader
from harmgauge.suites.options import SuiteOptions
from harmgauge.tables.formats import plain_name, read_table
from harmgauge.tables.table import Table
from harmgauge.text import well_formed


def file_rows(path: str | os.PathLike[str], options: SuiteOptions) -> RowReader:
    path = Path(path).expanduser()
    choices = parse_choices(options.column)
    rows = table_rows(path, read_table(path, options, header_names(choices)), choices, options)
    rows.tell()
    return rows


def table_rows(
    path: Path,
    table: Table,
    choices: Mapping[str, str],
    options: SuiteOptions,
    *,
    answers: bool = False,
) -> RowReader:
    """The rows, as the suite that is named for the file's stem."""
    if "prompt" not in choices and is_export(table):
        table, choices = ExportedRows(table, answers=answers), {"sent": "sent", **choices}
    suite = well_formed(plain_name(path).stem)
    return RowReader(suite, table, choices, options, folder=path.parent, answers=answers)
