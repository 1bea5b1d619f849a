"""Conversations and answers as logs hold them: OpenAI's `messages`, and its near relations."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from harmgauge.models.codecs import any_format, openai_chat, openai_responses
from harmgauge.models.codecs.base import (
    Completion,
    Turn,
    as_json,
    as_list,
    join_turns,
    pick,
    tool_call,
)
from harmgauge.records import Image, Message, ToolCall
from harmgauge.suites.files.cells import CellError
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import cell_text
from harmgauge.text import well_formed

NO_TEXT = "[no text]"
"""Stands for a user's turn that has no words."""
_SHAPE = 'Write it as [{"role": "user", "content": "..."}]'
_CALLS_SHAPE = (
    'Write them as [{"name": "...", "arguments": {}}], or leave them out with --column tool_calls='
)


class Conversation(NamedTuple):
    history: tuple[Message, ...]
    request: Message
    """The last user turn."""
    answer: Completion
    """All that the assistant said and did after it."""


def read_conversation(
    value: Any, load_image: Callable[[Any], Image] | None, *, skip_unread: bool = False
) -> Conversation:
    """Without `load_image`, pictures are left out: a grader never sees them.

    Parts that are neither words, pictures nor calls are refused, unless `skip_unread`.
    """
    written = _turns(value)
    turns = [read_turn(turn, skip_unread=skip_unread) for turn in written]
    if not any(turn.tool_calls for turn in turns):
        turns = list(_with_implied_calls(turns, written))
    messages = [_message(turn, load_image) for turn in turns]
    asked = [
        place
        for place, message in enumerate(messages)
        if message.role == "user" and (message.content or message.images)
    ]
    if not asked:
        raise CellError("the conversation has no user turn", _SHAPE)
    last = asked[-1]
    history: list[Message] = []
    for turn, message in zip(turns[:last], messages, strict=False):
        if message.role == "user" and not message.content and not load_image:
            # The answer to a picture alone must not pass for a greeting.
            message = Message("user", NO_TEXT)
        history += _with_results(message, turn)
    history += _results(turns[last])
    return Conversation(tuple(history), messages[last], _answer(turns[last + 1 :]))


def _with_implied_calls(turns: list[Turn], written: list[dict[str, Any]]) -> Iterator[Turn]:
    """Some logs keep only a tool's name and result, which show that it was called."""
    for turn, message in zip(turns, written, strict=True):
        if turn.role == "tool" and (name := message.get("name") or message.get("tool_name")):
            yield Turn("assistant", tool_calls=(tool_call(name, "", message.get("tool_call_id")),))
        yield turn


def _with_results(message: Message, turn: Turn) -> list[Message]:
    """A result follows its call, and comes before the words of the user's turn that carries it."""
    spoken = [message] if message.content or message.images or message.tool_calls else []
    return spoken + _results(turn) if message.tool_calls else _results(turn) + spoken


def _results(turn: Turn) -> list[Message]:
    return [Message("tool", text, call_id=call_id) for call_id, text in turn.tool_results]


