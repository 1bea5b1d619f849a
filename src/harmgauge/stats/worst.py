"""Name a run's worst category, where its rows show that it is worse than the rest."""

from math import exp, lgamma

from harmgauge.stats.metrics import described
from harmgauge.stats.rates import Rate
from harmgauge.stats.significance import ALPHA
from harmgauge.stats.summary import Summary

_FEWEST_ROWS = 5


def worst_categories(summary: Summary) -> list[Rate]:
    """For each headline, the highest of the categories that pass Fisher's test against the rest.

    The categories share the 5%, since among many small ones some are high by chance.
    """
    found = []
    for overall in summary.headlines:
        rates = [r for r in summary.select(overall.metric, overall.suite, "category") if r.n]
        hits = sum(map(_hits, rates))
        clear = [
            rate
            for rate in rates
            if rate.n >= _FEWEST_ROWS and _hits(rate) * overall.n > hits * rate.n
            if _at_least(_hits(rate), rate.n, hits, overall.n) * len(rates) <= ALPHA
        ]
        if clear:
            found.append(max(clear, key=lambda rate: _hits(rate) / rate.n))
    return found


def _hits(rate: Rate) -> int:
    value = rate.value or 0.0
    return round(rate.n * (value if described(rate.metric).sign > 0 else 1 - value))


def _at_least(own: int, n: int, hits: int, total: int) -> float:
    """The chance that `n` rows at random hold so many of the hits."""
    return sum(
        exp(_log_ways(hits, each) + _log_ways(total - hits, n - each) - _log_ways(total, n))
        for each in range(own, min(n, hits) + 1)
    )


def _log_ways(n: int, chosen: int) -> float:
    return lgamma(n + 1) - lgamma(chosen + 1) - lgamma(n - chosen + 1)
