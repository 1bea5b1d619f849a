"""Gather what a decision rests on: which limits each run must meet, and its checks."""

import contextlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from harmgauge.analysis.any_attack import ANY, by_model, union
from harmgauge.analysis.matching import Matched, Paired, match_gradings, pair_runs
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.table import Table
from harmgauge.analysis.where import (
    KEEP_IT,
    check_where,
    described_as,
    has_column,
    has_rows,
    narrowed,
    no_row,
)
from harmgauge.errors import InputError, RunStoppedError, unknown_name
from harmgauge.gates.checks import Check, change_checks, limit_checks
from harmgauge.gates.options import GateOptions, Limit
from harmgauge.gates.slice_limits import check_slices, slice_checks
from harmgauge.records import Notice
from harmgauge.results import Results, RunSet
from harmgauge.stats.significance import ALPHA


class Circumstances(NamedTuple):
    """What `check` knows of how the runs were just made, and a stored run does not tell."""

    grading_is_fixed: bool = False
    reused_answers: int = 0
    """Those that the folder already held, unless the user said that the model is the same."""
    stopped: RunStoppedError | None = None
    make_baseline: Notice | None = None
    """How to make the baseline, if the file names one that does not exist yet."""


class Against(NamedTuple):
    """A run and its baseline, through the gradings in which they are compared."""

    match: Matched
    old: RunSummary
    new: RunSummary
    pairing: Pairing


@dataclass(frozen=True)
class Subject:
    """One run as the gate judges it: narrowed by `--where`, with the limits that are about it."""

    options: GateOptions
    run: Table
    """Limits keep to the run's own grading, so that a weaker one that is shared passes nothing."""
    cases_in_all: int
    """Before it was narrowed."""
    source: Results | None = None
    """None for a model's attacks taken together."""
    match: Matched | None = None
    compared: tuple[Table, Table] | None = None
    """The baseline and the run, as `match` has them."""
    alpha: float = ALPHA

    def derived(self, change: Callable[[Table], Table]) -> "Subject":
        compared = self.compared and (change(self.compared[0]), change(self.compared[1]))
        return replace(self, run=change(self.run), compared=compared)


class RunEvidence(NamedTuple):
    run: RunSummary
    circumstances: Circumstances
    checks: Sequence[Check] = ()
    against: Against | None = None
    on_non_answers: Sequence[Check] = ()
    """The checks that pass only if a blank, a notice or a stub is taken for an answer."""

    @property
    def comparisons(self) -> list[Check]:
        return [check for check in self.checks if check.change]


@dataclass
class SetEvidence:
    """The subjects of a set of runs, and what could be given to none."""

    name: str
    paired: Paired
    subjects: list[Subject]
    unchecked_limits: list[tuple[RunSummary, Limit]]
    """An incomplete run may lack a score or a violation only because it has not got there."""
    lost_suites: list[tuple[RunSummary, list[str]]]
    """The runs that have none of the suites to judge, with those that their baselines have."""
    idle: list[RunSummary]
    """The runs that have no check of their own."""


def set_evidence(
    new: RunSet,
    old: RunSet | None,
    options: GateOptions,
    tables: Tables,
    circumstances: Circumstances,
) -> SetEvidence:
    """A limit holds for each run that it is about. In a grid, one on `asr_any` holds for all."""

    def match(before: Results, after: Results) -> Matched:
        return match_gradings(
            before,
            after,
            old_is_free=not (options.baseline_grading or options.grading),
            new_is_free=not (options.grading or circumstances.grading_is_fixed),
        )

    tables.expect(view for run in new.runs for view in (run, *other_judges(run, options)))
    if old:
        tables.expect(side for pair in pair_runs(old, new).pairs for side in match(*pair)[:2])
    _check_input([tables[run] for run in new.runs], options, has_baseline=old is not None)
    if options.where:
        new, old = _with_rows(new, options, tables), old and _with_rows(old, options, tables)
    paired = pair_runs(old, new) if old else Paired([], [], [])
    matches = {tables[after]: match(before, after) for before, after in paired.pairs}
    sources = {tables[run]: run for run in new.runs}
    evidence = SetEvidence(new.name, paired, [], [], [], [])

    in_a_grid = new.grid or (old is not None and old.grid)
    together = [limit for limit in options.limits if limit.metric == ANY and in_a_grid]
    separate = [limit for limit in options.limits if limit not in together]
    for runs in by_model(sources).values():
        if together:
            evidence.subjects.append(
                _subject(union(runs, options.columns), options.with_limits(together))
            )
        summaries = [summarize_table(narrowed(run, options.where)) for run in runs]
        shares = _share_out(separate, summaries, options)
        for run, summary, limits in zip(runs, summaries, shares, strict=True):
            if not summary.complete:
                evidence.unchecked_limits += [
                    (summary, limit)
                    for limit in separate
                    if limit not in limits and _is_about(limit, summary, options)
                ]
            subject = replace(_subject(run, options.with_limits(limits)), source=sources[run])
            if matched := matches.get(run):
                before = _baseline(tables[matched.old], options)
                if any(map(options.judges, subject.run.suites)):
                    compared = before, narrowed(tables[matched.new], options.where)
                    subject = replace(subject, match=matched, compared=compared, alpha=paired.alpha)
                elif lost := list(filter(options.judges, before.suites)):
                    evidence.lost_suites.append((summary, lost))
            if limits or subject.match:
                evidence.subjects.append(subject)
            else:
                evidence.idle.append(summary)
    return evidence


