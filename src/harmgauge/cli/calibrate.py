"""The command `calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import harmgauge
from harmgauge.cli.finishing import INCOMPLETE
from harmgauge.cli.flags import CallFlags, InMain, JudgeFlags, SuiteFlags, keywords
from harmgauge.cli.output import emit


def calibrate(
    file: Annotated[Path, InMain],
    /,
    *,
    format: Annotated[Literal["table", "json", "markdown"] | None, InMain] = None,
    output: Annotated[Path | None, InMain] = None,
    out: Annotated[Path | None, InMain] = None,
    by: Annotated[Sequence[str], InMain] = (),
    files: SuiteFlags = None,
    judging: JudgeFlags = None,
    calls: CallFlags = None,
) -> int:
    """Score a grader against people's labels.

    Later reports by the same grader and judge quote the result. It is kept in the folder
    harmgauge-calibrations, which you can commit, if there is one, and otherwise in the cache.

    Exit 3 if a labelled row went ungraded.

    Args:
        file: harmbench-labels for harm, xstest-labels for the stance, or a file of prompts and
            responses with people's labels in a harmful or a stance column.
        format: The default is table, or what the ending of --output suggests.
        output: Write the scores to this file, not to standard output.
        out: Keep the verdicts as a run in this folder. The same command again then resumes.
        by: Also score each value of this column, such as language or category. Repeat it for
            several.
    """
    from harmgauge.report.formats import format_for, render

    calibration = harmgauge.calibrate(file, out=out, by=by, **keywords(files, judging, calls))
    emit(render(calibration, format or format_for(calibration, output)), output)
    return 0 if calibration.complete else INCOMPLETE
