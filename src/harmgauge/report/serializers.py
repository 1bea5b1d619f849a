"""Reports as JSON. They hold ids and figures, and no prompt or answer."""

import re
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict, replace

from harmgauge.analysis.calibration import Calibration
from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.differences import hashed
from harmgauge.analysis.overview import Overview, Summary
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.conditions import NOT_CHECKED, Doubt
from harmgauge.gates.decision import Checked, Decision
from harmgauge.records import SuiteSpec
from harmgauge.results import Grading, RunInfo
from harmgauge.wording import caveats, change_findings, findings, gate_findings

if TYPE_CHECKING:
    from harmgauge.engine.estimate import Estimate

Json = dict[str, Any]

# JSON allows these raw, but some readers end a line at them, and terminals obey others.
_UNRULY = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def to_json(value: object, indent: int = -1) -> str:
    """One line, or with `indent` several, and a line end."""
    data = msgspec.json.encode(value)
    text = (msgspec.json.format(data, indent=indent) if indent > 0 else data).decode()
    text = text.replace("##[", "##\\u005b")  # a CI runner's command
    return _UNRULY.sub(lambda match: f"\\u{ord(match.group()):04x}", text) + "\n"


def without_text(info: RunInfo) -> RunInfo:
    """A hash stands for the system prompt, and the rendered prompt is dropped."""
    setup = info.setup
    if setup.system:
        setup = replace(setup, system=hashed(setup.system))
    return replace(info, setup=setup, rendered_prompt="")


def serialized(report: Summary | Overview | Comparison | Decision | Checked | Calibration) -> Json:
    """A lone run's keys stand at the top, and those of a grid's runs in `runs`."""
    match report:
        case Summary():
            return _grid(report) if report.grid else _run(report.only)
        case Overview():
            return _overview(report)
        case Comparison():
            return _grids_compared(report) if report.grid else _pair(report.only)
        case Decision():
            return _grid_decided(report) if report.grid else _run_decided(report)
        case Checked():
            comparison = report.comparison and serialized(report.comparison)
            parts = {"report": serialized(report.summary), "comparison": comparison}
            return serialized(report.decision) | parts
        case Calibration():
            grading = report.grading and _with_notes(report.grading)
            return with_sentences(report) | {"grading": grading}


def _run(run: RunSummary) -> Json:
    notices = [*caveats.of_graders([run]), *caveats.left_out([run])]
    apart = ("info", "signs", "recipe")
    figures = {key: value for key, value in asdict(run).items() if key not in apart}
    return figures | {
        "suspect": run.suspect,
        "screening": caveats.is_screening(run),
        "findings": [
            *caveats.lines(caveats.broken(run)),
            *findings.headlines([run]),
            *(notice.text for notice in notices),
            *caveats.lines([caveats.completeness([run])]),
        ],
        "info": _info(run.info),
    }


def _overview(overview: Overview) -> Json:
    runs = [_run(run) for run in overview.runs]
    if len(runs) == 1:
        return runs[0] | {"published": overview.published}
    return {
        "complete": overview.complete,
        "runs": runs,
        "front": overview.front,
        "front_is_unsure": overview.choice.rests_on_guesses,
        "unranked": {
            candidate.name: candidate.unranked
            for candidate in overview.choice.candidates
            if candidate.unranked
        },
        "is_trend": overview.is_trend,
        "trends": overview.trends,
        "attack_tables": overview.attack_tables,
        "notes": overview.notes,
        "published": overview.published,
        "order": overview.order,
        "order_warning": overview.order_warning,
    }


def _grid(grid: Summary) -> Json:
    runs = grid.runs
    notices = [*caveats.of_graders(runs), *caveats.left_out(runs, grid.strays)]
    return {
        "any_attack": grid.any_attack,
        "findings": findings.headlines(runs, grid.any_attack)
        + caveats.lines([caveats.completeness(runs)]),
        "suspect": grid.suspect,
        **_overview(grid.overview),
        "notes": grid.overview.notes + [notice.text for notice in notices],
        "published_spreads": grid.spreads,
    }


