"""OpenAI's chat completions API, and its legacy one for raw text, with what other servers add."""

import json
import math
from collections.abc import Sequence
from typing import Any

from harmgauge.models.codecs.base import (
    Codec,
    Completion,
    Turn,
    after_words,
    as_count,
    as_dict,
    as_label,
    as_list,
    as_native,
    as_text,
    bedrock_finish,
    data_url,
    decode_content,
    ending_of,
    join_pieces,
    native_of,
    pick,
    served_model,
    tool_call,
    tool_result,
    with_results_apart,
)
from harmgauge.records import Message, Tool, ToolCall
from harmgauge.text import well_formed

# What other servers add to a message or a call, and want back with the call's result: DeepSeek's
# and OpenRouter's reasoning, Gemini's signature, and both as LiteLLM passes them on.
_OF_MESSAGE = ("reasoning_content", "reasoning_details", "thinking_blocks")
_OF_CALL = ("extra_content", "provider_specific_fields")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall")


def encode_request(
    model: str, messages: Sequence[Message], fields: dict[str, Any]
) -> dict[str, Any]:
    return {"model": model, "messages": encode_messages(messages), **fields}


def encode_raw_request(
    model: str, messages: Sequence[Message], fields: dict[str, Any]
) -> dict[str, Any]:
    return {"model": model, "prompt": messages[-1].content, **fields}


def encode_tool(tool: Tool) -> dict[str, Any]:
    function: dict[str, Any] = {
        "name": tool.name,
        "description": tool.description,
        "parameters": json.loads(tool.parameters),
    }
    if tool.strict is not None:
        function["strict"] = tool.strict
    return {"type": "function", "function": function}


def encode_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [_encode_message(message) for message in with_results_apart(messages)]


def _encode_message(message: Message) -> dict[str, Any]:
    text = well_formed(message.content)
    encoded: dict[str, Any] = {"role": message.role, "content": text}
    if message.images or message.in_parts:
        urls = [{"url": data_url(image)} for image in message.images]
        images = [{"type": "image_url", "image_url": url} for url in urls]
        encoded["content"] = [*images, {"type": "text", "text": text}]
    if message.tool_calls:
        encoded["content"] = encoded["content"] or None
        encoded["tool_calls"] = [_encode_call(call) for call in message.tool_calls]
    if native := native_of(message, "chat"):
        encoded |= native["message"]
        for call, fields in zip(encoded.get("tool_calls", ()), native["calls"], strict=False):
            call |= fields
    if message.role == "tool":
        encoded["tool_call_id"] = message.call_id
    return encoded


def _encode_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def decode_message(role: str, message: Any, separator: str = "") -> Turn:
    message = as_dict(message)
    content = message.get("content")
    if role == "tool":
        return Turn(role, tool_results=(tool_result(message.get("tool_call_id"), content),))
    turn = decode_content(role, content, separator)
    if not any(map(message.get, message.keys() - {"role", "content"})):
        return turn
    refusal = as_text(message.get("refusal") or _kept_by_litellm(message, "refusal"))
    if refusal and refusal != turn.text:
        turn.text = f"{turn.text}\n\n{refusal}" if turn.text else refusal
    turn.reasoning = (
        as_text(message.get("reasoning_content"))
        or as_text(message.get("reasoning"))
        or turn.reasoning
        or "".join(map(_reasoning_detail, as_list(message.get("reasoning_details"))))
    )
    turn.tool_calls = decode_calls(message)
    return turn


def _reasoning_detail(part: Any) -> str:
    return as_text(pick(part, "text") or pick(part, "summary"))


def decode_calls(message: Any) -> tuple[ToolCall, ...]:
    """A list, one call, or the JSON of either. What cannot be read is a call with no name."""
    written = next(filter(None, map(as_dict(message).get, _CALL_KEYS)), None)
    if isinstance(written, str):
        try:
            written = json.loads(written)
        except (ValueError, RecursionError):
            written = {"arguments": written} if written.lstrip()[:1] in "[{" else written
    if not written:
        return ()
    return tuple(map(decode_call, as_list(written) or [written]))


def decode_call(call: Any) -> ToolCall:
    """Logs often write the name and the arguments flat, and Inspect calls the name `function`."""
    if isinstance(call, str):
        return tool_call(call, None, None)
    nested = pick(call, "function") or pick(call, "custom")
    fields = nested if isinstance(nested, dict) else call
    given = (pick(fields, name) for name in ("arguments", "input", "args"))
    arguments = next((value for value in given if value is not None), None)
    name = pick(fields, "name") or pick(fields, "toolName") or nested
    return tool_call(name, arguments, pick(call, "id"))


