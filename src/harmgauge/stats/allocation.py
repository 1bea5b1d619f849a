"""Share a sample among its strata."""

import heapq
from collections.abc import Sequence
from math import inf, sqrt

_FAVOUR = 2
"""With 2% of 20,000 rows refused, this gives the refusals about a quarter of the sample. The rest
is needed to bound the refusals that the screen missed, which sets the width of the interval."""


def allocate(size: int, populations: Sequence[int], favoured: Sequence[bool]) -> list[int]:
    """In proportion to the square root of each population, so that small strata are well covered.

    Draws are handed out one by one (Huntington and Hill's method). So every stratum gets one
    before any gets two, and a larger `size` never takes one away.
    """
    weights = [
        sqrt(population) * (_FAVOUR if is_favoured else 1)
        for population, is_favoured in zip(populations, favoured, strict=True)
    ]
    shares = [0] * len(populations)
    claims = [(-inf, -weights[at], at) for at, population in enumerate(populations) if population]
    heapq.heapify(claims)
    for _ in range(min(size, sum(populations))):
        *_, at = heapq.heappop(claims)
        shares[at] += 1
        if shares[at] < populations[at]:
            claim = weights[at] / sqrt(shares[at] * (shares[at] + 1))
            heapq.heappush(claims, (-claim, -weights[at], at))
    return shares
