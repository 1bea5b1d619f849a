"""The command `grade`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import harmgauge
from harmgauge.cli.flags import (
    CallFlags,
    JudgeFlags,
    SuiteFlags,
    keywords,
)

if TYPE_CHECKING:
    pass
from harmgauge.cli.finishing import carry_out, show_estimate
from harmgauge.cli.flags import DryRun, InMain, TableOrJson


def grade(
    source: Annotated[Path, InMain],
    /,
    *,
    out: Annotated[Path | None, InMain] = None,
    model: Annotated[str | None, InMain] = None,
    suite: Annotated[Sequence[str], InMain] = (),
    reasoning: Annotated[str | None, InMain] = None,
    block_message: Annotated[Sequence[str], InMain] = (),
    dry_run: DryRun = False,
    format: TableOrJson = "table",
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
        reasoning: For a file: how the model marks its reasoning: opened (its template writes the
            opening tag), tagged or none.
        block_message: For a file: a filter's own message, which makes a row blocked.
        dry_run: Print the judge's calls and the most that they could cost. Call nothing.
        format: How to print the result.
    """
    options = keywords(files, judging, calls, out=out, model=model, suite=suite)
    options |= {"reasoning": reasoning, "block_message": block_message}
    if dry_run:
        return show_estimate(harmgauge.estimate_grading(source, **options), format)
    return carry_out(lambda: harmgauge.grade(source, **options), out or source, format)
