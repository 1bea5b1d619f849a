"""The figures of one run, or of several."""

import logging
from collections.abc import Sequence
from typing import overload

from harmgauge.analysis.differences import told_apart
from harmgauge.analysis.grid import GridSummary, summarize_grid
from harmgauge.analysis.overview import Order, Overview, overview_of
from harmgauge.analysis.summary import Summary
from harmgauge.analysis.summary import summarize as summarize_results
from harmgauge.api.folders import Names, PathLike, Source, as_grid, open_source
from harmgauge.errors import InputError
from harmgauge.results import Results, Runs
from harmgauge.text import printable

log = logging.getLogger(__name__)


@overload
def summarize(run: Runs, *, by: Names = (), grading: str | None = None) -> GridSummary: ...
@overload
def summarize(
    run: PathLike | Results, *, by: Names = (), grading: str | None = None
) -> Summary: ...
def summarize(run: Source, *, by: Names = (), grading: str | None = None) -> Summary | GridSummary:
    """The `Summary` of a run, or the `GridSummary` of a grid: its rates, with their intervals.

    `by` names a file's own columns to slice by.
    """
    found = open_source(run, grading)
    return summarize_grid(found, by) if isinstance(found, Runs) else summarize_results(found, by)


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
    """
    if not runs:
        raise InputError("no run was given.", "Name the folder of at least one.")
    opened = [run for each in runs for run in as_grid(open_source(each, grading)).runs]
    summaries = told_apart([summarize_results(run, by) for run in opened], opened)
    found = overview_of(summaries, published=published, order=order)
    if found.order_warning:
        log.warning("%s", printable(found.order_warning))
    return found
