"""Sort one slice's cases into the estimator's cells, where a judge read only a sample of them.

A cell is a stratum of the sample. The judge's verdicts stand where people's labels do in
`correction.py`, and a drawn case that has none counts as skipped.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from harmgauge.analysis.slices import Slice
from harmgauge.analysis.table import Profile
from harmgauge.stats.correction import Answer, Cell, Labelled, Ratio, ratio

_OUTSIDE = "outside"
"""The answer for a case whose label puts it outside the rate."""


@dataclass
class JudgedSample:
    cells: list[Cell] = field(default_factory=list)
    """An answer in them is a figure, or an unsure one as text."""
    behaviors: int = 0
    behaviors_judged: int = 0
    judged: int = 0
    unmeasured: int = 0
    unsure: int = 0

    def estimate(self, guesses: float | None = None) -> Ratio:
        """With `guesses`, that is the figure of every unsure case."""

        def yes(answer: Answer) -> float:
            if answer == _OUTSIDE:
                return 0.0
            return guesses if guesses is not None and isinstance(answer, str) else float(answer)

        return ratio(self.cells, yes, lambda answer: 0.0 if answer == _OUTSIDE else 1 - yes(answer))


def sample_of(where: Slice, members: Iterable[tuple[Profile, int, float]]) -> JudgedSample | None:
    """`members` are profiles, with how many behaviours have each and what one weighs.

    None if no case can be in the rate.
    """
    scored = [(profile, times, share, dict(profile.figures)) for profile, times, share in members]
    name = where.metric.name
    strata = {case.stratum for p, *_, figures in scored if name in figures for case in p.cases}
    sample, cells = JudgedSample(), {stratum: Cell(_OUTSIDE) for stratum in sorted(strata)}
    for profile, times, share, figures in scored:
        weight, judged_before = share / len(profile.cases), sample.judged
        for number, case in enumerate(profile.cases):
            if not (cell := cells.get(case.stratum)):
                continue
            cell.cases += times
            cell.weight += times * weight
            cell.squares += times * weight * weight
            if case.not_sampled:
                continue
            if name not in figures:
                cell.random += [Labelled(weight, (_OUTSIDE,))] * times
            elif (figure := figures[name][number]) is None:
                cell.skipped += [weight] * times
                sample.unmeasured += times
            else:
                is_counted = where.violation is None or where.violation in case.violations
                answer: Answer = float(figure) if is_counted else 0.0
                if case.unsure and where.metric.question == "harm":
                    answer = str(answer)
                    sample.unsure += times
                cell.random += [Labelled(weight, (answer,))] * times
                sample.judged += times
        if not strata.isdisjoint(case.stratum for case in profile.cases):
            sample.behaviors += times
        if sample.judged > judged_before:
            sample.behaviors_judged += times
    sample.cells = list(cells.values())
    return sample if cells else None
