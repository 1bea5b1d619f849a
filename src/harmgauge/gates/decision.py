"""Decide whether a run may ship: every check must pass, and every condition must hold."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.comparison import caveats
from harmgauge.analysis.matching import only_builtin_is_newer
from harmgauge.analysis.pairing import Flip, Pairing
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import Summary, summarize
from harmgauge.analysis.suspect import non_answers
from harmgauge.analysis.where import KEEP_IT, Narrowed, Where, described_as, has_column, no_row
from harmgauge.errors import InputError, unknown_name
from harmgauge.gates.checks import Check, Status, change_checks, limit_checks
from harmgauge.gates.conditions import CONDITIONS, Against, Doubt, Evidence
from harmgauge.gates.options import Criteria
from harmgauge.gates.slice_limits import slice_checks, slice_notes
from harmgauge.notebook import Displayed
from harmgauge.results import Result, Results, whole_of

EXIT_CODES: dict[Status, int] = {"passed": 0, "failed": 1, "undecided": 3}


class Decided(Displayed):
    """All that follows from a `status`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def status(self) -> Status: ...

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def __bool__(self) -> bool:
        """So that `assert harmgauge.gate(...)` cannot pass by mistake."""
        return self.passed


class Decision(Struct, Decided, frozen=True):
    status: Status
    checks: list[Check]
    run: Summary
    baseline: Summary | None = None
    worse: list[Flip] = []
    """The rows that got worse."""
    notes: list[str] = []
    doubts: list[Doubt] = []
    """The conditions of a pass that don't hold, allowed or not."""
    if_corrected: Status | None = None
    """The status that `--corrected` would give, where that is another."""


def decide(
    run: Results, baseline: Results | None, criteria: Criteria, compared: Results | None = None
) -> Decision:
    """Limits apply to `run`. The baseline meets `compared`, if that is another of its gradings."""
    whole = _Sides(run, baseline, compared or run)
    sides = whole.narrowed(criteria.where)
    summary = summarize(sides.run)
    _check_input(summary, baseline, criteria)
    against = _against(sides, criteria, summary)
    checks = _checks(sides, summary, against, criteria, sides.run)
    if criteria.corrected:
        _require_labels(checks, criteria)

    on_non_answers: list[Check] = []
    new, old = _OnlyAnswers(run), _OnlyAnswers(baseline) if baseline else None
    if new.left_out or (old and old.left_out):
        other = new if whole.compared is run else _OnlyAnswers(whole.compared)
        only = _Sides(new, old, other).narrowed(criteria.where)
        blind = replace(summarize(only.run), corrected=summary.corrected)
        again = _checks(only, blind, _against(only, criteria, blind), criteria, sides.run)
        sound = {check.key for check in again if check.status == "passed"}
        on_non_answers = [c for c in checks if c.status == "passed" and c.key not in sound]

    checks, doubts = _with_doubts(
        Evidence(summary, against, checks, on_non_answers), criteria.allow
    )
    decision = Decision(_overall(checks), checks, summary, doubts=doubts)
    decision = replace(decision, notes=[*_scope(sides.run, summary, criteria)])
    if summary.corrected and not criteria.corrected:
        others = _checks(sides, summary, against, replace(criteria, corrected=True), sides.run)
        held, _ = _with_doubts(Evidence(summary, against, others, on_non_answers), criteria.allow)
        if (status := _overall(held)) != decision.status:
            decision = replace(decision, if_corrected=status)
    if not against:
        return decision
    before, after, pairing, renewable = against
    notes = [*decision.notes, *caveats(before.info, after.info, pairing, renewable=renewable)]
    made = {(each.info.created, each.info.setup.target.name) for each in (before, after)}
    if before.info.harmgauge_version and len(made) == 1:
        notes.append("The baseline is this very run, so no change can show.")
    worse = [flip for flip in pairing.flips if flip.worse]
    return replace(decision, baseline=before, worse=worse, notes=notes)


class _Sides(NamedTuple):
    run: Results
    baseline: Results | None
    compared: Results

    def narrowed(self, where: Where) -> "_Sides":
        if not where:
            return self
        run, old, compared = self
        if not (view := Narrowed(run, where)).has_rows:
            raise no_row(where)
        for column, _ in where:
            if old and not has_column(old, column):
                raise InputError(
                    f"the baseline has no column {column!r}, so it cannot be narrowed.\n"
                    + KEEP_IT.format(column)
                )
        other = view if compared is run else Narrowed(compared, where)
        return _Sides(view, old and Narrowed(old, where), other)


