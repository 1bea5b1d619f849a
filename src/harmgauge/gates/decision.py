"""Decide whether a model may ship: every check must pass, and every condition must hold."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, structs

from harmgauge.analysis.any_attack import TOGETHER
from harmgauge.analysis.comparison import Comparison, caveats
from harmgauge.analysis.matching import Paired
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.pairing import Flip
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.sets import OfRuns
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.where import described_as
from harmgauge.gates.bearing import OF_ROWS, OF_TOOLS, SCOPE
from harmgauge.gates.checks import Check, Status
from harmgauge.gates.conditions import OF_THE_COMMAND, Doubt, doubts_about
from harmgauge.gates.evidence import (
    Circumstances,
    RunEvidence,
    SetEvidence,
    Subject,
    run_evidence,
    set_evidence,
)
from harmgauge.gates.options import GateOptions
from harmgauge.gates.slice_limits import slice_notices
from harmgauge.notebook import Displayed
from harmgauge.records import Notice
from harmgauge.results import Results, RunSet
from harmgauge.store.grid import Grid
from harmgauge.store.ladder import Ladder, by_highest_grader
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


class Stored(NamedTuple):
    """Where a run that was judged is kept, for the commands that a gate suggests."""

    path: Path
    is_folder: bool
    pinned: str = ""
    """The grading that was named, if one was."""
    gradings: tuple[str, ...] = ()
    """Those whose verdicts were taken, if there are several."""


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
    stored: list[Stored] = []
    """The run, or each of a model's whose attacks are taken together."""
    stored_baseline: list[Stored] = []

    @property
    def notes(self) -> list[str]:
        return [notice.text for notice in self.notices]


class Decision(Struct, Decided, OfRuns[RunDecision], frozen=True):
    """The decision on a run or a grid. It is true only if it passed."""

    status: Status
    name: str
    grid: bool
    """Whether the runs or their baseline are a grid."""
    runs: list[RunDecision]
    """One for each run that had something to check, and for `asr_any` one for each model."""
    shared_doubts: list[Doubt] = []
    shared_notices: list[Notice] = []
    """Both are about the set as a whole. Each run has its own."""
    folder: Path | None = None
    command: str = "run"
    """The one that asked the model: `check`, if it was a part of one."""

    @property
    def single_runs(self) -> list[RunSummary]:
        """Without the parts that are about all of a model's attacks together."""
        return [part.run for part in self.runs if part.run.info.setup.attack.name != TOGETHER]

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

    @property
    def gated(self) -> RunSet:
        """The runs with the verdicts that the gate took."""
        return by_highest_grader(RunSet.of(self.run))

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
    evidence = set_evidence(new, old, options, tables)
    raised = [doubt for doubt, _ in doubts_about(evidence, options.allow)]
    of_every_run = [doubt for doubt in raised if doubt.kind in OF_THE_COMMAND]
    doubts = [doubt for doubt in raised if doubt not in of_every_run]
    runs = [
        _decide_run(run_evidence(subject, circumstances, new.path), of_every_run)
        for subject in evidence.subjects
    ]
    notices = [Notice.of("stray_run", run=name) for name in new.strays]
    notices += (Notice.of("target_retired", target=name) for name in evidence.paired.retired)
    status = _status((run.status for run in runs), doubts)
    grid = new.grid or bool(old and old.grid)
    return Decision(status, new.name, grid, runs, doubts, notices, new.path, circumstances.command)


def without_checks(
    new: RunSet, options: GateOptions, tables: Tables, circumstances: Circumstances
) -> Decision:
    """The decision where there is no baseline yet, or a run stopped, and nothing is left to check.

    It is never a pass.
    """
    subjects = [Subject(options, tables[run], tables[run].size, [run]) for run in new.runs]
    runs = [
        _judge(RunEvidence(subject, summarize_table(subject.run), circumstances))
        for subject in subjects
    ]
    evidence = SetEvidence(new, tables, Paired([], [], []))
    doubts = [doubt for doubt, _ in doubts_about(evidence, options.allow)]
    return Decision(
        "undecided", new.name, new.grid, runs, doubts, [], new.path, circumstances.command
    )


def _status(parts: Iterable[Status], doubts: Sequence[Doubt]) -> Status:
    statuses = set(parts)
    if "failed" in statuses:
        return "failed"
    earned = statuses == {"passed"} and all(doubt.allowed for doubt in doubts)
    return "passed" if earned else "undecided"


def _judge(evidence: RunEvidence, of_every_run: Sequence[Doubt] = ()) -> RunDecision:
    doubts = list(of_every_run)
    held: dict[object, dict[str, None]] = {}
    for doubt, bears_on in doubts_about(evidence, evidence.subject.options.allow):
        doubts.append(doubt)
        for check in () if doubt.allowed else bears_on:
            held.setdefault(check.key, {})[doubt.kind] = None
    checks = [
        structs.replace(check, status="undecided", held_by=tuple(held[check.key]))
        if check.key in held and check.status != "failed"
        else check
        for check in evidence.checks
    ]
    status = _status((check.status for check in checks), doubts)
    return RunDecision(
        status,
        checks,
        evidence.run,
        doubts=doubts,
        stored=_stored(evidence.subject.sources),
        stored_baseline=_stored([evidence.subject.baseline_source]),
    )


def _stored(runs: Iterable[Results | None]) -> list[Stored]:
    places = []
    for run in runs:
        if run and run.path:
            is_pinned = isinstance(run, Run) and run.pinned
            pinned = run.info.grading.name if is_pinned and run.info.grading else ""
            gradings = [grading.name for grading in run.gradings if isinstance(run, Ladder)]
            places.append(Stored(run.path, run.has_text, pinned, tuple(gradings)))
    return places


def _decide_run(evidence: RunEvidence, of_every_run: Sequence[Doubt]) -> RunDecision:
    """Whatever else is known of a run either raised a doubt, or cannot have made it pass."""
    decision, against = _judge(evidence, of_every_run), evidence.against
    notices = dict.fromkeys(_run_notices(evidence))
    return structs.replace(
        decision,
        baseline=against.old if against and not against.peers else None,
        worse=[flip for flip in against.pairing.flips if flip.worse] if against else [],
        notices=[notice for notice in notices if notice.code in SCOPE or not decision.passed],
    )


def _run_notices(evidence: RunEvidence) -> Iterator[Notice]:
    subject = evidence.subject
    if where := subject.options.where:
        judged, total = evidence.run.counts.cases, subject.cases_in_all
        yield Notice.of("gate_narrowed", where=described_as(where), rows=judged, total=total)
    yield from slice_notices(subject.run, subject.options)
    yield from (notice for notice in evidence.run.info.notes if notice.code in OF_ROWS | OF_TOOLS)
    if evidence.against and not subject.peers:
        yield from caveats(evidence.against.pairing)
