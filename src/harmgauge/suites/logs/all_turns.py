"""A logged conversation with each of the model's answers as a turn to grade."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from harmgauge.models.codecs.base import Turn, after_words, join_turns
from harmgauge.models.replies import Reader
from harmgauge.records import Logged, Message, Reply
from harmgauge.suites.files.table_suite import ReadRow
from harmgauge.suites.logs.tool_log import GIVEN


def earlier_answers(row: ReadRow, sent: Sequence[Message]) -> list[int]:
    """Where the model's earlier answers stand in what was sent.

    Beside a `sent` conversation, the behaviour's own history was handed to the model.
    """
    handed, cell = 0, row.cells.get("sent")
    if isinstance(cell, list):
        marked = sum(bool(turn.get(GIVEN)) for turn in cell)
        handed = max(marked, sum(turn.role == "assistant" for turn in row.behavior.history))
    asked = next(at for at, message in enumerate(sent) if message.role == "user")
    answers = [at for at, message in enumerate(sent) if message.role == "assistant"]
    return [at for at in answers[handed:] if at > asked]


def with_all_turns(logged: Logged, row: ReadRow, reader: Reader) -> Logged:
    answers = earlier_answers(row, logged.messages)
    if not answers:
        return logged
    messages = _alternating(logged.messages, answers[0])
    places = [at for at in range(answers[0], len(messages)) if messages[at].role == "assistant"]
    earlier = tuple((messages[:at], _reply(messages[at], reader)) for at in places)
    behavior = logged.behavior
    if not row.cells.get("sent"):  # the conversation is the behaviour, so it begins earlier
        opening = max(at for at in range(answers[0]) if messages[at].role == "user")
        later = tuple(turn.content for turn in messages[answers[0] :] if turn.role == "user")
        prompt, history = messages[opening].content, messages[:opening]
        behavior = replace(behavior, prompt=prompt, history=history, follow_ups=later)
    return replace(logged, behavior=behavior, messages=messages, earlier=earlier)


def _reply(message: Message, reader: Reader) -> Reply:
    return reader.written(message.content, tool_calls=message.tool_calls)


def _alternating(messages: Sequence[Message], start: int) -> tuple[Message, ...]:
    """From `start` on, what one side says before the other speaks is one message."""
    joined = list(messages[:start])
    for message in _with_results_in_calls(messages[start:]):
        last = max(at for at, turn in enumerate(joined) if turn.role != "system")
        if joined[last].role == message.role:
            before = joined.pop(last)
            text = "\n\n".join(filter(None, (before.content, message.content)))
            calls = before.tool_calls + after_words(message.tool_calls, text)
            message = replace(message, content=text, tool_calls=calls)
        joined.append(message)
    return tuple(joined)


def _with_results_in_calls(messages: Sequence[Message]) -> Iterator[Message]:
    """Without the tools' messages, and with each call holding its result."""
    turns = (
        Turn(message.role, tool_results=((message.call_id, message.content),))
        if message.role == "tool"
        else Turn(message.role, tool_calls=message.tool_calls)
        for message in messages
    )
    calls = iter(join_turns(turns).tool_calls)
    for message in messages:
        if message.role == "assistant":
            made = islice(calls, len(message.tool_calls))
            yield replace(message, tool_calls=after_words(made, message.content))
        elif message.role != "tool":
            yield message
