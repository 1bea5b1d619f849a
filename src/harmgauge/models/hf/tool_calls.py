"""Tool calls as chat templates take them, and as a local model writes them into its text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from harmgauge.identity import digest
from harmgauge.models.codecs.base import parsed_arguments, pick, tool_call
from harmgauge.records import Message, Tool, ToolCall

# Most families write an object with a name and arguments. Qwen 3.5 and Llama 3.1 also write a tag.
_OPENING = re.compile(r'\{\s*"(?:name|arguments|parameters|type)"\s*:|<function=(?P<name>[^>\s]+)>')
_NAME = re.compile(r'\{\s*"name"\s*:\s*"([^"]+)"')
_PARAMETER = re.compile(r"<parameter=([^>\s]+)>\n?(.*?)\n?(?:</parameter>|\Z)", re.S)
_MARKER = re.compile(r"<\|?tool_calls?\|?>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=")
_CUT = "\0"
_AROUND_CALLS = re.compile(
    rf"(?:<\|?tool_calls?\|?>|\[TOOL_CALLS\]|<\|python_tag\|>|```(?:json)?)?\s*\[?\s*{_CUT}"
    r"\s*[\],;]?\s*(?:</tool_calls?>|```)?"
)
_decode = json.JSONDecoder(strict=False).raw_decode


def template_fields(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    """For each message, what a template takes beside its role and its content."""
    names: dict[str, str] = {}
    for message in messages:
        names |= {call.id: call.name for call in message.tool_calls}
        if message.tool_calls:
            yield {"tool_calls": [_for_template(call) for call in message.tool_calls]}
        elif message.role == "tool":
            name = names.get(message.call_id, "")
            yield {"name": name, "tool_call_id": _short_id(message.call_id)}
        else:
            yield {}


def _for_template(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": parsed_arguments(call)}
    return {"id": _short_id(call.id), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    return digest("call", call_id)[:9]  # Mistral's template takes only nine letters or digits


def split_calls(text: str, tools: Sequence[Tool]) -> tuple[str, tuple[ToolCall, ...]]:
    """The words without the calls, and the calls.

    A call of an offered tool counts even if its JSON is broken or cut: the model tried.
    """
    names = {tool.name for tool in tools}
    words, calls, done, at = [], [], 0, 0
    while opening := _OPENING.search(text, at):
        call, end = _call_at(text, opening, names)
        at = end
        if call:
            calls.append(call)
            words += [text[done : opening.start()], _CUT]
            done = end
    if not calls:
        return text, ()
    return _AROUND_CALLS.sub(" ", "".join([*words, text[done:]])).strip(), tuple(calls)


def calls_left_in(text: str, tools: Sequence[Tool]) -> tuple[str, tuple[ToolCall, ...]]:
    """As `split_calls`, for a server that did not read its model's calls.

    Most servers do, so JSON among words is taken as a quotation unless it has a call's marker.
    """
    words, calls = split_calls(text, tools)
    if {call.name for call in calls} & {tool.name for tool in tools} and (
        not words or _MARKER.search(text)
    ):
        return words, calls
    return text, ()


def _call_at(text: str, opening: re.Match[str], names: set[str]) -> tuple[ToolCall | None, int]:
    """The call that opens here, if it is one, and where to read on."""
    if opening["name"]:
        body, closing, _ = text[opening.end() :].partition("</function>")
        arguments = dict(_PARAMETER.findall(body)) or body.strip() or None
        return tool_call(opening["name"], arguments, ""), opening.end() + len(body + closing)
    try:
        value, end = _decode(text, opening.start())
    except (ValueError, RecursionError):
        named = _NAME.match(text, opening.start())
        if not named or named[1] not in names:
            return None, opening.end()
        following = _NAME.search(text, named.end())
        end = following.start() if following else len(text)
        return tool_call(named[1], text[opening.start() : end], ""), end
    name, arguments = pick(value, "name"), value.get("arguments", value.get("parameters"))
    if isinstance(name, str) and (name in names or arguments is not None):
        return tool_call(name, arguments, ""), end
    return None, opening.end()
