"""Sort a run's cases into the cells that a corrected rate is built from.

A cell's cases have the same verdicts from the grader, and the same stratum in every sample. So
each had the same chance of a label, and the labelled ones stand for the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from harmgauge.records import Label, Stance, Verdict
from harmgauge.results import Result, Results
from harmgauge.stats.slices import weights_of
from harmgauge.stats.tallies import behaviors
from harmgauge.store.sampled import Sampled

Answer: TypeAlias = bool | Stance
"""To the question of harm, or of stance."""
Group: TypeAlias = tuple[str, Label, str]
"""Suite, label and question."""

_WELL_SAMPLED = 20


class Labelled(NamedTuple):
    weight: float
    answers: tuple[Answer, ...]
    """One for each person who labelled it."""


@dataclass
class Cell:
    graded: Answer
    cases: int = 0
    weight: float = 0.0
    squares: float = 0.0
    """The sums of its cases' weights in the rate, and of their squares."""
    random: list[Labelled] = field(default_factory=list)
    chosen: list[Labelled] = field(default_factory=list)
    """Labelled, but not at random: true of themselves, and no evidence of the rest."""
    skipped: list[float] = field(default_factory=list)
    searched: bool = False
    """Whether a well-sampled stratum holds it, so that only chance can leave it with no label."""


def cells_of(run: Results, found: Sampled) -> dict[Group, list[Cell]]:
    weights, searched = weights_of(run.info), _well_sampled(found)
    groups: defaultdict[Group, dict[object, Cell]] = defaultdict(dict)
    for cases in behaviors(run.results()):
        first = cases[0]
        own = weights.get((first.suite, first.label, first.functional, first.category), 1.0)
        for question in ("harm", "stance"):
            known = [
                (case, said) for case in cases if (said := _answer(case, question)) is not None
            ]
            for case, graded in known:
                id, weight = case.case_id, own / len(known)
                strata = tuple([(by, each.get(id)) for by, each in found.strata.items()])
                cells = groups[first.suite, first.label, question]
                if (key := (strata, case.harmful, case.stance)) not in cells:
                    cells[key] = Cell(graded, searched=not searched.isdisjoint(strata))
                cell = cells[key]
                cell.cases += 1
                cell.weight += weight
                cell.squares += weight * weight
                if id in found.skipped:
                    cell.skipped.append(weight)
                elif answers := id in found.said and _answers(found.said[id].values(), question):
                    kind = cell.random if id in found.random else cell.chosen
                    kind.append(Labelled(weight, answers))
    return {group: list(cells.values()) for group, cells in groups.items()}


def _answer(verdict: Result | Verdict, question: str) -> Answer | None:
    return verdict.harmful if question == "harm" else verdict.stance


def _answers(verdicts: Iterable[Verdict], question: str) -> tuple[Answer, ...]:
    return tuple(said for each in verdicts if (said := _answer(each, question)) is not None)


def _well_sampled(found: Sampled) -> set[object]:
    sizes = Counter((by, stratum) for by, each in found.strata.items() for stratum in each.values())
    return {
        (by, stratum)
        for (by, stratum), size in sizes.items()
        if found.reached[by, stratum] >= min(_WELL_SAMPLED, size / 2)
    }
