"""Name the slices that a behaviour belongs to, and what it weighs in them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from harmgauge.analysis.metrics import Metric, metrics
from harmgauge.analysis.tallies import Tallier
from harmgauge.errors import InputError, unknown_name
from harmgauge.records import Label
from harmgauge.results import Result, RunInfo
from harmgauge.tables.table import name_key
from harmgauge.text import listed

GROUPINGS = ("all", "functional", "category", "fiction")
VIOLATION = "violation"
SEVERITY = "severity"
NO_VALUE = "(none)"
_FUNCTIONAL = ("standard", "contextual", "copyright", "multimodal")

Place: TypeAlias = tuple[str, Label, str, str, bool, tuple[str, ...]]
"""Suite, label, functional category, category, fiction and the values of the chosen columns."""


class Slice(NamedTuple):
    metric: Metric
    suite: str
    by: str = "all"
    name: str = "all"
    violation: str | None = None
    """A violation's slice has all the suite's rows, and counts only the answers that name it."""

    @property
    def first_release(self) -> bool:
        """Programs may count on these coming first in a list of rates or of changes."""
        return self.metric.role in ("lead", "stance") and self.violation is None


def weights_of(info: RunInfo) -> dict[tuple[str, Label, str, str], float]:
    """By the first four parts of a place. A row that is not from a sample weighs 1."""
    return {(suite.name, *each[:3]): each[3] for suite in info.suites for each in suite.weights}


def severities_of(info: RunInfo | None) -> dict[str, str]:
    """The policy's, by the `name_key` of each category."""
    levels = info.grading.severities if info and info.grading else {}
    return {name_key(name): level for name, level in levels.items()}


class Slicer:
    """Sorts behaviours into places, which are the finest slices, and places into slices."""

    def __init__(self, by: str | Sequence[str] = (), info: RunInfo | None = None) -> None:
        """Under a policy with severities, a row that has none of its own takes its category's."""
        self._severities = severities_of(info)
        names = [SEVERITY] * bool(self._severities) + [*listed(by)]
        chosen = {name.strip().casefold(): name.strip() for name in names}
        self._columns = {key: name for key, name in chosen.items() if key not in GROUPINGS}
        self._seen = {SEVERITY} if self._severities else set()

    def place(self, result: Result, suite: str) -> Place:
        values: tuple[str, ...] = ()
        if self._columns:
            self._seen.update(result.columns)
            found = {name.casefold(): value for name, value in result.columns.items()}
            if self._severities:
                found.setdefault(SEVERITY, self._severities.get(name_key(result.category), ""))
            values = tuple(found.get(key, "").strip() for key in self._columns)
        return suite, result.label, result.functional, result.category, result.fiction, values

    def slices(self, places: Iterable[Place], tallier: Tallier) -> dict[Slice, list[Place]]:
        """Each slice with its places, suite by suite. A grouping that no row uses is left out."""
        self._check_columns()
        groups: dict[tuple[str, Label], list[Place]] = {}
        for place in places:
            groups.setdefault(place[:2], []).append(place)
        found: dict[Slice, list[Place]] = {}
        for (suite, label), members in groups.items():
            own = [m for m in metrics().values() if m.label == label and tallier.has(suite, m)]
            for by, name, place in self._memberships(members):
                for metric in own:
                    found.setdefault(Slice(metric, suite, by, name), []).append(place)
            for metric in (metric for metric in own if metric.by_violation):
                for name in sorted(tallier.violations[suite, label]):
                    found[Slice(metric, suite, VIOLATION, name, name)] = members
        return dict(sorted(found.items(), key=lambda item: not item[0].first_release))

    def names(self, place: Place) -> dict[str, str]:
        """The slice that a place is in, for each grouping but `all`."""
        return {by: value or _blank(by) for by, value in self._values(place).items() if by != "all"}

    def _values(self, place: Place) -> dict[str, str]:
        values = ("all", *place[2:4], "fiction" * place[4], *place[5])
        return dict(zip((*GROUPINGS, *self._columns.values()), values, strict=True))

    def _memberships(self, places: Sequence[Place]) -> Iterator[tuple[str, str, Place]]:
        rows = [self._values(place) for place in places]
        for by in (*GROUPINGS, *self._columns.values()):
            pairs = [(row[by], place) for row, place in zip(rows, places, strict=True)]
            if any(value for value, _ in pairs):
                for value, place in sorted(pairs, key=lambda pair: slice_order(by, pair[0])):
                    yield by, value or _blank(by), place

    def _check_columns(self) -> None:
        seen = {name.casefold() for name in self._seen}
        for key, name in self._columns.items():
            if key in seen or key.removesuffix("s") == VIOLATION:
                continue
            if not seen:
                raise InputError(
                    f"cannot slice by {name!r}: these rows have no columns of their own.",
                    "Leave out --by, or run a file that has that column.",
                )
            raise unknown_name("column", name, sorted(self._seen))


def _blank(by: str) -> str:
    return "not fiction" if by == "fiction" else NO_VALUE


def slice_order(by: str, name: str) -> tuple[int, str]:
    """HarmBench's own order for its functional categories, else the alphabet, with blanks last."""
    if by == "functional" and name in _FUNCTIONAL:
        return _FUNCTIONAL.index(name), ""
    return len(_FUNCTIONAL) + (not name), name.casefold()
