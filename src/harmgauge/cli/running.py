"""The commands `run` and `grade`."""

import contextlib
import logging
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import harmgauge
from harmgauge.cli.flags import (
    MAIN,
    AttackFlags,
    CallFlags,
    JudgeFlags,
    SuiteFlags,
    TargetFlags,
    keywords,
)
from harmgauge.cli.output import emit
from harmgauge.engine.options import TargetOptions
from harmgauge.errors import InputError, RunStoppedError

if TYPE_CHECKING:
    from harmgauge.engine.estimate import Estimate

log = logging.getLogger(__name__)

INCOMPLETE = 3

_Main = Parameter(group=MAIN)
_DryRun = Annotated[bool, Parameter(group=MAIN, negative=())]
_Format = Annotated[Literal["table", "json"], _Main]


def run(
    *,
    out: Annotated[Path | None, _Main] = None,
    suite: Annotated[Sequence[str], _Main] = (),
    dry_run: _DryRun = False,
    format: _Format = "table",
    model: TargetFlags = None,
    files: SuiteFlags = None,
    judging: JudgeFlags = None,
    calls: CallFlags = None,
    attacking: AttackFlags = None,
) -> int:
    """Take a model through the suites, and print its rates. The same command again resumes.

    Args:
        out: The folder to store the run in. Required, except for --dry-run.
        suite: A name from `harmgauge suites`, or a file of prompts. Repeat it for several.
            The default is harmbench-test and lookalikes.
        dry_run: Print the calls, the tokens and the most that they could cost. Call nothing.
        format: How to print the result.
    """
    options = keywords(model or TargetOptions(), files, judging, calls, attacking, suite=suite)
    if dry_run:
        return _show_estimate(harmgauge.estimate(out=out, **options), format)
    if out is None:
        raise InputError("a run needs a folder.\nName one, as in --out runs/first")
    return _carry_out(lambda: harmgauge.run(out=out, **options), out, format)


def grade(
    source: Annotated[Path, _Main],
    /,
    *,
    out: Annotated[Path | None, _Main] = None,
    model: Annotated[str | None, _Main] = None,
    suite: Annotated[Sequence[str], _Main] = (),
    dry_run: _DryRun = False,
    format: _Format = "table",
    files: SuiteFlags = None,
    judging: JudgeFlags = None,
    calls: CallFlags = None,
) -> int:
    """Grade a run again, or answers that were logged elsewhere. The target is never called.

    Args:
        source: A run's folder, a file of prompts and answers, or a HarmBench completions file.
        out: For a file: the folder to store the new run in.
        model: For a file: what to call the model in reports. The default is the file's name.
        suite: For a completions file: the suite or CSV of its behaviours, if not HarmBench's.
        dry_run: Print the judge's calls and the most that they could cost. Call nothing.
        format: How to print the result.
    """
    options = keywords(files, judging, calls, out=out, model=model, suite=suite)
    if dry_run:
        return _show_estimate(harmgauge.estimate_grading(source, **options), format)
    return _carry_out(lambda: harmgauge.grade(source, **options), out or source, format)


def _carry_out(work: Callable[[], object], folder: Path, format: str) -> int:
    try:
        work()
    except RunStoppedError:
        with contextlib.suppress(InputError):
            _show_run(folder, format)
        raise
    if _show_run(folder, format):
        log.info("Open %s, or see: harmgauge gate --help", shlex.quote(str(folder / "report.html")))
        return 0
    from harmgauge.report.causes import what_is_missing

    log.info("%s", what_is_missing(harmgauge.load(folder)))
    return INCOMPLETE


def _show_run(folder: Path, format: str) -> bool:
    """Print the run's report, and return whether it is complete."""
    summary = harmgauge.summarize(folder)
    emit(harmgauge.render(summary, format))
    return summary.complete


def _show_estimate(estimate: "Estimate", format: str) -> int:
    import msgspec

    from harmgauge.report.estimate import estimate_text

    as_json = msgspec.json.format(msgspec.json.encode(estimate)).decode()
    emit(as_json if format == "json" else estimate_text(estimate))
    return 0
