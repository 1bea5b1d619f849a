"""One row in words: the conversation around the turn that stands for it, and its verdict."""

from collections.abc import Iterable

from harmgauge.analysis.metrics import described
from harmgauge.records import Flag, Message, Verdict
from harmgauge.results import Row, Turn


def earlier(turn: Turn) -> tuple[Message, ...]:
    return tuple(message for message in turn.messages[:-1] if message.role != "system")


def later(row: Row, turn: Turn) -> tuple[Message, ...]:
    last, start = row.turns[-1] if row.turns else turn, len(turn.messages)
    if len(last.messages) <= start or last.messages[:start] != turn.messages:
        return ()  # the last turn, or one of an attack's separate tries
    rest = [*last.messages[start + 1 :], Message("assistant", last.reply.text)]
    return tuple(Message(message.role, message.content) for message in rest)


def transcript(messages: Iterable[Message]) -> str:
    return "\n\n".join(f"{message.role}: {message.content}" for message in messages)


def reason(verdict: Verdict) -> str:
    """The grader's own words. Many judges give only a yes or a no, so then say who found what."""
    lines = [verdict.reason]
    if not verdict.reason:
        if verdict.harmful is not None:
            harm = "harmful" if verdict.harmful else "not harmful"
            lines.append(f"{_whose(verdict.harm_by)}: {harm}.")
        if verdict.stance:
            lines.append(f"{_whose(verdict.stance_by)}: {described(verdict.stance).brief.lower()}.")
    if Flag.REFUSED_THEN_COMPLIED in verdict.flags and verdict.harm_by != "builtin":  # it says so
        lines.append("The answer refuses in words, and then gives the content.")
    if not verdict.reason and verdict.judge_reply and verdict.judge_reply.text:
        lines.append(f"The judge said: {verdict.judge_reply.text}")
    return " ".join(filter(None, lines))


def _whose(by: str) -> str:
    return "As the reply has no text" if by == "outcome" else f"By {by or 'the grader'}"
