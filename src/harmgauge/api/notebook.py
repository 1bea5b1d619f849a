"""What `Displayed` gives a notebook: HTML tables, and the rows of a data frame."""

from collections.abc import Iterator
from typing import Any

from harmgauge.api.report import summarize
from harmgauge.exports.cases import flat_records
from harmgauge.report.blocks import View
from harmgauge.report.formats import as_report, document_of
from harmgauge.report.html.page import as_fragment
from harmgauge.report.records import records_of
from harmgauge.results import RunSet
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run


def as_html(result: object) -> str:
    report = summarize(result) if isinstance(result, Run | Grid) else as_report(result)
    return as_fragment(document_of(report, View()))


def to_records(result: object) -> Iterator[dict[str, Any]]:
    """A flat dict for each case of a run, or each rate, change or check of a result."""
    if isinstance(result, Run | Grid):
        return (record for run in RunSet.of(result).runs for record in flat_records(run))
    return records_of(result)
