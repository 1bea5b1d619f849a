"""How far two raters agree, from the table of their answers."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from harmgauge.stats.intervals import wilson

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_DRAWS = 10_000


class Figure(Struct, frozen=True):
    """A value with its 95% interval. All None where the rows cannot define it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def share(hits: int, n: int) -> Figure:
    return Figure(hits / n, *wilson(hits / n, n)) if n else Figure()


def kappa_and_macro_f1(table: Iterable[Sequence[int]]) -> tuple[Figure, Figure]:
    """Kappa and macro-F1 by the Bayesian bootstrap. Its prior keeps a width when none is wrong."""
    import numpy as np

    counts = np.array(table, dtype=float)
    used = counts.sum(axis=0) + counts.sum(axis=1) > 0
    counts = counts[used][:, used]
    if len(counts) == 1:
        return Figure(), Figure()
    prior = 2 / counts.size
    draws = np.random.default_rng(0).dirichlet(counts.ravel() + prior, _DRAWS)
    draws = draws.reshape(-1, *counts.shape)
    figures = []
    for point, spread in zip(_scores(counts[None] / counts.sum()), _scores(draws), strict=True):
        value = float(point[0])
        low, high = map(float, np.quantile(spread, [0.025, 0.975]))
        figures.append(Figure(value, min(low, value), max(high, value)))
    return figures[0], figures[1]


def _scores(
    tables: "NDArray[np.float64]",
) -> "tuple[NDArray[np.float64], NDArray[np.float64]]":
    agreed = tables.diagonal(axis1=1, axis2=2)
    humans, graders = tables.sum(axis=2), tables.sum(axis=1)
    chance = (humans * graders).sum(axis=1)
    kappa = (agreed.sum(axis=1) - chance) / (1 - chance)
    return kappa, (2 * agreed / (humans + graders)).mean(axis=1)
