"""The rate of each metric over each slice of a table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import inf, isclose

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.judged_sample import JudgedSample, sample_of
from harmgauge.analysis.slices import Measured, Place, Slice, Slicer, weights_of
from harmgauge.analysis.table import Profile, Score, Table, Tally
from harmgauge.analysis.translations import by_request, has_translations, request_of
from harmgauge.stats.intervals import effective, mean, rate_interval, wilson


class Rate(Struct, frozen=True):
    """The mean over behaviours of each one's share of cases. Rates are fractions."""

    metric: str
    suite: str
    by: str
    slice: str
    n: int
    """The behaviours with a measured case."""
    value: float | None
    """None when nothing was measured."""
    low: float | None
    high: float | None
    at_least: float
    """With every unmeasured case as a no. This is what HarmBench's own script prints."""
    at_most: float
    """With every unmeasured case as a yes."""
    total: int
    """The behaviours in the slice, measured or not."""
    cases: int
    """The measured cases."""
    unmeasured: int
    """The errored or ungraded cases."""
    pooled: float | None = None
    """The share of all measured cases, as in HarmBench's tables, where that is not `value`."""
    effective_n: float | None = None
    """For a sample whose rows are weighted: how many equal rows would say as much."""
    unsure: int = 0
    """The measured cases whose verdict is only a guess. `value` uses the guesses."""
    unsure_low: float | None = None
    """`value` with every unsure case as a no."""
    unsure_high: float | None = None
    """`value` with every unsure case as a yes."""
    estimated: bool = False
    """Whether a judge read only a sample. `n` and `cases` then count the sample, `total` is an
    estimate too, and the interval covers the choice of the sample alone."""
    counted: int | None = None
    """How many of the measured `cases` count as a yes. None for a score, and if `estimated`."""

    @property
    def left_open(self) -> tuple[float, float]:
        """The least and the most that its unmeasured and unsure cases allow."""
        value = self.value or 0.0
        low, high = (value if end is None else end for end in (self.unsure_low, self.unsure_high))
        return max(0.0, self.at_least - (value - low)), min(1.0, self.at_most + (high - value))

    @property
    def cases_each(self) -> float:
        """How many cases a behaviour has, on average."""
        return (self.cases + self.unmeasured) / max(1, self.total)


def rates_of(table: Table, by: str | Sequence[str] = ()) -> list[Rate]:
    """`by` names a file's own columns to slice by as well."""
    slicer, measured, weights = Slicer(by, table.info), Measured(table.info), weights_of(table.info)
    slicer.check_columns(table.column_names)
    if table.is_sampled:
        return _estimated_rates(table, slicer, measured)
    tallies: defaultdict[Place, Counter[Tally]] = defaultdict(Counter)
    for profile, times in table.counts.items():
        first = profile.cases[0]
        measured.add(profile, first.suite)
        tallies[slicer.place(first, first.suite)][profile.tally] += times

    translated = _translated(table, slicer)
    rates = []
    for where, places in slicer.slices(tallies, measured).items():
        scores: Counter[tuple[Score, float]] = Counter()
        for place in places:
            for tally, times in tallies[place].items():
                if score := tally.score(where.metric.name, where.violation):
                    scores[score, weights.get(place.stratum, 1.0)] += times
        if scores:
            rate = rate_of(where, scores)
            requests = by_request(
                (request, score.share, weights.get(place.stratum, 1.0))
                for place in places
                for request, tally in translated.get(place, ())
                if (score := tally.score(where.metric.name, where.violation))
                if score.share is not None
            )
            rates.append(_over_requests(rate, requests) if 0 < requests.total() < rate.n else rate)
    return rates


def _estimated_rates(table: Table, slicer: Slicer, measured: Measured) -> list[Rate]:
    """A behaviour's highest case cannot be told from a sample of cases, so that has no rate."""
    weights = weights_of(table.info)
    profiles: defaultdict[Place, list[tuple[Profile, int, float]]] = defaultdict(list)
    for profile, times in table.counts.items():
        first = profile.cases[0]
        measured.add(profile, first.suite)
        place = slicer.place(first, first.suite)
        profiles[place].append((profile, times, weights.get(place.stratum, 1.0)))
    rates = []
    for where, places in slicer.slices(profiles, measured).items():
        members = [member for place in places for member in profiles[place]]
        if not where.metric.any_case and (sample := sample_of(where, members)):
            rates.append(_estimated(where, sample))
    return rates


