"""The figures of one run, or of several."""

import logging
from collections.abc import Sequence

from harmgauge.analysis.differences import told_apart
from harmgauge.analysis.overview import Order, Overview, Summary, overview_of, summarize_set
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.summary import summarize_table
from harmgauge.api.folders import Names, Source, open_runs
from harmgauge.errors import InputError
from harmgauge.text import printable

log = logging.getLogger(__name__)


def summarize(
    run: Source, *, by: Names = (), grading: str | None = None, published: bool = False
) -> Summary:
    """The rates of a run or a grid, with their intervals.

    `by` names a file's own columns to slice by. `published` adds HarmBench's figures.
    """
    runs = open_runs(run, grading)
    return summarize_set(runs, Tables(by, lines=runs.grid), by, published=published)


def overview(
    runs: Sequence[Source],
    *,
    by: Names = (),
    grading: str | None = None,
    published: bool = False,
    order: Order | None = None,
) -> Overview:
    """Several runs side by side. `published` adds HarmBench's figures for their attacks.

    `order` is `given` or `date`. The default is by step of training if all have one, else by date.
    `front` names the runs that no other beats on both harm and over-refusal.
    """
    if not runs:
        raise InputError("no run was given.", "Name the folder of at least one.")
    opened = [run for source in runs for run in open_runs(source, grading).runs]
    tables = Tables(by, lines=len(opened) > 1)
    tables.expect(opened)
    summaries = [summarize_table(tables[run], by) for run in opened]
    summaries = told_apart(summaries, [run.path for run in opened])
    rows = {summary.info.name: tables[run] for summary, run in zip(summaries, opened, strict=True)}
    side_by_side = overview_of(
        summaries, rows if len(rows) > 1 else {}, published=published, order=order
    )
    if side_by_side.is_trend and side_by_side.order_warning:
        log.warning("%s", printable(side_by_side.order_warning))
    return side_by_side
