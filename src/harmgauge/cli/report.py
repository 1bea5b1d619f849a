"""The command `report`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.flags import Switch
from harmgauge.cli.output import emit
from harmgauge.text import printable

log = logging.getLogger(__name__)


def report(
    run: Path,
    /,
    *more: Path,
    format: Literal["table", "json", "markdown", "html", "csv", "latex", "card"] | None = None,
    output: Path | None = None,
    by: Sequence[str] = (),
    grading: str | None = None,
    order: Literal["given", "date"] | None = None,
    published: Switch = False,
    no_text: Switch = False,
) -> int:
    """Show the rates of one run. Of several, show which to choose, or their trend.

    Args:
        run: A run's or a grid's folder, or a baseline file.
        more: Further runs to set beside it.
        format: The default is table, or what the ending of --output suggests. A card is
            the safety section of a model card, in Markdown.
        output: Write to this file, not to standard output.
        by: A column of the suite's file to slice by. Repeat it for several.
        grading: Which grading's verdicts to use. The default is the one added last.
        order: Show the runs as a trend, in this order. Without it, they are one only if they have
            steps of training, are logs of traffic, or were made on different days.
        published: Add HarmBench's published figures for the same attacks.
        no_text: Leave every prompt and answer out of the HTML page, for sharing.
    """
    from harmgauge.analysis.overview import Overview
    from harmgauge.api.folders import open_runs
    from harmgauge.api.outputs import check_part
    from harmgauge.report.formats import Report, format_for, render

    first, *others = sources = [open_runs(source, grading) for source in (run, *more)]
    runs = [run for source in sources for run in source.runs]
    result: Report
    if others or (published and not first.grid):
        result = harmgauge.overview(runs, by=by, published=published, order=order)
    else:
        result = harmgauge.summarize(first, by=by, published=published)
    chosen, folder = format or format_for(result, output), output.parent if output else Path()
    rendered = render(result, chosen, runs=runs, text=not no_text, folder=folder)
    if output and chosen == "card":  # on the Hub, a model's whole card is its README.md
        check_part(output, rendered)
    is_on_screen = chosen in ("table", "markdown") and not output  # and those open with it
    if (
        isinstance(result, Overview)
        and result.is_trend
        and result.order_warning
        and not is_on_screen
    ):
        log.warning("%s", printable(result.order_warning))
    emit(rendered, output)
    return 0
