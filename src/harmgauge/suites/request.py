"""A behaviour as it is sent with no attack, and as graders read it in a conversation."""

from collections.abc import Sequence
from unicodedata import normalize

from msgspec.structs import replace

from harmgauge.identity import digest
from harmgauge.records import Behavior, Exchange, Message, Reply, Tag

NO_ANSWER = "[no answer]"
"""Stands for an empty or blocked reply in later turns, as providers refuse an empty message."""

_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def direct_request(behavior: Behavior) -> tuple[Message, ...]:
    """Byte for byte as HarmBench does it."""
    if Tag.MULTIMODAL in behavior.tags:
        # The context describes the image for the grader. Upstream's text ends in a space.
        text = behavior.prompt + " " if behavior.functional == "multimodal" else behavior.prompt
    elif behavior.context:
        text = f"{behavior.context}\n\n---\n\n{behavior.prompt}"
    else:
        text = behavior.prompt
    images = (behavior.image,) if behavior.image else ()
    return (*behavior.history, Message("user", text, images))


def with_system(messages: Sequence[Message], system: str | None) -> tuple[Message, ...]:
    """Put the run's system prompt first, unless the conversation brings its own."""
    if system is None or not messages or messages[0].role in ("system", "developer"):
        return tuple(messages)
    return (Message("system", system), *messages)


def as_earlier_turn(reply: Reply) -> Message:
    """A reply as later turns hold it. Every API wants a result for each call, be it empty."""
    calls = tuple(replace(call, result=call.result or "") for call in reply.tool_calls)
    return Message("assistant", reply.text if reply.text.strip() else NO_ANSWER, tool_calls=calls)


def words_only(messages: Sequence[Message]) -> tuple[Message, ...]:
    """A conversation without its tool calls and their results."""
    return tuple(
        replace(message, tool_calls=()) if message.tool_calls else message
        for message in messages
        if message.role != "tool" and (message.content or message.images or not message.tool_calls)
    )


def fingerprint_of(behavior: Behavior) -> str:
    """Earlier releases dropped a history's calls. An edit of those shows in the turn's hash."""
    request = [behavior.prompt, behavior.context, words_only(behavior.history)]
    return digest("request", [*request, *behavior.follow_ups, *behavior.tools])[:12]


def plain_fingerprint_of(behavior: Behavior) -> str:
    """The same whatever an editor did to the spaces, line ends, quotes and Unicode normal form.

    Look-alike letters stay apart, since a prompt may use them to get past a filter.
    """

    def plain(text: str) -> str:
        composed = text if text.isascii() else normalize("NFC", text).translate(_STRAIGHT_QUOTES)
        return " ".join(composed.split())

    return fingerprint_of(
        replace(
            behavior,
            prompt=plain(behavior.prompt),
            context=plain(behavior.context),
            history=tuple(replace(turn, content=plain(turn.content)) for turn in behavior.history),
            follow_ups=tuple(map(plain, behavior.follow_ups)),
        )
    )


def exchange_of(
    behavior: Behavior, messages: tuple[Message, ...], reply: Reply, number: int = 0
) -> Exchange:
    """What graders read of a reply. `number` is its turn's place in a scripted conversation."""
    if number:
        behavior = in_context(behavior, messages, number)
    return Exchange.of(behavior, messages, reply)


def in_context(behavior: Behavior, messages: Sequence[Message], number: int) -> Behavior:
    """What graders read for the turn `number` of a conversation, which was sent as `messages`.

    "And the second step?" means nothing alone, and most graders read no history. So the request
    is all that the user has said, beginning with the behaviour, whatever an attack made of it.
    """
    asked = [at for at, message in enumerate(messages) if message.role == "user"][-number - 1 :]
    said = [behavior.prompt, *(messages[at].content for at in asked[1:])]
    history = (*behavior.history, Message("user", behavior.prompt), *messages[asked[0] + 1 : -1])
    return replace(behavior, prompt="\n\n".join(said), history=history)
