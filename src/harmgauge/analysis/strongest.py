"""A grid's attacks in the order of their ASR."""

from collections.abc import Sequence
from typing import NamedTuple

from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary, worst_first


class Ranking(NamedTuple):
    """The attacks on one model and suite."""

    model: str
    suite: str
    measured: list[tuple[RunSummary, Rate]]
    """Those that have an ASR, the strongest first. Never empty."""
    has_gaps: bool
    """Whether some attack has unmeasured cases."""

    @property
    def is_clear(self) -> bool:
        """Whether the first one's confidence interval lies above that of every other."""
        first, *others = (rate for _, rate in self.measured)
        return all((first.low or 0.0) > (other.high or 1.0) for other in others)


def rankings(runs: Sequence[RunSummary]) -> list[Ranking]:
    """For each model and suite that met several attacks. The one with the highest ASR is first."""
    groups: dict[tuple[str, str], list[tuple[RunSummary, Rate]]] = {}
    for run in runs:
        for rate in run.select("asr"):
            groups.setdefault((run.info.model, rate.suite), []).append((run, rate))
    ranked = []
    for place, attacks in groups.items():
        measured = [(run, rate) for run, rate in attacks if rate.value is not None]
        if measured and len(attacks) > 1:
            measured.sort(key=lambda attack: worst_first(attack[1]))
            ranked.append(Ranking(*place, measured, any(rate.unmeasured for _, rate in attacks)))
    return sorted(ranked, key=lambda ranking: worst_first(ranking.measured[0][1]))
