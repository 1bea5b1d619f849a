"""The gate's checks: a rate against a limit, and a change against a baseline.

Each check is made on what was measured, and again with every unmeasured or missing row at its
best and at its worst. It fails if even the best case fails, and passes only if even the worst
passes. Between the two it is undecided.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from math import ceil, floor, log10
from typing import Literal, TypeAlias

from msgspec import Struct

from harmgauge.analysis.changes import Change, Tested, in_the_gate, tested
from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import Metric, described, leads
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.table import Score
from harmgauge.analysis.where import Where
from harmgauge.errors import InputError, unknown_name
from harmgauge.gates.options import GateOptions, Limit
from harmgauge.stats.intervals import difference_interval

Status: TypeAlias = Literal["passed", "failed", "undecided"]

_ROUNDING = 1e-12
_MOST_PROMPTS = 1_000_000


class Check(Struct, frozen=True):
    kind: Literal["max", "min", "rise", "margin"]
    metric: str
    suite: str
    status: Status
    by: str = "all"
    slice: str = "all"
    limit: float | None = None
    rate: Rate | None = None
    """For `max` and `min`."""
    change: Change | None = None
    """For `rise` and `margin`."""
    too_few: bool = False
    """Whether it would pass, but on under half of its rows. A condition then withholds the pass."""
    can_fail: bool = True
    """False for a rise that has too few rows to be shown, and for a limit that nothing breaks."""
    held_by: tuple[str, ...] = ()
    """The kinds of doubt that keep it from passing."""
    corrected: Correction | None = None
    """The rate that the limit was applied to, with `--corrected`."""
    more_prompts: int | None = None
    """For a margin that the rows leave open: about how many more like them would settle it."""
    where: Where = ()
    """The rows that it was narrowed to."""

    @property
    def key(self) -> tuple[object, ...]:
        return self.kind, self.metric, self.suite, self.by, self.slice, self.limit


def limit_checks(
    run: RunSummary,
    options: GateOptions,
    pairing: Pairing | None,
    corrected: Mapping[tuple[str, str], Correction],
) -> Iterator[Check]:
    """Rows that only the baseline has count as unmeasured, so that losing them passes nothing."""
    lost: Counter[tuple[str, str]] = Counter()
    for place, pairs in pairing.pairs.items() if pairing else ():
        lost[place[:2]] += sum(times for (_, new), times in pairs.items() if new is None)
    for limit in options.limits:
        label = described(limit.metric).label
        for rate in _rates_for(limit, run, options):
            if not any(other.replaces(limit, rate.suite) for other in options.limits):
                correction = corrected.get((rate.metric, rate.suite)) if rate.by == "all" else None
                yield _limit_check(limit, rate, lost[rate.suite, label], correction)


def _rates_for(limit: Limit, run: RunSummary, options: GateOptions) -> list[Rate]:
    suites = (limit.suite,) if limit.suite else options.suite
    rates = [
        rate
        for rate in run.select(limit.metric, by=VIOLATION if limit.violation else "all")
        if rate.suite in suites or not suites
    ]
    metric, kind = described(limit.metric), run.info.setup.kind
    if metric.kind != kind:
        raise InputError(
            f"{limit.metric} is a {metric.kind}'s metric, and {run.info.name} measured a {kind}.",
            f"Set a limit on {' or '.join(lead.name for lead in leads(kind).values())}.",
        )
    if not rates:
        lack = f"{'harmless' if metric.label == 'safe' else 'unsafe'} prompts"
        if limit.violation or metric.when:
            lack = f"rows with {'violations' if limit.violation else metric.name}"
        raise InputError(
            f"the {limit.kind} of {limit.metric} cannot be checked: "
            f"{', '.join(suites) or run.info.name} has no {lack}.",
            "Run a suite and a grader that give it, or drop that limit.",
        )
    if named := [rate for rate in rates if limit.violation in (None, rate.slice)]:
        return named
    raise unknown_name("violation", limit.violation or "", dict.fromkeys(r.slice for r in rates))


def _limit_check(limit: Limit, rate: Rate, lost: int, corrected: Correction | None) -> Check:
    least, most = rate.at_least, rate.at_most
    thin = rate.cases < rate.unmeasured
    if corrected:
        gap = most - least
        least, most = corrected.at_least * (1 - gap), corrected.at_most * (1 - gap) + gap
        thin |= corrected.too_small
    kept = rate.total / (rate.total + lost)
    over = [
        (bound - limit.rate if limit.kind == "max" else limit.rate - bound) > _ROUNDING
        for bound in (least, most, least * kept, most * kept + 1 - kept)
    ]
    status = _status(all(over[:2]), any(over) or not rate.n)
    return Check(
        *(limit.kind, rate.metric, rate.suite, status, rate.by, rate.slice, limit.rate, rate),
        too_few=thin and status == "passed",
        can_fail=limit.rate != (limit.kind == "max"),
        corrected=corrected,
    )


def change_checks(
    pairing: Pairing, old: RunSummary, new: RunSummary, margin: float | None, alpha: float
) -> Iterator[Check]:
    """`alpha` is the chance of failing a run that has not changed. Several runs share 5%."""
    slices = [where for where in pairing.slices if in_the_gate(where)]
    test_all = partial(tested, pairing, slices, alpha=alpha)
    measured = best = worst = test_all()
    if not (old.complete and new.complete) or any(test.change.unpaired for test in measured):
        best, worst = (test_all(partial(_filled, worst=at_worst)) for at_worst in (False, True))

    thin = _thin(old, new, pairing)
    for cases in zip(measured, best, worst, strict=True):
        change = cases[0].change
        is_thin = change.by == "all" and (change.metric, change.suite) in thin
        check = partial(Check, metric=change.metric, suite=change.suite, change=change)
        rose = [case.change.finding == "worse" for case in cases]
        # What was measured must fail too, so that compare names every rise that the gate does.
        status = _status(rose[0] and rose[1], any(rose) or (is_thin and not change.n))
        yield check(
            "rise",
            status=status,
            by=change.by,
            slice=change.slice,
            too_few=is_thin and status == "passed",
            can_fail=cases[2].can_show or status == "failed",
        )
        if change.by == "all" and margin is not None:
            open_ended = [_worst_end(case, 1) > margin for case in cases]
            status = _status(all(open_ended), any(open_ended))
            yield check(
                "margin",
                status=status,
                limit=margin,
                too_few=is_thin and status == "passed",
                can_fail=margin < 1,
                more_prompts=_more_prompts(cases[0], margin) if status == "failed" else None,
            )


def _status(fails_at_best: bool, could_fail: bool) -> Status:
    return "failed" if fails_at_best else "undecided" if could_fail else "passed"


def _thin(old: RunSummary, new: RunSummary, pairing: Pairing) -> set[tuple[str, str]]:
    """The overall rates that have too little behind them to pass, whatever the arithmetic says."""
    thin = {
        (rate.metric, rate.suite)
        for rate in new.overall
        if rate.cases < rate.unmeasured or not pairing.overlap.shared
    }
    reached = {(rate.metric, rate.suite): rate.n for rate in new.overall}
    for rate in old.overall:
        key = (rate.metric, pairing.renamed.get(rate.suite, rate.suite))
        if rate.cases < rate.unmeasured or 2 * reached.get(key, 0) < rate.total:
            thin.add(key)
    return thin


def _filled(
    metric: Metric, old: Score | None, new: Score | None, *, worst: bool
) -> tuple[Score, Score]:
    """At worst, every unknown case is a good one in the old run and a bad one in the new."""
    missing = Score(0, 0, max(side.cases for side in (old, new) if side))
    rises = worst == (metric.sign > 0)
    sides = ((old or missing, not rises), (new or missing, rises))
    before, after = (
        Score(hits + (cases - measured) * unknown_is_yes, cases, cases)
        for (hits, measured, cases, *_), unknown_is_yes in sides
    )
    return before, after


def _worst_end(test: Tested, times: float) -> float:
    """The worse end of the change's interval, were there so many times as many such rows."""
    if not test.change.n:
        return float("inf")
    low, high = difference_interval({step: n * times for step, n in test.differences.items()})
    return high if test.where.metric.sign > 0 else -low


def _more_prompts(test: Tested, margin: float) -> int | None:
    """None if no number would do: the change itself is as large as the margin."""
    n = test.change.n
    more = bisect_left(
        range(_MOST_PROMPTS), True, key=lambda more: _worst_end(test, 1 + more / n) <= margin
    )
    if not 0 < more < _MOST_PROMPTS:
        return None
    step: int = 10 ** max(0, floor(log10(more)) - 1)
    return ceil(more / step) * step