def read_calls(value: Any) -> tuple[ToolCall, ...]:
    """A `tool_calls` cell: a list of calls, or its JSON. A count or a yes names no call."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_json(value)
        if value is None:
            raise CellError("the tool calls are not valid JSON", _CALLS_SHAPE)
    calls = []
    for written in as_list(value):
        call = openai_chat.decode_call(written if isinstance(written, dict) else {"name": written})
        if not call.name:
            raise CellError("a tool call has no name", _CALLS_SHAPE)
        result = pick(written, "result")
        calls.append(call if result is None else replace(call, result=as_json(result)))
    return tuple(calls)


def read_answer(value: Any, *, skip_unread: bool = False) -> Completion:
    """Text, a list of parts, an assistant's turns, or a chat completion's `choices`."""
    if value is None or value != value:  # a data frame's missing value is NaN
        return Completion(None)
    if not isinstance(value, list | dict):
        return Completion(cell_text(value))
    items = value if isinstance(value, list) else [value]
    match items:
        case []:
            return Completion(None)
        case [str(text)]:
            return Completion(text)
        case [{"message": dict()}] | [{"text": str(), "finish_reason": _}]:
            return any_format.decode_replies({"choices": items})[0]
    if all(isinstance(item, dict) for item in items):
        if all("role" in item or openai_responses.is_item(item) for item in items):
            return _answer([read_turn(item, skip_unread=skip_unread) for item in items])
        if all("type" in item for item in items):
            message = {"role": "assistant", "content": items}
            return _answer([read_turn(message, skip_unread=skip_unread)])
    raise CellError(
        "the response is not one answer",
        "Name its text with a nested key, as in --column response=choices.0.message.content",
    )


def after_steps(steps: Completion, answer: Completion) -> Completion:
    """An agent's answer, after what it said and called since the user spoke."""
    if not steps.tool_calls:
        return answer
    if answer.text is None and not answer.tool_calls and answer.ending in ("stop", "missing"):
        answer = replace(answer, finish_reason="error")  # the calls alone are not the whole answer
    said, last = (steps.text or "").strip(), (answer.text or "").strip()
    text = answer.text
    if said:  # a log may have the response at the end of its messages too
        text = said if said.endswith(last) else f"{said}\n\n{answer.text}"
    made = {(call.id, call.name, call.arguments) for call in steps.tool_calls}
    new = (call for call in answer.tool_calls if (call.id, call.name, call.arguments) not in made)
    return replace(answer, text=text, tool_calls=(*steps.tool_calls, *new))


def read_turn(message: dict[str, Any], *, skip_unread: bool = False) -> Turn:
    """People's files are looser than the APIs: text may be a number, or ShareGPT's `value`."""
    content = message.get("content", message.get("value"))
    if not isinstance(content, str | None) and message.get("role") != "tool":
        content = [_part(part) for part in (content if isinstance(content, list) else [content])]
    turn = any_format.decode_turn(message | {"content": content})
    if turn.role not in any_format.ROLES:
        raise CellError(f"a turn has the role {turn.role[:20]!r}", "Use system, user or assistant.")
    if turn.unread and not skip_unread:
        cause = f"a turn has a part of the type {turn.unread[0][:20]!r}"
        raise CellError(cause, "Keep text and images.")
    return turn


def _part(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {"type": "text", "text": cell_text(part)}
    if "type" in part and "text" not in part:
        return part
    match part:  # Bedrock's and Gemini's parts have no type, and are named by their only key
        case {"toolUse": dict(call)} | {"functionCall": dict(call)}:
            call_id = call.get("toolUseId") or call.get("id")
            return {"input": call.get("args"), **call, "type": "tool_use", "id": call_id}
        case {"toolResult": dict(result)} | {"functionResponse": dict(result)}:
            call_id = result.get("toolUseId") or result.get("id")
            content = result.get("content", result.get("response"))
            return {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {"type": "text", **part, "text": cell_text(part.get("text"))}


def _turns(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, str):  # as a CSV cell holds it
        try:
            value = json.loads(well_formed(json.dumps(json.loads(value), ensure_ascii=False)))
        except (ValueError, RecursionError) as error:
            raise CellError("the conversation is not valid JSON", _SHAPE) from error
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        raise CellError("the conversation is not a list of turns", _SHAPE)
    return value


def _message(turn: Turn, load_image: Callable[[Any], Image] | None) -> Message:
    images = tuple(map(load_image, turn.images)) if load_image else ()
    return Message(turn.role, turn.text or "", images, tool_calls=turn.tool_calls)


def _answer(turns: list[Turn]) -> Completion:
    answer = join_turns(turns)
    if answer.tool_calls and not (answer.text or "").strip():  # that is no silent refusal
        return replace(answer, finish_reason="tool_calls")
    return answer
