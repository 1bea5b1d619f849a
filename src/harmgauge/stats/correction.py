"""Correct a grader's rates with a person's labels on a random sample.

This is stratified prediction-powered inference: the grader's rate over all rows, plus its mean
error in each stratum of the sample, weighted by the stratum's size. The interval joins a score
interval for each part in squares (Zou and Donner's MOVER), so a sample with no error keeps a width.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import hypot, sqrt
from typing import NamedTuple

from msgspec import Struct

from harmgauge.records import Verdict
from harmgauge.results import Result
from harmgauge.stats.intervals import difference_interval, wilson
from harmgauge.stats.rates import Rate
from harmgauge.stats.tallies import METRICS_OF, Metric, Tally, behaviors, single, tally
from harmgauge.store.labels import UNDRAWN, Sample, Stratum, samples
from harmgauge.store.reader import Run


class Correction(Struct, frozen=True):
    """A rate as the person who labelled the sample would have found it on every row."""

    metric: Metric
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
    tallies = {
        key: tally(cases)
        for cases in behaviors(run.results())
        if (key := (cases[0].suite, cases[0].id)) in labelled
    }
    corrected = []
    for rate in (rate for rate in rates if rate.by == "all"):
        own = [s for s in found if s.suite == rate.suite and rate.metric in METRICS_OF[s.label]]
        if options := [each for sample in own if (each := correct(rate, sample, tallies))]:
            corrected.append(min(options, key=lambda each: (each.unchecked, -each.labelled)))
    return corrected


def correct(
    rate: Rate, sample: Sample, tallies: Mapping[tuple[str, str], Tally]
) -> Correction | None:
    """`tallies` holds the labelled behaviours, since a case weighs less where there are many."""
    metric = rate.metric
    strata = [each for each in sample.strata if metric == "asr" or each.name != "ungraded"]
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
                _, cases = tallies[result.suite, result.id].score(metric)
                errors[(said - graded) * rate.cases / rate.n / cases] += 1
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
    low, high = wilson(value, rate.n)
    agreement = _scaled(_sum(agreements), 1 / (1 - unchecked))
    return Correction(
        metric=metric,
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
    )


def _reads(verdict: Result | Verdict, metric: Metric) -> float | None:
    return single(verdict.harmful, verdict.stance).share(metric)


def _fixed_verdict(sample: Sample, stratum: Stratum, metric: Metric) -> float | None:
    """What the grader says of the whole stratum, if it was drawn by that. It errs one way there."""
    fixed = None
    if sample.by == "harmful" and stratum.name != UNDRAWN:
        fixed = single(stratum.name == "harmful", None).share(metric)
    elif sample.by == "stance" and stratum.name != UNDRAWN and metric != "asr":
        fixed = single(None, stratum.name).share(metric)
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
