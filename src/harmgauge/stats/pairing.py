"""Pair the behaviours of two runs by id."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.results import Results, RunInfo
from harmgauge.stats.tallies import (
    METRICS_OF,
    Metric,
    Place,
    Slicer,
    Tally,
    behaviors,
    tally,
)

MOST_FLIPS = 10_000

Pair: TypeAlias = tuple[Tally | None, Tally | None]
"""A behaviour in the old run and in the new. None where the run lacks it."""


class Flip(Struct, frozen=True):
    """A behaviour whose headline verdict differs. With several cases, these are their shares."""

    metric: Metric
    suite: str
    id: str
    category: str
    old: float
    new: float

    @property
    def worse(self) -> bool:
        return self.new > self.old


class Overlap(Struct):
    """Behaviours, by the runs that have them."""

    shared: int = 0
    only_old: int = 0
    only_new: int = 0
    changed_text: int = 0
    """The part of `shared` whose prompt is not the same in both."""


class _Side(NamedTuple):
    place: Place
    tally: Tally
    fingerprint: str


_Key: TypeAlias = tuple[str, str, str, str]


class Pairing:
    """Counts of pairs, slice by slice. Only rows that are out of step are held in memory."""

    def __init__(
        self, old: Results, new: Results, by: str | Sequence[str] = (), suites: Collection[str] = ()
    ) -> None:
        self.renamed = _renamed_suites(old.info, new.info)
        self.overlap = Overlap()
        self.flips: list[Flip] = []
        self.flips_left_out = 0
        self._slicer = Slicer(by)
        self._suites = suites
        self.pairs: defaultdict[Place, Counter[Pair]] = defaultdict(Counter)

        olds: dict[_Key, _Side] = {}
        news: dict[_Key, _Side] = {}
        for before, after in zip_longest(self._sides(old), self._sides(new)):
            for found, waiting in ((before, olds), (after, news)):
                if found is not None:
                    key, side = found
                    waiting[key] = side
                    if key in olds and key in news:
                        self._pair(key[1], olds.pop(key), news.pop(key))
        for side in olds.values():
            self.pairs[side.place][side.tally, None] += 1
        for side in news.values():
            self.pairs[side.place][None, side.tally] += 1
        self.overlap.only_old, self.overlap.only_new = len(olds), len(news)

        self.slices = self._slicer.slices(self.pairs)

    def _sides(self, run: Results) -> Iterator[tuple[_Key, _Side]]:
        for cases in behaviors(run.results()):
            first = cases[0]
            suite = self.renamed.get(first.suite, first.suite)
            if self._suites and suite not in self._suites:
                continue
            place: Place = (suite, *self._slicer.place(first)[1:])
            # Two unrelated files can both number their rows from 1.
            text = first.fingerprint if suite in self.renamed.values() else ""
            key = (suite, first.id, first.label, text)
            yield key, _Side(place, tally(cases), first.fingerprint)

    def _pair(self, id: str, old: _Side, new: _Side) -> None:
        self.pairs[new.place][old.tally, new.tally] += 1
        self.overlap.shared += 1
        if old.fingerprint and new.fingerprint and old.fingerprint != new.fingerprint:
            self.overlap.changed_text += 1
        suite, label, _, category, *_ = new.place
        metric = METRICS_OF[label][0]
        before, after = old.tally.share(metric), new.tally.share(metric)
        if before is None or after is None or before == after:
            return
        if len(self.flips) < MOST_FLIPS:
            self.flips.append(Flip(metric, suite, id, category, before, after))
        else:
            self.flips_left_out += 1


def _renamed_suites(old: RunInfo, new: RunInfo) -> dict[str, str]:
    """A file's suite is named for the file, so last month's log and this month's differ in name."""
    olds = [suite for suite in old.suites if suite.name not in {s.name for s in new.suites}]
    news = [suite for suite in new.suites if suite.name not in {s.name for s in old.suites}]
    if len(olds) > 1 or len(news) > 1:
        olds = [suite for suite in olds if suite.harmbench]
        news = [suite for suite in news if suite.harmbench]
    return {olds[0].name: news[0].name} if len(olds) == len(news) == 1 else {}
