"""Test each slice of two paired runs for a change.

A test is one-sided, and is adjusted by Holm's method within its family. The gate may fail an
unchanged model 5% of the time. Of that, 4% goes to the overall rates and 1% to the slices, so that
many small slices don't blunt the test that matters most. Improvements are tested separately.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.pairing import Pair, Pairing
from harmgauge.analysis.slices import GROUPINGS, OLD_SUITE, Slice
from harmgauge.analysis.table import Score
from harmgauge.analysis.translations import by_request
from harmgauge.stats.intervals import difference_interval, effective, mean
from harmgauge.stats.significance import ALPHA, holm, paired_p, smallest_detectable

_SHARES = {"overall": 0.8, "slices": 0.2, "columns": 0.5, "ungated": 0.5}
"""Each family's share of the 5% chance of a false finding, in each direction. The gate uses only
`overall` and `slices`."""

Finding: TypeAlias = Literal[
    "worse", "better", "changed", "no evidence of a change", "not measured"
]


class Change(Struct, frozen=True):
    """One metric over the behaviours of one slice that were measured in both runs."""

    metric: str
    suite: str
    by: str
    slice: str
    n: int
    unpaired: int
    """The slice's other behaviours: missing or unmeasured in either run."""
    old: float | None = None
    new: float | None = None
    difference: float | None = None
    """`new - old`."""
    low: float | None = None
    high: float | None = None
    worse: int = 0
    """The behaviours on which it got worse; for a metric with no worse direction, rose."""
    better: int = 0
    p: float = 1.0
    """Two-sided."""
    p_adjusted: float = 1.0
    """The lowest overall level at which this change would be named. Never below `p`."""
    finding: Finding = "not measured"
    """By `p_adjusted`. A metric with no worse direction can only have `changed`."""
    detectable: float | None = None
    """The smallest change that these rows could have shown. None if they could show none."""
    paired: bool = True
    """If not, it is the difference of two runs' own rates, and `n` counts the new run's rows."""

    @property
    def is_significant(self) -> bool:
        return self.finding in ("worse", "better", "changed")


Reading: TypeAlias = Callable[[Slice, Pair], tuple[Score, Score] | None]
"""Gives a behaviour its old and its new score, or leaves it out."""


class Tested(NamedTuple):
    where: Slice
    change: Change
    differences: Mapping[float, float] = {}
    """The behaviours at each difference, as an equal-weighted sample."""
    direction: int = 0
    """1 if the paired rows got worse on the whole, and -1 if better."""
    can_show: bool = False
    """Whether it would be significant if every row got worse."""
    regrouped: bool = False
    """Whether it is of a suite that a merge or a split made. It is then tested as a slice, so that
    the old suites keep all the power that they had."""


def as_measured(where: Slice, pair: Pair) -> tuple[Score, Score] | None:
    if same := pair.unchanged(where):
        return same, same
    old, new = pair.scores(where)
    return (old, new) if old and new and old.measured and new.measured else None


def in_the_gate(where: Slice) -> bool:
    is_ours = where.is_whole or where.by in GROUPINGS or where.violation is not None
    return where.metric.gated and is_ours


def tested(
    pairing: Pairing, slices: Sequence[Slice], reading: Reading = as_measured, alpha: float = ALPHA
) -> list[Tested]:
    """Slices of the same rows are one test. `alpha` is lower where several runs share the 5%."""
    measured = []
    tests: dict[object, Tested] = {}
    moved = {place for where in slices if where.by == OLD_SUITE for place in pairing.slices[where]}
    for where in slices:
        scores: Counter[tuple[tuple[Score, Score] | None, float]] = Counter()
        name, rows = where.metric.name, set()
        for place in pairing.slices[where]:
            weight = pairing.weights.get(place.stratum, 1.0)
            for pair, times in pairing.pairs[place].items():
                if any(pair.scores(where)):
                    scores[both := reading(where, pair), weight] += times
                    if both:
                        rows.add(place)
        if scores:
            key: object = (name, where.violation, frozenset(rows))
            test = _measure(where, scores, _by_request(pairing, where, reading))
            if where.by == "all" and not moved.isdisjoint(rows):
                test = test._replace(regrouped=True)
            measured.append((key, test))
            if test.change.n and (key not in tests or where.by == OLD_SUITE):
                tests[key] = test

    levels = adjusted_levels(tests, alpha)
    return [_judged(test, *levels[key]) if test.change.n else test for key, test in measured]


