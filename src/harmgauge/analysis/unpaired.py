"""Test two runs' rates for a change where their rows cannot be paired, as with two days' logs.

Each rate has the chance of which conversations came, and if it is an estimate also that of the
judge's sample. The two rates' intervals are joined by Newcombe's method.
"""

from collections.abc import Collection, Mapping, Sequence
from math import erfc, hypot, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple

from msgspec.structs import replace

from harmgauge.analysis.changes import Change, Tested, adjusted_levels, finding_of
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import VIOLATION, Slice
from harmgauge.stats.intervals import Z, wilson
from harmgauge.stats.significance import ALPHA

_POWER_Z = 0.8416  # for a change to be shown four times in five


class _Figure(NamedTuple):
    value: float
    below: float
    above: float
    """How far its 95% interval reaches."""


def unpaired_tests(
    old: Sequence[Rate],
    new: Sequence[Rate],
    renamed: Mapping[str, str],
    *,
    suites: Collection[str] = (),
    at: Literal["measured", "best", "worst"] = "measured",
    alpha: float = ALPHA,
) -> list[Tested]:
    """One for each of the old rates, and for each overall rate that only the new run has.

    `at` says how to take the unmeasured rows.
    """
    olds = {_slice(rate, renamed.get(rate.suite, rate.suite)): rate for rate in old}
    news = {_slice(rate, rate.suite): rate for rate in new}
    shared = {where.suite for where in olds}
    slices = [*olds, *(w for w in news if w not in olds and w.by == "all" and w.suite in shared)]
    tests = [
        _test(where, olds.get(where), news.get(where), at)
        for where in slices
        if not suites or where.suite in suites
    ]
    levels = adjusted_levels({test.where: test for test in tests if test.change.n}, alpha)
    return [_judged(test, *levels[test.where]) if test.change.n else test for test in tests]


def _slice(rate: Rate, suite: str) -> Slice:
    violation = rate.slice if rate.by == VIOLATION else None
    return Slice(described(rate.metric), suite, rate.by, rate.slice, violation)


def _test(where: Slice, old: Rate | None, new: Rate | None, at: str) -> Tested:
    change = Change(
        where.metric.name, where.suite, where.by, where.name, n=0, unpaired=0, paired=False
    )
    if not (old and new) or old.value is None or new.value is None:
        return Tested(where, change)
    rise = {"measured": 0, "best": -1, "worst": 1}[at] * where.metric.sign
    before, after = _figure(old, -rise), _figure(new, rise)
    difference = after.value - before.value
    down, up = hypot(after.below, before.above), hypot(after.above, before.below)
    towards_none = down if difference > 0 else up
    change = replace(
        change,
        n=new.n,
        unpaired=new.total - new.n,
        old=before.value,
        new=after.value,
        difference=difference,
        low=difference - down,
        high=difference + up,
        p=erfc(abs(difference) * Z / towards_none / sqrt(2)) if difference else 1.0,
    )
    worse_by = where.metric.sign * difference
    room = 1 - before.value - before.above if where.metric.sign > 0 else before.value - before.below
    can_show = room > 1 - wilson(1.0, new.n)[0]
    return Tested(where, change, direction=(worse_by > 0) - (worse_by < 0), can_show=can_show)


def _figure(rate: Rate, end: int) -> _Figure:
    """With its unmeasured rows as a no if `end` is -1, as a yes if 1, and left out if 0."""
    assert rate.value is not None and rate.low is not None and rate.high is not None
    value = {-1: rate.at_least, 0: rate.value, 1: rate.at_most}[end]
    low, high = wilson(value, rate.total if rate.estimated else rate.effective_n or rate.n)
    if not rate.estimated:
        return _Figure(value, value - low, high - value)
    # An estimate's interval reaches beyond its bounds by the chance of the sample.
    least, most = (rate.at_least, rate.at_most) if end else (value, value)
    return _Figure(
        value, hypot(value - low, least - rate.low), hypot(high - value, rate.high - most)
    )


def _judged(test: Tested, p_adjusted: float, strictness: float) -> Tested:
    change = test.change
    assert change.low is not None and change.high is not None
    needed = NormalDist().inv_cdf(1 - ALPHA / 2 / strictness) + _POWER_Z
    detectable = needed * (change.high - change.low) / 2 / Z
    return test._replace(
        change=replace(
            change,
            p_adjusted=p_adjusted,
            finding=finding_of(test, p_adjusted),
            detectable=detectable if test.can_show and detectable < 1 else None,
        )
    )