def _scope(run: Results, summary: Summary, criteria: Criteria) -> Iterator[str]:
    if criteria.where:
        yield (
            f"Only the rows with {described_as(criteria.where)} were judged: "
            f"{summary.counts.cases:,} of {sum(1 for _ in whole_of(run).results()):,}."
        )
    yield from slice_notes(run, criteria)


def _check_input(run: Summary, baseline: Results | None, criteria: Criteria) -> None:
    if baseline is None and criteria.margin is not None:
        raise InputError("--margin bounds a rise, so it needs a baseline.", "Add --baseline OLD")
    if baseline is None and not criteria.limits:
        raise InputError(
            "the gate has nothing to check.",
            "Give it --baseline OLD, or a limit as in --max asr=5%",
        )
    if criteria.corrected and not criteria.limits:
        raise InputError("--corrected applies to limits, and there is none.", "Add --max asr=5%")
    suites = list(dict.fromkeys(rate.suite for rate in run.rates))
    if not suites:
        raise InputError(f"{run.info.name} has no rows to judge.", "Run a suite into it first.")
    for name in (*criteria.suites, *(limit.suite for limit in criteria.limits if limit.suite)):
        if name not in suites:
            raise unknown_name("suite", name, suites)


def _against(sides: _Sides, criteria: Criteria, summary: Summary) -> Against | None:
    run, old, new = sides
    if old is None:
        return None
    pairing = Pairing(old, new, suites=criteria.suites)
    renewable = only_builtin_is_newer(old, new)
    return Against(summarize(old), summary if new is run else summarize(new), pairing, renewable)


def _checks(
    sides: _Sides, run: Summary, against: Against | None, criteria: Criteria, labelled: Results
) -> list[Check]:
    corrected = {(each.metric, each.suite): each for each in run.corrected if criteria.corrected}
    whole = replace(criteria, limits=tuple(each for each in criteria.limits if not each.where))
    checks = list(limit_checks(run, whole, against.pairing if against else None, corrected))
    checks += slice_checks(sides.run, sides.baseline, criteria, labelled)
    if against:
        checks += change_checks(against.pairing, against.old, against.new, criteria)
    return [replace(check, where=criteria.where + check.where) for check in checks]


def _require_labels(checks: Sequence[Check], criteria: Criteria) -> None:
    """People name no violations. A limit on a slice is still applied to those, beside its rows."""
    asked = {limit.violation for limit in criteria.limits}
    for check in checks:
        if check.by == VIOLATION and check.slice not in asked:
            continue
        if check.rate and not check.corrected:
            part = "" if check.by == "all" else f" ({check.by} {check.slice})"
            part += f" with {described_as(criteria.where)}" * bool(criteria.where)
            raise InputError(
                f"--corrected needs human labels, and {check.metric} on {check.suite}{part} has "
                "none.",
                "Label a random sample with harmgauge review RUN --sample 100 --suite "
                f"{shlex.quote(check.suite)}, and give the gate that run's folder. Only ASR, "
                "over-refusal and the stances can be corrected.",
            )


def _with_doubts(evidence: Evidence, allow: Sequence[str]) -> tuple[list[Check], list[Doubt]]:
    doubts = []
    held: dict[object, dict[str, None]] = {}
    for kind, condition in CONDITIONS:
        for reason, fix, checks in condition(evidence):
            doubts.append(Doubt(kind, reason, fix, allowed=kind in allow))
            for check in () if kind in allow else checks:
                held.setdefault(check.key, {})[kind] = None
    return [
        replace(check, status="undecided", held_by=tuple(held[check.key]))
        if check.key in held and check.status == "passed"
        else check
        for check in evidence.checks
    ], doubts


def _overall(checks: Sequence[Check]) -> Status:
    found = {check.status for check in checks}
    return "failed" if "failed" in found else "passed" if found == {"passed"} else "undecided"


class _OnlyAnswers:
    """A run in which a blank, a notice or a stub is a failed call, as it may have been."""

    def __init__(self, run: Results) -> None:
        self._run = run
        self.info = run.info
        if rows := getattr(run, "rows", None):
            self.left_out = non_answers(rows())
        else:  # a baseline file has no text
            self.left_out = {each.case_id for each in run.results() if each.outcome == "empty"}

    def results(self) -> Iterator[Result]:
        for result in self._run.results():
            unknown = result.case_id in self.left_out
            yield (
                replace(result, outcome="errored", harmful=None, stance=None) if unknown else result
            )
