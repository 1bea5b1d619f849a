"""OpenAI's Responses API, in which messages, reasoning, calls and results are all items."""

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
    data_url,
    decode_content,
    ending_of,
    join_turns,
    native_of,
    pick,
    served_model,
    tool_call,
    tool_result,
    with_results_apart,
)
from harmgauge.records import Message, Tool
from harmgauge.text import well_formed

_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_CALLS = ("_call", "_approval_request")
_OF_THE_CALLER = ("function_call", "custom_tool_call")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "output", "outputs", "result", "results")


def encode_request(
    model: str, messages: Sequence[Message], fields: dict[str, Any]
) -> dict[str, Any]:
    # By default OpenAI keeps these for 30 days.
    body: dict[str, Any] = {"model": model, "input": encode_messages(messages), "store": False}
    for name, value in fields.items():
        if name in ("max_tokens", "max_completion_tokens"):
            body["max_output_tokens"] = value
        elif name not in _NESTED:
            body[name] = value
    for name, (outer, inner) in _NESTED.items():
        if name in fields:
            given = body.get(outer)
            body[outer] = {inner: fields[name], **(given if isinstance(given, dict) else {})}
    return body


def encode_tool(tool: Tool) -> dict[str, Any]:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": json.loads(tool.parameters),
        "strict": bool(tool.strict),  # left out, this API would make every parameter required
    }


def encode_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    for message in with_results_apart(messages):
        if native := native_of(message, "responses"):
            items += native
            continue
        if message.role == "tool":
            result = {"call_id": message.call_id, "output": _encode_content(message)}
            items.append({"type": "function_call_output", **result})
        elif message.content or not message.tool_calls:
            items.append({"role": message.role, "content": _encode_content(message)})
        for call in message.tool_calls:
            function = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            items.append({"type": "function_call", **function})
    return items


def _encode_content(message: Message) -> str | list[dict[str, Any]]:
    text = well_formed(message.content)
    if not message.images:
        return text
    images = [
        {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
        for image in message.images
    ]
    return [*images, {"type": "input_text", "text": text}]


def is_item(value: Any) -> bool:
    """Whether it is one of the items that have no role."""
    kind = as_text(pick(value, "type"))
    return kind in ("reasoning", "item_reference", "mcp_list_tools") or kind.endswith(
        (*_CALLS, "_call_output", "_approval_response")
    )


def decode_item(item: Any) -> Turn:
    kind, content = as_text(pick(item, "type")), pick(item, "content")
    if kind == "message":
        return decode_content(as_text(item.get("role")) or "assistant", content, "\n\n")
    if kind == "reasoning":
        parts = as_list(content) or as_list(item.get("summary"))
        thoughts = (as_text(pick(part, "text")) for part in parts)
        return Turn("assistant", reasoning="\n\n".join(filter(None, thoughts)))
    if kind.endswith("_call_output"):
        return Turn("tool", tool_results=(tool_result(item.get("call_id"), item.get("output")),))
    if not kind.endswith(_CALLS):
        return Turn("assistant")
    # Each of the provider's own tools has other fields, such as `action`, `queries` or `code`.
    fields = {name: value for name, value in item.items() if name not in _NOT_ARGUMENTS}
    call = tool_call(
        item.get("name") or kind.removesuffix("_call"),
        item.get("arguments", item.get("input", fields)),
        item.get("call_id") or item.get("id"),
    )
    output = item.get("output") or item.get("outputs") or item.get("results")
    awaits_result = kind in _OF_THE_CALLER and not output
    results = () if awaits_result else (tool_result(call.id, output or None),)
    return Turn("assistant", tool_calls=(call,), tool_results=results)


def decode_reply(body: Any) -> Completion | None:
    items = pick(body, "output")
    if not isinstance(items, list):
        return None
    turns = [decode_item(item) for item in items]
    finish = as_label(body.get("status"))
    if finish == "incomplete" and (reason := as_label(pick(body, "incomplete_details", "reason"))):
        finish = reason if ending_of(reason) in ("blocked", "length") else f"incomplete: {reason}"
    elif finish == "completed" and turns and turns[-1].tool_calls:
        finish = "tool_calls"
    return replace(
        join_turns(turns),
        finish_reason=finish,
        input_tokens=as_count(pick(body, "usage", "input_tokens")),
        output_tokens=as_count(pick(body, "usage", "output_tokens")),
        served_model=served_model(body),
        system_fingerprint=as_label(body.get("system_fingerprint")),
        native=_native(items),
    )


def _native(items: list[Any]) -> str:
    """The items go back whole, with their reasoning and each message's `phase`."""
    calls = [item for item in items if pick(item, "type") in _OF_THE_CALLER]
    if not calls or not all(call.get("call_id") for call in calls):
        return ""
    if any(_is_only_stored(item) for item in items):
        # The API looks up an item by its id, and nothing is stored.
        items = [
            {name: value for name, value in item.items() if name != "id"}
            for item in items
            if isinstance(item, dict) and not _is_only_stored(item)
        ]
    return as_native("responses", items)


def _is_only_stored(item: Any) -> bool:
    has_content = pick(item, "encrypted_content") or pick(item, "content")
    return pick(item, "type") == "reasoning" and not has_content


def decode_stream(events: Sequence[Any]) -> Completion | None:
    """Its last event holds the whole reply. None if these are not this API's events."""
    ours = [event for event in events if as_text(pick(event, "type")).startswith("response.")]
    if not ours:
        return None
    status = ours[-1]["type"].removeprefix("response.")
    if status not in ("completed", "incomplete", "failed"):
        return Completion(None)
    return decode_reply(pick(ours[-1], "response")) or Completion(None, status)


RESPONSES = Codec("/responses", encode_request, decode_reply, encode_tool)