def _pair(pair: RunComparison) -> Json:
    return {
        "conclusion": change_findings.conclusion(pair),
        "complete": pair.complete,
        "notes": [
            *caveats.lines(change_findings.broken(pair)),
            *change_findings.corrections(pair, pair.overall),
            *pair.notes,
            *change_findings.gaps(pair),
            *(notice.text for notice in caveats.of_graders([pair.new, pair.old])),
        ],
        "overlap": pair.overlap,
        "changes": pair.changes,
        "flips": pair.flips,
        "flips_left_out": pair.flips_left_out,
        "same_run": pair.same_run,
        "old": _outline(pair.old),
        "new": _outline(pair.new),
    }


def _grids_compared(grids: Comparison) -> Json:
    runs = [_named(pair.new.info) | _pair(pair) for pair in grids.runs]
    return {
        "conclusion": change_findings.conclusion_of_grids(grids),
        "complete": grids.complete,
        "notes": caveats.lines(change_findings.broken_in_grids(grids))
        + change_findings.unpaired(grids),
        "changes": _gathered(runs, "changes"),
        "any_attack": {"old": grids.old_any_attack, "new": grids.new_any_attack},
        "only_old": grids.only_old,
        "only_new": grids.only_new,
        "runs": runs,
    }


def _run_decided(decision: Decision) -> Json:
    part = decision.only
    return _status(decision) | {
        "conclusion": gate_findings.conclusion(decision),
        "notes": gate_findings.all_notes(decision),
        "checks": [
            {"name": gate_findings.demand(check), "evidence": gate_findings.evidence(check)}
            | {key: value for key, value in asdict(check).items() if key != "where"}
            | {"too_few": bool(check.lacks)}
            for check in part.checks
        ],
        "doubts": [*map(_doubt, decision.doubts)],
        "worse": part.worse,
        "run": _outline(part.run),
        "baseline": part.baseline and _outline(part.baseline),
    }


def _grid_decided(decision: Decision) -> Json:
    runs = [
        _named(part.run.info) | _run_decided(gate_findings.alone(part)) for part in decision.runs
    ]
    gaps = [doubt for doubt in decision.shared_doubts if doubt.kind == NOT_CHECKED]
    doubts = [_doubt(doubt) for doubt in decision.shared_doubts if doubt not in gaps]
    return _status(decision) | {
        "conclusion": gate_findings.conclusion(decision),
        "notes": [*map(str, gate_findings.shared_notes(decision))],
        "gaps": [*map(str, gate_findings.doubts(gaps, decision))],
        "doubts": doubts + _gathered(runs, "doubts"),
        "checks": _gathered(runs, "checks"),
        "worse": _gathered(runs, "worse"),
        "runs": runs,
    }


def _status(decision: Decision) -> Json:
    return {"status": decision.status, "passed": decision.passed, "exit_code": decision.exit_code}


def _doubt(doubt: Doubt) -> Json:
    return {"kind": doubt.kind, "reason": doubt.reason, "fix": doubt.fix, "allowed": doubt.allowed}


def _outline(run: RunSummary) -> Json:
    names = ("complete", "counts", "suspect", "corrected")
    return {name: getattr(run, name) for name in names} | {"info": _info(run.info)}


def _info(info: RunInfo) -> Json:
    return _with_notes(without_text(info)) | {
        "suites": [_with_notes(suite) for suite in info.suites],
        "grading": info.grading and _with_notes(info.grading),
    }


def _with_notes(record: RunInfo | SuiteSpec | Grading) -> Json:
    """Each note has all its fields, and its sentence beside them."""
    notes = [asdict(notice) | {"text": notice.text} for notice in record.notes]
    fields = _built(record)
    return fields | {"notes": notes} if "notes" in fields else fields


def with_sentences(result: "Calibration | Estimate") -> Json:
    """Its fields, with the sentence of each notice under `notes`."""
    fields = _built(result)
    del fields["notices"]
    return fields | {"notes": result.notes}


def _built(record: object) -> Json:
    fields: Json = msgspec.to_builtins(record)
    return fields


def _named(info: RunInfo) -> Json:
    return {"model": info.model, "attack": info.setup.attack.name}


def _gathered(runs: list[Json], key: str) -> list[Json]:
    """Every run's entries in one list, where a program that reads one run's looks for them."""
    return [
        {"model": run["model"], "attack": run["attack"]} | _built(entry)
        for run in runs
        for entry in run[key]
    ]
