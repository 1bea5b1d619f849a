"""Run, then gate, from one file."""

import contextlib
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from harmgauge.analysis.comparison import Comparison, compare_sets
from harmgauge.analysis.overview import summarize_set
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.where import OF_PROMPT
from harmgauge.api.folders import PathLike, load_as_graded, reported
from harmgauge.api.gate import open_baseline_of
from harmgauge.api.loop import wait_for
from harmgauge.api.outputs import remove_earlier_check
from harmgauge.api.run import RunRequest, estimate_of, running
from harmgauge.config.file import DEFAULT_NAME, SettingsFile
from harmgauge.config.gate_table import gate_options
from harmgauge.config.settings import open_settings
from harmgauge.engine.estimate import Estimate
from harmgauge.engine.job_set import JobSet
from harmgauge.engine.rehearsal import rehearse
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.gates.decision import Checked, Decision, decide, gate_tables, without_checks
from harmgauge.gates.evidence import Circumstances
from harmgauge.gates.options import CHECK_OPTIONS, GateOptions, as_flags
from harmgauge.models.keys import keys_optional
from harmgauge.records import Notice
from harmgauge.report.formats import render
from harmgauge.results import RunSet
from harmgauge.store.commands import failure_recorded
from harmgauge.store.folders import CHECK_PAGE, CHECK_SUMMARY, save_page
from harmgauge.store.ladder import by_highest_grader
from harmgauge.text import shell_words


def check(
    file: PathLike = DEFAULT_NAME,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    fail_fast: bool = False,
    no_text: bool = False,
    **keywords: Any,
) -> Checked:
    """Run what the TOML `file` describes into `out`, and gate it. True only if it passed.

    `keywords` are those of `run` and `gate`, and override the file's. check.html and check.md are
    written into `out`. A run that had to stop doesn't raise, and never passes. Nor does one
    that finds every answer already in `out`, unless `resume` says that the model is the same.
    With `fail_fast` it stops asking once the gate fails, whatever the other rows would give.
    """
    with failure_recorded(out):
        remove_earlier_check(out, [Path(file).expanduser()])
        settings, request, of_gate = _read(file, out, keywords)
    with failure_recorded(request.out):
        request = request._replace(exact=True, same_model=resume)
        return _check(settings, request, of_gate, fail_fast=fail_fast, no_text=no_text)


@keys_optional()
def estimate_check(
    file: PathLike, *, out: PathLike | None = None, fail_fast: bool = False, **keywords: Any
) -> Estimate:
    """What `check` would cost. It refuses all that `check` would, and calls and stores nothing."""
    settings, request, of_gate = _read(file, out, keywords)
    options, awaited = _checked_options(settings, request, of_gate, fail_fast=fail_fast)
    options = _without_baseline(options) if awaited else options
    return estimate_of(request, partial(rehearse, open_baseline_of(options), options))


def _read(
    file: PathLike, out: PathLike | None, keywords: dict[str, Any]
) -> tuple[SettingsFile, RunRequest, dict[str, Any]]:
    """The last are the gate's keywords."""
    if not os.path.lexists(Path(file).expanduser()):
        raise InputError(
            f"{file} does not exist.", "Name another file, or write one: harmgauge init"
        )
    settings = open_settings(file)
    of_gate = {name: keywords.pop(name) for name in CHECK_OPTIONS if name in keywords}
    return settings, RunRequest.of(settings, out=out, **keywords), of_gate


