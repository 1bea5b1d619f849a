"""Render a report, a comparison, a decision or a calibration in a format of the user's choice."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from harmgauge.analysis.calibration import Calibration
from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.overview import Overview, Summary, overview_of
from harmgauge.analysis.summary import RunSummary
from harmgauge.errors import InputError, unknown_name
from harmgauge.gates.decision import Checked, Decision, RunDecision
from harmgauge.report import serializers
from harmgauge.report.blocks import Document, View
from harmgauge.report.documents.calibration import calibration_document
from harmgauge.report.documents.card import as_card
from harmgauge.report.documents.comparison import comparison_document
from harmgauge.report.documents.decision import (
    check_document,
    decision_document,
    decision_summary,
    for_sharing,
)
from harmgauge.report.documents.decision_brief import brief_text
from harmgauge.report.documents.overview import overview_document, targets_document
from harmgauge.report.documents.summary import summary_document
from harmgauge.report.junit import as_junit
from harmgauge.report.latex import as_latex
from harmgauge.report.markdown import as_markdown
from harmgauge.report.records import as_csv
from harmgauge.report.terminal import as_text
from harmgauge.results import Results, RunSet
from harmgauge.saving import refuse_other_kinds
from harmgauge.wording import gate_findings

Report: TypeAlias = Summary | Overview | Comparison | Decision | Checked | Calibration

_OTHER_FORMATS: dict[type, list[str]] = {
    Summary: ["html", "csv", "latex", "card"],
    Overview: ["html", "csv", "latex", "card"],
    Comparison: ["html"],
    Decision: ["brief", "junit"],
    Checked: ["brief", "html", "junit"],
    Calibration: [],
}
_SUFFIXES = {
    ".json": "json",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".csv": "csv",
    ".tex": "latex",
}


def _formats_of(report: Report) -> list[str]:
    return ["table", "json", "markdown", *_OTHER_FORMATS[type(report)]]


def format_for(report: Report, output: Path | None) -> str:
    """The format that the name of the output file suggests, or else `table`."""
    suggested = _SUFFIXES.get(output.suffix.lower()) if output else None
    if suggested and suggested in _formats_of(report):
        return suggested
    if output:
        endings = [ending for ending, name in _SUFFIXES.items() if name in _formats_of(report)]
        refuse_other_kinds(output, [".txt", *endings])
    return "table"


def render(
    report: Report,
    format: str = "table",
    *,
    runs: Sequence[Results | RunSet] = (),
    text: bool = True,
    folder: str | Path | None = None,
) -> str:
    """Only `html` can show prompts and answers: those of `runs`, unless `text` is false.

    With the `folder` that it will lie in, a page of several runs links to theirs.
    """
    report = as_report(report)
    if format not in _formats_of(report):
        raise unknown_name("format", format, _formats_of(report))
    report = _as_shared(report, format, text=text)
    match format, report:
        case "json", _:
            return serializers.to_json(serializers.serialized(report), indent=2)
        case "csv", _:
            return as_csv(report)
        case "latex", Summary() | Overview():
            return as_latex(report)
        case "card", Summary():
            return as_card(report.runs, report.any_attack, grid=report.grid)
        case "card", Overview():
            return as_card(report.runs, grid=False)
        case "brief" | "markdown" | "junit", Decision() | Checked():
            return _decided(report, format, View(text))
        case "html", Summary(grid=False) if not runs:
            raise InputError("a run's page lists its rows.", "Pass the run too: runs=[run]")
    sources = [RunSet.of(source).runs for source in runs]
    document = document_of(report, View(text, sources, folder=Path(folder) if folder else None))
    if format == "html":
        from harmgauge.report.html.page import as_page

        return as_page(document)
    return as_markdown(document) if format == "markdown" else as_text(document)


def _as_shared(report: Report, format: str, *, text: bool) -> Report:
    """Whoever ran the command must see its errors. But they may quote a prompt or an answer."""
    keep_errors = format in ("brief", "table", "json") or (text and format == "html")
    if text and keep_errors:
        return report
    shared = partial(for_sharing, keep_urls=text, keep_errors=keep_errors)
    if isinstance(report, Checked):
        return replace(report, decision=shared(report.decision))
    return shared(report) if isinstance(report, Decision) else report


def _decided(report: Decision | Checked, format: str, view: View) -> str:
    decision = report.decision if isinstance(report, Checked) else report
    if format != "markdown":
        return brief_text(decision) if format == "brief" else as_junit(decision)
    if isinstance(report, Checked):
        return as_markdown(check_document(report, view, folded=True))
    return as_markdown(decision_summary(decision, view))


def as_report(result: object) -> Report:
    """One of a result's `runs` becomes a set of one."""
    match result:
        case RunSummary():
            return _summary_of_one(overview_of([result]))
        case RunComparison():
            return Comparison(result.old.info.name, result.new.info.name, False, [result])
        case RunDecision():
            return gate_findings.alone(result)
    if not isinstance(result, Report):
        raise InputError(
            f"a {type(result).__name__} cannot be rendered.",
            "Give what summarize, overview, compare, gate, check or calibrate returns.",
        )
    return result


def document_of(report: Report, view: View) -> Document:
    match report:
        case Summary() if report.overview.choice.candidates:
            return targets_document(report, view)
        case Summary():
            return summary_document(report, view)
        case Overview(runs=[_]):
            return summary_document(_summary_of_one(report), View(view.text))
        case Overview():
            return overview_document(report, view)
        case Comparison():
            return comparison_document(report, view)
        case Decision():
            return decision_document(report, view)
        case Checked():
            return check_document(report, view)
        case Calibration():
            return calibration_document(report)


def _summary_of_one(overview: Overview) -> Summary:
    return Summary(overview.runs[0].info.name, False, overview.runs, [], overview, [])
