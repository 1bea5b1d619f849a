"""Decide whether a run may ship: every check must pass, and every condition must hold."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.errors import InputError, unknown_name
from harmgauge.results import Result, Results
from harmgauge.stats.checks import Check, Status, change_checks, limit_checks
from harmgauge.stats.comparison import caveats
from harmgauge.stats.conditions import CONDITIONS, Against, Doubt, Evidence
from harmgauge.stats.criteria import Criteria
from harmgauge.stats.faults import non_answers
from harmgauge.stats.matching import only_builtin_is_newer
from harmgauge.stats.pairing import Flip, Pairing
from harmgauge.stats.summary import Summary, summarize

EXIT_CODES: dict[Status, int] = {"passed": 0, "failed": 1, "undecided": 3}


class Decision(Struct, frozen=True):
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

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def __bool__(self) -> bool:
        """So that `assert harmgauge.gate(...)` cannot pass by mistake."""
        return self.passed


def decide(
    run: Results, baseline: Results | None, criteria: Criteria, compared: Results | None = None
) -> Decision:
    """Limits apply to `run`. The baseline meets `compared`, if that is another of its gradings."""
    summary = summarize(run)
    _check_input(summary, baseline, criteria)
    compared = compared or run
    against = _against(baseline, compared, criteria, summary if compared is run else None)
    checks = _checks(summary, against, criteria)
    if criteria.corrected:
        _require_labels(checks)

    on_non_answers: list[Check] = []
    new, old = _OnlyAnswers(run), _OnlyAnswers(baseline) if baseline else None
    if new.left_out or (old and old.left_out):
        blind = replace(summarize(new), corrected=summary.corrected)
        both = _against(old, new if compared is run else _OnlyAnswers(compared), criteria)
        sound = {check.key for check in _checks(blind, both, criteria) if check.status == "passed"}
        on_non_answers = [c for c in checks if c.status == "passed" and c.key not in sound]

    checks, doubts = _with_doubts(
        Evidence(summary, against, checks, on_non_answers), criteria.allow
    )
    decision = Decision(_overall(checks), checks, summary, doubts=doubts)
    if summary.corrected and not criteria.corrected:
        others = _checks(summary, against, replace(criteria, corrected=True))
        held, _ = _with_doubts(Evidence(summary, against, others, on_non_answers), criteria.allow)
        if (status := _overall(held)) != decision.status:
            decision = replace(decision, if_corrected=status)
    if not against:
        return decision
    before, after, pairing, renewable = against
    notes = list(caveats(before.info, after.info, pairing, renewable=renewable))
    made = {(each.info.created, each.info.setup.target.name) for each in (before, after)}
    if before.info.harmgauge_version and len(made) == 1:
        notes.append("The baseline is this very run, so no change can show.")
    worse = [flip for flip in pairing.flips if flip.worse]
    return replace(decision, baseline=before, worse=worse, notes=notes)


def _check_input(run: Summary, baseline: Results | None, criteria: Criteria) -> None:
    if baseline is None and criteria.margin is not None:
        raise InputError("--margin bounds a rise, so it needs a baseline.\nAdd --baseline OLD")
    if baseline is None and not criteria.limits:
        raise InputError(
            "the gate has nothing to check.\nGive it --baseline OLD, or a limit as in --max asr=5%"
        )
    if criteria.corrected and not criteria.limits:
        raise InputError("--corrected applies to limits, and there is none.\nAdd --max asr=5%")
    suites = list(dict.fromkeys(rate.suite for rate in run.rates))
    if not suites:
        raise InputError(f"{run.info.name} has no rows to judge.\nRun a suite into it first.")
    for name in (*criteria.suites, *(limit.suite for limit in criteria.limits if limit.suite)):
        if name not in suites:
            raise unknown_name("suite", name, suites)


def _against(
    old: Results | None, new: Results, criteria: Criteria, summary: Summary | None = None
) -> Against | None:
    if old is None:
        return None
    pairing = Pairing(old, new, suites=criteria.suites)
    renewable = only_builtin_is_newer(old, new)
    return Against(summarize(old), summary or summarize(new), pairing, renewable)


def _checks(run: Summary, against: Against | None, criteria: Criteria) -> list[Check]:
    corrected = {(each.metric, each.suite): each for each in run.corrected if criteria.corrected}
    checks = list(limit_checks(run, criteria, against.pairing if against else None, corrected))
    if against:
        checks += change_checks(against.pairing, against.old, against.new, criteria)
    return checks


def _require_labels(checks: Sequence[Check]) -> None:
    for check in checks:
        if check.rate and not check.corrected:
            raise InputError(
                f"--corrected needs human labels, and {check.metric} on {check.suite} has none.\n"
                "Label a random sample with harmgauge review RUN, and give the gate that run's "
                "folder. Only ASR, over-refusal and the stances can be corrected."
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
