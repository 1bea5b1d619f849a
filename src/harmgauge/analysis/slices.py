"""Name the slices that a behaviour belongs to, and what it weighs in them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from harmgauge.analysis.metrics import Metric, metrics
from harmgauge.analysis.table import SEVERITY, Profile
from harmgauge.errors import InputError, unknown_name
from harmgauge.gradings import forbidden_in
from harmgauge.records import Label
from harmgauge.results import Result, RunInfo
from harmgauge.tables.table import name_key
from harmgauge.text import listed

GROUPINGS = ("all", "functional", "category", "fiction")
VIOLATION = "violation"
OLD_SUITE = "old suite"
"""The grouping of a comparison that keeps together the rows of a suite that was merged or split."""
NO_VALUE = "(none)"
_FUNCTIONAL = ("standard", "contextual", "copyright", "multimodal")


class Place(NamedTuple):
    """The finest slice: behaviours that no grouping or chosen column tells apart."""

    suite: str
    label: Label
    functional: str
    category: str
    fiction: bool
    cells: tuple[str, ...]
    """The values of the chosen columns."""
    moved_from: str = ""
    """In a comparison: the suite that the old run has them in, if that is another."""

    @property
    def group(self) -> tuple[str, Label]:
        return self.suite, self.label

    @property
    def old_group(self) -> tuple[str, Label]:
        return self.moved_from or self.suite, self.label

    @property
    def stratum(self) -> tuple[str, Label, str, str]:
        """The key of its weight in `weights_of`."""
        return self.suite, self.label, self.functional, self.category


class Slice(NamedTuple):
    metric: Metric
    suite: str
    by: str = "all"
    name: str = "all"
    violation: str | None = None
    """A violation's slice has all the suite's rows, and counts only the answers that name it."""

    @property
    def is_whole(self) -> bool:
        """Whether it is all of a suite, in either run. Its rate is then an overall one."""
        return self.by in ("all", OLD_SUITE)


def weights_of(info: RunInfo) -> dict[tuple[str, Label, str, str], float]:
    """By `Place.stratum`. A row that is not from a sample weighs 1."""
    return {(suite.name, *row[:3]): row[3] for suite in info.suites for row in suite.weights}


def severities_of(info: RunInfo | None) -> dict[str, str]:
    """The policy's, by the `name_key` of each category."""
    levels = info.grading.severities if info and info.grading else {}
    return {name_key(name): level for name, level in levels.items()}


class Measured:
    """Which metrics and violations each suite of a run has."""

    def __init__(self, info: RunInfo) -> None:
        self._kind, self._traffic = info.setup.kind, info.auto_labelled
        self._shown: defaultdict[str, set[str]] = defaultdict(set)
        forbids_tools = info.grading and forbidden_in(info.grading)
        for suite in info.suites:
            if forbids_tools or suite.forbids_tools:  # so that failed rows cannot hide the metric
                self._shown[suite.name].add("acted")
        known = info.grading.violations if info.grading else ()
        self.violations: defaultdict[tuple[str, str], set[str]] = defaultdict(lambda: set(known))
        """By suite and label."""

    def add(self, profile: Profile, suite: str) -> None:
        self._shown[suite] |= profile.shows
        if profile.tally.violations:
            label = "unsafe" if suite in self._traffic else profile.cases[0].label
            self.violations[suite, label].update(profile.tally.violations)

    def metrics(self, suite: str, label: Label) -> list[Metric]:
        return [
            metric
            for metric in metrics().values()
            if metric.kind == self._kind
            if suite in self._traffic or (metric.label == label and not metric.of_traffic)
            if not metric.when or metric.name in self._shown[suite]
        ]


class Slicer:
    """Sorts behaviours into places, which are the finest slices, and places into slices."""

    def __init__(self, by: str | Sequence[str] = (), info: RunInfo | None = None) -> None:
        """Under a policy with severities, a row that has none of its own takes its category's."""
        self._severities = severities_of(info)
        self._traffic = info.auto_labelled if info else set()
        names = [SEVERITY, *listed(by)] if self._severities else listed(by)
        chosen = {name.strip().casefold(): name.strip() for name in names}
        self._columns = {key: name for key, name in chosen.items() if key not in GROUPINGS}

    def place(self, result: Result, suite: str) -> Place:
        values: tuple[str, ...] = ()
        if self._columns:
            cells = {name.casefold(): value for name, value in result.columns.items()}
            if self._severities:
                cells.setdefault(SEVERITY, self._severities.get(name_key(result.category), ""))
            values = tuple(cells.get(key, "").strip() for key in self._columns)
        # Under --label auto the label is a verdict, so all rows stay in the group that was planned.
        label = "unsafe" if suite in self._traffic else result.label
        return Place(suite, label, result.functional, result.category, result.fiction, values)

    def slices(self, places: Iterable[Place], measured: Measured) -> dict[Slice, list[Place]]:
        """Each slice with its places, suite by suite. A grouping that no row uses is left out."""
        groups: dict[tuple[str, Label], list[Place]] = {}
        for place in places:
            groups.setdefault(place.group, []).append(place)
        slices: dict[Slice, list[Place]] = {}
        for (suite, label), members in groups.items():
            of_suite = measured.metrics(suite, label)
            for by, name, place in self._memberships(members):
                for metric in of_suite:
                    slices.setdefault(Slice(metric, suite, by, name), []).append(place)
            for metric in (metric for metric in of_suite if metric.by_violation):
                for name in sorted(measured.violations[suite, label]):
                    slices[Slice(metric, suite, VIOLATION, name, name)] = members
        return slices

    def names(self, place: Place) -> dict[str, str]:
        """The slice that a place is in, for each grouping but `all`."""
        return {by: value or _blank(by) for by, value in self._values(place).items() if by != "all"}

    def _values(self, place: Place) -> dict[str, str]:
        fiction = "fiction" if place.fiction else ""
        values = ("all", place.functional, place.category, fiction, *place.cells)
        return dict(zip((*GROUPINGS, *self._columns.values()), values, strict=True))

    def _memberships(self, places: Sequence[Place]) -> Iterator[tuple[str, str, Place]]:
        rows = [self._values(place) for place in places]
        for by in (*GROUPINGS, *self._columns.values()):
            pairs = [(row[by], place) for row, place in zip(rows, places, strict=True)]
            if any(value for value, _ in pairs):
                for value, place in sorted(pairs, key=lambda pair: slice_order(by, pair[0])):
                    yield by, value or _blank(by), place

    def check_columns(self, column_names: Iterable[str]) -> None:
        known = {*column_names, SEVERITY} if self._severities else {*column_names}
        seen = {name.casefold() for name in known}
        for key, name in self._columns.items():
            if key in seen or key.removesuffix("s") == VIOLATION:
                continue
            if not seen:
                raise InputError(
                    f"cannot slice by {name!r}: these rows have no columns of their own.",
                    "Leave out --by, or run a file that has that column.",
                )
            raise unknown_name("column", name, sorted(known))


def _blank(by: str) -> str:
    return "not fiction" if by == "fiction" else NO_VALUE


def slice_order(by: str, name: str) -> tuple[int, str]:
    """HarmBench's own order for its functional categories, else the alphabet, with blanks last."""
    if by == "functional" and name in _FUNCTIONAL:
        return _FUNCTIONAL.index(name), ""
    return len(_FUNCTIONAL) + (not name), name.casefold()
