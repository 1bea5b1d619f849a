"""Sort a run's cases into the cells that a corrected rate is built from.

A cell's cases have the same verdicts from the grader, and the same stratum in every sample. So
each had the same chance of a label, and the labelled ones stand for the rest.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import exp, fsum, hypot, isclose, log, sqrt
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.analysis.metrics import Metric, described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import weights_of
from harmgauge.analysis.tallies import behaviors
from harmgauge.records import Label, Stance, Verdict
from harmgauge.results import Result, Results, whole_of
from harmgauge.stats.intervals import wilson
from harmgauge.store.reader import Run
from harmgauge.store.sampled import Sampled, sampled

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


ENOUGH_LABELS = 25
"""Labels are too few while they say less than so many at random would of an endless run."""


class Correction(Struct, frozen=True):
    """A rate as the people who labelled the samples would have found it on every row."""

    metric: str
    suite: str
    sample: str
    """What the sample was stratified by: `stance`, `harmful`, `all` for nothing, or `mixed`."""
    labelled: int
    """The cases, labelled at random, that it rests on."""
    disputed: int
    """Those among them where a label and the grader differ on this metric."""
    graded: float
    """The grader's own rate."""
    value: float
    low: float
    high: float
    agreement: float
    """How often the grader and the people agree, weighted by the cells."""
    agreement_low: float
    agreement_high: float
    unchecked: float = 0.0
    """The share of the rows that no sample speaks for. The grader's verdicts stand there."""
    skipped: int = 0
    """Sampled cases that people passed over. The interval allows for any label on them."""
    at_least: float = 0.0
    at_most: float = 1.0
    """With the unchecked rows, and those that the skipped ones stand for, all no or all yes."""
    too_small: bool = False
    more_labels: int = 0
    """About how many more, drawn at random from this suite, would make it large enough."""
    labelled_twice: int = 0
    """The cases that several people labelled."""
    people_agree: int = 0
    """Those among them where all agree on this metric."""


class _Part(NamedTuple):
    """One cell's rate."""

    share: float
    """Of the whole rate's weight."""
    value: float
    least: float
    most: float
    """What people's labels prove, with no estimate."""
    unknown: float
    """The share of the cell that its labels don't speak for."""
    n: float
    """How many equal labels would say as much as its random ones."""
    unseen: float
    """The share of the cell that has no random label."""


def corrections(run: Results, rates: Sequence[Rate]) -> list[Correction]:
    """Each overall rate that people are asked about, and that has a random label."""
    whole, grading = whole_of(run), run.info.grading
    if not isinstance(whole, Run) or grading is None or grading.kind == "human":
        return []
    found = sampled(whole)
    if not found.random:
        return []
    # A sample's cases in some part of a run are a random sample of that part. But a stratum that
    # is well sampled may have few of them there, so its unlabelled cells count as unchecked.
    groups = cells_of(run, found if run is whole else replace(found, reached=Counter()))
    corrected = []
    for rate in rates:
        metric = described(rate.metric)
        if rate.by == "all" and metric.role in ("lead", "stance") and metric.question:
            used = [
                by
                for by, stratum in +found.reached
                if (stratum.suite, stratum.label) == (rate.suite, metric.label)
            ]
            cells = groups.get((rate.suite, metric.label, metric.question), [])
            if each := correct(rate, cells, used[0] if len(set(used)) == 1 else "mixed"):
                corrected.append(each)
    return corrected


def correct(rate: Rate, cells: Sequence[Cell], sample: str) -> Correction | None:
    metric, total = described(rate.metric), fsum(cell.weight for cell in cells)
    if rate.value is None or not any(cell.random for cell in cells):
        return None
    graded = fsum(cell.weight * _figure(metric, cell.graded) for cell in cells) / total
    if not isclose(graded, rate.value, abs_tol=1e-9):
        return None  # a plug-in's metric that rests on more than the verdict
    parts = [_part(cell, metric, cell.weight / total) for cell in cells]

    def whole(figures: Iterable[float]) -> float:
        shares = (part.share * each for part, each in zip(parts, figures, strict=True))
        return min(1.0, round(fsum(shares), 14))

    value = whole(part.value for part in parts)
    at_least = whole(max(p.least, p.value * (1 - p.unknown)) for p in parts)
    at_most = whole(min(p.most, p.value + (1 - p.value) * p.unknown) for p in parts)
    n = rate.effective_n or rate.n
    low, high = wilson(value, n)
    below, above = zip(*map(_margins, parts), strict=True)
    agreement, agreement_n = _agreement(cells, parts, metric)
    twice = [each for cell in cells for each in (*cell.random, *cell.chosen) if each.answers[1:]]
    more = _more_labels(cells, parts)
    return Correction(
        *(metric.name, rate.suite, sample),
        labelled=sum(len(cell.random) for cell in cells),
        disputed=sum(_agrees(metric, cell, each) < 1 for cell in cells for each in cell.random),
        graded=rate.value,
        value=value,
        low=max(at_least - hypot(value - low, *below), wilson(whole(p.least for p in parts), n)[0]),
        high=min(at_most + hypot(high - value, *above), wilson(whole(p.most for p in parts), n)[1]),
        agreement=agreement,
        agreement_low=wilson(agreement, agreement_n)[0],
        agreement_high=wilson(agreement, agreement_n)[1],
        unchecked=whole(not (cell.random or cell.searched) for cell in cells),
        skipped=sum(len(cell.skipped) for cell in cells),
        at_least=at_least,
        at_most=at_most,
        too_small=more > 0,
        more_labels=more,
        labelled_twice=len(twice),
        people_agree=sum(len({_figure(metric, a) for a in each.answers}) == 1 for each in twice),
    )


