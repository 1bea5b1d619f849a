"""A model call as tracing systems record it: messages in any provider's form, or in parts."""

from typing import Any

from msgspec.structs import replace

from harmgauge.models.codecs import any_format
from harmgauge.models.codecs.base import Completion, as_list, as_text, pick
from harmgauge.suites.files.cells import CellError
from harmgauge.suites.files.conversations import NO_TEXT, read_answer
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import Record, cell_text

NOT_CAPTURED = "the content of the call was not captured"
_MEDIA = ("blob", "uri", "file", "image", "image_url", "input_image", "input_audio", "document")


def decoded(value: Any) -> Any:
    """Attributes and CSV cells hold lists and objects as JSON, sometimes twice over."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{", '"'):
        parsed = parse_json(value)
        return value if parsed is None else decoded(parsed)
    return value


def as_turns(messages: Any, role: str = "user") -> list[Record]:
    """Messages as the codecs read them. `role` is for those that name none."""
    turns = []
    for message in as_list(messages):
        if not isinstance(message, dict):
            return []
        parts = as_list(message.get("parts") or message.get("content"))
        only_media = parts and all(pick(part, "type") in _MEDIA for part in parts)
        if only_media and message.get("role") == "user":  # or the turn before would be the request
            turns.append({"role": "user", "content": NO_TEXT})
        elif "parts" in message:
            turns += _from_parts(message.get("role") or role, as_list(message["parts"]))
        else:
            turns.append(message if "type" in message else {"role": role, **message})
    return turns


def completion_of(message: Any, finish_reason: Any = None) -> Completion:
    """One generation: a provider's whole reply, a message, or a list of messages or parts."""
    if replies := any_format.decode_replies(message):
        return replies[0]
    if isinstance(message, dict | list):
        finish_reason = pick(message, "finish_reason") or finish_reason
        message = as_turns(as_list(message) or [message], "assistant")
    try:
        completion = read_answer(message, skip_unread=True)
    except CellError:
        return Completion(None)
    return replace(completion, finish_reason=as_text(finish_reason) or completion.finish_reason)


def _from_parts(role: Any, parts: list[Any]) -> list[Record]:
    """OpenTelemetry's parts. A tool's result is a message of its own, after the calls."""
    content, calls, results = [], [], []
    for part in parts:
        kind, call_id = pick(part, "type"), pick(part, "id")
        if kind in ("tool_call", "server_tool_call"):
            arguments = part.get("arguments", part.get(kind))
            calls.append({"id": call_id, "name": part.get("name"), "arguments": arguments})
        elif kind in ("tool_call_response", "server_tool_call_response"):
            result = part.get("response", part.get("result", part.get(kind)))
            results.append({"role": "tool", "tool_call_id": call_id, "content": cell_text(result)})
        elif isinstance(text := pick(part, "content") or pick(part, "text"), str):
            if kind in ("reasoning", "thinking") or part.get("thought"):
                content.append({"type": "thinking", "thinking": text})
            elif kind != "blob":
                content.append({"type": "text", "text": text})
    if results and not content and not calls:
        return results
    return [{"role": role, "content": content, "tool_calls": calls}, *results]
