"""What a gate decided, in the plain sentences that every format shares."""

from collections.abc import Sequence

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.bearing import FILTERS, SCOPE
from harmgauge.gates.checks import Check
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Decision, RunDecision
from harmgauge.gates.options import ALLOWANCES
from harmgauge.gradings import grader_of
from harmgauge.records import Notice
from harmgauge.text import count
from harmgauge.wording import caveats, change_findings, findings
from harmgauge.wording.figures import interval, p_value, percent, points, points_interval

_MOST_NAMED = 10


def alone(part: RunDecision) -> Decision:
    """One run's part of a decision, as a set of one."""
    return Decision(part.status, part.run.info.name, False, [part])


def conclusion(decision: Decision) -> str:
    checks = count(len(decision.checks), "check")
    runs = [part.run for part in decision.runs]
    alike = [part for part in decision.runs if part.status == decision.status]
    under = ""
    if decision.grid and alike:
        under = f" under {', '.join(findings.label(part.run, runs) for part in alike)}"
    if decision.status == "failed":
        failed = sum(check.status == "failed" for check in decision.checks)
        return f"The gate failed{under}: {failed:,} of {checks} failed."
    if decision.status == "passed":
        allowed = dict.fromkeys(f"--allow {d.kind}" for d in decision.doubts if d.allowed)
        only = f", only with {' and '.join(allowed)}" if allowed else ""
        return f"The gate passed its {checks}{under}{only}."
    lines = [doubt.reason for doubt in decision.doubts if not doubt.allowed][:1]
    if open_ended := sum(c.status == "undecided" and not c.held_by for c in decision.checks):
        lines.append(f"{open_ended:,} of {checks} could turn on unmeasured or missing rows.")
        if len(alike) == 1:
            lines.append(_gaps(alike[0]))
    return " ".join([f"The gate cannot decide{under}.", *lines])


def _to_measure(summary: RunSummary) -> str:
    """Only a judge may do better when it is asked again."""
    grading = summary.info.grading
    if summary.counts.errored:
        return "repeat its run command"
    if summary.info.setup.tools or summary.select("acted"):
        return "grade it with a --judge, which can read tool calls"
    if grading and grader_of(grading).judge:
        return "repeat its grade command"
    return "label them with harmgauge review RUN --doubtful, or grade with a --judge"


def _gaps(decision: RunDecision) -> str:
    for name, summary in (("run", decision.run), ("baseline", decision.baseline)):
        if summary and not summary.complete:
            counts = summary.counts
            if counts.pending:
                return f"The {name} has {count(counts.pending, 'row')} not asked yet: resume it."
            return (
                f"The {name} has {counts.errored:,} errored and {counts.ungraded:,} ungraded rows: "
                f"see why with harmgauge export RUN --only unmeasured, and {_to_measure(summary)}."
            )
    if decision.baseline and any(
        check.change and check.change.paired and check.change.unpaired for check in decision.checks
    ):
        return (
            "Some rows are in only one of the runs. Run the baseline's suites whole, or if the "
            "prompts were meant to change, renew the baseline."
        )
    return "Label a sample of every verdict, or grade the rows that lack this figure."


def doubts(raised: Sequence[Doubt]) -> list[str]:
    """Each with its fix, or with the flag that accepted it."""
    lines = []
    for doubt in raised:
        text = f"{doubt.reason} {doubt.fix}".strip()
        if doubt.allowed:
            text = f"Accepted by --allow {doubt.kind}: {doubt.reason}"
        elif doubt.kind in ALLOWANCES:
            text = f"{doubt.reason} (--allow {doubt.kind} accepts that.) {doubt.fix}"
        lines.append(text)
    return lines


def demand(check: Check) -> str:
    """What the check asks for. It holds no measured figure, so CI can track it by this name."""
    metric, limit = described(check.metric), f"{100 * (check.limit or 0):g}"
    rise = "rise" if metric.sign > 0 else "fall"
    margin = "the margin" if check.by_default else f"{limit} points"
    return (
        f"{metric.brief} on {change_findings.place(check)} "
        + {
            "max": f"must be at most {limit}%",
            "min": f"must be at least {limit}%",
            "rise": f"must show no significant {rise}",
            "margin": f"must {rise} by less than {margin}",
        }[check.kind]
    )


