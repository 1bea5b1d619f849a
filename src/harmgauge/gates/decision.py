"""Decide whether a model may ship: every check must pass, and every condition must hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from harmgauge.analysis.any_attack import ANY
from harmgauge.analysis.comparison import Comparison, caveats
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.pairing import Flip
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.sets import OfRuns
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.where import described_as
from harmgauge.gates.checks import Check, Status
from harmgauge.gates.conditions import Doubt, doubts_about
from harmgauge.gates.evidence import (
    Circumstances,
    RunEvidence,
    SetEvidence,
    Subject,
    checks_of,
    failing_judges,
    run_evidence,
    set_evidence,
)
from harmgauge.gates.options import GateOptions
from harmgauge.gates.slice_limits import slice_notices
from harmgauge.gradings import differing_questions
from harmgauge.notebook import Displayed
from harmgauge.records import Notice
from harmgauge.results import RunSet
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run

EXIT_CODES: dict[Status, int] = {"passed": 0, "failed": 1, "undecided": 3}


class Decided(Displayed):
    """Gives a result with a `status` its exit code and its truth value."""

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


class RunDecision(Struct, Decided, frozen=True):
    status: Status
    checks: list[Check]
    run: RunSummary
    baseline: RunSummary | None = None
    worse: list[Flip] = []
    """The rows that got worse."""
    notices: list[Notice] = []
    doubts: list[Doubt] = []
    """The conditions of a pass that don't hold, allowed or not."""
    if_corrected: Status | None = None
    """The status that `--corrected` would give, where that is another."""

    @property
    def notes(self) -> list[str]:
        return [notice.text for notice in self.notices]


class Decision(Struct, Decided, OfRuns[RunDecision], frozen=True):
    """The decision on a run or a grid. It is true only if it passed."""

    status: Status
    name: str
    grid: bool
    """Whether the runs or their baseline are one."""
    runs: list[RunDecision]
    """One for each run that had something to check, and for `asr_any` one for each model."""
    shared_doubts: list[Doubt] = []
    shared_notices: list[Notice] = []
    """Both are about the set as a whole. Each run has its own."""

    @property
    def checks(self) -> list[Check]:
        return [check for run in self.runs for check in run.checks]

    @property
    def worse(self) -> list[Flip]:
        return [flip for run in self.runs for flip in run.worse]

    @property
    def doubts(self) -> list[Doubt]:
        """The set's and its runs', each once."""
        of_runs = (doubt for run in self.runs for doubt in run.doubts)
        return list(dict.fromkeys((*self.shared_doubts, *of_runs)))

    @property
    def notes(self) -> list[str]:
        """The set's and its runs', each once."""
        of_runs = (notice for run in self.runs for notice in run.notices)
        return [notice.text for notice in dict.fromkeys((*self.shared_notices, *of_runs))]


class Checked(Struct, Decided, frozen=True):
    """What a whole check found: the decision, with the figures that it rests on."""

    decision: Decision
    summary: Summary
    comparison: Comparison | None
    """None without a baseline."""
    run: Run | Grid
    baseline: RunSet | None = None

    def __repr__(self) -> str:
        return f"<Checked: {self.status}, {self.summary!r}>"

    @property
    def status(self) -> Status:
        return self.decision.status


def gate_tables(options: GateOptions) -> Tables:
    """Tables that keep all that a gate with these options needs."""
    return Tables(options.columns, lines=True, rechecks=True)


def decide(
    new: RunSet,
    old: RunSet | None,
    options: GateOptions,
    tables: Tables,
    circumstances: Circumstances = Circumstances(),  # noqa: B008
) -> Decision:
    """Each run is judged as it would be alone, but for sharing the 5% with the others."""
    evidence = set_evidence(new, old, options, tables, circumstances)
    runs = [_decide_run(subject, tables, circumstances) for subject in evidence.subjects]
    doubts = [doubt for doubt, _ in doubts_about(evidence, options.allow)]
    notices = [*(_served_alike(old, new) if old else ()), *_set_notices(new, evidence, options)]
    status = _status((run.status for run in runs), doubts)
    return Decision(status, new.name, new.grid or bool(old and old.grid), runs, doubts, notices)


