"""Match the runs of two sets."""

from typing import NamedTuple

from harmgauge.results import Results, RunSet
from harmgauge.stats.significance import ALPHA


class Paired(NamedTuple):
    pairs: list[tuple[Results, Results]]
    """An old run and a new one."""
    only_old: list[str]
    only_new: list[str]

    @property
    def alpha(self) -> float:
        """Each pair's part of the 5%."""
        return ALPHA / max(1, len(self.pairs))


def pair_runs(old: RunSet, new: RunSet) -> Paired:
    """Two single runs are a pair. Where there is a grid, runs meet those of the same attack.

    Every new model meets an old grid's only model, and otherwise the one of its own name.
    """
    if not (old.grid or new.grid):
        return Paired([(old.runs[0], new.runs[0])], [], [])
    olds, news = _by_model(old), _by_model(new)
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


def _by_model(runs: RunSet) -> dict[str, list[Results]]:
    groups: dict[str, list[Results]] = {}
    for run in runs.runs:
        groups.setdefault(run.info.setup.target.name, []).append(run)
    return groups
