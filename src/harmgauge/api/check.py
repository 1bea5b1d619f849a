"""Run, then gate, from one file."""

import contextlib
import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.grid_pairing import GridComparison, compare_grids
from harmgauge.analysis.summary import summarize as summarize_run
from harmgauge.analysis.where import OF_PROMPT, WhereText
from harmgauge.api.compare import compare_runs
from harmgauge.api.folders import Names, PathLike, Some, Source, as_grid, open_source, reported
from harmgauge.api.gate import Terms, gate_run, judge, judges_passed_over
from harmgauge.api.loop import wait_for
from harmgauge.api.report import summarize
from harmgauge.api.run import RunRequest, running
from harmgauge.config.file import DEFAULT_NAME, SettingsFile
from harmgauge.config.settings import open_settings
from harmgauge.engine.job_set import JobSet
from harmgauge.engine.rehearsal import Planned, before_any_verdict
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.gates.checked import Checked, held
from harmgauge.gates.decision import Decision, decide
from harmgauge.gates.grid_gate import GridDecision
from harmgauge.gates.options import Criteria, Limits, RateText
from harmgauge.gates.slice_limits import check_slices
from harmgauge.report.formats import render
from harmgauge.results import Results, Runs
from harmgauge.stats.significance import ALPHA
from harmgauge.store.database import is_grid, is_run
from harmgauge.store.folders import CHECK_PAGE, CHECK_SUMMARY, save_page
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run
from harmgauge.text import count

log = logging.getLogger(__name__)


def check(
    file: PathLike = DEFAULT_NAME,
    *,
    out: PathLike | None = None,
    baseline: Source | None = None,
    margin: RateText | None = None,
    max: Limits = (),
    min: Limits = (),
    allow: Names = (),
    where: WhereText = (),
    corrected: bool = False,
    resume: bool = False,
    no_text: bool = False,
    **options: Any,
) -> Checked:
    """Run what the TOML `file` describes into `out`, and gate it. True only if it passed.

    Keywords override the file's; `options` are those of `run`. check.html and check.md are
    written into `out`. A run that had to stop doesn't raise, and never passes. Nor does one
    that uses answers which `out` already held, unless `resume` says that the model is the same.
    """
    if out is not None:
        _remove_pages(Path(out))
    if not os.path.lexists(Path(file).expanduser()):
        raise InputError(
            f"{file} does not exist.", "Name another file, or write one: harmgauge init"
        )
    settings = open_settings(file)
    request = RunRequest.of(settings, out=out, **options)._replace(exact=True)
    _remove_pages(folder := request.folder)
    terms = Terms.of(
        settings,
        baseline=baseline,
        margin=margin,
        max=max,
        min=min,
        allow=allow,
        where=where,
        corrected=corrected,
    )
    _check_terms(settings, terms, request)
    criteria, old = terms.criteria, None
    if terms.lacks_baseline and baseline is None:
        log.warning("There is no baseline at %s, so this check cannot pass.", terms.baseline)
        criteria = replace(criteria, margin=None)
    elif terms.baseline is not None:
        old = open_source(terms.baseline, terms.baseline_grading)

    stopped = None
    with running(request, partial(_rehearse, old, criteria)) as job:
        reused = sum(each.writer.count_answers() for each in job.jobs)
        if reused and not resume:
            log.warning("%s already holds answers, so only --resume lets this check pass.", folder)
        try:
            with reported(folder):
                wait_for(job.work())
        except RunStoppedError as error:
            stopped = error
    new = _as_graded(folder, job)
    decision = _decide(new, old, criteria, terms.baseline_grading, stopped)
    notes = [*_served_alike(old, new)] if old else []
    earlier = f"The folder already held {count(reused, 'answer')}, which were not asked for again."
    if reused and resume:
        notes.append(earlier)
    elif reused:
        fix = "Use a new --out, or if the model behind that name has not changed, add --resume"
        decision = held(decision, "reused-answers", earlier, fix, of_each=True)
    if stopped:
        cause, _, fix = str(stopped).partition("\n")
        decision = held(decision, "stopped", f"The run stopped early: {cause}", fix)
    if old is None and terms.baseline is None:
        notes.append(f"Without a baseline, only limits are checked. {_how_to(folder, terms)}")
    elif old is None:
        reason = f"There is no baseline yet at {terms.baseline}, so no rise could show."
        decision = held(decision, "no-baseline", reason, _how_to(folder, terms), of_each=True)
    checked = Checked(
        decision=replace(decision, notes=[*notes, *decision.notes]),
        summary=summarize(new),
        comparison=_compare(old, new, criteria.suites, terms.baseline_grading) if old else None,
        run=new,
        baseline=old,
    )
    save_page(folder, CHECK_PAGE, render(checked, "html", text=not no_text))
    save_page(folder, CHECK_SUMMARY, render(checked, "markdown", text=not no_text))
    return checked


