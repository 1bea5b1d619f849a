"""The command `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.flags import Switch
from harmgauge.cli.output import emit


def report(
    run: Path,
    /,
    *more: Path,
    format: Literal["table", "json", "markdown", "html", "csv", "latex"] | None = None,
    output: Path | None = None,
    by: Sequence[str] = (),
    grading: str | None = None,
    order: Literal["given", "date"] | None = None,
    published: Switch = False,
    no_text: Switch = False,
) -> int:
    """Show the rates of one run. Of several, show the trend, and models by attacks.

    Args:
        run: A run's or a grid's folder, or a baseline file.
        more: Further runs to set beside it.
        format: The default is table, or what the ending of --output suggests.
        output: Write to this file, not to standard output.
        by: A column of the suite's file to slice by. Repeat it for several.
        grading: Whose verdicts to use. The default is the last that was asked for.
        order: Of the runs in a trend. The default is by step of training if all have one, or
            else by the date on which each was made.
        published: Add HarmBench's published figures for the same attacks.
        no_text: Leave every prompt and answer out of the HTML page, for sharing.
    """
    from harmgauge.analysis.grid import summarize_grid
    from harmgauge.api.folders import as_grid, open_source
    from harmgauge.report.formats import Report, format_for, render
    from harmgauge.results import Runs

    first, *others = sources = [open_source(each, grading) for each in (run, *more)]
    runs = [run for each in sources for run in as_grid(each).runs]
    found: Report
    if isinstance(first, Runs) and not others:
        found = summarize_grid(first, by, published=published)
    elif others or published:
        found = harmgauge.overview(runs, by=by, published=published, order=order)
    else:
        found = harmgauge.summarize(first, by=by)
    emit(render(found, format or format_for(found, output), runs=runs, text=not no_text), output)
    return 0
