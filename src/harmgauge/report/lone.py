"""The member of a set of one, for the layouts that are written for a single run."""

from typing import Any

from msgspec.structs import replace

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.overview import Summary
from harmgauge.gates.decision import Decision


def lone(report: Any) -> Any:
    if not isinstance(report, Summary | Comparison | Decision) or report.grid:
        return report
    if isinstance(report, Decision):
        return replace(report.only, notices=report.shared_notices + report.only.notices)
    return report.only
