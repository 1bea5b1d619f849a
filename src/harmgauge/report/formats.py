"""Render a report, a comparison, a decision or a calibration in a format of the user's choice."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

from harmgauge.analysis.calibration import Calibration
from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.overview import Overview, Summary
from harmgauge.analysis.summary import RunSummary
from harmgauge.errors import InputError, unknown_name
from harmgauge.gates.decision import Checked, Decision, RunDecision
from harmgauge.report import grid_documents, serializers
from harmgauge.report.blocks import Block
from harmgauge.report.junit import as_junit
from harmgauge.report.latex import as_latex
from harmgauge.report.lone import lone
from harmgauge.report.markdown import as_markdown
from harmgauge.report.records import as_csv
from harmgauge.report.terminal import as_text
from harmgauge.report.text.calibration import calibration_blocks
from harmgauge.report.text.check import check_blocks
from harmgauge.report.text.comparison import comparison_blocks
from harmgauge.report.text.gate import gate_blocks
from harmgauge.report.text.grid import grid_blocks, grid_comparison_blocks, grid_gate_blocks
from harmgauge.report.text.overview import overview_blocks
from harmgauge.report.text.summary import summary_blocks
from harmgauge.results import Results, RunSet
from harmgauge.saving import refuse_other_kinds
from harmgauge.wording.graders import without_url

GridReport: TypeAlias = Summary | Comparison | Decision
Report: TypeAlias = (
    RunSummary | Overview | RunComparison | RunDecision | Calibration | GridReport | Checked
)

_SUFFIXES = {
    ".json": "json",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".csv": "csv",
    ".tex": "latex",
}


def formats_of(report: Report) -> list[str]:
    own = ["junit"] if isinstance(report, RunDecision | Decision) else ["html"]
    own += ["junit"] * isinstance(report, Checked)
    own += ["csv", "latex"] * isinstance(report, RunSummary | Overview | Summary)
    return ["table", "json", "markdown", *([] if isinstance(report, Calibration) else own)]


def format_for(report: Report, output: Path | None) -> str:
    """The format that the name of the output file suggests, or else `table`."""
    suggested = _SUFFIXES.get(output.suffix.lower()) if output else None
    if suggested and suggested in formats_of(report):
        return suggested
    if output:
        endings = [ending for ending, name in _SUFFIXES.items() if name in formats_of(report)]
        refuse_other_kinds(output, [".txt", *endings])
    return "table"


def render(
    report: Report,
    format: str = "table",
    *,
    runs: Sequence[Results | RunSet] = (),
    text: bool = True,
) -> str:
    """Only `html` can show prompts and answers: those of `runs`, unless `text` is false."""
    if not isinstance(report, Report):
        raise InputError(
            f"a {type(report).__name__} cannot be rendered.",
            "Give what summarize, overview, compare, gate, check or calibrate returns.",
        )
    if format not in formats_of(report):
        raise unknown_name("format", format, formats_of(report))
    report = lone(report)
    if format == "json":
        return serializers.to_json(_document(report), indent=2)
    if format == "csv":
        return as_csv(report)
    if format == "latex" and isinstance(report, RunSummary | Overview | Summary):
        return as_latex(report)
    if format == "junit" and isinstance(report, Checked):
        return as_junit(lone(report.decision))
    if format == "junit" and isinstance(report, RunDecision | Decision):
        return as_junit(report)
    if format == "html" and not isinstance(report, RunDecision | Decision | Calibration):
        page = _page(report, runs, text)
        return page if text else without_url(page)
    if format == "markdown":
        page = as_markdown(blocks_of(report))
        return page if text else without_url(page)
    return as_text(blocks_of(report))


def blocks_of(report: Report) -> Iterator[Block]:
    report = cast(Report, lone(report))
    match report:
        case RunSummary():
            return summary_blocks(report)
        case Overview():
            return overview_blocks(report)
        case RunComparison():
            return comparison_blocks(report)
        case RunDecision():
            return gate_blocks(report)
        case Calibration():
            return calibration_blocks(report)
        case Summary():
            return grid_blocks(report)
        case Comparison():
            return grid_comparison_blocks(report)
        case Decision():
            return grid_gate_blocks(report)
        case Checked():
            return check_blocks(report)


def _document(report: Report) -> Any:
    match report:
        case RunSummary():
            return serializers.summary_document(report)
        case Overview():
            return serializers.overview_document(report)
        case RunComparison():
            return serializers.comparison_document(report)
        case RunDecision():
            return serializers.decision_document(report)
        case Calibration():
            return report
        case Summary():
            return grid_documents.grid_document(report)
        case Comparison():
            return grid_documents.grid_comparison_document(report)
        case Decision():
            return grid_documents.grid_decision_document(report)
        case Checked():
            parts = {"report": report.summary, "comparison": report.comparison}
            return _document(lone(report.decision)) | {
                k: v and _document(lone(v)) for k, v in parts.items()
            }


def _page(
    report: RunSummary | Overview | RunComparison | Summary | Comparison | Checked,
    runs: Sequence[Results | RunSet],
    text: bool,
) -> str:
    if isinstance(report, Checked):
        from harmgauge.report.html.check import check_page

        return check_page(report, text=text)
    if isinstance(report, Summary | Comparison):
        from harmgauge.report.html.grid import grid_comparison_page, grid_page

        if isinstance(report, Summary):
            return grid_page(report)
        return grid_comparison_page(report, runs if text else ())
    from harmgauge.report.html import pages

    if isinstance(report, Overview):
        return pages.overview_page(report)
    if isinstance(report, RunComparison):
        return pages.comparison_page(report, runs if text else ())
    if not runs:
        raise InputError("a run's page lists its rows.", "Pass the run too: runs=[run]")
    return pages.summary_page(RunSet.of(runs[0]).runs[0], report, text=text)