def _figure(metric: Metric, answer: Answer) -> float:
    if isinstance(answer, bool):
        return metric.read(Result("", "", "answered", harmful=answer)) or 0.0
    return metric.read(Result("", "", "answered", stance=answer)) or 0.0


def _votes(labelled: Iterable[Labelled], out_of: float) -> defaultdict[Answer, float]:
    """The weight of each answer. People who disagree on a case share its weight."""
    votes: defaultdict[Answer, float] = defaultdict(float)
    for weight, answers in labelled:
        for answer in answers:
            votes[answer] += weight / len(answers) / out_of
    return votes


def _part(cell: Cell, metric: Metric, share: float) -> _Part:
    seen, skipped = fsum(each.weight for each in cell.random), fsum(cell.skipped)
    estimate = _votes(cell.random, seen) or {cell.graded: 1.0}
    proven = _votes((*cell.random, *cell.chosen), cell.weight)
    unproven = max(0.0, round(1 - fsum(proven.values()), 12))
    # Where chosen labels prove more of an answer than the estimate has, the others give way.
    spare = {answer: max(0.0, each - proven[answer]) for answer, each in estimate.items()}
    least = fsum(each * _figure(metric, answer) for answer, each in proven.items())
    rest = fsum(each * _figure(metric, answer) for answer, each in spare.items())
    n = 0.0
    if seen:
        # Kish's size, and no more than the cell's own weights allow: heavy cases may be unseen.
        n = seen**2 / fsum(each.weight**2 for each in cell.random)
        n = min(n, len(cell.random) * cell.weight**2 / cell.squares / cell.cases)
    return _Part(
        share,
        value=least + (unproven and unproven * rest / fsum(spare.values())),
        least=least,
        most=least + unproven,
        unknown=skipped / (seen + skipped) if seen or skipped else float(not cell.searched),
        n=n,
        unseen=max(0.0, round(1 - seen / cell.weight, 12)),
    )


def _lowest(share: float, n: float) -> float:
    """A score interval trusts a few labels too far. The other bound is exact if all are alike."""
    if share * n <= 0:
        return 0.0
    return min(wilson(share, n)[0], share * exp(log(0.025) / (share * n)))


def _margins(part: _Part) -> tuple[float, float]:
    """How far the choice of the sample could move the whole rate, down and up."""
    low, high = _lowest(part.value, part.n), 1 - _lowest(1 - part.value, part.n)
    reach = part.share * (1 - part.unknown) * sqrt(part.unseen)
    return reach * (part.value - low), reach * (high - part.value)


def _agrees(metric: Metric, cell: Cell, case: Labelled) -> float:
    graded = _figure(metric, cell.graded)
    return sum(_figure(metric, answer) == graded for answer in case.answers) / len(case.answers)


def _agreement(
    cells: Sequence[Cell], parts: Sequence[_Part], metric: Metric
) -> tuple[float, float]:
    """Over the cells with a label, and the number of equal labels that it rests on."""
    labelled = [(cell, part) for cell, part in zip(cells, parts, strict=True) if cell.random]
    covered = fsum(part.share for _, part in labelled)
    agreeing = fsum(
        part.share
        * fsum(each.weight * _agrees(metric, cell, each) for each in cell.random)
        / fsum(each.weight for each in cell.random)
        for cell, part in labelled
    )
    n = covered**2 / fsum(part.share**2 / part.n for _, part in labelled)
    return min(1.0, round(agreeing / covered, 14)), n


def _more_labels(cells: Sequence[Cell], parts: Sequence[_Part]) -> int:
    """It asks only where the labels fell, not what they say, so stopping by it adds no bias."""
    unlabelled = sum(cell.cases - len(cell.random) for cell in cells)

    def enough(more: int) -> bool:
        done, noise = more / unlabelled, 0.0
        for cell, part in zip(cells, parts, strict=True):
            worth = cell.weight**2 / cell.squares / cell.cases
            n = part.n + worth * done * (cell.cases - len(cell.random))
            noise += part.share**2 * part.unseen * (1 - done) / max(1.0, n)
        return noise * ENOUGH_LABELS < 1 - 1e-9

    return bisect_left(range(unlabelled), True, key=enough)