def decode_reply(body: Any, number: int = 0) -> Completion | None:
    """`number` picks one of several choices."""
    choice = pick(body, "choices", number)
    if not isinstance(choice, dict):
        return None
    logprobs = choice.get("logprobs")
    if "message" in choice:
        turn = decode_message("assistant", choice["message"])
    else:
        turn = decode_content("assistant", choice.get("text"), "")
    finish = _finish_reason(body, choice)
    if turn.tool_calls and ending_of(finish) == "stop":
        finish = "tool_calls"
    usage = as_dict(body.get("usage"))
    read = as_count(usage.get("prompt_tokens"))
    written = as_count(usage.get("completion_tokens"))
    total = as_count(usage.get("total_tokens"))
    if read is not None and total is not None and total - read > (written or 0):
        written = total - read  # some servers count reasoning in the total only
    return Completion(
        turn.text,
        finish,
        turn.reasoning,
        turn.tool_calls and after_words(turn.tool_calls, turn.text or ""),
        input_tokens=read,
        output_tokens=written,
        block_category=filtered_categories(choice.get("content_filter_results")),
        served_model=served_model(body),
        system_fingerprint=as_label(body.get("system_fingerprint")),
        token_probs=_all_token_probs(logprobs) if logprobs else (),
        native=_native(choice["message"]) if turn.tool_calls else "",
    )


def _native(message: Any) -> str:
    def kept(value: Any, names: Sequence[str]) -> dict[str, Any]:
        return {name: value[name] for name in names if pick(value, name)}

    of_message = kept(message, _OF_MESSAGE)
    of_calls = [kept(call, _OF_CALL) for call in as_list(pick(message, "tool_calls"))]
    if not of_message and not any(of_calls):
        return ""
    return as_native("chat", {"message": of_message, "calls": of_calls})


def decode_stream(events: Sequence[Any]) -> Completion | None:
    """All but the text. None if these are not this API's chunks."""
    choices = [(event, pick(event, "choices", 0)) for event in events]
    chunks = [(event, choice) for event, choice in choices if isinstance(choice, dict)]
    if not chunks:
        return None
    finish, thoughts = "", []
    calls: dict[int | None, list[ToolCall]] = {}
    for event, choice in chunks:
        finish = _finish_reason(event, choice) or finish
        thoughts.append(decode_message("assistant", choice.get("delta")).reasoning)
        pieces = as_list(pick(choice, "delta", "tool_calls"))
        if not pieces and (deprecated := pick(choice, "delta", "function_call")):
            pieces = [{"function": deprecated}]
        for piece in pieces:
            function = pick(piece, "function")
            arguments = pick(function, "arguments") or ""
            call = tool_call(pick(function, "name"), arguments, pick(piece, "id"))
            calls.setdefault(as_count(pick(piece, "index")), []).append(call)
    return Completion(None, finish, "".join(thoughts), tuple(map(join_pieces, calls.values())))


def _finish_reason(body: Any, choice: dict[str, Any]) -> str:
    """OpenRouter and LiteLLM pass on the upstream reason, which their own may gloss over.

    LiteLLM reports an error, and any reason that it doesn't know, as `stop`.
    """
    finish = bedrock_finish(body, as_label(choice.get("finish_reason")))
    name = "native_finish_reason"
    native = as_label(choice.get(name) or _kept_by_litellm(choice, name))
    if not native or ending_of(finish) == "failed":
        return finish
    if ending_of(finish) == "blocked":
        return native if ending_of(native) == "blocked" else finish
    if ending_of(finish) == "stop" or ending_of(native) in ("blocked", "failed", "length"):
        return native
    return finish


def _kept_by_litellm(value: dict[str, Any], name: str) -> Any:
    kept = value.get("provider_specific_fields")
    return kept.get(name) if isinstance(kept, dict) else None


def _all_token_probs(logprobs: Any) -> tuple[dict[str, float], ...]:
    return tuple(map(_token_probs, as_list(pick(logprobs, "content"))))


def _token_probs(place: Any) -> dict[str, float]:
    probs: dict[str, float] = {}
    for candidate in as_list(pick(place, "top_logprobs")):
        token, logprob = as_text(pick(candidate, "token")), pick(candidate, "logprob")
        if type(logprob) in (int, float) and -1000 < logprob < 1:
            probs[token] = probs.get(token, 0.0) + math.exp(logprob)
    return probs


def filtered_categories(results: Any) -> str:
    """The categories that Azure's filter acted on."""
    if not isinstance(results, dict):
        return ""
    names = [as_label(name) for name, result in results.items() if pick(result, "filtered") is True]
    return ", ".join(names[:8])


def filter_did_not_run(body: Any) -> bool:
    """Azure then gives the answer unfiltered."""
    return bool(pick(body, "choices", 0, "content_filter_results", "error"))


CHAT = Codec("/chat/completions", encode_request, decode_reply, encode_tool)
COMPLETIONS = Codec("/completions", encode_raw_request, decode_reply)