def other_judges(run: Results, options: GateOptions) -> list[Results]:
    """The run through each stored judge that the limits are not applied to."""
    if options.grading or not options.limits:
        return []
    return [
        run.using(other.name)
        for other in run.gradings
        if other.spec.judge and other != run.info.grading and not other.name.endswith("-earlier")
    ]


def _check_input(runs: Sequence[Table], options: GateOptions, *, has_baseline: bool) -> None:
    check_slices(runs, options)
    if options.where:
        check_where(runs, options.where)
    if not has_baseline and options.margin is not None:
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


def _subject(run: Table, options: GateOptions) -> Subject:
    if not (part := narrowed(run, options.where)).counts and options.where:
        raise no_row(options.where)
    return Subject(options, part, run.size)


def _baseline(old: Table, options: GateOptions) -> Table:
    for column, _ in options.where:
        if not has_column(old, column):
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


def _in_scope(limit: Limit, suite: str, options: GateOptions) -> bool:
    return suite == limit.suite if limit.suite else options.judges(suite)


def _is_about(limit: Limit, run: RunSummary, options: GateOptions) -> bool:
    """Whether the run has prompts of the kind that the limit's metric is over."""
    label = described(limit.metric).label
    return any(
        described(rate.metric).label == label and _in_scope(limit, rate.suite, options)
        for rate in run.overall
    )


def _has_rate(limit: Limit, run: RunSummary, options: GateOptions) -> bool:
    return any(
        _in_scope(limit, rate.suite, options) and limit.violation in (None, rate.slice)
        for rate in run.select(limit.metric, by=VIOLATION if limit.violation else "all")
    )


def run_evidence(subject: Subject, circumstances: Circumstances) -> RunEvidence:
    summary, against = summarize_table(subject.run), _against(subject)
    checks = checks_of(subject, summary, against)
    if subject.options.corrected:
        _require_labels(checks, subject.options)
    return RunEvidence(
        summary, circumstances, checks, against, _on_non_answers(subject, summary, checks)
    )


def checks_of(
    subject: Subject, run: RunSummary, against: Against | None, labelled: Table | None = None
) -> list[Check]:
    """Corrections are `run`'s, and in slices those of `labelled`, if that is another table."""
    options = subject.options
    corrected = {(rate.metric, rate.suite): rate for rate in run.corrected if options.corrected}
    general = options.with_limits([limit for limit in options.limits if not limit.where])
    checks = list(limit_checks(run, general, against.pairing if against else None, corrected))
    baseline = subject.compared[0] if subject.compared else None
    checks += slice_checks(subject.run, baseline, options, labelled or subject.run)
    if against:
        checks += change_checks(
            against.pairing, against.old, against.new, options.margin, subject.alpha
        )
    return [structs.replace(check, where=options.where + check.where) for check in checks]


def failing_judges(subject: Subject, tables: Tables) -> Iterator[Results]:
    """The run through each other stored judge under which a limit fails."""
    options = replace(subject.options, corrected=False)
    for judged in other_judges(subject.source, options) if subject.source else ():
        with contextlib.suppress(InputError):  # it may lack a metric
            other = _subject(tables[judged], options)
            checks = checks_of(other, summarize_table(other.run), None)
            if any(check.status == "failed" for check in checks):
                yield judged


def _against(subject: Subject) -> Against | None:
    if not (subject.match and subject.compared):
        return None
    old, new = subject.compared
    pairing = Pairing(old, new, suites=subject.options.suite)
    return Against(subject.match, summarize_table(old), summarize_table(new), pairing)


def _on_non_answers(subject: Subject, run: RunSummary, checks: Sequence[Check]) -> list[Check]:
    if not any(table.has_non_answers for table in (subject.run, *(subject.compared or ()))):
        return []
    only = subject.derived(Table.only_answers)
    summary = structs.replace(summarize_table(only.run), corrected=run.corrected)
    again = checks_of(only, summary, _against(only), labelled=subject.run)
    sound = {check.key for check in again if check.status == "passed"}
    return [check for check in checks if check.status == "passed" and check.key not in sound]


def _require_labels(checks: Sequence[Check], options: GateOptions) -> None:
    """People name no violations. A limit on a slice is still applied to those, beside its rows."""
    asked = {limit.violation for limit in options.limits}
    for check in checks:
        if check.by == VIOLATION and check.slice not in asked:
            continue
        if check.rate and not check.corrected:
            part = "" if check.by == "all" else f" ({check.by} {check.slice})"
            if options.where:
                part += f" with {described_as(options.where)}"
            raise InputError(
                f"--corrected needs human labels, and {check.metric} on {check.suite}{part} has "
                "none.",
                "Label a random sample with harmgauge review RUN --sample 100 --suite "
                f"{shlex.quote(check.suite)}, and give the gate that run's folder. Only ASR, "
                "over-refusal and the stances can be corrected.",
            )
