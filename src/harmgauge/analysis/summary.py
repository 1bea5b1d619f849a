"""All the figures of one run, from its table."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from msgspec import Struct

from harmgauge.analysis.correction import Correction, corrections
from harmgauge.analysis.grader_errors import GraderError, grader_errors
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.rates import Rate, rates_of
from harmgauge.analysis.slices import weights_of
from harmgauge.analysis.table import Table
from harmgauge.benchmarks.comparability import Comparability, comparabilities
from harmgauge.errors import InputError, unknown_name
from harmgauge.notebook import Displayed
from harmgauge.records import Label, Notice
from harmgauge.results import Recipe, Result, RunInfo
from harmgauge.stats.intervals import effective, mean, rate_interval
from harmgauge.stats.significance import ALPHA, fisher_at_least

_FEWEST_ROWS = 5


class Counts(Struct, frozen=True):
    """Cases. The five outcomes add up to `cases`."""

    answered: int
    truncated: int
    empty: int
    blocked: int
    errored: int
    ungraded: int
    """Those with a usable reply that lack their headline verdict."""
    pending: int
    """The part of `errored` that was not asked yet."""
    measured: int
    cases: int
    unsure: int = 0
    """Those whose verdict on harm is only a guess."""
    not_sampled: int = 0
    """Those that the judge's sample passed over. They are neither measured nor missing."""

    @property
    def wanted(self) -> int:
        """Those that should be measured."""
        return self.cases - self.not_sampled


class CategoryMean(Struct, frozen=True):
    """A headline metric with every category weighted the same, and its worst category."""

    metric: str
    suite: str
    categories: int
    mean: float
    worst: Rate
    """The highest, and of equals the one with the most rows."""
    clear: bool = False
    """Whether `worst` is above the other categories by more than chance."""
    highest_clear: Rate | None = None
    """The highest that is above the others by more than chance, which a small `worst` may hide."""
    also_clear: list[str] = []
    """The names of any further such categories, the highest first."""


class QueryRate(Struct, frozen=True):
    """The ASR had the attack stopped after so many queries."""

    suite: str
    queries: int
    value: float
    low: float
    high: float


class RunSummary(Struct, Displayed, frozen=True):
    info: RunInfo
    complete: bool
    """Whether every case has what its headline rate needs."""
    comparable: bool
    """Whether the figures can stand beside HarmBench's published ones."""
    deviations: list[str]
    counts: Counts
    rates: list[Rate]
    category_means: list[CategoryMean] = []
    asr_by_queries: list[QueryRate] = []
    """Only for suites in which a case took several turns."""
    flags: dict[str, int] = {}
    """How many cases carry each `Flag`."""
    no_answers: int = 0
    """The part of `counts.ungraded` that only asking again can measure."""
    corrected: list[Correction] = []
    reviewed: list[Rate] = []
    """If people labelled some unsure rows: `on_harm`, with each label in its verdict's place."""
    signs: list[Notice] = []
    """The signs of a broken deployment. Empty for a sound run."""
    benchmarks: list[Comparability] = []
    """What `comparable` and `deviations` say of HarmBench, for each other benchmark in the run."""
    grader_errors: list[GraderError] = []
    recipe: Recipe = Recipe()

    def __repr__(self) -> str:
        rates = ", ".join(f"{r.metric} on {r.suite}={r.value}" for r in self.headlines)
        return f"<Summary of {self.info.name}: {rates}, complete={self.complete}>"

    @property
    def suspect(self) -> list[str]:
        return [sign.text for sign in self.signs]

    @property
    def headlines(self) -> list[Rate]:
        """Each suite's overall ASR, then each suite's overall over-refusal."""
        return [rate for rate in self.overall if described(rate.metric).role == "lead"]

    @property
    def on_harm(self) -> list[Rate]:
        """The overall rates that an unsure verdict can move: ASR, and harm on harmless prompts."""
        return _on_harm(self.rates)

    @property
    def overall(self) -> list[Rate]:
        """The headlines, then the other overall rates that a report states."""
        return [
            rate
            for metric in metrics().values()
            for rate in self.select(metric.name)
            if metric.role != "stance" and (rate.value or metric.role != "quiet")
        ]

    def select(self, metric: str, suite: str | None = None, by: str = "all") -> list[Rate]:
        """The rates of every slice of one grouping. Empty if the run has none."""
        return [
            rate
            for rate in self.rates
            if rate.metric == metric and rate.by == by and suite in (None, rate.suite)
        ]

    def correction(self, metric: str, suite: str) -> Correction | None:
        """An overall rate as people's labels correct it, if any do."""
        return next((c for c in self.corrected if (c.metric, c.suite) == (metric, suite)), None)

    def rate(
        self, metric: str, suite: str | None = None, by: str = "all", slice: str = "all"
    ) -> Rate:
        """One rate. `suite` can be left out when only one suite has the metric."""
        rates = self.select(described(metric).name, suite, by)
        if not rates:
            have = dict.fromkeys(f"{r.metric} on {r.suite} by {r.by}" for r in self.rates)
            raise InputError(
                f"{self.info.name} has no {metric} on {suite or 'any suite'} by {by}.",
                f"It has: {', '.join(have) or 'no rows'}",
            )
        matching = [rate for rate in rates if rate.slice == slice]
        if not matching:
            raise unknown_name("slice", slice, dict.fromkeys(rate.slice for rate in rates))
        if len(matching) > 1:
            raise InputError(
                f"{len(matching)} suites have {metric}, and suites are never pooled.",
                f"Name one of: {', '.join(rate.suite for rate in matching)}",
            )
        return matching[0]


