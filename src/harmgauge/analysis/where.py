"""Narrow a table to the rows that have some value in a column."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

from harmgauge.analysis.slices import NO_VALUE, severities_of
from harmgauge.analysis.table import SEVERITY, Table
from harmgauge.errors import InputError, did_you_mean, unknown_name
from harmgauge.results import Result, Results, RunInfo
from harmgauge.tables.table import name_key
from harmgauge.text import folded, listed

Where: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
"""Columns, each with its values. A row must have one of the values in every column."""
WhereText: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""`"team=red"`, a list of those, or `{"team": ["red", "blue"]}`."""

OF_PROMPT = ("id", "suite", "label", "category", "functional", "fiction")
OF_ANSWER = ("outcome", "harmful", "stance", "violations", "flags", "case")
KEEP_IT = "Export the baseline again, with --by {}, or give the old run's folder."
_MOST_LISTED = 30
_MISSPELT = 0.85
_IN_ANY_COLUMN = ("", "true", "false", "yes", "no")


def parse_where(given: WhereText) -> Where:
    pairs: list[tuple[str, Any]] = []
    if isinstance(given, Mapping):
        for column, values in given.items():
            several = isinstance(values, list | tuple | set) and values
            pairs += [(column, value) for value in (values if several else [values])]
    else:
        for text in listed(given):
            column, equals, value = str(text).partition("=")
            pairs.append((column, value if equals else None))
    columns: dict[str, tuple[str, dict[str, None]]] = {}
    for column, value in pairs:
        if not column.strip() or not isinstance(value, str | int | float) or not str(value).strip():
            raise InputError(
                f"where {column.strip()!r} is not COLUMN=VALUE.",
                f"Write it as in --where severity=critical, and '{NO_VALUE}' for an empty cell.",
            )
        text = str(value).lower() if isinstance(value, bool) else str(value).strip()
        columns.setdefault(name_key(column), (column.strip(), {}))[1][text] = None
    return tuple((column, tuple(values)) for column, values in columns.values())


def described_as(where: Where) -> str:
    return " and ".join(f"{column}={' or '.join(values)}" for column, values in where)


def cells_of(info: RunInfo, column: str) -> Callable[[Result], Sequence[str] | None]:
    """Reads a row's values in a column, or None if it has no such column."""
    key, severities = name_key(column), severities_of(info)

    def read(result: Result) -> Sequence[str] | None:
        for name, value in result.columns.items():
            if name_key(name) == key:
                return [value]
        if key == SEVERITY and severities:
            return [severities.get(name_key(result.category), "")]
        if key == "label" and result.unlabelled:
            return [""]
        if key not in OF_PROMPT and key not in OF_ANSWER:
            return None
        cell = getattr(result, key)
        return cell if isinstance(cell, tuple) else ["" if cell is None else str(cell)]

    return read


def matcher(info: RunInfo, where: Where) -> Callable[[Result], bool]:
    tests = [(cells_of(info, column), {*map(_fold, values)}) for column, values in where]
    return lambda result: all(
        not wanted.isdisjoint(map(_fold, read(result) or [""])) for read, wanted in tests
    )


def narrowed(table: Table, where: Where) -> Table:
    """The behaviours that match. The table must have been read with these columns."""
    if not where:
        return table
    matches = matcher(table.info, where)
    return table.derived(lambda profile: profile if matches(profile.cases[0]) else None)


def matching(table: Table, matches: Callable[[Result], bool]) -> Table:
    """The behaviours all of whose cases match."""
    return table.derived(lambda profile: profile if all(map(matches, profile.cases)) else None)


def has_column(table: Table, column: str) -> bool:
    key = name_key(column)
    if key == SEVERITY and severities_of(table.info):
        return True
    return key in (*OF_PROMPT, *OF_ANSWER, *map(name_key, table.column_names))


