"""Results for notebooks: as HTML tables, and as the rows of a data frame."""

from typing import Any

from harmgauge.api.report import summarize
from harmgauge.errors import InputError
from harmgauge.exports.cases import flat_records
from harmgauge.report.formats import Report, blocks_of
from harmgauge.report.records import records_of
from harmgauge.report.text.notebook import as_fragment
from harmgauge.results import RunSet
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run


def as_html(found: Any) -> str:
    """What Jupyter shows for a run or a result. It holds no prompt or answer."""
    return as_fragment(blocks_of(summarize(found) if isinstance(found, Run | Grid) else found))


def to_records(found: Any) -> list[dict[str, Any]]:
    """A flat dict for each case of a run, or each rate, change or check of a result."""
    if isinstance(found, Run | Grid):
        return [record for run in RunSet.of(found).runs for record in flat_records(run)]
    if not isinstance(found, Report):
        raise InputError(
            f"a {type(found).__name__} has no records.",
            "Give what load, summarize, overview, compare, gate or check returns.",
        )
    return list(records_of(found))