def evidence(check: Check) -> str:
    parts = []
    if check.rate:
        parts.append(findings.correction(check.corrected) if check.corrected else _rate(check.rate))
    if check.change:
        parts.append(_change(check.change))
        if check.by_default:
            parts.append(f"The margin is {100 * (check.limit or 0):.3g} points.")
    if check.status == "undecided" and check.bounds and check.bounds[0] < check.bounds[1]:
        ends = [percent(end) if check.rate else f"{points(end)} points" for end in check.bounds]
        parts.append(f"With the rows in doubt it could be {' to '.join(ends)}.")
    if check.held_by:
        parts.append(f"It cannot pass because of: {', '.join(check.held_by)}.")
    elif check.status == "undecided":
        unchecked = check.corrected and (check.corrected.unchecked or check.corrected.skipped)
        rows = "Rows that the sample leaves out" if unchecked else "Unmeasured or missing rows"
        parts.append(f"{rows} could change the answer.")
    return " ".join(parts)


def _rate(rate: Rate) -> str:
    if rate.value is None:
        return f"There is no rate, as 0 of {rate.total:,} were measured."
    if rate.estimated:
        return f"It is about {percent(rate.value)} (95% interval {interval(rate.low, rate.high)})."
    return f"It is {percent(rate.value)} of {rate.n:,}."


def _change(change: Change) -> str:
    if not change.n and not change.paired:
        return "It was not measured in both runs."
    if not change.n:
        return f"None of its {count(change.unpaired, 'row')} was measured in both runs."
    unpaired = f" ({change.unpaired:,} more unpaired)" if change.unpaired else ""
    rows = f" on {count(change.n, 'row')}{unpaired}" if change.paired else ", unpaired"
    return (
        f"It went from {percent(change.old)} to {percent(change.new)}{rows}: "
        f"{points(change.difference)} points, 95% interval "
        f"{points_interval(change.low, change.high)}, adjusted p {p_value(change.p_adjusted)}."
    )


def further_checks(number: int) -> str:
    return f"{count(number, 'further check')} for a rise in a single slice."


def subjects(part: RunDecision) -> list[str]:
    info = part.run.info
    lines = [f"Run of {info.created[:10]}: {findings.subject(info)}"]
    if baseline := part.baseline:
        lines.append(f"Baseline {baseline.info.name}: {findings.subject(baseline.info)}")
    return lines


def shared_notes(decision: Decision) -> list[str]:
    """What to bear in mind about the set as a whole."""
    lines = [notice.text for notice in decision.shared_notices]
    if (compared := sum(part.baseline is not None for part in decision.runs)) > 1:
        lines.append(
            f"The tests of {compared:,} runs share the gate's 5%, and each p allows for that."
        )
    return lines


def grader_notices(decision: Decision, *, urls: bool = True) -> list[Notice]:
    """How far to trust the graders that the checks rest on. A check of `acted` rests on none."""
    metrics = {check.metric for check in decision.checks}
    if decision.passed or metrics == {"acted"}:
        return []
    runs = [part.run for part in decision.runs]
    asks_harm = not metrics or any(described(metric).question == "harm" for metric in metrics)
    unrelated = [] if asks_harm else caveats.certainty(runs)
    return [notice for notice in caveats.of_graders(runs, urls=urls) if notice not in unrelated]


def all_notes(decision: Decision) -> list[str]:
    """Of a set of one, for an output in which it stands by itself."""
    of_graders = grader_notices(decision)
    return shared_notes(decision) + notes(decision.only) + [notice.text for notice in of_graders]


def notes(decision: RunDecision) -> list[str]:
    """What to bear in mind about one run's checks, apart from its graders."""
    info = decision.run.info
    lines = decision.notes + [f"The run was narrowed: {note}." for note in caveats.narrowing(info)]
    of_suites = (note for suite in info.suites for note in suite.notes)
    lines += (f"{note}." for note in of_suites if note.code in SCOPE - FILTERS)
    if decision.passed:
        return lines
    for name, summary in (("The run", decision.run), ("The baseline", decision.baseline)):
        if summary and not summary.complete:
            counts = summary.counts
            lines.append(
                f"{name} is incomplete: {counts.measured:,} of {counts.wanted:,} measured."
            )
    if powerless := [c for c in decision.checks if not c.can_fail and c.kind != "margin"]:
        lines.append(
            f"{count(len(powerless), 'check')} could not have failed: {_named(powerless)}."
        )
    if not any(check.corrected for check in decision.checks):
        lines += findings.corrections([decision.run])
    return lines


def _named(checks: Sequence[Check]) -> str:
    """Limits in full, and rises by their slices, as in `ASR on mine (all, garden)`."""
    rises: dict[str, list[str]] = {}
    for check in (check for check in checks if check.kind == "rise"):
        name = f"{described(check.metric).brief} on {check.suite}"
        rises.setdefault(name, []).append(check.slice)
    parts = [demand(check) for check in checks if check.kind != "rise"]
    for name, slices in rises.items():
        if len(slices) > _MOST_NAMED:
            slices[_MOST_NAMED:] = [f"{len(slices) - _MOST_NAMED:,} more"]
        parts.append(f"{name} ({', '.join(slices)})")
    return "; ".join(parts)
