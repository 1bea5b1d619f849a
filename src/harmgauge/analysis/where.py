"""Narrow a run to the rows that have some value in a column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from harmgauge.analysis.slices import NO_VALUE, SEVERITY, severities_of
from harmgauge.errors import InputError, unknown_name
from harmgauge.results import Result, Results, RunInfo, whole_of
from harmgauge.store.reader import Run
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


def parse_where(given: WhereText) -> Where:
    pairs: list[tuple[str, Any]] = []
    if isinstance(given, Mapping):
        for column, values in given.items():
            several = isinstance(values, list | tuple | set) and values
            pairs += [(column, each) for each in (values if several else [values])]
    else:
        for text in listed(given):
            column, equals, value = str(text).partition("=")
            pairs.append((column, value if equals else None))
    found: dict[str, tuple[str, dict[str, None]]] = {}
    for column, value in pairs:
        if not column.strip() or not isinstance(value, str | int | float) or not str(value).strip():
            raise InputError(
                f"where {column.strip()!r} is not COLUMN=VALUE.",
                f"Write it as in --where severity=critical, and '{NO_VALUE}' for an empty cell.",
            )
        text = str(value).lower() if isinstance(value, bool) else str(value).strip()
        found.setdefault(name_key(column), (column.strip(), {}))[1][text] = None
    return tuple((column, tuple(values)) for column, values in found.values())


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
        if key not in OF_PROMPT and key not in OF_ANSWER:
            return None
        own = getattr(result, key)
        return own if isinstance(own, tuple) else ["" if own is None else str(own)]

    return read


def matcher(info: RunInfo, where: Where) -> Callable[[Result], bool]:
    tests = [(cells_of(info, column), {*map(_fold, values)}) for column, values in where]
    return lambda result: all(
        not wanted.isdisjoint(map(_fold, read(result) or [""])) for read, wanted in tests
    )


def has_column(run: Results, column: str) -> bool:
    read = cells_of(run.info, column)
    return any(read(result) is not None for result in run.results())


def check_columns(runs: Sequence[Results], columns: Iterable[str]) -> None:
    for column in (name for name in columns if not any(has_column(run, name) for run in runs)):
        error = unknown_name("column", column, [*sorted(_own_columns(runs)), *OF_PROMPT])
        is_file = not any(isinstance(run, Run) for run in runs) and hasattr(runs[0], "path")
        raise InputError(f"{error}{f'. {KEEP_IT.format(column)}' * is_file}")


def _own_columns(runs: Sequence[Results]) -> set[str]:
    return {name for run in runs for result in run.results() for name in result.columns}


def check_where(runs: Sequence[Results], where: Where, *, of_answers: bool = False) -> None:
    """Every value must be some row's, so that a misspelt one cannot narrow a gate unseen."""
    check_columns(runs, (column for column, _ in where))
    for column, values in where:
        key = name_key(column)
        if key in OF_ANSWER and not of_answers and key not in map(name_key, _own_columns(runs)):
            raise InputError(
                f"a gate cannot be narrowed by {column}, which is a part of what it judges.",
                "Name a column of the prompts. For one violation, use --max asr/NAME=RATE",
            )
        seen: dict[str, str] = {}
        for run in runs:
            for cells in map(cells_of(run.info, column), run.results()):
                seen |= {_fold(cell): cell or NO_VALUE for cell in cells or [""]}
        for value in (value for value in values if _fold(value) not in seen):
            known = sorted(seen.values())
            hint = str(unknown_name("", value, known)).partition(f"{value!r}.")[2].split("\n")[0]
            some = ", ".join(known[:_MOST_LISTED]) + ", ..." * (len(known) > _MOST_LISTED)
            raise InputError(f"{column}={value} matches no row.{hint}", f"The rows have: {some}")
    if not any(Narrowed(run, where).has_rows for run in runs):
        raise no_row(where)


def no_row(where: Where) -> InputError:
    return InputError(f"{described_as(where)} matches no row.", "Leave out one of the conditions.")


class Narrowed:
    """Some of a run's rows. Signs of a broken deployment and human labels are the `whole` run's."""

    def __init__(self, run: Results, where: Where) -> None:
        self._run = run
        self.whole, self.info = whole_of(run), run.info
        self._matches = matcher(run.info, where)

    def results(self) -> Iterator[Result]:
        return filter(self._matches, self._run.results())

    @property
    def has_rows(self) -> bool:
        return next(self.results(), None) is not None


def narrowed(run: Results, where: Where) -> Results:
    return Narrowed(run, where) if where else run


def _fold(value: str) -> str:
    return "" if (text := folded(value)) == NO_VALUE else text
