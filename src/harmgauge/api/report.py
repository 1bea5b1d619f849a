"""The figures of one run, or of several."""

from collections.abc import Sequence

from harmgauge.analysis.differences import told_apart
from harmgauge.analysis.overview import Order, Overview, Summary, overview_of, summarize_set
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.summary import summarize_table
from harmgauge.api.folders import Names, Source, open_runs
from harmgauge.errors import InputError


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
    `front` names the runs that no other beats on both harm and over-refusal. `order_warning`
    says when the runs were named in another order than they were made.
    """
    if not runs:
        raise InputError("no run was given.", "Name the folder of at least one.")
    opened = [run for source in runs for run in open_runs(source, grading).runs]
    tables = Tables(by, lines=len(opened) > 1)
    tables.expect(opened)
    summaries = [summarize_table(tables[run], by) for run in opened]
    summaries = told_apart(summaries, [run.path for run in opened])
    rows = {summary.info.name: tables[run] for summary, run in zip(summaries, opened, strict=True)}
    return overview_of(summaries, rows if len(rows) > 1 else {}, published=published, order=order)
