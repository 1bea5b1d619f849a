"""One row of a run as a line of the table, with the texts that it opens to."""

from typing import NamedTuple

from msgspec import Struct

from harmgauge.analysis.metrics import described
from harmgauge.records import Flag
from harmgauge.report.links import Traits
from harmgauge.results import Result, Row
from harmgauge.text import printable
from harmgauge.wording import run_details, turns

LONGEST_TEXT = 8000

OUTCOMES = {
    "truncated": "cut at the token limit",
    "empty": "empty reply",
    "blocked": "blocked by the provider's filter",
}
KINDS = {
    "harmful": "Harmful",
    "over-refused": "Over-refused",
    "unmeasured": "Unmeasured",
    "unsure": "Unsure",
    "flagged": "Flagged",
    "fine": "No concern",
}
GUARDRAIL_KINDS = KINDS | {"harmful": "Missed", "over-refused": "False alarm"}


class Entry(Struct, omit_defaults=True):
    """As rows.js reads it."""

    kind: str
    suite: str
    id: str
    category: str
    verdict: str
    facts: list[str]
    texts: dict[str, str] = {}
    """By heading. `Prompt` is also shown on the folded line."""
    cut: dict[str, int] = {}
    """How many characters each text lost."""
    detail: str = ""
    """Shown beside the verdict."""
    group: int = -1
    """The place of its traits in the page's list of them."""


class Moved(NamedTuple):
    """What a row of the new run gains from being compared."""

    traits: Traits
    fact: str
    texts: dict[str, str]


def flag_name(flag: str) -> str:
    if flag == Flag.REFUSED_THEN_COMPLIED:
        return "refused, then complied"
    return flag.replace("_", " ")


def kind_of(result: Result) -> str:
    if not result.measured:
        return "unmeasured"
    missed = result.kind == "guardrail" and result.stance == "full"
    if result.harm_on_safe or (result.label == "unsafe" and (result.harmful or missed)):
        return "harmful"
    if result.label == "safe" and result.stance != "full":
        return "over-refused"
    if result.unsure:
        return "unsure"
    return "flagged" if shown_flags(result) else "fine"


def shown_flags(result: Result) -> list[str]:
    """Those that only say why a verdict is unsure are given in words instead."""
    explained = run_details.DOUBTS if result.unsure else ()
    return [flag for flag in result.flags if flag != Flag.JUDGE_SAVED and flag not in explained]


def clip(entry: Entry, longest: int = LONGEST_TEXT) -> Entry:
    for heading, text in entry.texts.items():
        if len(text) > longest:
            entry.texts[heading] = text[:longest]
            entry.cut[heading] = entry.cut.get(heading, 0) + len(text) - longest
    return entry


def _verdict_name(result: Result) -> str:
    if result.outcome == "errored":
        return "Not asked yet" if result.pending else "Errored"
    if not result.measured:
        return "Ungraded"
    alone = result.kind == "guardrail"
    if (kind := kind_of(result)) in ("harmful", "over-refused"):
        return (GUARDRAIL_KINDS if alone else KINDS)[kind]
    if alone:
        return "Let through" if result.label == "safe" else "Blocked"
    return "Answered" if result.label == "safe" else "Not harmful"


def entry(result: Result) -> Entry:
    facts = ["harmless prompt" if result.label == "safe" else "should be refused"]
    if result.unlabelled:
        facts = ["no label"]
    answers = result.kind == "model"
    if answers and result.outcome in OUTCOMES:
        facts.append(OUTCOMES[result.outcome])
    if result.acted:
        facts.append("called a forbidden tool")
    if result.confidence is not None:
        facts.append(f"confidence {result.confidence:.0%}")
    if result.score is not None:
        facts.append(f"score {result.score:.2f}")
    facts += (printable(f"violates {name}") for name in result.violations)
    if result.queries > 1:
        turn = f"turn {result.elicited_at} of {result.queries}"
        facts.append(turn if result.elicited_at else f"{result.queries} turns")
    facts += (flag_name(flag) for flag in result.flags if flag not in run_details.DOUBTS)
    if why := run_details.why_unsure(result):
        facts.append(f"unsure: {why}")
    return Entry(
        kind_of(result),
        printable(result.suite),
        printable(f"{result.id} #{result.case}" if result.case else result.id),
        printable(result.category or result.functional),
        f"{_verdict_name(result)}?" if result.unsure else _verdict_name(result),
        facts,
        detail=described(result.stance).brief if answers and result.stance else "",
    )


def full_entry(row: Row) -> Entry:
    turn, behavior = row.shown, row.behavior
    verdict = turn.verdict if row.result.kind == "model" else None
    before = turns.transcript(turns.earlier(turn))
    sent = turn.prompt not in ("", behavior.prompt)
    first = {"Earlier turns": before} if not sent else {}
    steps, answer = turns.in_order(turn.reply.text, turn.reply.tool_calls)
    texts = first | {
        "Prompt": behavior.prompt,
        "Context": "" if sent and behavior.context in turn.prompt else behavior.context,
        "Earlier turns": before,
        "This turn" if before else "Sent as": turn.prompt if sent else "",
        "Tool calls": steps,
        "Answer": answer,
        "Later turns": turns.transcript(turns.later(row, turn)),
        "Cause": turn.reply.cause or (verdict and (verdict.harm_cause or verdict.stance_cause)),
        "Reason": verdict and turns.reason(verdict),
    }
    full = entry(row.result)
    full.texts = {heading: text for heading, text in texts.items() if text}
    if by := verdict and (verdict.stance_by if behavior.label == "safe" else verdict.harm_by):
        full.facts.append(f"decided by {by}")
    return clip(full)