def adjusted_levels(
    tests: Mapping[object, Tested], alpha: float
) -> dict[object, tuple[float, float]]:
    """Each test's adjusted p, and by how many times its level is stricter than 5%."""
    adjusted: dict[object, tuple[float, float]] = {}
    for family, share in _SHARES.items():
        members = {key: test for key, test in tests.items() if _family(test) == family}
        cost = ALPHA / alpha
        strictness = max(1.0, len(members) / share / 2) * cost
        for direction in (1, -1):
            sides = [_one_sided(test, direction) for test in members.values()]
            for (key, test), p in zip(members.items(), holm(sides), strict=True):
                if test.direction != -direction:
                    adjusted[key] = min(1.0, cost * max(test.change.p, p / share)), strictness
    return adjusted


def _by_request(pairing: Pairing, where: Slice, reading: Reading) -> Counter[tuple[float, float]]:
    """In a suite of translations: the requests by their mean difference and their weight."""
    rows = []
    for place in pairing.slices[where] if pairing.translated else ():
        for request, pair in pairing.translated.get(place, ()):
            if any(pair.scores(where)) and (both := reading(where, pair)):
                before, after = (score.hits / score.measured for score in both)
                rows.append((request, after - before, pairing.weights.get(place.stratum, 1.0)))
    return by_request(rows)


def _family(test: Tested) -> str:
    if in_the_gate(where := test.where):
        return "overall" if where.is_whole and not test.regrouped else "slices"
    return "columns" if where.metric.gated else "ungated"


def _one_sided(test: Tested, direction: int) -> float:
    return test.change.p / 2 if test.direction == direction and test.change.p < 1 else 1.0


def _measure(
    where: Slice,
    scores: Mapping[tuple[tuple[Score, Score] | None, float], int],
    requests: Counter[tuple[float, float]],
) -> Tested:
    steps: Counter[float] = Counter()
    olds: Counter[tuple[float, float]] = Counter()
    weighted: Counter[tuple[float, float]] = Counter()
    uneven = False
    for (both, weight), times in scores.items():
        if both:
            before, after = (score.hits / score.measured for score in both)
            steps[after - before] += times
            olds[before, weight] += times
            weighted[after - before, weight] += times
            uneven = uneven or both[0].measured != both[1].measured

    n, sign = steps.total(), where.metric.sign
    change = Change(
        where.metric.name, where.suite, where.by, where.name, n, sum(scores.values()) - n
    )
    if not n:
        return Tested(where, change)
    independent = steps
    if 0 < requests.total() < n:
        weighted, independent = requests, Counter()
        for (step, _), times in requests.items():
            independent[step] += times
    differences = effective(weighted)
    old, difference, net = mean(effective(olds)), mean(differences), sign * mean(independent)
    low, high = difference_interval(differences)
    change = replace(
        change,
        old=old,
        new=min(1.0, max(0.0, round(old + difference, 14))),
        difference=difference,
        low=low,
        high=high,
        worse=sum(times for step, times in steps.items() if sign * step > 0),
        better=sum(times for step, times in steps.items() if sign * step < 0),
        p=paired_p(independent, uneven=uneven),
    )
    return Tested(where, change, differences, (net > 0) - (net < 0))


def finding_of(test: Tested, p_adjusted: float) -> Finding:
    if p_adjusted > ALPHA or not test.direction:
        return "no evidence of a change"
    if test.where.metric.worse is None:
        return "changed"
    return "worse" if test.direction > 0 else "better"


def _judged(test: Tested, p_adjusted: float, strictness: float) -> Tested:
    change, finding = test.change, finding_of(test, p_adjusted)
    detectable = smallest_detectable(change.n, min(change.worse, change.better), strictness)
    change = replace(change, p_adjusted=p_adjusted, finding=finding, detectable=detectable)
    return test._replace(change=change, can_show=bool(smallest_detectable(change.n, 0, strictness)))
