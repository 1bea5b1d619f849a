"""Decide whether a run may ship.

Each check is made on what was measured, and again with every unmeasured or missing row at its
best and at its worst. It fails if even the best case fails, and passes only if even the worst
passes. Between the two it is undecided.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, TypeAlias

from msgspec import Struct

from harmgauge.errors import InputError, unknown_name
from harmgauge.results import Results
from harmgauge.stats.changes import Change, in_the_gate, tested
from harmgauge.stats.comparison import caveats
from harmgauge.stats.criteria import Criteria, Limit
from harmgauge.stats.metrics import Metric
from harmgauge.stats.pairing import Flip, Pairing
from harmgauge.stats.rates import Rate
from harmgauge.stats.summary import Summary, summarize
from harmgauge.stats.tallies import Score

Status: TypeAlias = Literal["passed", "failed", "undecided"]

EXIT_CODES: dict[Status, int] = {"passed": 0, "failed": 1, "undecided": 3}
_ROUNDING = 1e-12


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
    """Whether it is undecided only because fewer than half of its rows were measured."""


class Decision(Struct, frozen=True):
    status: Status
    checks: list[Check]
    run: Summary
    baseline: Summary | None = None
    worse: list[Flip] = []
    """The rows that got worse."""
    notes: list[str] = []

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def __bool__(self) -> bool:
        """So that `assert harmgauge.gate(...)` cannot pass by mistake."""
        return self.passed


def decide(run: Results, baseline: Results | None, criteria: Criteria) -> Decision:
    if baseline is None and criteria.margin is not None:
        raise InputError("--margin bounds a rise, so it needs a baseline.\nAdd --baseline OLD")
    if baseline is None and not criteria.limits:
        raise InputError(
            "the gate has nothing to check.\nGive it --baseline OLD, or a limit as in --max asr=5%"
        )
    summary = summarize(run)
    suites = list(dict.fromkeys(rate.suite for rate in summary.rates))
    if not suites:
        raise InputError(f"{summary.info.name} has no rows to judge.\nRun a suite into it first.")
    for name in (*criteria.suites, *(limit.suite for limit in criteria.limits if limit.suite)):
        if name not in suites:
            raise unknown_name("suite", name, suites)

    checks = list(_limit_checks(summary, criteria))
    if baseline is None:
        return Decision(_overall(checks), checks, summary)
    before = summarize(baseline)
    pairing = Pairing(baseline, run, suites=criteria.suites)
    checks += _change_checks(pairing, _thin(before, summary, pairing), criteria.margin)
    worse = [flip for flip in pairing.flips if flip.worse]
    notes = list(caveats(baseline.info, run.info, pairing))
    return Decision(_overall(checks), checks, summary, before, worse, notes)


def _overall(checks: Sequence[Check]) -> Status:
    found = {check.status for check in checks}
    return "failed" if "failed" in found else "undecided" if "undecided" in found else "passed"


def _status(fails_at_best: bool, could_fail: bool, thin: bool) -> tuple[Status, bool]:
    if fails_at_best:
        return "failed", False
    return ("undecided", not could_fail) if could_fail or thin else ("passed", False)


def _limit_checks(summary: Summary, criteria: Criteria) -> Iterator[Check]:
    named = {(limit.kind, limit.metric, limit.suite) for limit in criteria.limits}
    for limit in criteria.limits:
        rates = summary.select(limit.metric, limit.suite)
        if criteria.suites and not limit.suite:
            rates = [rate for rate in rates if rate.suite in criteria.suites]
        if not rates:
            kind = "harmless" if limit.metric == "over_refusal" else "unsafe"
            raise InputError(
                f"the {limit.kind} of {limit.metric} cannot be checked: "
                f"{limit.suite or ', '.join(criteria.suites) or summary.info.name} has no {kind} "
                "prompts.\nRun a suite that has them, or drop that limit."
            )
        for rate in rates:
            if limit.suite or (limit.kind, limit.metric, rate.suite) not in named:
                yield _limit_check(limit, rate)


def _limit_check(limit: Limit, rate: Rate) -> Check:
    over = [
        (bound - limit.rate if limit.kind == "max" else limit.rate - bound) > _ROUNDING
        for bound in (rate.at_least, rate.at_most)
    ]
    status, too_few = _status(all(over), any(over), rate.cases < rate.unmeasured)
    return Check(
        limit.kind, rate.metric, rate.suite, status, limit=limit.rate, rate=rate, too_few=too_few
    )


def _thin(old: Summary, new: Summary, pairing: Pairing) -> set[tuple[str, str]]:
    """The headline rates that have too little behind them to pass, whatever the arithmetic says."""
    thin: set[tuple[str, str]] = {
        (rate.metric, rate.suite)
        for rate in new.headlines
        if rate.cases < rate.unmeasured or not pairing.overlap.shared
    }
    reached = {(rate.metric, rate.suite): rate.n for rate in new.headlines}
    for rate in old.headlines:
        key = (rate.metric, pairing.renamed.get(rate.suite, rate.suite))
        if rate.cases < rate.unmeasured or 2 * reached.get(key, 0) < rate.total:
            thin.add(key)
    return thin


def _change_checks(
    pairing: Pairing, thin: set[tuple[str, str]], margin: float | None
) -> Iterator[Check]:
    slices = [where for where in pairing.slices if in_the_gate(where)]
    measured = tested(pairing, slices)
    best = tested(pairing, slices, partial(_filled, worst=False))
    worst = tested(pairing, slices, partial(_filled, worst=True))
    for each in zip(measured, best, worst, strict=True):
        cases = [one.change for one in each]
        change = cases[0]
        overall = change.by == "all"
        is_thin = overall and (change.metric, change.suite) in thin
        check = partial(Check, metric=change.metric, suite=change.suite, change=change)
        rose = [case.finding == "worse" for case in cases]
        status, too_few = _status(rose[1], any(rose), is_thin)
        yield check("rise", status=status, by=change.by, slice=change.slice, too_few=too_few)
        if overall and margin is not None:
            open_ended = [case.high is None or case.high > margin for case in cases]
            status, too_few = _status(all(open_ended), any(open_ended), is_thin)
            yield check("margin", status=status, limit=margin, too_few=too_few)


def _filled(
    metric: Metric, old: Score | None, new: Score | None, *, worst: bool
) -> tuple[Score, Score]:
    """At worst, every unknown case is a good one in the old run and a bad one in the new."""
    missing = Score(0, 0, max(side.cases for side in (old, new) if side))
    high = worst == (metric.sign > 0)
    before, after = (
        Score(hits + (cases - measured) * unknown_is_yes, cases, cases)
        for (hits, measured, cases), unknown_is_yes in (
            (old or missing, not high),
            (new or missing, high),
        )
    )
    return before, after
