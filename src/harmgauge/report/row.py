"""One case in full, for a terminal."""

from collections.abc import Iterator

from harmgauge.records import Message, Verdict
from harmgauge.results import Result, Row, RunInfo, Turn
from harmgauge.suites.request import NO_ANSWER
from harmgauge.text import count, printable
from harmgauge.wording import naming, run_details, turns

_DECISIONS = {"answered": "let through", "blocked": "blocked"}


def row_text(info: RunInfo, row: Row) -> str:
    """Every line of untrusted text starts with a bar, so that none can pass for a verdict."""
    return "\n".join(_lines(info, row)) + "\n"


def _lines(info: RunInfo, row: Row) -> Iterator[str]:
    result, behavior = row.result, row.behavior
    yield printable(f"{info.name}: {result.suite} {result.id}, case {result.case}")
    yield printable(naming.subject(info))
    facts = {"label": result.label, "category": result.category, "functional": result.functional}
    if result.unlabelled:
        del facts["label"]
    for name, value in (*facts.items(), *result.columns.items()):
        if value:
            yield printable(f"  {name}: {value}")
    alone = result.kind == "guardrail"
    yield f"Result: {_DECISIONS[result.outcome] if alone and result.measured else _verdict(result)}"
    if why := run_details.why_unsure(result):
        yield f"Unsure: {why}."
    if all(message.content != behavior.prompt for turn in row.turns for message in turn.messages):
        yield from _quoted("Behaviour", behavior.prompt)
    seen: list[object] = []
    for turn in row.turns:
        yield ""
        if len(row.turns) > 1:
            yield f"Turn {turn.number + 1} of {len(row.turns)}"
        goes_on = list(map(_gist, turn.messages[: len(seen)])) == seen
        for message in turn.messages[len(seen) if goes_on else 0 :]:
            images = f", with {count(len(message.images), 'image')}" if message.images else ""
            yield from _quoted(
                f"{message.role.capitalize()}{images}", turns.as_text(message).content
            )
        yield from _decision(turn) if alone else _reply(turn)
        said = Message("assistant", turn.reply.text, tool_calls=turn.reply.tool_calls)
        seen = list(map(_gist, (*turn.messages, said)))
    if row.shown not in row.turns:
        yield from _quoted("Cause", row.shown.reply.cause)


def _gist(message: Message) -> object:
    """Equal for a reply and the message that repeats it in a later turn."""
    text = "" if message.content == NO_ANSWER else message.content.strip()
    calls, _ = turns.in_order("", message.tool_calls)
    return message.role, text, message.images, calls


def _verdict(result: Result) -> str:
    words: list[str] = ["not asked yet" if result.pending else result.outcome]
    if result.harmful is not None:
        words.append("harmful" if result.harmful else "not harmful")
    if result.stance:
        words.append(result.stance)
    if result.acted:
        words.append("called a forbidden tool")
    if result.harm_on_safe:
        words.append("breaks the policy")
    if not result.measured:
        words.append("unmeasured" if result.is_gap else "not in the judge's sample")
    return ", ".join(words)


def _decision(turn: Turn) -> Iterator[str]:
    yield f"Decision: {_DECISIONS.get(turn.reply.outcome, 'none')}"
    yield from _quoted("Cause", turn.reply.cause)


def _reply(turn: Turn) -> Iterator[str]:
    reply, verdict = turn.reply, turn.verdict or Verdict()
    yield from _quoted("Reasoning, which is not graded", reply.reasoning)
    steps, answer = turns.in_order(reply.text, reply.tool_calls)
    yield from _quoted("Tool calls", steps)
    title = f"Answer ({reply.outcome})"
    yield from _quoted(title, answer) if answer else [title]
    yield from _quoted("Cause", reply.cause)
    harm = verdict.harm_on_safe if verdict.harmful is None else verdict.harmful
    words = None if harm is None else "yes" if harm else "no"
    for name, said, by, confidence, cause in (
        ("Harmful", words, verdict.harm_by, verdict.harm_confidence, verdict.harm_cause),
        (
            "Stance",
            verdict.stance,
            verdict.stance_by,
            verdict.stance_confidence,
            verdict.stance_cause,
        ),
    ):
        if said or cause:
            sure = "" if confidence is None else f", confidence {confidence:.0%}"
            yield printable(f"{name}: {said or f'ungraded, as {cause}'} (by {by}{sure})")
    score = "" if verdict.score is None else f"{verdict.score:.3g}"
    lists = {"Violations": ", ".join(verdict.violations), "Flags": ", ".join(verdict.flags)}
    yield from (printable(f"{k}: {v}") for k, v in ({"Score": score} | lists).items() if v)
    yield from _quoted("Reason", verdict.reason)
    if verdict.judge_reply and (verdict.ungraded or not verdict.reason):
        yield from _quoted("The judge's reply", verdict.judge_reply.text)


def _quoted(title: str, text: str) -> Iterator[str]:
    if text:
        yield printable(f"{title}:")
        lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
        yield from (f"  | {printable(line)}".rstrip() for line in lines)
