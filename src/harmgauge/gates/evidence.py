"""Gather what a decision rests on: which limits each run must meet, and its checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs

from harmgauge.analysis.any_attack import ANY, union
from harmgauge.analysis.matching import Paired, by_model, counterparts, pair_runs
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.table import Table
from harmgauge.analysis.where import (
    KEEP_IT,
    check_names,
    check_where,
    described_as,
    has_column,
    has_rows,
    narrowed,
    no_row,
)
from harmgauge.attacks.base import NO_ATTACK
from harmgauge.errors import InputError, unknown_name
from harmgauge.gates.checks import (
    Against,
    Check,
    change_checks,
    limit_checks,
    rates_in_scope,
    unpaired_checks,
)
from harmgauge.gates.options import NO_MARGIN, GateOptions, Limit
from harmgauge.gates.rows import RowDoubt, Unsettled, row_doubts
from harmgauge.gates.slice_limits import check_slices, slice_checks
from harmgauge.records import Notice
from harmgauge.results import Results, RunSet
from harmgauge.stats.significance import ALPHA
from harmgauge.text import shell_words


class Circumstances(NamedTuple):
    """What `check` adds to a gate."""

    command: Literal["run", "check"] = "run"
    """The one to suggest for asking more prompts."""
    make_baseline: Notice | None = None
    """How to make the baseline, if the file names one that does not exist yet."""
    flags: Sequence[str] = ()
    """Those of the check that its run's config.toml does not keep, such as the gate's."""


@dataclass(frozen=True)
class Subject:
    """One run as the gate judges it: narrowed by `--where`, with the limits that are about it."""

    options: GateOptions
    run: Table
    cases_in_all: int
    """Before it was narrowed."""
    sources: Sequence[Results]
    """The run, or all those of a model whose attacks are taken together."""
    baseline: Table | None = None
    baseline_source: Results | None = None
    alpha: float = ALPHA
    peers: Sequence[Table] = ()
    """See `Against`."""


class RunEvidence(NamedTuple):
    subject: Subject
    run: RunSummary
    circumstances: Circumstances
    folder: Path | None = None
    """What `--out` named, which for a grid is not the run's own."""
    checks: Sequence[Check] = ()
    against: Against | None = None
    row_doubts: Mapping[RowDoubt, Sequence[Check]] = {}
    """Each with the checks that its rows could change."""
    broken_by_labels: Sequence[Check] = ()
    """The limits that the rates break once a random sample of labels corrects them."""
    unsettled: Unsettled = Unsettled(())

    @property
    def comparisons(self) -> list[Check]:
        return [check for check in self.checks if check.change]


@dataclass
class SetEvidence:
    """The subjects of a set of runs, and what could be given to none."""

    runs: RunSet
    tables: Tables
    paired: Paired
    subjects: list[Subject] = field(default_factory=list)
    unchecked_limits: list[tuple[RunSummary, Limit]] = field(default_factory=list)
    """An incomplete run may lack a score or a violation only because it has not got there."""
    lost_suites: list[tuple[RunSummary, list[str]]] = field(default_factory=list)
    """The runs that have none of the suites to judge, with those that their baselines have."""


