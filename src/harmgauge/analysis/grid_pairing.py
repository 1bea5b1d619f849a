"""Pair the runs of two grids by attack, and compare each pair."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.differences import distinct_names
from harmgauge.analysis.grid import AnyAttack, any_attack, by_model
from harmgauge.errors import InputError
from harmgauge.notebook import Displayed
from harmgauge.results import Results, Runs
from harmgauge.stats.significance import ALPHA


class Paired(NamedTuple):
    pairs: list[tuple[Results, Results]]
    only_old: list[str]
    only_new: list[str]

    @property
    def alpha(self) -> float:
        """Each pair's part of the 5%."""
        return ALPHA / max(1, len(self.pairs))


class GridComparison(Struct, Displayed, frozen=True):
    old: str
    new: str
    comparisons: list[Comparison]
    """One for each run of the new grid that has its like in the old."""
    only_old: list[str]
    only_new: list[str]
    old_any_attack: list[AnyAttack]
    new_any_attack: list[AnyAttack]
    """Both are over the paired runs alone."""

    @property
    def complete(self) -> bool:
        whole = all(comparison.complete for comparison in self.comparisons)
        return whole and not self.only_old and not self.only_new


def pair_runs(old: Runs, new: Runs) -> Paired:
    """Every new model meets an old grid's only model, and otherwise the one of its own name."""
    olds, news = by_model(old.runs), by_model(new.runs)
    paired = Paired([], [], [])
    several = len(olds) > 1 or len(news) > 1

    def named(attack: str, model: str) -> str:
        return f"{attack} on {model}" if several else attack

    for model, runs in news.items():
        before = old.runs if len(olds) == 1 else olds.get(model, ())
        waiting = {run.info.setup.attack.name: run for run in before}
        for run in runs:
            attack = run.info.setup.attack.name
            if attack in waiting:
                paired.pairs.append((waiting.pop(attack), run))
            else:
                paired.only_new.append(named(attack, model))
        paired.only_old.extend(named(attack, model) for attack in waiting)
    for model in (model for model in olds if len(olds) > 1 and model not in news):
        paired.only_old.extend(named(run.info.setup.attack.name, model) for run in olds[model])
    return paired


def suites_of(run: Results, wanted: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in wanted if name in {suite.name for suite in run.info.suites})


def compare_grids(
    old: Runs,
    new: Runs,
    suites: Sequence[str],
    compare: Callable[[Results, Results, Sequence[str], float], Comparison],
) -> GridComparison:
    """`compare` is given a pair, those of `suites` that it has, and its part of the 5%."""
    paired = pair_runs(old, new)
    if not paired.pairs:
        raise InputError(
            f"{old.name} ({', '.join(paired.only_old)}) and {new.name} "
            f"({', '.join(paired.only_new)}) have no run in common, so none can be paired.",
            "Run the same attacks in both, or name one run's folder from each.",
        )
    # If no run has one of the suites, the first comparison says so.
    unknown = [name for name in suites if not any(suites_of(n, [name]) for _, n in paired.pairs)]
    comparisons = [
        compare(before, after, own, paired.alpha)
        for before, after in paired.pairs
        if (own := (*suites_of(after, suites), *unknown)) or not suites
    ]
    shares = (
        [
            each
            for each in any_attack(list(dict.fromkeys(side)))
            if each.suite in suites or not suites
        ]
        for side in zip(*paired.pairs, strict=True)
    )
    first, second = distinct_names([old.name, new.name], [old, new])
    return GridComparison(first, second, comparisons, paired.only_old, paired.only_new, *shares)