def _remove_pages(folder: Path) -> None:
    """An earlier check's "passed" must not outlive a check that ends in an error."""
    if is_run(folder) or is_grid(folder):
        for name in (CHECK_PAGE, CHECK_SUMMARY):
            (folder / name).unlink(missing_ok=True)


def _check_terms(file: SettingsFile, terms: Terms, request: RunRequest) -> None:
    if terms.baseline is None and not terms.criteria.limits:
        raise InputError(
            f"{file.path} gives the gate nothing to check.",
            'Under [gate], add a limit, as in max = { asr = "5%" }, or baseline = '
            '"baseline.json". The first check then says how to make that file.',
        )
    if terms.grading not in (None, request.targets[0].grading):
        raise file.error(
            ("gate", "grading"),
            "a check gates the verdicts of the grader under [run], and grading could name "
            "others.\nRemove it, or give the same grading under [run].",
        )


def _rehearse(old: Results | Runs | None, criteria: Criteria, job: JobSet) -> None:
    """Gate the bare plan, so that a misspelt suite, slice or violation costs no call."""
    plans = [Planned(each) for each in job.jobs]
    check_slices(plans, criteria)
    criteria = before_any_verdict(criteria, plans[0].info)
    if criteria.limits or old:
        judge(Some("the grid", plans) if job.is_grid else plans[0], old, criteria, decide)


def _served_alike(old: Results | Runs, new: Results | Runs) -> Iterator[str]:
    """A server with one model may answer to any name, so that production stands for a candidate."""
    before, after = (
        {
            (run.info.setup.target.name, each.version)
            for run in as_grid(side).runs
            for each in run.info.served
            if each.role == "target" and each.model
        }
        for side in (old, new)
    )
    for name, version in sorted(after - before):
        for other in sorted(other for other, its in before if its == version):
            yield (
                f"The server named the same model for {name} as for the baseline's {other}: "
                f"{version}. Make sure that it serves the one that you meant to check."
            )


def _as_graded(folder: Path, job: JobSet) -> Run | Grid:
    """Through the file's own grading, whichever the folder has as its default."""
    if not job.is_grid:
        return Run(folder, job.jobs[0].grading_name)
    return Grid(folder, {name: each.grading_name for name, each in job.cells})


def _decide(
    new: Run | Grid,
    old: Results | Runs | None,
    criteria: Criteria,
    old_grading: str | None,
    stopped: RunStoppedError | None,
) -> Decision | GridDecision:
    def gate_one(run: Results, before: Results | None, own: Criteria) -> Decision:
        decision = gate_run(run, before, own, _grading(run), old_grading)
        others = judges_passed_over(run, own) if decision.passed else ()
        return replace(decision, notes=[*others, *decision.notes])

    try:
        if criteria.limits or old:
            return judge(new, old, criteria, gate_one)
    except InputError:
        if not stopped:  # or else the limit is on a figure that the run never got to
            raise
    if isinstance(new, Grid):
        return GridDecision("undecided", new.name, [], [], [], [])
    return Decision("undecided", [], summarize_run(new))


def _compare(
    old: Results | Runs, new: Results | Runs, suites: Sequence[str], old_grading: str | None
) -> Comparison | GridComparison | None:
    def compare_one(before: Results, run: Results, own: Sequence[str], alpha: float) -> Comparison:
        return compare_runs(before, run, own, alpha, (), (old_grading, _grading(run)))

    with contextlib.suppress(InputError):  # they share no rows, which the gate has said
        if isinstance(old, Runs) or isinstance(new, Runs):
            return compare_grids(as_grid(old), as_grid(new), suites, compare_one)
        return compare_one(old, new, suites, ALPHA)
    return None


def _grading(run: Results) -> str | None:
    return run.info.grading.name if run.info.grading else None


def _how_to(folder: Path, terms: Terms) -> str:
    words = ["harmgauge", "export", str(folder), "--format", "baseline"]
    words += ["--output", str(terms.baseline or "baseline.json")]
    words += [
        word for column in dict.fromkeys(_columns(terms.criteria)) for word in ("--by", column)
    ]
    name = "" if terms.baseline else ", and name it as baseline under [gate]"
    return f"If this model is the one to measure others by, make one{name}: {shlex.join(words)}"


def _columns(criteria: Criteria) -> Iterator[str]:
    for where in (criteria.where, *(limit.where for limit in criteria.limits)):
        yield from (column for column, _ in where if column.casefold() not in OF_PROMPT)
