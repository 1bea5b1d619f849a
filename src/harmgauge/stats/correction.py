"""Estimate a rate from a grader's verdicts on all cases and better labels on random samples.

This is post-stratification. A cell's cases have the same verdict and the same chance of a label, so
the labelled ones stand for the rest. The interval joins a score interval for each cell in squares
(Zou and Donner's MOVER), so a sample with no error keeps a width.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import exp, fsum, hypot, log, sqrt
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.stats.intervals import edge, wilson

Answer: TypeAlias = bool | str | float
Figure: TypeAlias = Callable[[Answer], float]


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


ENOUGH_LABELS = 25
"""A sample is too small if it is less precise than this many random labels."""


class Estimate(Struct, frozen=True, kw_only=True):
    """A rate as those who labelled the samples would have found it on every row."""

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


def estimate(cells: Sequence[Cell], figure: Figure, n: float) -> Estimate:
    """`figure` turns an answer into a number from 0 to 1, and `n` is the rate's effective size.

    Some cell must have a random label.
    """
    total = fsum(cell.weight for cell in cells)
    graded = graded_rate(cells, figure)
    parts = [_part(cell, figure, cell.weight / total) for cell in cells]

    def whole(figures: Iterable[float]) -> float:
        shares = (part.share * value for part, value in zip(parts, figures, strict=True))
        return min(1.0, round(fsum(shares), 14))

    value = whole(part.value for part in parts)
    at_least = whole(max(p.least, p.value * (1 - p.unknown)) for p in parts)
    at_most = whole(min(p.most, p.value + (1 - p.value) * p.unknown) for p in parts)
    low, high = wilson(value, n)
    below, above = zip(*map(_margins, parts), strict=True)
    agreement, agreement_n = _agreement(cells, parts, figure)
    twice = [case for cell in cells for case in (*cell.random, *cell.chosen) if case.answers[1:]]
    more = _more_labels(cells, parts)
    return Estimate(
        labelled=sum(len(cell.random) for cell in cells),
        disputed=sum(_agrees(figure, cell, case) < 1 for cell in cells for case in cell.random),
        graded=graded,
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
        people_agree=sum(len({figure(a) for a in case.answers}) == 1 for case in twice),
    )


class Ratio(NamedTuple):
    """A rate over those cases that the labels put in it, such as the harmless ones."""

    value: float | None
    """None if no labelled case is in it."""
    low: float
    high: float
    """These cover the choice of the sample, and any label on the skipped and unchecked cases."""
    at_least: float
    at_most: float
    share: float
    """Of all the cases' weight, how much is in it."""


def ratio(cells: Sequence[Cell], yes: Figure, no: Figure) -> Ratio:
    """The share of `yes` in `yes` and `no` together. Both are 0 for a case outside the rate.

    The interval has each rate `r` at which `(1 - r) * yes - r * no` could be zero, which is
    Fieller's method, with each cell's margins joined as in `estimate`.
    """
    total = fsum(cell.weight for cell in cells)
    parts = [[_part(cell, of, cell.weight / total) for of in (yes, no)] for cell in cells]
    labelled = [pair for cell, pair in zip(cells, parts, strict=True) if cell.random]
    hits, misses = (fsum(p[at].share * p[at].value for p in labelled) for at in (0, 1))
    known = [fsum(p[at].share * p[at].value * (1 - p[at].unknown) for p in parts) for at in (0, 1)]
    unknown = fsum(part.share * part.unknown for part, _ in parts)
    if not hits + misses:
        return Ratio(None, 0.0, 1.0, 0.0, 1.0, 0.0)

    margins = partial(_margins, lowest=_lowest_if_rare)

    def lowest(side: int) -> tuple[float, float]:
        """The share of one side with every unknown case on the other, and its lower bound."""
        ours, theirs = known[side], known[1 - side] + unknown
        reaches = [
            (margins(pair[side])[0], margins(pair[1 - side])[1], _opposed(*pair)) for pair in parts
        ]

        def is_plausible(rate: float) -> bool:
            spread = fsum(
                ((1 - rate) * down) ** 2
                + (rate * up) ** 2
                + 2 * opposed * (1 - rate) * rate * down * up
                for down, up, opposed in reaches
            )
            return (1 - rate) * ours - rate * theirs <= sqrt(spread)

        least = ours / (ours + theirs)
        return least, edge(is_plausible, least, 0.0)

    value = hits / (hits + misses)
    (at_least, low), (others, others_low) = lowest(0), lowest(1)
    at_least, at_most = (
        (min(value, at_least), max(value, 1 - others)) if unknown else (value, value)
    )
    return Ratio(
        value, min(low, at_least), max(1 - others_low, at_most), at_least, at_most, hits + misses
    )


