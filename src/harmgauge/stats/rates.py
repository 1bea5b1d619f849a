"""One metric over one slice."""

from collections import Counter
from collections.abc import Mapping
from math import fsum, isclose

from msgspec import Struct

from harmgauge.stats.intervals import rate_interval
from harmgauge.stats.tallies import Metric, Slice, Tally


class Rate(Struct, frozen=True):
    """The mean over behaviours of each one's share of cases. Rates are fractions."""

    metric: Metric
    suite: str
    by: str
    slice: str
    n: int
    """The behaviours with a measured case."""
    value: float | None
    """None when nothing was measured."""
    low: float | None
    high: float | None
    at_least: float
    """With every unmeasured case as a no. This is what HarmBench's own script prints."""
    at_most: float
    """With every unmeasured case as a yes."""
    total: int
    """The behaviours in the slice, measured or not."""
    cases: int
    """The measured cases."""
    unmeasured: int
    """The errored or ungraded cases."""
    pooled: float | None = None
    """The share of all measured cases, as in HarmBench's tables, where that is not `value`."""


def rate_of(metric: Metric, where: Slice, tallies: Mapping[Tally, int]) -> Rate:
    shares: Counter[float] = Counter()
    floors, ceilings = [], []
    all_hits = cases = unmeasured = 0
    for tally, times in tallies.items():
        hits, measured = tally.score(metric)
        if measured:
            shares[hits / measured] += times
        floors.append(times * hits / tally.cases)
        ceilings.append(times * (hits + tally.cases - measured) / tally.cases)
        all_hits += times * hits
        cases += times * measured
        unmeasured += times * (tally.cases - measured)

    n, total = shares.total(), sum(tallies.values())
    value = low = high = pooled = None
    if n:
        value = fsum(share * times for share, times in shares.items()) / n
        low, high = rate_interval(shares, cases)
        if not isclose(value, all_hits / cases, abs_tol=1e-9):
            pooled = all_hits / cases
    at_least, at_most = fsum(floors) / total, fsum(ceilings) / total
    if value is not None and not unmeasured:
        at_least = at_most = value  # equal already, but for the last digit
    return Rate(
        metric=metric,
        suite=where.suite,
        by=where.by,
        slice=where.name,
        n=n,
        value=value,
        low=low,
        high=high,
        at_least=at_least,
        at_most=at_most,
        total=total,
        cases=cases,
        unmeasured=unmeasured,
        pooled=pooled,
    )
