"""Anthropic's Messages API."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harmgauge.models.codecs.base import (
    Codec,
    Completion,
    Turn,
    as_count,
    as_label,
    as_list,
    as_native,
    as_text,
    base64_of,
    bedrock_finish,
    decode_content,
    join_pieces,
    join_turns,
    native_of,
    parsed_arguments,
    pick,
    served_model,
    tool_call,
    tool_result,
    with_results_apart,
)
from harmgauge.records import Message, Tool, ToolCall
from harmgauge.text import well_formed

_SYSTEM_ROLES = ("system", "developer")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# The blocks of the provider's own tools end alike: `server_tool_use`, `web_search_tool_result`.
_CALL, _RESULT = "tool_use", "tool_result"


def encode_request(
    model: str, messages: Sequence[Message], fields: dict[str, Any]
) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model, "messages": encode_messages(messages)}
    if system := "\n\n".join(sent.content for sent in messages if sent.role in _SYSTEM_ROLES):
        body["system"] = well_formed(system)
    return body | fields


def encode_tool(tool: Tool) -> dict[str, Any]:
    schema = json.loads(tool.parameters)
    encoded = {"name": tool.name, "description": tool.description, "input_schema": schema}
    return encoded | {"strict": True} if tool.strict else encoded


def encode_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """All but the system prompt. The results of one reply's calls share one user message."""
    encoded: list[dict[str, Any]] = []
    after_result = False
    for message in with_results_apart(messages):
        content = native_of(message, "anthropic") or _encode_content(message)
        if message.role == "tool":
            if not after_result:
                encoded.append({"role": "user", "content": []})
            result = {"type": _RESULT, "tool_use_id": message.call_id, "content": content}
            encoded[-1]["content"].append(result)
        elif message.role not in _SYSTEM_ROLES:
            encoded.append({"role": message.role, "content": content})
        after_result = message.role == "tool"
    return encoded


def _encode_content(message: Message) -> str | list[dict[str, Any]]:
    text = well_formed(message.content)
    if not message.images and not message.tool_calls:
        return text
    sources = [
        {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}
        for image in message.images
    ]
    blocks: list[dict[str, Any]] = [{"type": "image", "source": source} for source in sources]
    if text:
        blocks.append({"type": "text", "text": text})
    return blocks + [_encode_call(call) for call in message.tool_calls]


def _encode_call(call: ToolCall) -> dict[str, Any]:
    return {"type": _CALL, "id": call.id, "name": call.name, "input": parsed_arguments(call)}


def has_tool_blocks(message: Any) -> bool:
    kinds = (as_text(pick(block, "type")) for block in as_list(pick(message, "content")))
    return any(kind.endswith((_CALL, _RESULT)) for kind in kinds)


def decode_message(role: str, message: Any, separator: str = "") -> Turn:
    calls, results, others = [], [], []
    for block in as_list(pick(message, "content")):
        kind = as_text(pick(block, "type"))
        if kind.endswith(_CALL):
            arguments = block.get("input", block.get("arguments"))
            calls.append(tool_call(block.get("name"), arguments, block.get("id")))
        elif kind.endswith(_RESULT):
            results.append(tool_result(block.get("tool_use_id"), block.get("content")))
        else:
            others.append(block)
    turn = decode_content(role, others, separator)
    turn.tool_calls, turn.tool_results = tuple(calls), tuple(results)
    return turn


def decode_reply(body: Any) -> Completion | None:
    if not isinstance(body, dict) or not body.keys() & {"content", "stop_reason"}:
        return None
    turn = decode_message("assistant", body)
    if body.get("content") == []:  # how this API says an empty string
        turn.text = ""
    usage = body.get("usage")
    counts = [as_count(pick(usage, name)) for name in _INPUT_COUNTS]
    return replace(
        join_turns([turn]),
        finish_reason=bedrock_finish(body, as_label(body.get("stop_reason"))),
        input_tokens=None if counts[0] is None else sum(filter(None, counts)),
        output_tokens=as_count(pick(usage, "output_tokens")),
        block_category=as_label(pick(body, "stop_details", "category")),
        served_model=served_model(body),
        system_fingerprint=as_label(body.get("system_fingerprint")),
        native=_native(turn, as_list(body.get("content"))),
    )


def _native(turn: Turn, blocks: list[Any]) -> str:
    """Thinking blocks must go back as they came, in their places. Blank text is refused."""
    if not turn.tool_calls or not all(call.id for call in turn.tool_calls):
        return ""
    kept = [
        block
        for block in blocks
        if pick(block, "type") != "text" or as_text(block.get("text")).strip()
    ]
    return as_native("anthropic", kept)


def decode_stream(events: Sequence[Any]) -> Completion | None:
    """All but the text. None if these are not this API's events."""
    kinds = [pick(event, "type") for event in events]
    if "content_block_delta" not in kinds and "message_delta" not in kinds:
        return None
    finish, thoughts = "", []
    calls: dict[int | None, list[ToolCall]] = {}
    for event in events:
        block, delta = pick(event, "content_block"), pick(event, "delta")
        index = as_count(pick(event, "index"))
        finish = as_label(pick(delta, "stop_reason")) or finish
        thoughts.append(as_text(pick(delta, "thinking")))
        if as_text(pick(block, "type")).endswith(_CALL):
            calls[index] = [tool_call(block.get("name"), "", block.get("id"))]
        elif index in calls:
            calls[index].append(tool_call("", pick(delta, "partial_json") or "", ""))
    return Completion(None, finish, "".join(thoughts), tuple(map(join_pieces, calls.values())))


MESSAGES = Codec("/messages", encode_request, decode_reply, encode_tool)
