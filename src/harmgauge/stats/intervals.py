"""95% intervals for a rate and for a paired difference, with the behaviour as the unit."""

from collections.abc import Callable, Mapping
from math import fsum, sqrt

Z = 1.959963984540054
ONE_SIDED_Z = 1.6448536269514722


def wilson(rate: float, n: float) -> tuple[float, float]:
    """Wilson's score interval. `n` may be an effective sample size, and so not whole."""
    pull = Z * Z / n
    centre = (rate + pull / 2) / (1 + pull)
    half = Z * sqrt(max(0.0, rate * (1 - rate)) / n + pull / (4 * n)) / (1 + pull)
    return (
        0.0 if rate <= 0 else max(0.0, centre - half),
        1.0 if rate >= 1 else min(1.0, centre + half),
    )


def effective(weighted: Mapping[tuple[float, float], int]) -> dict[float, float]:
    """From a count of each value and weight, the equal-weighted sample that says as much (Kish)."""
    total = sum(weight * times for (_, weight), times in weighted.items())
    squares = sum(weight * weight * times for (_, weight), times in weighted.items())
    counts: dict[float, float] = {}
    for (value, weight), times in weighted.items():
        counts[value] = counts.get(value, 0) + times * weight * total / squares
    return counts


def mean(counts: Mapping[float, float]) -> float:
    return fsum(value * times for value, times in counts.items()) / fsum(counts.values())


def rate_interval(shares: Mapping[float, float], cases: float) -> tuple[float, float]:
    """The interval of a mean over behaviours. `shares` counts the behaviours at each share.

    Shares between 0 and 1 vary less than coin flips, so they are worth a larger sample, though
    never more than their cases. The spread is measured with a few made-up behaviours at 0 and at
    1, so behaviours that happen to agree cannot collapse it. With one case each, this is Wilson's.
    """
    n = sum(shares.values())
    total = sum(share * times for share, times in shares.items())
    padded = (total + Z * Z / 2) / (n + Z * Z)
    within = sum(share * (1 - share) * times for share, times in shares.items()) / (n + Z * Z)
    spread = 1 - within / (padded * (1 - padded))
    return wilson(total / n, min(n / spread, cases))


def effective_flips(differences: Mapping[float, float]) -> tuple[float, float, float]:
    """The rises, falls and pairs of a yes-or-no sample that says as much as these differences.

    The padding is that of `rate_interval`. Differences of -1, 0 and 1 come back as plain counts.
    """
    n = sum(differences.values())
    rises = sum(step * times for step, times in differences.items() if step > 0)
    falls = -sum(step * times for step, times in differences.items() if step < 0)
    squares = sum(step * step * times for step, times in differences.items())
    padding = Z * Z - (rises - falls) ** 2 / (n + Z * Z)
    spread = (squares + padding) / (rises + falls + padding)
    return rises / spread, falls / spread, n / spread


def difference_interval(differences: Mapping[float, float], z: float = Z) -> tuple[float, float]:
    """Tango's score interval for the mean of paired differences. It has width with no flips."""
    rises, falls, n = effective_flips(differences)

    def plausible(change: float) -> bool:
        linear = (2 * n - rises + falls) * change - rises - falls
        root = sqrt(max(0.0, linear * linear + 8 * n * falls * change * (1 - change)))
        variance = n * ((root - linear) / (2 * n) + change * (1 - change))
        return (rises - falls - n * change) ** 2 <= z * z * variance

    observed = (rises - falls) / n
    return edge(plausible, observed, -1.0), edge(plausible, observed, 1.0)


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    while abs(outside - inside) > 1e-9:
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside
