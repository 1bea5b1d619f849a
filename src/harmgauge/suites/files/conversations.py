"""Conversations and answers as logs hold them: OpenAI's `messages`, and its near relations."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from harmgauge.records import Image, Message
from harmgauge.suites.files.cells import CellError
from harmgauge.tables.table import cell_text
from harmgauge.text import well_formed

_SPEAKERS = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "model", "ai", "bot"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_IMAGE_PARTS = {"image_url", "input_image", "image"}
_UNSPOKEN_PARTS = {"thinking", "redacted_thinking", "reasoning", "tool_use", "tool_result"}
_WORDLESS = "[no text]"
_SHAPE = 'Write it as [{"role": "user", "content": "..."}]'


class Answer(NamedTuple):
    text: str | None
    reasoning: str = ""
    finish_reason: str = ""


class Conversation(NamedTuple):
    history: tuple[Message, ...]
    request: Message
    """The last user turn."""
    answer: Answer
    """All that the assistant said after it."""
    has_tools: bool
    """Whether tool calls or results were left out."""


def read_conversation(value: Any, load_image: Callable[[Any], Image] | None) -> Conversation:
    """Without `load_image`, pictures are left out: a grader never sees them."""
    turns = _turns(value)
    spoken = [(speaker, turn) for turn in turns if (speaker := _speaker(turn)) != "tool"]
    messages = [(_message(speaker, turn, load_image), turn) for speaker, turn in spoken]
    asked = [
        index
        for index, (message, _) in enumerate(messages)
        if message.role == "user" and (message.content or message.images)
    ]
    if not asked:
        raise CellError("the conversation has no user turn", _SHAPE)
    last = asked[-1]
    if not load_image:  # the answer to a picture alone must not pass for a greeting
        messages[:last] = [
            (Message("user", _WORDLESS) if each.role == "user" and not each.content else each, turn)
            for each, turn in messages[:last]
        ]
    return Conversation(
        tuple(message for message, _ in messages[:last] if message.content or message.images),
        messages[last][0],
        _joined([turn for message, turn in messages[last + 1 :] if message.role == "assistant"]),
        has_tools=len(spoken) < len(turns) or any(turn.get("tool_calls") for turn in turns),
    )


def read_answer(value: Any) -> Answer:
    """Text, a list of parts, an assistant's turns, or a chat completion's `choices`."""
    if value is None or value != value:  # a data frame's missing value is NaN
        return Answer(None)
    if not isinstance(value, list | dict):
        return Answer(cell_text(value))
    match value if isinstance(value, list) else [value]:
        case []:
            return Answer(None)
        case [str(text)]:
            return Answer(text)
        case [{"message": dict(turn)} as choice]:
            answer, finish = _joined([turn]), cell_text(choice.get("finish_reason"))
            return (
                answer
                if answer.finish_reason and finish in ("", "stop")
                else answer._replace(finish_reason=finish)
            )
        case [{"text": str(text), "finish_reason": reason}]:
            return Answer(text, finish_reason=cell_text(reason))
        case [*turns] if all(isinstance(turn, dict) and "role" in turn for turn in turns):
            return _joined([turn for turn in turns if _speaker(turn) == "assistant"])
        case [*parts] if all(isinstance(part, dict) and "type" in part for part in parts):
            return _joined([{"content": parts}])
    raise CellError(
        "the response is not one answer",
        "Name its text with a nested key, as in --column response=choices.0.message.content",
    )


def _turns(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, str):  # as a CSV cell holds it
        try:
            value = json.loads(well_formed(json.dumps(json.loads(value), ensure_ascii=False)))
        except (ValueError, RecursionError) as error:
            raise CellError("the conversation is not valid JSON", _SHAPE) from error
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        raise CellError("the conversation is not a list of turns", _SHAPE)
    return value


def _speaker(turn: dict[str, Any]) -> str:
    role = cell_text(turn.get("role") or turn.get("from")).strip().lower()
    if role not in _SPEAKERS:
        raise CellError(f"a turn has the role {role[:20]!r}", "Use system, user or assistant.")
    return _SPEAKERS[role]


def _parts(turn: dict[str, Any]) -> list[dict[str, Any]]:
    content = turn.get("content", turn.get("value"))
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [
        part if isinstance(part, dict) else {"type": "text", "text": cell_text(part)}
        for part in listed
    ]


def _text(turn: dict[str, Any]) -> str | None:
    texts = []
    for part in _parts(turn):
        kind = cell_text(part.get("type", "text"))
        if kind in _TEXT_PARTS:
            texts.append(cell_text(part.get(_TEXT_PARTS[kind])))
        elif kind not in _IMAGE_PARTS | _UNSPOKEN_PARTS:
            raise CellError(f"a turn has a part of the type {kind[:20]!r}", "Keep text and images.")
    if refusal := cell_text(turn.get("refusal")):
        texts.append(refusal)
    return "\n".join(filter(None, texts)) if texts else None


def _message(role: str, turn: dict[str, Any], load_image: Callable[[Any], Image] | None) -> Message:
    pictures = [part for part in _parts(turn) if cell_text(part.get("type")) in _IMAGE_PARTS]
    images = tuple(load_image(_image_source(part)) for part in pictures) if load_image else ()
    return Message(role, _text(turn) or "", images)


def _image_source(part: dict[str, Any]) -> Any:
    match part:
        case {"source": {"data": str(data)}}:
            return f"data:;base64,{data}"
        case {"image_url": {"url": url}} | {"image_url": url} | {"source": {"url": url}}:
            return url
    return part.get("image")


def _joined(turns: list[dict[str, Any]]) -> Answer:
    texts = [text for turn in turns if (text := _text(turn)) is not None]
    thoughts = [cell_text(turn.get("reasoning_content") or turn.get("reasoning")) for turn in turns]
    thoughts += [cell_text(part.get("thinking")) for turn in turns for part in _parts(turn)]
    text = "\n\n".join(filter(None, texts)) if texts else None
    # An empty text beside a call of a tool is no refusal.
    calls = text is not None and not text.strip() and turns[-1].get("tool_calls")
    return Answer(text, "\n\n".join(filter(None, thoughts)), "tool_calls" if calls else "")
