"""The command `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.flags import Switch
from harmgauge.cli.output import emit


def compare(
    old: Path,
    new: Path | None = None,
    /,
    *,
    format: Literal["table", "json", "markdown", "html"] | None = None,
    output: Path | None = None,
    by: Sequence[str] = (),
    suite: Sequence[str] = (),
    grading: str | None = None,
    old_grading: str | None = None,
    new_grading: str | None = None,
    no_text: Switch = False,
) -> int:
    """Show what changed between two runs, or where two gradings of one run disagree.

    Args:
        old: A run's or a grid's folder, or a baseline file.
        new: The run to compare with it. Leave it out to compare two gradings of OLD.
        format: The default is table, or what the ending of --output suggests.
        output: Write to this file, not to standard output.
        by: A column of the suite's file to slice by. Repeat it for several.
        suite: Compare only this suite. Repeat it for several.
        grading: Which grading to use in both. The default is each run's own, or else a
            grading that they share.
        old_grading: The same, for OLD alone.
        new_grading: The same, for NEW alone.
        no_text: Leave every prompt and answer out of the HTML page, for sharing.
    """
    from harmgauge.api.folders import open_runs
    from harmgauge.report.formats import format_for, render

    gradings = {"old_grading": old_grading or grading, "new_grading": new_grading or grading}
    comparison = harmgauge.compare(old, new, by=by, suite=suite, **gradings)
    runs = open_runs(old), open_runs(new or old)
    emit(
        render(comparison, format or format_for(comparison, output), runs=runs, text=not no_text),
        output,
    )
    return 0