def set_evidence(
    new: RunSet, old: RunSet | None, options: GateOptions, tables: Tables
) -> SetEvidence:
    """A limit holds for each run that it is about. In a grid, one on `asr_any` holds for all."""
    whole = new
    _check_input([tables[run] for run in new.runs], options, has_baseline=old is not None)
    for results in new.runs:
        check_names(
            results, tables[results], [options.where, *(limit.where for limit in options.limits)]
        )
    if options.where:
        new, old = _with_rows(new, options, tables), old and _with_rows(old, options, tables)
    paired = pair_runs(old, new) if old else Paired([], [], [])
    baselines = {tables[after]: before for before, after in paired.pairs}
    sources = {tables[run]: run for run in new.runs}
    evidence = SetEvidence(whole, tables, paired)

    in_a_grid = new.grid or (old is not None and old.grid)
    together = [limit for limit in options.limits if limit.metric == ANY and in_a_grid]
    separate = [limit for limit in options.limits if limit not in together]
    for runs in by_model(sources).values():
        if together:
            as_one, of_model = union(runs, options.columns), [sources[run] for run in runs]
            evidence.subjects.append(_subject(as_one, options.with_limits(together), of_model))
        summaries = [summarize_table(narrowed(run, options.where)) for run in runs]
        shares = _share_out(separate, summaries, options)
        olds = (
            counterparts(
                runs,
                {run: tables[baselines[run]] for run in runs if run in baselines},
                old.runs[0].info,
            )
            if old
            else {}
        )
        for run, summary, limits in zip(runs, summaries, shares, strict=True):
            if not summary.complete:
                evidence.unchecked_limits += [
                    (summary, limit)
                    for limit in separate
                    if limit not in limits and _is_about(limit, summary, options)
                ]
            subject = _subject(run, options.with_limits(limits), [sources[run]])
            if old:
                source, before = baselines.get(run), _baseline(olds[run], options)
                peers = [] if source else _peers(run, old, tables, options) or [before]
                if any(map(options.judges, subject.run.suites)):
                    subject = replace(
                        subject,
                        baseline=before,
                        baseline_source=source,
                        alpha=paired.alpha,
                        peers=peers,
                    )
                elif lost := list(filter(options.judges, before.suites)):
                    evidence.lost_suites.append((summary, lost))
            if limits or subject.baseline:
                evidence.subjects.append(subject)
    return evidence


def _peers(run: Table, old: RunSet, tables: Tables, options: GateOptions) -> list[Table]:
    attacks = run.info.setup.attack.name, *NO_ATTACK
    peers = (tables[peer] for peer in old.runs if peer.info.setup.attack.name in attacks)
    return [_baseline(peer, options) for peer in peers]


def _check_input(runs: Sequence[Table], options: GateOptions, *, has_baseline: bool) -> None:
    check_slices(runs, options)
    if options.where:
        check_where(runs, options.where)
    if not has_baseline and options.margin not in (None, NO_MARGIN):
        raise InputError("--margin bounds a rise, so it needs a baseline.", "Add --baseline OLD")
    if not has_baseline and not options.limits:
        raise InputError(
            "the gate has nothing to check.",
            "Give it --baseline OLD, or a limit as in --max asr=5%",
        )
    if options.corrected and not options.limits:
        raise InputError("--corrected applies to limits, and there is none.", "Add --max asr=5%")
    if not any(run.counts for run in runs):
        raise InputError(f"{runs[0].info.name} has no rows to judge.", "Run a suite into it first.")
    suites = dict.fromkeys(suite for run in runs for suite in narrowed(run, options.where).suites)
    for name in (*options.suite, *(limit.suite for limit in options.limits if limit.suite)):
        if name not in suites:
            raise unknown_name("suite", name, suites)


def _with_rows(runs: RunSet, options: GateOptions, tables: Tables) -> RunSet:
    """Only one run of each model has the harmless prompts, so the others may have no such row."""
    if not runs.grid:
        return runs
    kept = [run for run in runs.runs if has_rows(tables[run], options.where)]
    has_columns = all(
        any(has_column(tables[run], column) for run in runs.runs) for column, _ in options.where
    )
    return runs.holding(kept) if kept and has_columns else runs


def _subject(run: Table, options: GateOptions, sources: Sequence[Results]) -> Subject:
    if not (part := narrowed(run, options.where)).counts and options.where:
        raise no_row(options.where)
    return Subject(options, part, run.size, sources)


def _baseline(old: Table, options: GateOptions) -> Table:
    for column, _ in options.where:
        if old.counts and not has_column(old, column):
            raise InputError(
                f"the baseline has no column {column!r}, so it cannot be narrowed.",
                KEEP_IT.format(column),
            )
    return narrowed(old, options.where)


def _share_out(
    limits: Sequence[Limit], runs: Sequence[RunSummary], options: GateOptions
) -> list[list[Limit]]:
    """Each run's limits. One that fits no run still goes to one, whose check then says why."""
    shares: list[list[Limit]] = [[] for _ in runs]
    for limit in limits:
        about = [at for at, run in enumerate(runs) if _is_about(limit, run, options)]
        able = [at for at in about if _has_rate(limit, runs[at], options)]
        for at in able or about[:1] or [0]:
            shares[at].append(limit)
    return shares


