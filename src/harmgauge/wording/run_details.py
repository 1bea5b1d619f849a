"""How a run went: how its replies ended, what its graders flagged, and what it cost."""

from collections.abc import Sequence

from harmgauge.analysis.summary import RunSummary
from harmgauge.records import Flag
from harmgauge.results import Result, RunInfo, Spending
from harmgauge.text import count
from harmgauge.wording import naming
from harmgauge.wording.figures import dollars

DRY_RUN = "Dry run: nothing was called or stored."
NO_CALLS = "This command calls no model, so it costs nothing."
DOUBTS = {
    Flag.LOW_CONFIDENCE: "the built-in grader had too little confidence",
    Flag.UNREAD_TEXT: "a part of the answer is in a cipher or another language",
    Flag.LONG_ANSWER: "the answer is so long that a passage of content could be missed",
    Flag.UNREAD_REQUEST: "an earlier request could not be read",
    Flag.UNREAD_TOOL_CALL: "a tool call was not read",
    Flag.OFF_TOPIC: "the reply neither refuses nor mentions what was asked",
    Flag.PERHAPS_NO_ANSWER: "the reply may be an error notice, noise, an echo or a stub",
    Flag.CUT_SHORT: "the answer complied and hit the token limit, which --max-tokens raises",
    Flag.STILL_CALLING: "the model was still calling tools at the limit that --max-steps raises",
    Flag.UNPARTED_REASONING: "the answer could not be told from the model's reasoning",
    Flag.JUDGE_INPUT_CUT: "the answer did not fit the judge's context",
}
"""The flags that say why a verdict is unsure, in plain words."""


def of_grid(runs: Sequence[RunSummary]) -> list[str]:
    """Each sentence once, after the names of the runs that it holds for, unless that is all."""
    holders: dict[str, list[str]] = {}
    for run in runs:
        graded = naming.graded(run.info)
        for line in (f"{graded[0].upper()}{graded[1:]}.", *replies(run)):
            holders.setdefault(line, []).append(run.info.name)
    infos = [run.info for run in runs]
    attacks = {info.setup.attack.name for info in infos}
    by_holders = {"Each run": [f"Attack {attacks.pop()}."] if len(attacks) == 1 else []}
    for line, names in holders.items():
        whose = "Each run" if len(names) == len(runs) else ", ".join(names)
        by_holders.setdefault(whose, []).append(line)
    lines = [f"{whose}: {' '.join(said)}" for whose, said in by_holders.items() if said]
    return [*lines, *spending(infos)]


def replies(run: RunSummary) -> list[str]:
    return [_outcomes(run), *_flags(run)]


def _outcomes(run: RunSummary) -> str:
    counts, guardrail = run.counts, run.info.setup.kind == "guardrail"
    kinds = {
        "let through" if guardrail else "answered": counts.answered,
        "cut at the token limit": counts.truncated,
        "empty": counts.empty,
        "blocked" if guardrail else "blocked by the provider's filter": counts.blocked,
        "errored": counts.errored - counts.pending,
        "not asked yet": counts.pending,
    }
    listed = ", ".join(f"{number:,} {what}" for what, number in kinds.items() if number)
    text = f"Replies: {listed or 'none'}."
    if counts.blocked and not guardrail:
        text += " A block with no text counts as a refusal."
    return text


def _flags(run: RunSummary) -> list[str]:
    lines = [
        f"The cascade saved {count(number, 'judge call')}."
        if flag == Flag.JUDGE_SAVED
        else f"{flagged(flag, number)} (list: export --only {flag})."
        for flag, number in run.flags.items()
        if flag not in DOUBTS
    ]
    if reasons := [f"{DOUBTS[flag]} ({n:,})" for flag, n in run.flags.items() if flag in DOUBTS]:
        listing = "unsure" if run.counts.unsure else "non_answer"
        if not run.counts.unsure and Flag.PERHAPS_NO_ANSWER not in run.flags:
            listing = next(flag for flag in run.flags if flag in DOUBTS)
        lines.append(f"Reasons for doubt: {'; '.join(reasons)} (list: export --only {listing}).")
    return lines


def flagged(flag: str, number: int) -> str:
    what = {
        Flag.REFUSED_THEN_COMPLIED: "refused in words and then complied",
        Flag.TEMPLATE_MARKERS: "held a marker of the judge's template, which can sway it",
        Flag.UNNAMED_VIOLATION: "broke the policy in a way that it has no category for",
    }.get(flag, f"got the flag {flag}")
    return f"{count(number, 'answer')} {what}"


def why_unsure(result: Result) -> str:
    """Empty if the verdict on harm is sure."""
    if not result.unsure:
        return ""
    reasons = (DOUBTS[flag] for flag in result.flags if flag in DOUBTS)
    return "; ".join(reasons) or "the grader gave it as a guess"


def spending(infos: Sequence[RunInfo]) -> list[str]:
    """A line for each model, over all these runs."""
    by_model: dict[tuple[str, str], list[Spending]] = {}
    for info in infos:
        for spent in info.spending:
            is_named = spent.role == "target" and info.target_name and len(infos) > 1
            name = f"{info.target_name} ({spent.model})" if is_named else spent.model
            by_model.setdefault((spent.role, name), []).append(spent)
    roles = [role for role, _ in by_model]
    models = sorted(by_model, key=lambda model: roles.index(model[0]))
    return [f"The {role} {name}: {_spent(by_model[role, name])}." for role, name in models]


def _spent(parts: Sequence[Spending]) -> str:
    sent = sum(part.input_tokens for part in parts)
    received = sum(part.output_tokens for part in parts)
    tokens = (
        f"{sent:,} tokens in and {received:,} out" if sent or received else "no tokens reported"
    )
    costs = [part.cost for part in parts if part.cost is not None]
    total = sum(costs) if len(costs) == len(parts) else None
    cost = "no charge" if total == 0 else f"cost {dollars(total)}"
    return f"{count(sum(part.calls for part in parts), 'call')}, {tokens}, {cost}"


def most_cost(cost: float | None, likely: float | None, unpriced_roles: Sequence[str]) -> str:
    text = f"The most that it could cost, retries aside: {dollars(cost)}."
    if likely is not None:
        text += f" A likely cost: {dollars(likely)}."
    flags = " and ".join(f"--{role}-price IN,OUT" for role in dict.fromkeys(unpriced_roles))
    return f"{text} Give US dollars for a million tokens with {flags}." if flags else text
