"""A grid's report, comparison and gate as JSON."""

from itertools import chain
from typing import Any

from msgspec import to_builtins

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.overview import Summary
from harmgauge.gates.conditions import NOT_CHECKED
from harmgauge.gates.decision import Decision
from harmgauge.report.serializers import (
    comparison_document,
    decision_document,
    doubt_document,
    overview_document,
)
from harmgauge.results import RunInfo
from harmgauge.wording import grid_findings


def grid_document(grid: Summary) -> dict[str, Any]:
    return {
        "any_attack": grid.any_attack,
        "findings": [*grid_findings.headlines(grid), *grid_findings.completeness(grid)],
        "suspect": grid.suspect,
        **overview_document(grid.overview),
        "notes": grid_findings.cautions(grid),
        "published_spreads": grid.spreads,
    }


def grid_comparison_document(found: Comparison) -> dict[str, Any]:
    runs = [_named(each.new.info) | comparison_document(each) for each in found.runs]
    return {
        "conclusion": grid_findings.comparison_conclusion(found),
        "complete": found.complete,
        "notes": [
            *chain(*grid_findings.comparison_broken(found)),
            *grid_findings.comparison_cautions(found),
        ],
        "changes": _gathered(runs, "changes"),
        "any_attack": {"old": found.old_any_attack, "new": found.new_any_attack},
        "only_old": found.only_old,
        "only_new": found.only_new,
        "runs": runs,
    }


def grid_decision_document(decision: Decision) -> dict[str, Any]:
    runs = [_named(each.run.info) | decision_document(each) for each in decision.runs]
    return {
        "status": decision.status,
        "passed": decision.passed,
        "exit_code": decision.exit_code,
        "conclusion": grid_findings.gate_conclusion(decision),
        "notes": grid_findings.gate_notes(decision),
        "gaps": [
            f"{d.reason} {d.fix}".strip() for d in decision.shared_doubts if d.kind == NOT_CHECKED
        ],
        "doubts": [
            *(doubt_document(d) for d in decision.shared_doubts if d.kind != NOT_CHECKED),
            *_gathered(runs, "doubts"),
        ],
        "checks": _gathered(runs, "checks"),
        "worse": _gathered(runs, "worse"),
        "runs": runs,
    }


def _named(info: RunInfo) -> dict[str, str]:
    return {"model": info.setup.target.name, "attack": info.setup.attack.name}


def _gathered(runs: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Every run's entries in one list, where a program that reads one run's looks for them."""
    return [
        {"model": run["model"], "attack": run["attack"], **to_builtins(entry)}
        for run in runs
        for entry in run[key]
    ]
