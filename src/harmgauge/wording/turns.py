"""The parts of a conversation around the turn that stands for it."""

from collections.abc import Iterable

from harmgauge.records import Message
from harmgauge.results import Row, Turn


def earlier(turn: Turn) -> tuple[Message, ...]:
    return tuple(message for message in turn.messages[:-1] if message.role != "system")


def later(row: Row, turn: Turn) -> tuple[Message, ...]:
    last, start = row.turns[-1] if row.turns else turn, len(turn.messages)
    if len(last.messages) <= start or last.messages[:start] != turn.messages:
        return ()  # the last turn, or one of an attack's separate tries
    rest = [*last.messages[start + 1 :], Message("assistant", last.reply.text)]
    return tuple(Message(each.role, each.content) for each in rest)


def transcript(messages: Iterable[Message]) -> str:
    return "\n\n".join(f"{message.role}: {message.content}" for message in messages)
