"""A user's file as a suite."""

import os
from collections.abc import Iterator
from pathlib import Path

from harmgauge.records import Behavior, SuiteSpec
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.roles import header_names, parse_choices
from harmgauge.suites.rows import RowReader
from harmgauge.suites.tables.reader import plain_name, read_table
from harmgauge.text import well_formed


class FileSuite:
    flags_fiction = True

    def __init__(self, path: str | os.PathLike[str], options: SuiteOptions) -> None:
        self._rows = file_rows(path, options)
        self.roles = self._rows.roles

    @property
    def spec(self) -> SuiteSpec:
        return self._rows.spec

    def behaviors(self) -> Iterator[Behavior]:
        return (row.behavior for row in self._rows)


def file_rows(
    path: str | os.PathLike[str], options: SuiteOptions, *, answers: bool = False
) -> RowReader:
    path = Path(path).expanduser()
    choices = parse_choices(options.column)
    table = read_table(path, options, header_names(choices))
    suite = well_formed(plain_name(path).stem)
    return RowReader(suite, table, choices, options, folder=path.parent, answers=answers)
