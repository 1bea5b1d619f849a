"""A result's figures as flat records, for CSV and for data frames."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.overview import Overview, Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.errors import InputError
from harmgauge.gates.decision import Checked, Decision, RunDecision
from harmgauge.report.spreadsheet import csv_lines
from harmgauge.wording import gate_findings

Record = dict[str, Any]


def as_csv(report: object) -> str:
    records = list(records_of(report))
    header = list(dict.fromkeys(name for record in records for name in record))
    return "".join(csv_lines(header, ([*map(record.get, header)] for record in records)))


def records_of(report: object) -> Iterator[Record]:
    match report:
        case RunSummary():
            yield from (_about(report) | asdict(rate) | _standing(report) for rate in report.rates)
        case RunComparison():
            yield from (_about(report.new) | asdict(change) for change in report.changes)
        case RunDecision():
            yield from _checks(report)
        case Checked():
            yield from records_of(report.decision)
        case Overview() | Summary() | Comparison() | Decision():
            yield from (record for run in report.runs for record in records_of(run))
            yield from _any_attack(report) if isinstance(report, Summary) else ()
        case _:
            raise InputError(f"a {type(report).__name__} has no records.", "Render it as json.")


def _about(summary: RunSummary) -> Record:
    info = summary.info
    return {"run": info.name, "model": info.model, "attack": info.setup.attack.name}


def _standing(*runs: RunSummary) -> Record:
    """A table that travels alone must still say how far its figures can be trusted."""
    grading = runs[0].info.grading
    return {
        "grader": grading and grading.spec.name,
        "comparable": all(run.comparable for run in runs),
        "suspect": any(run.suspect for run in runs),
    }


def _any_attack(grid: Summary) -> Iterator[Record]:
    for share in grid.any_attack:
        about = {"run": grid.name, "model": share.model, "attack": "any attack"}
        for rate in (share, *share.functional):
            figures = {name: getattr(rate, name) for name in Rate.__struct_fields__}
            yield about | figures | _standing(*grid.of(share.model))


def _checks(decision: RunDecision) -> Iterator[Record]:
    names = ("status", "kind", "metric", "suite", "by", "slice", "limit")
    for check in decision.checks:
        yield _about(decision.run) | {
            **{name: getattr(check, name) for name in names},
            "value": check.rate.value if check.rate else check.change and check.change.new,
            "difference": check.change and check.change.difference,
            "name": gate_findings.demand(check),
            "evidence": gate_findings.evidence(check),
        }