def _check(
    settings: SettingsFile,
    request: RunRequest,
    of_gate: dict[str, Any],
    *,
    fail_fast: bool,
    no_text: bool,
) -> Checked:
    folder = request.folder
    options, awaited = _checked_options(settings, request, of_gate, fail_fast=fail_fast)

    notices, make_baseline = [], None
    export = _export_command(folder, options)
    if options.baseline is None:
        notices.append(Notice.of("only_limits_checked", command=export))
    elif awaited:
        make_baseline = Notice.of("fix_make_baseline", path=str(options.baseline), command=export)
        options = _without_baseline(options)
    old = open_baseline_of(options)

    worked = None
    try:
        with running(request, partial(rehearse, old, options)) as jobs:
            worked = jobs
            if fail_fast:
                jobs.stop_when(partial(_fails_already, folder, jobs, old, options))
            with reported(folder, text=not no_text):
                wait_for(jobs.work())
    except RunStoppedError:  # the run has recorded that, and the gate will tell of it
        if worked is None:
            raise

    stored = load_as_graded(folder, jobs.gradings)
    new, tables = by_highest_grader(RunSet.of(stored)), gate_tables(options)
    flags = [*as_flags(of_gate), *(["--no-text"] if no_text else [])]
    decision = _decide(new, old, options, tables, Circumstances("check", make_baseline, flags))
    checked = Checked(
        decision=structs.replace(decision, shared_notices=notices + decision.shared_notices),
        summary=summarize_set(new, tables),
        comparison=_compare(old, new, options, tables) if old else None,
        run=stored,
        baseline=old,
    )
    save_page(folder, CHECK_PAGE, render(checked, "html", text=not no_text))
    save_page(folder, CHECK_SUMMARY, render(checked, "markdown", text=not no_text))
    return checked


def _checked_options(
    file: SettingsFile, request: RunRequest, of_gate: dict[str, Any], *, fail_fast: bool
) -> tuple[GateOptions, bool]:
    """With whether the file names a baseline that its first check has yet to make."""
    options = gate_options(file, of_gate)
    if options.baseline is None and not options.limits:
        raise InputError(
            f"{file.path} gives the gate nothing to check.",
            'Under [gate], add a limit, as in max = { asr = "5%" }, or baseline = '
            '"baseline.json". The first check then says how to make that file.',
        )
    if options.grading not in (None, request.targets[0].grading):
        raise InputError(
            "a check gates the verdicts of the grader under [run], and grading could name others.",
            "Remove it, or give the same grading under [run].",
        ).at(f"{file.place(('gate', 'grading'))}: ")
    if fail_fast and request.targets[0].batches:
        raise InputError(
            "--fail-fast asks a few prompts at a time, and --batch all at once.",
            "Leave out --fail-fast, or add --no-batch.",
        )
    awaited = options.baseline_is_missing and of_gate.get("baseline") is None
    return replace(options, grading=None), awaited


def _without_baseline(options: GateOptions) -> GateOptions:
    return replace(options, baseline=None, margin=None)


def _export_command(folder: Path, options: GateOptions) -> str:
    """The command that makes this run the baseline."""
    words = ["harmgauge", "export", str(folder), "--format", "baseline"]
    words += ["--output", str(options.baseline or "baseline.json")]
    for column in options.columns:
        if column.casefold() not in OF_PROMPT:
            words += ["--by", column]
    return shell_words(*words)


def _fails_already(folder: Path, jobs: JobSet, old: RunSet | None, options: GateOptions) -> bool:
    """A corrected rate doesn't count, as later rows can move it either way."""
    so_far = by_highest_grader(RunSet.of(load_as_graded(folder, jobs.gradings)))
    try:
        decision = decide(so_far, old, options, gate_tables(options))
    except InputError:  # a limit is on a figure that no row has yet
        return False
    return any(check.status == "failed" and not check.corrected for check in decision.checks)


def _decide(
    new: RunSet,
    old: RunSet | None,
    options: GateOptions,
    tables: Tables,
    circumstances: Circumstances,
) -> Decision:
    try:
        if options.limits or old:
            return decide(new, old, options, tables, circumstances)
    except InputError:
        endings = {run.last_command.ending for run in new.runs if run.last_command}
        if "stopped" not in endings:  # or else the limit is on a figure that the run never got to
            raise
    return without_checks(new, options, tables, circumstances)


def _compare(old: RunSet, new: RunSet, options: GateOptions, tables: Tables) -> Comparison | None:
    with contextlib.suppress(InputError):  # they share no rows, which the gate has said
        return compare_sets(old, new, tables, (), options.suite)
    return None