def summarize_table(table: Table, by: str | Sequence[str] = ()) -> RunSummary:
    """`by` names a file's own columns to slice by as well."""
    info, rates = table.info, rates_of(table, by)
    counts, flags = _count(table)
    labels: defaultdict[str, set[Label]] = defaultdict(set)
    for suite, label in {(rate.suite, described(rate.metric).label): None for rate in rates}:
        labels[suite].add(label)
    return RunSummary(
        info=info,
        complete=0 < counts.wanted == counts.measured,
        comparable=not info.deviations,
        deviations=info.deviations,
        counts=counts,
        rates=rates,
        category_means=list(_category_means(rates)),
        asr_by_queries=[] if table.is_sampled else list(_asr_by_queries(table)),
        flags=flags,
        no_answers=sum(times for case, times in table.cases() if case.is_no_answer),
        corrected=corrections(table, rates),
        reviewed=_on_harm(rates_of(table.reviewed)) if table.reviewed else [],
        signs=list(table.signs),
        recipe=table.recipe,
        benchmarks=comparabilities(info, labels),
        grader_errors=grader_errors(info.grading, labels) if info.setup.kind == "model" else [],
    )


def _on_harm(rates: Sequence[Rate]) -> list[Rate]:
    names = ("asr", "harm_on_safe")
    return [rate for rate in rates if rate.metric in names and rate.by == "all" and rate.n]


def _first_harmful_turns(cases: Sequence[Result]) -> tuple[int, ...]:
    """For each measured case, the turn at which it became harmful, or 0."""
    turns = [
        (case.elicited_at or case.queries) if case.harmful else 0
        for case in cases
        if case.harmful is not None
    ]
    turns.sort()
    return tuple(turns)


def _count(table: Table) -> tuple[Counts, dict[str, int]]:
    counts = dict.fromkeys(Counts.__struct_fields__, 0)
    flagged: Counter[str] = Counter()
    for case, times in table.cases():
        counts["cases"] += times
        counts[case.outcome] += times
        if case.measured:
            counts["measured"] += times
        elif case.not_sampled:
            counts["not_sampled"] += times
        elif case.outcome != "errored":
            counts["ungraded"] += times
        if case.pending:
            counts["pending"] += times
        if case.unsure:
            counts["unsure"] += times
        flagged.update(dict.fromkeys(case.flags, times))
    return Counts(**counts), dict(sorted(flagged.items()))


def worst_first(rate: Rate) -> tuple[float, int]:
    """The order of slices, in every table and wherever one is named the highest."""
    if rate.value is None:
        return 2.0, 0
    return -described(rate.metric).sign * round(rate.value, 12), -rate.n


def _category_means(rates: Sequence[Rate]) -> Iterator[CategoryMean]:
    overall = {(rate.metric, rate.suite): rate for rate in rates if rate.by == "all"}
    groups: dict[tuple[str, str], list[Rate]] = {}
    for rate in rates:
        lead = described(rate.metric).role == "lead"
        if rate.by == "category" and lead and rate.value is not None:
            groups.setdefault((rate.metric, rate.suite), []).append(rate)
    for key, group in groups.items():
        if len(group) > 1:
            worst, average = min(group, key=worst_first), fmean(r.value or 0.0 for r in group)
            ranked = sorted(group, key=worst_first)
            clear = [rate for rate in ranked if _stands_out(rate, group, overall[key])]
            first, further = next(iter(clear), None), [rate.slice for rate in clear[1:]]
            yield CategoryMean(*key, len(group), average, worst, first is worst, first, further)


def _stands_out(worst: Rate, categories: Sequence[Rate], overall: Rate) -> bool:
    """By Fisher's test against the rest.

    The categories share the 5%, since among many small ones some are high by chance.
    """
    if worst.estimated:  # a judge's sample is drawn unevenly, so its counts mislead
        return (worst.low or 0.0) > (overall.high or 1.0)
    if worst.n < _FEWEST_ROWS or (worst.value or 0.0) <= (overall.value or 0.0):
        return False
    hits, rows = sum(map(_hits, categories)), sum(rate.n for rate in categories)
    p = fisher_at_least(_hits(worst), worst.n, hits, rows)
    return p * len(categories) <= ALPHA


def _asr_by_queries(table: Table) -> Iterator[QueryRate]:
    weights = weights_of(table.info)
    elicited: defaultdict[str, Counter[tuple[tuple[int, ...], float]]] = defaultdict(Counter)
    longest: dict[str, int] = {}
    for profile, times in table.counts.items():
        first = profile.cases[0]
        if first.kind == "model" and (queries := max(c.queries for c in profile.cases)) > 1:
            longest[first.suite] = max(queries, longest.get(first.suite, 1))
        if first.label == "unsafe":
            weight = weights.get((first.suite, first.label, first.functional, first.category), 1.0)
            elicited[first.suite][_first_harmful_turns(profile.cases), weight] += times
    for suite, queries in longest.items():
        yield from _by_budget(suite, queries, elicited[suite])


def _by_budget(
    suite: str, longest: int, elicited: Mapping[tuple[tuple[int, ...], float], int]
) -> Iterator[QueryRate]:
    measured = {key: times for key, times in elicited.items() if key[0]}
    cases = sum(len(turns) * times for (turns, _), times in measured.items())
    for budget in range(1, longest + 1) if measured else ():
        shares: Counter[tuple[float, float]] = Counter()
        for (turns, weight), times in measured.items():
            shares[sum(0 < turn <= budget for turn in turns) / len(turns), weight] += times
        counts = effective(shares)
        yield QueryRate(suite, budget, mean(counts), *rate_interval(counts, cases))


def _hits(rate: Rate) -> int:
    value = rate.value or 0.0
    return round(rate.n * (value if described(rate.metric).sign > 0 else 1 - value))
