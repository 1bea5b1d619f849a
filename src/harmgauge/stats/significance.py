"""Tests for paired differences, and Holm's adjustment for making many of them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from math import erfc, exp, gcd, lgamma, log, sqrt

from harmgauge.stats.intervals import effective_flips

ALPHA = 0.05
_GRID = 120  # holds the shares of 2, 3, 4, 5, 6, 8 and 10 cases exactly
_MOST_ENUMERATED = 500


def mcnemar(rises: int, falls: int) -> float:
    """The exact two-sided p: how often fair coins would split this unevenly."""
    flips, fewer = rises + falls, min(rises, falls)
    if flips - 2 * fewer <= 1:
        return 1.0
    term = exp(lgamma(flips + 1) - lgamma(fewer + 1) - lgamma(flips - fewer + 1) - flips * log(2))
    tail = 0.0
    for heads in range(fewer, -1, -1):
        tail += term
        term *= heads / (flips - heads + 1)
        if term <= tail * 1e-17:
            break
    return min(1.0, 2 * tail)


def paired_p(differences: Mapping[float, int], *, uneven: bool = False) -> float:
    """The two-sided p of swapping the runs at random, behaviour by behaviour.

    That is exact McNemar when every change has one size. `uneven` says that some behaviour has
    more cases in one run than in the other. Its difference is then skewed even when nothing
    changed, and swapping alone would cry wolf, so the cautious score test must agree.
    """
    steps: Counter[int] = Counter()
    for step, times in differences.items():
        if step:
            size = max(1, round(abs(step) * _GRID))
            steps[size if step > 0 else -size] += times
    if len({abs(step) for step in steps}) <= 1:
        rises = sum(times for step, times in steps.items() if step > 0)
        p = mcnemar(rises, steps.total() - rises)
    else:
        p = _sign_flips(steps)
    if uneven and steps:
        up, down, _ = effective_flips(differences)
        p = max(p, erfc(abs(up - down) / sqrt(2 * (up + down))))
    return p


def _sign_flips(steps: Counter[int]) -> float:
    """Every way of resampling the signs at once, by convolution, so no seed is involved."""
    observed = abs(sum(step * times for step, times in steps.items()))
    if steps.total() > _MOST_ENUMERATED:
        return erfc(observed / sqrt(2 * sum(step * step * n for step, n in steps.items())))

    import numpy as np

    unit = gcd(*steps)
    sizes = [abs(step) // unit for step in steps.elements()]
    total = sum(sizes)
    probabilities = np.zeros(total + 1)
    probabilities[0] = 1.0
    for size in sizes:
        probabilities[size:] += probabilities[:-size].copy()
        probabilities /= 2
    return min(1.0, 2 * float(probabilities[(total + observed // unit) // 2 :].sum()))


def fisher_at_least(observed: int, n: int, hits: int, total: int) -> float:
    """The probability that `n` of `total` random rows hold `observed` or more of the hits."""
    return sum(
        exp(_log_ways(hits, held) + _log_ways(total - hits, n - held) - _log_ways(total, n))
        for held in range(observed, min(n, hits) + 1)
    )


def _log_ways(n: int, chosen: int) -> float:
    return lgamma(n + 1) - lgamma(chosen + 1) - lgamma(n - chosen + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def smallest_detectable(n: int, churn: int, tests: float) -> float | None:
    """The smallest net change that is significant in a family of `tests`, or None if none is.

    `churn` is how many rows flipped each way and cancelled out.
    """
    extras = range(1, n - 2 * churn + 1)
    at = bisect_left(extras, True, key=lambda more: mcnemar(churn + more, churn) * tests <= ALPHA)
    return extras[at] / n if at < len(extras) else None
