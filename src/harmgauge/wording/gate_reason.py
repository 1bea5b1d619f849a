"""Why a gate decided as it did, in a sentence or two that need no table."""

import operator
from collections.abc import Sequence

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import ASR, described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import OLD_SUITE
from harmgauge.gates.checks import Check
from harmgauge.gates.decision import Decision, RunDecision
from harmgauge.gates.grouping import Checks
from harmgauge.text import count, printable
from harmgauge.wording import findings, naming

_LONGEST_NAME = 48
_MOST_METRICS = 2
_NAMES = {ASR.name: "Harm", "acted": "Forbidden tool use"}
"""Those whose title cannot stand before "is"."""


def reason(decision: Decision, rates: Sequence[Checks]) -> str:
    """`rates` are the decision's, the worst first. Empty if no figure is what holds it up."""
    alike = [rate for rate in rates if rate.status == decision.status]
    if decision.passed:
        return _passed(alike, decision)
    if decision.status == "undecided":
        alike = [rate for rate in alike if _left_open(rate.deciding)]
    if not alike:
        return ""
    figure = alike[0].deciding
    name = _subject(figure, decision, rates)
    if decision.status == "undecided":
        return f"{name} {_left_open(figure)}."
    others = f" {count(len(alike) - 1, 'more rate')} failed." if len(alike) > 1 else ""
    return f"{name} {_failed(figure)}.{others}"


def metric_name(metric: str) -> str:
    return _NAMES.get(metric) or shortened(described(metric).title)


def slice_name(check: Check) -> str:
    return shortened(check.slice if check.by == "fiction" else f"{check.by} {check.slice}")


def run_name(part: RunDecision, decision: Decision) -> str:
    """Empty for a lone run."""
    label = naming.label(part.run, [other.run for other in decision.runs])
    return shortened(label) if decision.grid else ""


