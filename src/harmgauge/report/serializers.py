"""Reports as JSON. They hold ids and figures, and no prompt or answer."""

import re
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.differences import hashed
from harmgauge.analysis.overview import Overview
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import RunDecision
from harmgauge.results import RunInfo
from harmgauge.wording import change_findings, findings, gate_findings, graders

# JSON allows these raw, but some readers end a line at them, and terminals obey others.
_UNRULY = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def to_json(value: object, indent: int = -1) -> str:
    """One line, or with `indent` several, and a line end."""
    data = msgspec.json.encode(value)
    text = (msgspec.json.format(data, indent=indent) if indent > 0 else data).decode()
    return _UNRULY.sub(lambda match: f"\\u{ord(match.group()):04x}", text) + "\n"


def without_text(info: RunInfo) -> RunInfo:
    """A hash stands for the system prompt, and the rendered prompt is dropped."""
    setup = info.setup
    if setup.system:
        setup = replace(setup, system=hashed(setup.system))
    return replace(info, setup=setup, rendered_prompt="")


def _info_document(info: RunInfo) -> dict[str, Any]:
    """Each notice has its sentence beside its code."""

    def with_sentences(record: Any) -> dict[str, Any]:
        notes = [asdict(notice) | {"text": notice.text} for notice in record.notes]
        document: dict[str, Any] = msgspec.to_builtins(record)
        return document | {"notes": notes} if "notes" in document else document

    return with_sentences(without_text(info)) | {
        "suites": [with_sentences(suite) for suite in info.suites],
        "grading": info.grading and with_sentences(info.grading),
    }


def summary_document(summary: RunSummary) -> dict[str, Any]:
    document = asdict(summary)
    del document["info"], document["signs"]
    return document | {
        "suspect": summary.suspect,
        "screening": findings.screening(summary) is not None,
        "findings": [
            *findings.broken(summary),
            *findings.headlines(summary),
            *findings.corrections(summary),
            *filter(None, [findings.screening(summary)]),
            *graders.cautions(summary),
            *filter(None, [findings.left_out(summary)]),
            findings.completeness(summary),
        ],
        "info": _info_document(summary.info),
    }


def overview_document(overview: Overview) -> dict[str, Any]:
    runs = [summary_document(run) for run in overview.runs]
    if len(runs) == 1:
        return runs[0] | {"published": overview.published}
    document = {"complete": overview.complete} | asdict(overview)
    del document["notices"]
    return document | {
        "runs": runs,
        "notes": overview.notes,
        "order_warning": overview.order_warning,
    }


def comparison_document(comparison: RunComparison) -> dict[str, Any]:
    return {
        "conclusion": change_findings.conclusion(comparison),
        "complete": comparison.complete,
        "notes": [
            *chain(*change_findings.broken(comparison)),
            *change_findings.corrections(comparison),
            *change_findings.cautions(comparison),
        ],
        "overlap": comparison.overlap,
        "changes": comparison.changes,
        "flips": comparison.flips,
        "flips_left_out": comparison.flips_left_out,
        "same_run": comparison.same_run,
        "old": _outline(comparison.old),
        "new": _outline(comparison.new),
    }


def decision_document(decision: RunDecision) -> dict[str, Any]:
    return {
        "status": decision.status,
        "passed": decision.passed,
        "exit_code": decision.exit_code,
        "conclusion": gate_findings.conclusion(decision),
        "notes": gate_findings.cautions(decision),
        "checks": [
            {"name": gate_findings.demand(check), "evidence": gate_findings.evidence(check)}
            | {key: value for key, value in asdict(check).items() if key != "where"}
            for check in decision.checks
        ],
        "doubts": [doubt_document(doubt) for doubt in decision.doubts],
        "if_corrected": decision.if_corrected,
        "worse": decision.worse,
        "run": _outline(decision.run),
        "baseline": decision.baseline and _outline(decision.baseline),
    }


def doubt_document(doubt: Doubt) -> dict[str, Any]:
    return {name: getattr(doubt, name) for name in ("kind", "reason", "fix", "allowed")}


def _outline(summary: RunSummary) -> dict[str, Any]:
    info = _info_document(summary.info)
    names = ("complete", "counts", "suspect", "corrected")
    return {name: getattr(summary, name) for name in names} | {"info": info}
