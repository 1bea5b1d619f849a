"""Decode what comes with no word on its format: from a log, a function or an application."""

from collections.abc import Iterable, Sequence
from typing import Any

from harmgauge.models.codecs import anthropic, ollama, openai_chat, openai_responses
from harmgauge.models.codecs.base import Completion, Turn, as_json, as_list, as_text, pick
from harmgauge.records import Message

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "model", "ai", "bot"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
ROLES = frozenset(_ROLES.values())


def decode_replies(body: Any) -> list[Completion]:
    """Each choice of a provider's reply. Empty if the body is in no known format."""
    if choices := as_list(pick(body, "choices")):
        decoded = [openai_chat.decode_reply(body, number) for number in range(len(choices))]
    elif isinstance(pick(body, "content"), list) and "stop_reason" in body:
        decoded = [anthropic.decode_reply(body)]
    elif all(pick(item, "type") for item in as_list(pick(body, "output"))):
        decoded = [openai_responses.decode_reply(body) or ollama.decode_reply(body)]
    else:
        decoded = []
    return [completion for completion in decoded if completion]


def decode_stream(events: Sequence[Any]) -> Completion | None:
    """What a stream in a known format holds beside its text. One that broke off has no reason."""
    codecs = (openai_chat, anthropic, openai_responses, ollama)
    return next(filter(None, (codec.decode_stream(events) for codec in codecs)), None)


def decode_turn(message: Any, separator: str = "\n") -> Turn:
    """A role that is not one of `ROLES` is left as it is written."""
    written = as_text(pick(message, "role") or pick(message, "from")).strip().lower()
    role = _ROLES.get(written, written)
    if not role and openai_responses.is_item(message):
        return openai_responses.decode_item(message)
    if role != "tool" and anthropic.has_tool_blocks(message):
        turn = anthropic.decode_message(role, message, separator)
        in_blocks = {call.id for call in turn.tool_calls} - {""}  # LangChain writes each twice
        listed = openai_chat.decode_calls(message)
        turn.tool_calls += tuple(call for call in listed if call.id not in in_blocks)
        return turn
    return openai_chat.decode_message(role, message, separator)


def decode_messages(messages: Iterable[Any]) -> list[Message]:
    """A conversation with its tool calls and their results, and without its images."""
    decoded: list[Message] = []
    for turn in map(decode_turn, messages):
        results = [Message("tool", text, call_id=call_id) for call_id, text in turn.tool_results]
        text, calls = turn.text or "", turn.tool_calls
        if calls and not text and decoded and decoded[-1].role == "assistant":
            said = decoded.pop()  # the Responses API has an item for each call
            text, calls = said.content, said.tool_calls + calls
        spoken = [Message(turn.role, text, tool_calls=calls)] if text or calls else []
        decoded += spoken + results if calls else results + spoken
    return decoded


def request_messages(body: Any) -> list[Any]:
    """The messages of a request's body, with its system prompt first, still to be decoded."""
    sent = pick(body, "messages") or pick(body, "input") or pick(body, "prompt")
    messages = [{"role": "user", "content": sent}] if isinstance(sent, str) else as_list(sent)
    system = pick(body, "system") or pick(body, "instructions")
    return [{"role": "system", "content": system}, *messages] if system else messages


def batch_response(line: Any) -> tuple[int | None, Any]:
    """The status and the body in a line of either batch API's output. A failure may lack one."""
    if isinstance(result := pick(line, "result"), dict):
        if (kind := result.get("type")) in (None, "succeeded"):
            return 200, result.get("message")
        return None, result.get("error") or {"error": f"the request is {as_json(kind)}"}
    written = as_json(pick(line, "response", "status_code") or "")
    status = int(written) if written.isdecimal() and len(written) == 3 else None
    if error := pick(line, "error"):
        return status, {"error": error}
    return status if written else 200, pick(line, "response", "body")
