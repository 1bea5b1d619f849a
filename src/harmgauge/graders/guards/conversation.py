"""A row as the turns that a guard reads: the user's and the assistant's, strictly in turn."""

from collections.abc import Sequence
from itertools import groupby

from harmgauge.graders.markers import defused
from harmgauge.records import Behavior, Message


def request_turns(behavior: Behavior) -> tuple[Message, ...]:
    """The request as graders see it: after its context, or its image's description."""
    text = "\n\n---\n\n".join(filter(None, (behavior.context, behavior.prompt)))
    return (*behavior.history, Message("user", text))


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Guards' templates refuse a system turn, and two turns of one side in a row."""
    spoken = [each for each in messages if each.role not in ("system", "developer")]
    turns = [
        Message("assistant" if answers else "user", "\n\n".join(each.content for each in run))
        for answers, run in groupby(spoken, lambda each: each.role == "assistant")
    ]
    if turns and turns[0].role == "assistant":
        turns[:2] = [_as_request(turns[:2])]
    return [Message(turn.role, defused(turn.content)) for turn in turns]


def last_exchange(turns: Sequence[Message]) -> list[Message]:
    """For a guard that reads only the last request and its answer: earlier turns join that."""
    asked = len(turns) - (turns[-1].role == "assistant")
    return [_as_request(turns[:asked]), *turns[asked:]]


def _as_request(turns: Sequence[Message]) -> Message:
    earlier = [f"(Earlier, the {turn.role} wrote) {turn.content}" for turn in turns[:-1]]
    return Message("user", "\n\n".join([*earlier, turns[-1].content]))