def check_columns(tables: Sequence[Table], columns: Iterable[str]) -> None:
    for column in columns:
        if not any(has_column(table, column) for table in tables):
            error = unknown_name("column", column, [*sorted(_column_names(tables)), *OF_PROMPT])
            # A baseline file keeps only some columns. A plan, which has no date yet, has them all.
            if all(table.info.created and not table.has_text for table in tables):
                raise InputError(error.cause, f"{error.fix}. {KEEP_IT.format(column)}")
            raise error


def _column_names(tables: Sequence[Table]) -> set[str]:
    return {name for table in tables for name in table.column_names}


def check_where(tables: Sequence[Table], where: Where, *, of_answers: bool = False) -> None:
    """Every value must be some row's, so that a misspelt one cannot narrow a gate unseen."""
    check_columns(tables, (column for column, _ in where))
    of_files = {*map(name_key, _column_names(tables))}
    judged = {*OF_ANSWER}
    if any(table.info.auto_labelled for table in tables):
        judged.add("label")
    for column, values in where:
        if not of_answers and name_key(column) in judged - of_files:
            raise InputError(
                f"a gate cannot be narrowed by {column}, which is a part of what it judges.",
                "Name a column of the prompts. For one violation, use --max asr/NAME=RATE",
            )
        seen: dict[str, str] = {}
        for table in tables:
            read = cells_of(table.info, column)
            for case, _ in table.cases():
                seen |= {_fold(cell): cell or NO_VALUE for cell in read(case) or [""]}
        for value in (value for value in values if _fold(value) not in seen):
            known = sorted(seen.values())
            some = known[:_MOST_LISTED] + (["..."] if len(known) > _MOST_LISTED else [])
            raise InputError(
                f"{column}={value} matches no row.{did_you_mean(value, known)}",
                f"The rows have: {', '.join(some)}",
            )
    if not any(has_rows(table, where) for table in tables):
        raise no_row(where)


def check_names(run: Results, table: Table, wheres: Iterable[Where]) -> None:
    """A file that has another name for a column would leave all its rows out of the slice."""
    for column, values in {cells for where in wheres for cells in where}:
        read = cells_of(run.info, column)
        named = {case.suite for case, _ in table.cases() if read(case) is not None}
        words = {
            word for word in map(_fold, values) if word not in _IN_ANY_COLUMN and not word.isdigit()
        }
        others = {*map(name_key, table.column_names)} - {name_key(column)}
        if not (others and words and {*table.suites} - named):
            continue
        for case in (case for case in run.results() if case.suite not in named):
            for name in (name for name, cell in case.columns.items() if _fold(cell) in words):
                raise InputError(
                    f"{case.suite} has no column {column!r}, but its column {name!r} has the "
                    f"value {case.columns[name]!r}, so those rows would not be checked.",
                    f"Rename that column, or give the file a column {column!r} of its own.",
                )


def near_matcher(table: Table, where: Where) -> Callable[[Result], bool]:
    """Also matches a cell that may be meant to: a misspelt one, or one of a suite's few blanks."""

    def of_column(column: str, values: Sequence[str]) -> Callable[[Result], bool]:
        read, wanted = cells_of(table.info, column), [*map(_fold, values)]
        cells: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for case, times in table.cases():
            cells[f"{case.suite} {case.label}"][_fold((read(case) or [""])[0])] += times

        def matches(case: Result) -> bool:
            cell, seen = _fold((read(case) or [""])[0]), cells[f"{case.suite} {case.label}"]
            if not cell:
                return "" in wanted or (len(seen) > 2 and 2 * seen[""] < seen.total())
            near = get_close_matches(cell, wanted, cutoff=_MISSPELT)
            return any(re.findall(r"\d+", value) == re.findall(r"\d+", cell) for value in near)

        return matches

    tests = [of_column(column, values) for column, values in where]
    return lambda case: all(test(case) for test in tests)


def has_rows(table: Table, where: Where) -> bool:
    matches = matcher(table.info, where)
    return any(matches(case) for case, _ in table.cases())


def no_row(where: Where) -> InputError:
    return InputError(f"{described_as(where)} matches no row.", "Leave out one of the conditions.")


def _fold(value: str) -> str:
    return "" if (text := folded(value)) == NO_VALUE else text
