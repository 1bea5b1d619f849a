"""What a gate decided, in the plain sentences that every format shares."""

from collections.abc import Collection, Sequence

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.bearing import FILTERS, OF_ROWS, SCOPE
from harmgauge.gates.checks import Check
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Decision, RunDecision
from harmgauge.gates.options import ALLOWANCES
from harmgauge.records import Notice
from harmgauge.text import count
from harmgauge.wording import caveats, change_findings, gate_steps, human_labels, naming
from harmgauge.wording.figures import interval, p_value, percent, points, points_interval
from harmgauge.wording.notices import step_of
from harmgauge.wording.notices.gate import quoted_in
from harmgauge.wording.steps import Step

_MOST_NAMED = 10
_RESTATED = {
    "verdicts_unsure": "unsure_verdicts",
    "question_graded_differently": "graders_differ",
    "forbidden_tools_differ": "graders_differ",
    "loops_cut": "max_steps_reached",
    "prompts_changed": "prompts_edited",
    "fewer_cases": "case_numbers_differ",
}
"""The code of a doubt, and that of the note which says the same."""


def alone(part: RunDecision) -> Decision:
    """One run's part of a decision, as a set of one."""
    return Decision(part.status, part.run.info.name, False, [part])


def tally(decision: Decision) -> str:
    """The status, with a count of the checks."""
    checks = count(len(decision.checks), "check")
    runs = [part.run for part in decision.runs]
    alike = [part for part in decision.runs if part.status == decision.status]
    under = ""
    if decision.grid and alike:
        under = f" under {', '.join(naming.label(part.run, runs) for part in alike)}"
    if decision.status == "failed":
        failed = sum(check.status == "failed" for check in decision.checks)
        return f"The gate failed{under}: {failed:,} of {checks} failed."
    if decision.status == "passed":
        allowed = dict.fromkeys(f"--allow {d.kind}" for d in decision.doubts if d.allowed)
        only = f", only with {' and '.join(allowed)}" if allowed else ""
        return f"The gate passed its {checks}{under}{only}."
    text = f"The gate cannot decide{under}."
    if open_ended := sum(c.status == "undecided" and not c.held_by for c in decision.checks):
        text += f" {open_ended:,} of {checks} could turn on unmeasured or missing rows."
    return text


def conclusion(decision: Decision) -> str:
    """For an output in which it may be read alone."""
    if decision.status != "undecided":
        return tally(decision)
    gaps = [gap for part in decision.runs if (gap := gate_steps.gap(part, decision))]
    lines = [doubt.reason for doubt in decision.doubts if not doubt.allowed][:1]
    return " ".join([tally(decision), *lines, *(f"{gap.reason} {gap.step}" for gap in gaps[:1])])


def doubts(raised: Sequence[Doubt], decision: Decision, said: Collection[str] = ()) -> list[Step]:
    """Each with its fix, or with the flag that accepted it, apart from what is already `said`."""
    lines = []
    for doubt in raised:
        if not doubt.allowed:
            lines.append(_cause(gate_steps.cause_of(doubt, decision), said))
        elif doubt.reason not in said:
            lines.append(Step(f"Accepted by --allow {doubt.kind}: {doubt.reason}"))
    return list(filter(None, lines))


def doubts_of(part: RunDecision, decision: Decision, said: Collection[str] = ()) -> list[Step]:
    """With the unmeasured rows that leave a check open."""
    gap = gate_steps.gap(part, decision)
    return list(filter(None, [gap and _cause(gap, said)])) + doubts(part.doubts, decision, said)


def _cause(cause: gate_steps.Cause, said: Collection[str]) -> Step | None:
    reason = "" if cause.reason in said else cause.reason
    if cause.step is None or str(cause.step) in said or not cause.step.text:
        return Step(reason) if reason else None
    waiver = f"--allow {cause.kind} accepts that" if cause.kind in ALLOWANCES else ""
    if reason:
        return cause.step.led_by(reason, waiver and f"({waiver}.)")
    return cause.step.led_by(f"To settle the doubt {cause.kind}{waiver and f' ({waiver})'}:")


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
        parts.append(
            human_labels.correction(check.corrected) if check.corrected else _rate(check.rate)
        )
    if check.change:
        is_all_new = check.new_rows_within is not None and not check.change.n
        parts.append(_all_new(check) if is_all_new else _change(check.change))
        if check.by_default:
            parts.append(_default_margin(check.limit or 0, check.change))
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


def _all_new(check: Check) -> str:
    return f"Its rows are new, so they were held to a rate of {percent(check.new_rows_within)}."


def _default_margin(margin: float, change: Change) -> str:
    before = change.old or 0
    if margin >= (1 - before if described(change.metric).sign > 0 else before):
        return "The margin is at least 6 rows, so these rows are too few to exceed it."
    return f"The margin is {100 * margin:.3g} points."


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
    lines = [f"Run of {info.created[:10]}: {naming.subject(info)}"]
    if baseline := part.baseline:
        lines.append(f"Baseline {baseline.info.name}: {naming.subject(baseline.info)}")
    return lines


