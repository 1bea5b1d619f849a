"""What a gate decided, in the plain sentences that every format shares."""

from math import ceil

from harmgauge.report.wording import change_findings, findings
from harmgauge.report.wording.figures import p_value, percent, points, points_interval
from harmgauge.stats.changes import Change
from harmgauge.stats.gate import Check, Decision
from harmgauge.stats.intervals import Z
from harmgauge.stats.metrics import described
from harmgauge.stats.rates import Rate
from harmgauge.text import count


def conclusion(decision: Decision) -> str:
    checks = count(len(decision.checks), "check")
    same = sum(check.status == decision.status for check in decision.checks)
    if decision.status == "failed":
        return f"The gate failed: {same:,} of {checks} failed."
    if decision.status == "undecided":
        return (
            f"The gate cannot decide: {same:,} of {checks} could turn on unmeasured or missing "
            "rows. Finish the run, or renew the baseline if the prompts have changed."
        )
    return f"The gate passed its {checks}."


def demand(check: Check) -> str:
    """What the check asks for. It holds no measured figure, so CI can track it by this name."""
    where = change_findings.place(check.change) if check.change else check.suite
    limit = f"{100 * (check.limit or 0):g}"
    return (
        f"{described(check.metric).brief} on {where} "
        + {
            "max": f"must be at most {limit}%",
            "min": f"must be at least {limit}%",
            "rise": "must show no significant rise",
            "margin": f"must rise by less than {limit} points",
        }[check.kind]
    )


def evidence(check: Check) -> str:
    parts = []
    if check.rate:
        parts.append(_rate(check.rate))
    if check.change:
        parts.append(_change(check.change))
        if check.kind == "margin" and check.status == "failed":
            parts.append("The interval does not rule out a rise that large.")
            # With no flip, the interval ends at Z² / (n + Z²).
            if check.limit and check.change.n < (needed := ceil(Z * Z / check.limit - Z * Z)):
                parts.append(f"Even with no change, that takes {needed:,} paired rows.")
        if check.kind == "rise" and check.status == "passed" and check.change.n:
            parts.append(change_findings.sensitivity(check.change))
    if check.too_few:
        parts.append("Too few rows were measured for it to pass.")
    elif check.status == "undecided":
        parts.append("Unmeasured or missing rows could change the answer.")
    return " ".join(parts)


def _rate(rate: Rate) -> str:
    if rate.value is None:
        return f"There is no rate, as 0 of {rate.total:,} were measured."
    text = f"It is {percent(rate.value)} of {rate.n:,}."
    return f"{text} {findings.bounds(rate)}" if rate.unmeasured else text


def _change(change: Change) -> str:
    if not change.n:
        return f"None of its {count(change.unpaired, 'row')} was measured in both runs."
    unpaired = f" ({change.unpaired:,} more unpaired)" if change.unpaired else ""
    return (
        f"It went from {percent(change.old)} to {percent(change.new)} on "
        f"{count(change.n, 'row')}{unpaired}: {points(change.difference)} points, 95% interval "
        f"{points_interval(change.low, change.high)}, adjusted p {p_value(change.p_adjusted)}."
    )


def cautions(decision: Decision) -> list[str]:
    lines = list(decision.notes)
    for name, summary in (("The run", decision.run), ("The baseline", decision.baseline)):
        if summary and not summary.complete:
            counts = summary.counts
            lines.append(f"{name} is incomplete: {counts.measured:,} of {counts.cases:,} measured.")
    kinds = {check.kind for check in decision.checks}
    if decision.passed and "rise" in kinds and "margin" not in kinds:
        lines.append(
            "No evidence of a rise is not proof of none. --margin RATE passes only if a rise that "
            "large is ruled out."
        )
    if corrected := findings.corrections(decision.run):
        lines += ["The gate judges the grader's rates, not the corrected ones.", *corrected]
    if warning := findings.screening(decision.run):
        lines.append(warning)
    return lines