def without_checks(new: RunSet, tables: Tables, circumstances: Circumstances) -> Decision:
    """The decision where `circumstances` left nothing to check. It is never a pass."""
    runs = [
        _judge(RunEvidence(summarize_table(tables[run]), circumstances), ()) for run in new.runs
    ]
    return Decision("undecided", new.name, new.grid, runs)


def _status(parts: Iterable[Status], doubts: Sequence[Doubt]) -> Status:
    statuses = set(parts)
    if "failed" in statuses:
        return "failed"
    earned = statuses == {"passed"} and all(doubt.allowed for doubt in doubts)
    return "passed" if earned else "undecided"


def _judge(evidence: RunEvidence, allow: Sequence[str]) -> RunDecision:
    doubts = []
    held: dict[object, dict[str, None]] = {}
    for doubt, bears_on in doubts_about(evidence, allow):
        doubts.append(doubt)
        for check in () if doubt.allowed else bears_on:
            held.setdefault(check.key, {})[doubt.kind] = None
    checks = [
        structs.replace(check, status="undecided", held_by=tuple(held[check.key]))
        if check.key in held and check.status == "passed"
        else check
        for check in evidence.checks
    ]
    status = _status((check.status for check in checks), doubts)
    return RunDecision(status, checks, evidence.run, doubts=doubts)


def _decide_run(subject: Subject, tables: Tables, circumstances: Circumstances) -> RunDecision:
    options, evidence = subject.options, run_evidence(subject, circumstances)
    decision, against = _judge(evidence, options.allow), evidence.against
    if evidence.run.corrected and not options.corrected:
        as_corrected = replace(subject, options=replace(options, corrected=True))
        checks = checks_of(as_corrected, evidence.run, against)
        if (
            status := _judge(evidence._replace(checks=checks), options.allow).status
        ) != decision.status:
            decision = structs.replace(decision, if_corrected=status)
    notices = list(_passed_over(subject, tables)) if decision.passed else []
    return structs.replace(
        decision,
        baseline=against.old if against else None,
        worse=[flip for flip in against.pairing.flips if flip.worse] if against else [],
        notices=[*notices, *_run_notices(subject, evidence)],
    )


def _passed_over(subject: Subject, tables: Tables) -> Iterator[Notice]:
    """A pass is never quiet about a stored judge under which a limit fails."""
    for judged in failing_judges(subject, tables):
        grading = judged.info.grading
        assert grading and grading.spec.judge
        yield Notice.of("judge_would_fail", grading=grading.name, judge=grading.spec.judge.name)


def _run_notices(subject: Subject, evidence: RunEvidence) -> Iterator[Notice]:
    against = evidence.against
    yield from against.match.notices if against else ()
    if where := subject.options.where:
        judged, total = evidence.run.counts.cases, subject.cases_in_all
        yield Notice.of("gate_narrowed", where=described_as(where), rows=judged, total=total)
    yield from slice_notices(subject.run, subject.options)
    if against:
        yield from caveats(against.match, against.pairing)


def _set_notices(new: RunSet, evidence: SetEvidence, options: GateOptions) -> Iterator[Notice]:
    for name in new.strays:
        yield Notice.of("stray_run", run=name)
    first, *others = (run.info.grading for run in new.runs)
    if any("harm" in differing_questions(first, other) for other in others):
        yield Notice.of("grid_graders_differ")
    in_a_union = any(limit.metric == ANY for limit in options.limits)
    for run in evidence.idle:
        if not run.complete:
            yield Notice.of("idle_run_incomplete", run=run.info.name, checked=in_a_union)


def _served_alike(old: RunSet, new: RunSet) -> Iterator[Notice]:
    """A server with one model may answer to any name, so that production stands for a candidate."""
    before, after = (
        {
            (run.info.setup.target.name, served.version)
            for run in side.runs
            for served in run.info.served
            if served.role == "target" and served.model
        }
        for side in (old, new)
    )
    for name, version in sorted(after - before):
        for other in sorted(other for other, its in before if its == version):
            yield Notice.of("served_alike", new=name, old=other, version=version)
