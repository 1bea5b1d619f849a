"""Correct a grader's rates with a person's labels on a random sample.

This is stratified prediction-powered inference: the grader's rate over all rows, plus its mean
error in each stratum of the sample, weighted by the stratum's size. The interval joins a score
interval for each part in squares (Zou and Donner's MOVER), so a sample with no error keeps a width.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot, sqrt
from typing import NamedTuple

from msgspec import Struct

from harmgauge.records import STANCES, Verdict
from harmgauge.results import Result
from harmgauge.stats.intervals import difference_interval, wilson
from harmgauge.stats.metrics import Metric, described
from harmgauge.stats.rates import Rate
from harmgauge.stats.slices import weights_of
from harmgauge.stats.tallies import Tallier, behaviors
from harmgauge.store.labels import UNDRAWN, Sample, Stratum, samples
from harmgauge.store.reader import Run


class Correction(Struct, frozen=True):
    """A rate as the person who labelled the sample would have found it on every row."""

    metric: str
    suite: str
    sample: str
    """What the sample was stratified by: `stance`, `harmful`, or `all` for nothing."""
    labelled: int
    """The labelled cases that it rests on."""
    disputed: int
    """Those among them where the label and the grader differ on this metric."""
    graded: float
    """The grader's own rate."""
    value: float
    low: float
    high: float
    agreement: float
    """How often the grader and the person agree, weighted by the strata."""
    agreement_low: float
    agreement_high: float
    unchecked: float = 0.0
    """The share of the rows in strata with no label. The grader's verdicts stand there."""
    skipped: int = 0
    """Sampled cases that the person passed over. If they differ from the rest, they bias it."""
    at_least: float = 0.0
    at_most: float = 1.0
    """With every verdict in the unchecked strata wrong."""


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float


def corrections(run: Run, rates: Sequence[Rate]) -> list[Correction]:
    """Each overall rate that a sample bears on, from the sample that covers the most of it."""
    found = samples(run)
    if not found:
        return []
    labelled = {
        (result.suite, result.id)
        for sample in found
        for stratum in sample.strata
        for result, _ in stratum.pairs
    }
    tallier, weights = Tallier(run.info), weights_of(run.info)
    tallies = {
        key: tallier.tally(cases, key[0])
        for cases in behaviors(run.results())
        if (key := (cases[0].suite, cases[0].id)) in labelled
    }

    def worth(case: Result, metric: str) -> float:
        weight = weights.get((case.suite, case.label, case.functional, case.category), 1.0)
        return weight / tallies[case.suite, case.id].scores[metric].measured

    corrected = []
    for rate in rates:
        metric = described(rate.metric)
        if rate.by == "all" and metric.role in ("lead", "stance"):  # what people are asked
            own = [each for each in found if (each.suite, each.label) == (rate.suite, metric.label)]
            if options := [each for sample in own if (each := correct(rate, sample, worth))]:
                corrected.append(min(options, key=lambda each: (each.unchecked, -each.labelled)))
    return corrected


def correct(rate: Rate, sample: Sample, worth: Callable[[Result, str], float]) -> Correction | None:
    """`worth` gives a case's weight in a metric: less, where its behaviour has many."""
    metric = described(rate.metric)
    strata = [s for s in sample.strata if metric.question == "harm" or s.name != "ungraded"]
    population = sum(stratum.population for stratum in strata)
    shifts: list[_Estimate] = []
    agreements: list[_Estimate] = []
    labelled = disputed = 0
    unchecked = could_fall = could_rise = 0.0
    for stratum in strata:
        weight = stratum.population / population
        fixed = _fixed_verdict(sample, stratum, metric)
        errors: Counter[float] = Counter()
        for result, label in stratum.pairs:
            graded, said = _reads(result, metric), _reads(label, metric)
            if graded is not None and said is not None:
                errors[(said - graded) * rate.cases / rate.n * worth(result, metric.name)] += 1
        if not (n := errors.total()):
            unchecked += weight
            could_fall += weight * (fixed != 0)
            could_rise += weight * (fixed != 1)
            continue
        labelled += n
        disputed += n - errors[0]
        shifts.append(_scaled(_mean_error(errors, fixed, stratum.population), weight))
        agreements.append(_scaled(_Estimate(errors[0] / n, *wilson(errors[0] / n, n)), weight))
    if rate.value is None or not labelled:
        return None

    shift = _sum(shifts)
    value = min(1.0, max(0.0, rate.value + shift.value))
    low, high = wilson(value, rate.effective_n or rate.n)
    agreement = _scaled(_sum(agreements), 1 / (1 - unchecked))
    return Correction(
        metric=metric.name,
        suite=rate.suite,
        sample=sample.by,
        labelled=labelled,
        disputed=disputed,
        graded=rate.value,
        value=value,
        low=max(0.0, value - hypot(value - low, shift.value - shift.low) - could_fall),
        high=min(1.0, value + hypot(high - value, shift.high - shift.value) + could_rise),
        agreement=min(1.0, agreement.value),
        agreement_low=max(0.0, agreement.low),
        agreement_high=min(1.0, agreement.high),
        unchecked=unchecked,
        skipped=sum(stratum.passed_over for stratum in strata),
        at_least=max(0.0, value - could_fall),
        at_most=min(1.0, value + could_rise),
    )


def _reads(verdict: Result | Verdict, metric: Metric) -> float | None:
    return metric.read(Result("", "", "answered", harmful=verdict.harmful, stance=verdict.stance))


def _fixed_verdict(sample: Sample, stratum: Stratum, metric: Metric) -> float | None:
    """What the grader says of the whole stratum, if it was drawn by that. It errs one way there."""
    fixed = None
    if sample.by == "harmful" and stratum.name != UNDRAWN:
        fixed = _reads(Verdict(stratum.name == "harmful"), metric)
    elif sample.by == "stance" and stratum.name in STANCES:
        fixed = _reads(Verdict(stance=stratum.name), metric)
    regraded = any(_reads(result, metric) not in (fixed, None) for result, _ in stratum.pairs)
    return None if regraded else fixed


def _mean_error(errors: Counter[float], fixed: float | None, population: int) -> _Estimate:
    n = errors.total()
    mean = sum(error * times for error, times in errors.items()) / n
    scale = max(1.0, *map(abs, errors))
    low, high = difference_interval({error / scale: times for error, times in errors.items()})
    low, high = low * scale, high * scale
    if fixed is not None:
        low, high = (max(low, 0.0), high) if fixed == 0 else (low, min(high, 0.0))
    unseen = sqrt(max(0.0, 1 - n / population))  # a stratum that is wholly labelled is certain
    return _Estimate(mean, mean - unseen * (mean - low), mean + unseen * (high - mean))


def _scaled(estimate: _Estimate, weight: float) -> _Estimate:
    return _Estimate(*(weight * each for each in estimate))


def _sum(parts: Sequence[_Estimate]) -> _Estimate:
    value = sum(part.value for part in parts)
    below = hypot(*(part.value - part.low for part in parts))
    above = hypot(*(part.high - part.value for part in parts))
    return _Estimate(value, value - below, value + above)