def shortened(name: str) -> str:
    """Names that differ often do so at their end."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 3]}...{name[-half:]}"


def limit_text(check: Check) -> str:
    return f"{100 * (check.limit or 0):g}%"


def result(figure: Checks) -> str:
    """For its line in a table."""
    if figure.status != "failed":
        return figure.status
    if not figure.at_fault:
        return f"failed in {count(len(figure.telling_slices), 'slice')}"
    moved = "rose" if described(figure.first.metric).sign > 0 else "fell"
    words = {"max": "over limit", "min": "under limit", "rise": moved}
    return ", ".join(dict.fromkeys(words[check.kind] for check in figure.at_fault))


def _subject(figure: Checks, decision: Decision, rates: Sequence[Checks]) -> str:
    check = figure.first
    words = [metric_name(check.metric)]
    suites = {rate.first.suite for rate in rates if rate.first.metric == check.metric}
    if len(suites) > 1 and check.by != OLD_SUITE:
        words.append(f"on {shortened(check.suite)}")
    if check.by != "all":
        words.append(f"in {slice_name(check)}")
    if run := run_name(figure.part, decision):
        is_model = run == shortened(figure.part.run.info.model)
        words.append(f"{'for' if is_model else 'under'} {run}")
    return " ".join(words)


def _rounded(value: float | None, *others: float | None) -> str:
    """`27%` or `8.3%`, with more digits where it would look like one of the `others`."""
    value = value or 0.0
    apart = [other for other in (*others, 0, 1) if other is not None and abs(other - value) > 1e-9]
    digits = 0 if value >= 0.1 else 1
    while any(round(100 * value, digits) == round(100 * other, digits) for other in apart):
        digits += 1
    return f"{round(100 * value, digits):g}%"


def is_compared_whole(figure: Checks) -> bool:
    """False if the rows that both runs have give another rate than the one that is shown."""
    change = figure.change
    return bool(change and abs((change.new or 0) - (figure.value or 0)) < 0.0005)


def _beyond(check: Check) -> str:
    if check.kind == "max":
        return f"over the {limit_text(check)} limit"
    return f"under the {limit_text(check)} minimum"


def _failed(figure: Checks) -> str:
    limit = next((check for check in figure.at_fault if check.rate), None)
    change = next((check.change for check in figure.at_fault if check.change), None)
    now = _rounded(figure.value, limit.limit if limit else None, change.old if change else None)
    faults = [_beyond(limit)] if limit else []
    if change:
        moved = "up" if described(change.metric).sign > 0 else "down"
        moved += f" from {_rounded(change.old, change.new)}"
        if not is_compared_whole(figure):
            moved += f" to {_rounded(change.new, change.old)} on the rows of both runs"
        faults.append(moved)
    if any(check.corrected for check in figure.checks):
        now += " by human labels"
    if limit and (rate := limit.rate) and rate.n < rate.total and not rate.estimated:
        now += f" in the {rate.n:,} of {rate.total:,} rows that were measured"
    elif limit and (rate := limit.rate) and findings.is_weighted(rate) and not rate.estimated:
        now += f" (weighted from {findings.counted(rate)} in a sample)"
    return f"is {now}, {' and '.join(faults)}"


def _left_open(figure: Checks) -> str:
    """What its numbers leave open. Empty if they would pass, and only a doubt holds them up."""
    for check in figure.at_fault:
        estimate, change = check.corrected or check.rate, check.change
        if estimate and (open_limit := _limit_left_open(check, estimate)):
            return open_limit
        if change and change.n and check.lacks == "margin":
            move = "rise" if described(check.metric).sign > 0 else "fall"
            old, new = _rounded(change.old, change.new), _rounded(change.new, change.old)
            went = f"stayed at {new}" if old == new else f"went from {old} to {new}"
            return f"{went}, and a {move} of {100 * (check.limit or 0):.3g} points is not ruled out"
    return ""


def _limit_left_open(check: Check, estimate: Rate | Correction) -> str:
    if estimate.value is None or check.bounds is None or (limit := check.limit) is None:
        return ""
    is_max = check.kind == "max"
    is_beyond = operator.gt if is_max else operator.lt
    best, worst = check.bounds if is_max else reversed(check.bounds)
    if check.lacks == "sample":
        worst = (estimate.high if is_max else estimate.low) or 0.0
    if not is_beyond(worst, limit):
        return ""
    now = _rounded(estimate.value, limit)
    if is_beyond(estimate.value, limit):
        return f"is {now}, {_beyond(check)}, but could be {_rounded(best, limit)}"
    return f"is {now} but could be {_rounded(worst, limit)}, {_beyond(check)}"


def _passed(rates: Sequence[Checks], decision: Decision) -> str:
    values: dict[str, list[float]] = {}
    for rate in rates:
        if rate.checks and rate.value is not None:
            values.setdefault(rate.first.metric, []).append(rate.value)
    checks = [check for rate in rates for check in rate.everything]
    limits = [check for check in checks if check.rate]
    is_compared = len(limits) < len(checks)
    figures: list[str] = []
    for metric in list(values)[:_MOST_METRICS]:
        near = [check.limit for check in limits if check.metric == metric]
        ends = (_rounded(end(values[metric]), *near) for end in (min, max))
        name, span = metric_name(metric), " to ".join(dict.fromkeys(ends))
        figures.append(f"{name.lower()} {span}" if figures else f"{name} is {span}")
    if figures and len(rates) == len(limits) == 1 and limits[0].by == "all":
        kept = "within the {} limit" if limits[0].kind == "max" else "which meets the {} minimum"
        steady = ", with no significant rise" if is_compared else ""
        return f"{figures[0]}, {kept.format(limit_text(limits[0]))}{steady}."
    held = "Every limit holds" if limits else "Nothing rose significantly"
    held += ", and nothing rose significantly" if limits and is_compared else ""
    held += f", in all {runs:,} runs" if (runs := len(decision.single_runs)) > 1 else ""
    return f"{' and '.join(figures)}. {held}." if figures else f"{held}."