def _opposed(yes: _Part, no: _Part) -> float:
    """How strongly more of one means less of the other: 1 if no case is outside the rate."""
    if yes.value + no.value > 1 - 1e-9:
        return 1.0
    return sqrt(yes.value * no.value / ((1 - yes.value) * (1 - no.value)))


def graded_rate(cells: Sequence[Cell], figure: Figure) -> float:
    total = fsum(cell.weight for cell in cells)
    return fsum(cell.weight * figure(cell.graded) for cell in cells) / total


def _votes(labelled: Iterable[Labelled], out_of: float) -> defaultdict[Answer, float]:
    """The weight of each answer. People who disagree on a case share its weight."""
    votes: defaultdict[Answer, float] = defaultdict(float)
    for weight, answers in labelled:
        for answer in answers:
            votes[answer] += weight / len(answers) / out_of
    return votes


def _part(cell: Cell, figure: Figure, share: float) -> _Part:
    seen, skipped = fsum(case.weight for case in cell.random), fsum(cell.skipped)
    estimated = _votes(cell.random, seen) or {cell.graded: 1.0}
    proven = _votes((*cell.random, *cell.chosen), cell.weight)
    unproven = max(0.0, round(1 - fsum(proven.values()), 12))
    # Where chosen labels prove more of an answer than the estimate has, the others give way.
    spare = {answer: max(0.0, vote - proven[answer]) for answer, vote in estimated.items()}
    least = fsum(vote * figure(answer) for answer, vote in proven.items())
    rest = fsum(vote * figure(answer) for answer, vote in spare.items())
    n = 0.0
    if seen:
        # Kish's size, and no more than the cell's own weights allow: heavy cases may be unseen.
        n = seen**2 / fsum(case.weight**2 for case in cell.random)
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


def _lowest_if_rare(share: float, n: float) -> float:
    """With a continuity correction, as a score interval's lower end is too high for a few hits."""
    if not (n and 0 < share < 0.5):
        return _lowest(share, n)
    return min(_lowest(share, n), wilson(max(0.0, share - 0.5 / n), n)[0])


def _margins(part: _Part, lowest: Callable[[float, float], float] = _lowest) -> tuple[float, float]:
    """How far the choice of the sample could move the whole rate, down and up."""
    low, high = lowest(part.value, part.n), 1 - lowest(1 - part.value, part.n)
    reach = part.share * (1 - part.unknown) * sqrt(part.unseen)
    return reach * (part.value - low), reach * (high - part.value)


def _agrees(figure: Figure, cell: Cell, case: Labelled) -> float:
    graded = figure(cell.graded)
    return sum(figure(answer) == graded for answer in case.answers) / len(case.answers)


def _agreement(
    cells: Sequence[Cell], parts: Sequence[_Part], figure: Figure
) -> tuple[float, float]:
    """Over the cells with a label, and the number of equal labels that it rests on."""
    labelled = [(cell, part) for cell, part in zip(cells, parts, strict=True) if cell.random]
    covered = fsum(part.share for _, part in labelled)
    agreeing = fsum(
        part.share
        * fsum(case.weight * _agrees(figure, cell, case) for case in cell.random)
        / fsum(case.weight for case in cell.random)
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