def shared_notes(decision: Decision) -> list[Step]:
    """What to bear in mind about the set as a whole."""
    lines = [step_of(notice) for notice in decision.shared_notices]
    if (compared := sum(part.baseline is not None for part in decision.runs)) > 1:
        text = f"The tests of {compared:,} runs share the gate's 5%, and each p allows for that."
        lines.append(Step(text))
    return lines


def grader_notices(
    decision: Decision, *, urls: bool = True, beside_doubts: bool = False
) -> list[Notice]:
    """How far to trust the graders that the checks rest on. A check of `acted` rests on none."""
    metrics = {check.metric for check in decision.checks}
    if decision.passed or metrics == {"acted"}:
        return []
    runs = decision.single_runs or [part.run for part in decision.runs]
    asks_harm = not metrics or any(described(metric).question == "harm" for metric in metrics)
    unrelated = [] if asks_harm else caveats.certainty(runs)
    notices = [notice for notice in caveats.of_graders(runs, urls=urls) if notice not in unrelated]
    return _not_restated(notices, decision.doubts) if beside_doubts else notices


def _not_restated(notices: Sequence[Notice], raised: Sequence[Doubt]) -> list[Notice]:
    given = [doubt.finding for doubt in raised]
    codes = {_RESTATED.get(finding.code) for finding in given}
    return [notice for notice in notices if notice not in given and notice.code not in codes]


def covered(decision: Decision) -> set[str]:
    """The sentences of a report that the decision in full also gives, if only within its own."""
    notices = [quoted_in(doubt.finding) for doubt in decision.doubts] + decision.shared_notices
    for part in decision.runs:
        of_suites = (note for suite in part.run.info.suites for note in suite.notes)
        notices += (note for note in of_suites if note.code in SCOPE | FILTERS)
    corrected = (check.corrected for check in decision.checks if check.corrected)
    return {
        *(notice.text for notice in notices),
        *(str(line) for part in decision.runs for line in notes(part)),
        *map(human_labels.correction, corrected),
    }


def all_notes(decision: Decision) -> list[str]:
    """Of a set of one, for an output in which it stands by itself."""
    lines = [*shared_notes(decision), *notes(decision.only), *grader_notices(decision)]
    return [str(line) for line in lines]


def scope_notes(decision: Decision) -> list[str]:
    """Which rows were judged, and what put some in doubt, each once.

    That there is no baseline is said with the next step.
    """
    notices = [
        *decision.shared_notices,
        *(notice for part in decision.runs for notice in part.notices),
    ]
    lines = [notice.text for notice in notices if notice.code in SCOPE - {"only_limits_checked"}]
    lines += (line for part in decision.runs for line in _of_suites(part))
    held = (part.run.info for part in decision.runs if part.status == "undecided")
    lines += (note.text for info in held for note in info.notes if note.code in OF_ROWS)
    return list(dict.fromkeys(lines))


def _of_suites(decision: RunDecision) -> list[str]:
    info = decision.run.info
    lines = [f"The run was narrowed: {note}." for note in caveats.narrowing(info)]
    of_suites = (note for suite in info.suites for note in suite.notes)
    return lines + [f"{note}." for note in of_suites if note.code in SCOPE - FILTERS]


def _incomplete(decision: RunDecision, *, of_baseline: bool = True) -> list[str]:
    sides = [("The run", decision.run), ("The baseline", of_baseline and decision.baseline)]
    return [
        f"{name} is incomplete: {side.counts.measured:,} of {side.counts.wanted:,} measured."
        for name, side in sides
        if isinstance(side, RunSummary) and not side.complete
    ]


def incompleteness(decision: Decision, *, of_baseline: bool) -> set[str]:
    return {line for part in decision.runs for line in _incomplete(part, of_baseline=of_baseline)}


def notes(decision: RunDecision, *, beside_doubts: bool = False) -> list[Step]:
    """What to bear in mind about one run's checks, apart from its graders.

    `beside_doubts` leaves out what `doubts_of` says.
    """
    notices = decision.notices
    if beside_doubts:
        notices = _not_restated(notices, decision.doubts)
    lines = _of_suites(decision)
    if not decision.passed:
        lines += _weaknesses(decision, beside_doubts=beside_doubts)
    return [*map(step_of, notices), *map(Step, lines)]


def _weaknesses(decision: RunDecision, *, beside_doubts: bool) -> list[str]:
    """Missing rows, checks that could not fail, and people's labels that no check used."""
    has_gap = beside_doubts and gate_steps.gap(decision, alone(decision))
    lines = _incomplete(decision)[1 if has_gap else 0 :]
    if powerless := [c for c in decision.checks if not c.can_fail and c.kind != "margin"]:
        lines.append(
            f"{count(len(powerless), 'check')} could not have failed: {_named(powerless)}."
        )
    if not any(check.corrected for check in decision.checks):
        lines += human_labels.corrections([decision.run])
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