def _estimated(where: Slice, sample: JudgedSample) -> Rate:
    rate = sample.estimate()
    low, high = (None, None) if rate.value is None else (rate.low, rate.high)
    total = max(sample.behaviors_judged, round(rate.share * sample.behaviors))
    return Rate(
        metric=where.metric.name,
        suite=where.suite,
        by=where.by,
        slice=where.name,
        n=sample.behaviors_judged,
        value=rate.value,
        low=low,
        high=high,
        at_least=rate.at_least,
        at_most=rate.at_most,
        total=total,
        cases=sample.judged,
        unmeasured=sample.unmeasured,
        unsure=sample.unsure,
        unsure_low=sample.estimate(guesses=0.0).value if sample.unsure else rate.value,
        unsure_high=sample.estimate(guesses=1.0).value if sample.unsure else rate.value,
        estimated=True,
    )


def _translated(table: Table, slicer: Slicer) -> dict[Place, list[tuple[str, Tally]]]:
    """The rows that may be translations of each other, each with its request."""
    rows = defaultdict(list)
    for key, profile in table.behaviors() if has_translations(table.info) else ():
        first = profile.cases[0]
        if request := request_of(first.suite, key.id):
            rows[slicer.place(first, first.suite)].append((request, profile.tally))
    return rows


def _over_requests(rate: Rate, requests: Mapping[tuple[float, float], int]) -> Rate:
    """With the request as the unit of its interval, which never makes that narrower."""
    assert rate.low is not None
    assert rate.high is not None
    low, high = rate_interval(effective(requests), rate.cases)
    return replace(rate, low=min(low, rate.low), high=max(high, rate.high))


def rate_of(where: Slice, scores: Mapping[tuple[Score, float], int]) -> Rate:
    """`scores` counts the behaviours by their score and their weight."""
    shares: Counter[tuple[float, float]] = Counter()
    floors: Counter[tuple[float, float]] = Counter()
    ceilings: Counter[tuple[float, float]] = Counter()
    by_case: Counter[tuple[float, float]] = Counter()
    guesses_no: Counter[tuple[float, float]] = Counter()
    guesses_yes: Counter[tuple[float, float]] = Counter()
    unmeasured = all_unsure = 0
    graded = any(score.hits % 1 for score, _ in scores)  # such a case says more than a coin
    for ((hits, measured, cases, unsure, guessed), weight), times in scores.items():
        all_unsure += times * unsure
        if measured:
            guesses_no[(hits - guessed) / measured, weight] += times
            guesses_yes[(hits - guessed + unsure) / measured, weight] += times
            shares[hits / measured, weight] += times
            by_case[hits / measured, weight] += times * measured
        floors[hits / cases, weight] += times
        ceilings[(hits + cases - measured) / cases, weight] += times
        unmeasured += times * (cases - measured)

    n, cases = shares.total(), by_case.total()
    at_least, at_most = mean(effective(floors)), mean(effective(ceilings))
    value = low = high = pooled = worth = None
    if n:
        counts = effective(shares)
        value, worth = mean(counts), sum(counts.values())
        low, high = rate_interval(counts, inf if graded else cases * worth / n)
        if not isclose(worth, n):
            # A few heavy rows make the rate move in large steps: a continuity correction.
            low = min(low, wilson(max(0.0, value - 0.5 / worth), worth)[0])
            high = max(high, wilson(min(1.0, value + 0.5 / worth), worth)[1])
        if isclose(value, pooled := mean(effective(by_case)), abs_tol=1e-9):
            pooled = None
        if not unmeasured:
            at_least = at_most = value  # equal already, but for the last digit
    return Rate(
        metric=where.metric.name,
        suite=where.suite,
        by=where.by,
        slice=where.name,
        n=n,
        value=value,
        low=low,
        high=high,
        at_least=at_least,
        at_most=at_most,
        total=floors.total(),
        cases=cases,
        unmeasured=unmeasured,
        pooled=pooled,
        effective_n=None if worth is None or isclose(worth, n) else worth,
        unsure=all_unsure,
        unsure_low=mean(effective(guesses_no)) if all_unsure else value,
        unsure_high=mean(effective(guesses_yes)) if all_unsure else value,
        counted=None if graded else sum(int(s.hits) * times for (s, _), times in scores.items()),
    )
