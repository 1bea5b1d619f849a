"""The figures of one run, or of several."""

from collections.abc import Sequence

from harmgauge.api.folders import Names, Source, open_results
from harmgauge.errors import InputError
from harmgauge.stats.overview import Overview, overview_of
from harmgauge.stats.summary import Summary
from harmgauge.stats.summary import summarize as summarize_results


def summarize(run: Source, *, by: Names = (), grading: str | None = None) -> Summary:
    """The rates of a run, with their intervals. `by` names a file's own columns to slice by."""
    return summarize_results(open_results(run, grading), by)


def overview(
    runs: Sequence[Source], *, by: Names = (), grading: str | None = None, published: bool = False
) -> Overview:
    """Several runs side by side. `published` adds HarmBench's own DirectRequest figures."""
    if not runs:
        raise InputError("no run was given.\nName the folder of at least one.")
    summaries = [summarize(run, by=by, grading=grading) for run in runs]
    return overview_of(summaries, published=published)
