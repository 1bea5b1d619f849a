"""Gate a grid: each run as it would be alone, with the 5% shared, and no run left out unseen."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.grid import ANY, Union, by_model
from harmgauge.analysis.grid_pairing import Paired, pair_runs, suites_of
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.pairing import Flip
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import Summary, summarize
from harmgauge.errors import unknown_name
from harmgauge.gates.checks import Check, Status
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Decided, Decision, decide
from harmgauge.gates.options import Criteria, Limit
from harmgauge.gradings import differing_questions
from harmgauge.results import Results, Runs

Gate = Callable[[Results, Results | None, Criteria], Decision]


class GridDecision(Struct, Decided, frozen=True):
    status: Status
    name: str
    runs: list[Decision]
    """One for each run that had something to check, and for `asr_any` one for each model."""
    gaps: list[str]
    """What should have been checked and could not be. No flag accepts these."""
    doubts: list[Doubt]
    """Those of the grid as a whole. Each run has its own."""
    notes: list[str]

    @property
    def checks(self) -> list[Check]:
        return [check for run in self.runs for check in run.checks]

    @property
    def worse(self) -> list[Flip]:
        return [flip for run in self.runs for flip in run.worse]


class _Member(NamedTuple):
    run: Results
    summary: Summary
    baseline: Results | None


def decide_grid(grid: Runs, baseline: Runs | None, criteria: Criteria, gate: Gate) -> GridDecision:
    """A limit holds for each run that it is about, and one on `asr_any` for all at once."""
    needs_baseline = not criteria.limits or criteria.margin is not None
    if (needs_baseline and not baseline) or (criteria.corrected and not criteria.limits):
        old = baseline.runs[0] if baseline else None
        gate(grid.runs[0], old, replace(criteria, suites=()))  # raises the usual error
    known = list(dict.fromkeys(suite.name for run in grid.runs for suite in run.info.suites))
    for name in (*criteria.suites, *(limit.suite for limit in criteria.limits if limit.suite)):
        if name not in known:
            raise unknown_name("suite", name, known)

    paired = pair_runs(baseline, grid) if baseline else Paired([], [], [])
    olds = {id(new): old for old, new in paired.pairs}
    criteria = replace(criteria, alpha=paired.alpha)
    decisions: list[Decision] = []
    gaps = [
        f"The baseline has {name}, and {grid.name} has none. Run that attack too, or "
        "renew the baseline without it."
        for name in paired.only_old
    ]
    notes = [
        f"{name} is in the folder but not of the grid." for name in getattr(grid, "strays", ())
    ]
    first, *others = (run.info.grading for run in grid.runs)
    if any("harm" in differing_questions(first, other) for other in others):
        notes.append(
            "The runs have different graders for harm. To give them one, run harmgauge grade on "
            "the grid's folder."
        )
    for runs in by_model(grid.runs).values():
        members = [_Member(run, summarize(run), olds.get(id(run))) for run in runs]
        decisions += _decide_model(members, criteria, gate, gaps, notes)
    doubts = [
        Doubt(
            "changed-prompts",
            f"The baseline has no run of {name}, so a rise there could not show.",
            "Run the old model with the same attacks, and make that the baseline.",
            allowed="changed-prompts" in criteria.allow,
        )
        for name in paired.only_new
    ]
    found = {decision.status for decision in decisions}
    earned = found == {"passed"} and not gaps and all(doubt.allowed for doubt in doubts)
    status: Status = "failed" if "failed" in found else "passed" if earned else "undecided"
    return GridDecision(status, grid.name, decisions, gaps, doubts, notes)


def _decide_model(
    members: Sequence[_Member], criteria: Criteria, gate: Gate, gaps: list[str], notes: list[str]
) -> Iterator[Decision]:
    limits = [limit for limit in criteria.limits if limit.metric != ANY]
    if on_any := tuple(limit for limit in criteria.limits if limit.metric == ANY):
        suspect = dict.fromkeys(sign for member in members for sign in member.summary.suspect)
        union = Union([member.run for member in members], list(suspect))
        yield decide(union, None, _for(union, None, criteria, on_any))
    for limit in limits:
        takers = [member for member in members if _is_about(limit, member.summary, criteria)]
        if not any(_has_rate(limit, member.summary, criteria) for member in takers):
            run = (takers or members)[0].run
            decide(run, None, Criteria((limit,), suites=suites_of(run, criteria.suites)))  # raises
    for run, summary, old in members:
        about = [limit for limit in limits if _is_about(limit, summary, criteria)]
        own = tuple(limit for limit in about if _has_rate(limit, summary, criteria))
        # A run that measured nothing has no score and names no violation, whatever its answers.
        if not summary.complete:
            gaps += (
                f"The {limit.kind} of {limit.metric} cannot be checked on {run.info.name}, which "
                "is incomplete. Finish the run."
                for limit in about
                if limit not in own
            )
        if old and criteria.suites and not suites_of(run, criteria.suites):
            if lost := suites_of(old, criteria.suites):
                gaps.append(f"{run.info.name} lacks {', '.join(lost)}, which its baseline has.")
            old = None
        if own or old:
            yield gate(run, old, _for(run, old, criteria, own))
        elif not summary.complete:
            unchecked = "" if on_any else ", and no check is about it"
            notes.append(f"{run.info.name} is incomplete{unchecked}.")


def _for(run: Results, old: Results | None, criteria: Criteria, own: tuple[Limit, ...]) -> Criteria:
    return replace(
        criteria,
        limits=own,
        margin=criteria.margin if old else None,
        suites=suites_of(run, criteria.suites),
        corrected=criteria.corrected and bool(own),
    )


def _in_scope(limit: Limit, suite: str, criteria: Criteria) -> bool:
    return suite == limit.suite if limit.suite else suite in criteria.suites or not criteria.suites


def _is_about(limit: Limit, run: Summary, criteria: Criteria) -> bool:
    """Whether the run has prompts of the kind that the limit's metric is over."""
    label = described(limit.metric).label
    return any(
        metrics()[rate.metric].label == label and _in_scope(limit, rate.suite, criteria)
        for rate in run.overall
    )


def _has_rate(limit: Limit, run: Summary, criteria: Criteria) -> bool:
    return any(
        _in_scope(limit, rate.suite, criteria) and limit.violation in (None, rate.slice)
        for rate in run.select(limit.metric, by=VIOLATION if limit.violation else "all")
    )
