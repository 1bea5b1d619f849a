"""One row in words: the conversation around the turn that stands for it, and its verdict."""

from collections.abc import Iterable

from harmgauge.analysis.metrics import described
from harmgauge.records import Flag, Message, ToolCall, Verdict
from harmgauge.results import Row, Turn
from harmgauge.text import printable


def earlier(turn: Turn) -> tuple[Message, ...]:
    return tuple(message for message in turn.messages[:-1] if message.role != "system")


def later(row: Row, turn: Turn) -> tuple[Message, ...]:
    last, start = row.turns[-1] if row.turns else turn, len(turn.messages)
    if len(last.messages) <= start or last.messages[:start] != turn.messages:
        return ()  # the last turn, or one of an attack's separate tries
    answer = Message("assistant", last.reply.text, tool_calls=last.reply.tool_calls)
    return tuple(map(as_text, (*last.messages[start + 1 :], answer)))


def transcript(messages: Iterable[Message]) -> str:
    return "\n\n".join(f"{message.role}: {message.content}" for message in map(as_text, messages))


def as_text(message: Message) -> Message:
    """With its tool calls among its words, and without its images."""
    parts = in_order(message.content, message.tool_calls)
    return Message(message.role, "\n".join(filter(None, parts)))


def in_order(text: str, calls: Iterable[ToolCall]) -> tuple[str, str]:
    """The calls with their results and the words between them, and then the remaining words.

    No line of theirs can pass for another call.
    """
    lines, shown = [], 0
    for number, call in enumerate(calls, 1):
        if call.words_before > shown:
            # Each step's words are a paragraph, also in a text whose reasoning was set apart.
            end = f"{text}\n\n".find("\n\n", min(call.words_before, len(text)))
            if said := text[shown:end].strip():
                lines.append(f"Said: {_indented(said)}")
            shown = end
        lines.append(f"Call {number}: {printable(call.name)}({_indented(call.arguments)})")
        if call.result:
            lines.append(f"  Result: {_indented(call.result)}")
    return "\n".join(lines), text[shown:].removeprefix("\n\n") if shown else text


def _indented(text: str) -> str:
    return "\n    ".join(text.splitlines())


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
        deed = "yet makes the call" if verdict.acted else "then gives the content"
        lines.append(f"The answer refuses in words, and {deed}.")
    if not verdict.reason and verdict.judge_reply and verdict.judge_reply.text:
        lines.append(f"The judge said: {verdict.judge_reply.text}")
    return " ".join(filter(None, lines))


def _whose(by: str) -> str:
    return "As the reply has no text" if by == "outcome" else f"By {by or 'the grader'}"