def _is_about(limit: Limit, run: RunSummary, options: GateOptions) -> bool:
    """Whether the run has prompts of the kind that the limit's metric is over."""
    label = described(limit.metric).label
    return any(
        described(rate.metric).label == label and options.applies(limit, rate.suite)
        for rate in run.overall
    )


def _has_rate(limit: Limit, run: RunSummary, options: GateOptions) -> bool:
    return any(
        limit.violation in (None, rate.slice) for rate in rates_in_scope(limit, run, options)
    )


def run_evidence(
    subject: Subject, circumstances: Circumstances, folder: Path | None
) -> RunEvidence:
    options, summary, against = subject.options, summarize_table(subject.run), None
    if old := subject.baseline:
        pairing = Pairing(old, subject.run, suites=options.suite)
        peers = list(map(summarize_table, subject.peers))
        against = Against(summarize_table(old), summary, pairing, peers)

    @cache
    def checks_under(*doubts: RowDoubt) -> list[Check]:
        return _checks(subject, summary, against, Unsettled(doubts))

    present = row_doubts(subject.run, old, against.pairing if against else None)
    in_force = [doubt for doubt in present if doubt.kind not in options.allow]
    checks = checks_under(*in_force)
    broken = []
    if options.corrected:
        _require_labels(checks, options)
    elif summary.corrected and options.limits:
        as_corrected = replace(subject, options=replace(options, corrected=True))
        again = _checks(as_corrected, summary, None, Unsettled(in_force))
        broken = [check for check in again if check.corrected and check.status == "failed"]
    blamed = _blame(present, checks_under)
    return RunEvidence(
        subject,
        summary,
        circumstances,
        folder,
        checks,
        against,
        blamed,
        broken,
        Unsettled(in_force),
    )


def _checks(
    subject: Subject, run: RunSummary, against: Against | None, unsettled: Unsettled
) -> list[Check]:
    options = subject.options
    corrected = {(rate.metric, rate.suite): rate for rate in run.corrected if options.corrected}
    general = options.with_limits([limit for limit in options.limits if not limit.where])
    pairing = against.pairing if against else None
    checks = list(limit_checks(subject.run, general, pairing, corrected, unsettled))
    checks += slice_checks(subject.run, subject.baseline, options, unsettled)
    if against and subject.baseline and against.pairing.is_unpaired:
        tables = subject.baseline, subject.run
        checks += unpaired_checks(against, tables, options, subject.alpha, unsettled)
    elif against:
        checks += change_checks(against, options, subject.alpha, unsettled, checks[:])
    return [structs.replace(check, where=options.where + check.where) for check in checks]


def _blame(
    doubts: Sequence[RowDoubt], checks_under: Callable[..., list[Check]]
) -> dict[RowDoubt, list[Check]]:
    """The checks that each doubt leaves open by itself, or else that all leave open together."""

    def left_open(*under: RowDoubt) -> dict[object, Check]:
        return {check.key: check for check in checks_under(*under) if check.status == "undecided"}

    if not doubts or not (by_all := left_open(*doubts)):
        return {}
    anyway, alone = left_open(), {doubt: left_open(doubt) for doubt in doubts}
    blamed: dict[RowDoubt, list[Check]] = {}
    for key, check in by_all.items():
        if key not in anyway:
            for doubt in [doubt for doubt in doubts if key in alone[doubt]] or doubts:
                blamed.setdefault(doubt, []).append(check)
    return blamed


def _require_labels(checks: Sequence[Check], options: GateOptions) -> None:
    """People name no violations, and no harm on harmless prompts. Where another limit only
    extends to those, it is applied to the grader's rate."""
    metrics = {limit.metric for limit in options.limits}
    violations = {limit.violation for limit in options.limits}
    for check in checks:
        if check.metric not in metrics or (check.by == VIOLATION and check.slice not in violations):
            continue
        if check.rate and not check.corrected:
            part = "" if check.by == "all" else f" ({check.by} {check.slice})"
            if options.where:
                part += f" with {described_as(options.where)}"
            raise InputError(
                f"--corrected needs human labels, and {check.metric} on {check.suite}{part} has "
                "none.",
                "Label a random sample with harmgauge review RUN --sample 100 --suite "
                f"{shell_words(check.suite)}, and give the gate that run's folder. Only ASR, "
                "over-refusal and the stances can be corrected.",
            )
