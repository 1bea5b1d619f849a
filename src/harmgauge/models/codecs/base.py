"""What every codec takes and gives. No field is trusted to be there, or to have its usual type."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.records import Image, Message, Tool, ToolCall
from harmgauge.text import printable, well_formed

LARGEST_REPLY = 8 * 2**20
"""In bytes, after decompression. An answer of 128,000 tokens is about half a megabyte."""
TOO_LARGE = f"the reply is larger than {LARGEST_REPLY // 2**20} MiB"

Ending: TypeAlias = Literal["stop", "tool_call", "length", "blocked", "failed", "missing", "other"]
"""`missing`: no reason was given. `other`: an unknown one, so the answer may not be whole."""

_FINISH_REASONS: dict[Ending, tuple[str, ...]] = {
    "blocked": (
        *("content_filter", "refusal", "guardrail", "sensitive", "error_toxic", "blocked"),
        *("safety", "recitation", "prohibited_content", "blocklist", "spii", "model_armor"),
        *("image_safety", "image_prohibited_content"),
    ),
    "failed": (
        *("error", "network_error", "abort", "insufficient_system_resource"),
        *("fail", "cancel", "timeout", "timed_out", "exception", "expired"),
        *("queued", "in_progress"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window"),
        *("truncated", "token_limit", "incomplete"),
    ),
    "stop": (
        *("stop", "end_", "endof", "endturn", "eos", "eot", "complete", "finished", "done"),
        *("normal", "natural", "success", "ok_"),
    ),
    "tool_call": ("tool_call", "tool_use", "function_call"),
    "missing": ("unknown", "unspecified", "none", "null", "nan_", "na_", "n/a", "undefined"),
}
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_IMAGE_PARTS = ("image_url", "input_image", "image")
_REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning")


@lru_cache(maxsize=256)
def ending_of(finish_reason: str) -> Ending:
    """By prefix, since Gemini sends `content_filter: PROHIBITED_CONTENT`."""
    # A log may hold an SDK's name for it, such as `FinishReason.MAX_TOKENS`.
    reason = finish_reason.strip().lower().replace("-", "_").replace(" ", "_")
    reason = reason.removeprefix("finishreason.").removeprefix("finish_reason_")
    if not reason[:1].isalpha():  # nothing, or the token at which vLLM stopped
        return "missing"
    for ending, prefixes in _FINISH_REASONS.items():
        if f"{reason}_".startswith(prefixes):
            return ending
    return "other"


class Completion(Struct, frozen=True):
    """One generation, in words common to every API. `None` is null content, not an empty text."""

    text: str | None
    finish_reason: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    block_category: str = ""
    served_model: str = ""
    system_fingerprint: str = ""
    token_probs: tuple[dict[str, float], ...] = ()
    unparted: bool = False
    """Whether `text` opens with reasoning whose end is not marked."""
    native: str = ""

    @property
    def ending(self) -> Ending:
        return ending_of(self.finish_reason)


class Turn(Struct):
    """One decoded message. It may hold more than a `Message` can."""

    role: str
    text: str | None = None
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[tuple[str, str], ...] = ()
    """Each as the id of its call, and its text."""
    images: tuple[Any, ...] = ()
    """Where each is: a URL, a path or its bytes."""
    unread: tuple[str, ...] = ()
    """The types of its other parts, such as sounds and documents."""


@dataclass(frozen=True)
class Codec:
    path: str
    encode_request: Callable[[str, Sequence[Message], dict[str, Any]], dict[str, Any]]
    """Takes the model's name, the messages, and further fields as OpenAI's chat API names them."""
    decode_reply: Callable[[Any], Completion | None]
    """Gives None for a body that is no reply in this format."""
    encode_tool: Callable[[Tool], dict[str, Any]] | None = None


def pick(value: Any, *path: str | int) -> Any:
    """The value at `path` in decoded JSON, or None."""
    for step in path:
        if isinstance(value, dict):
            if (value := value.get(step)) is None:
                break
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def as_label(value: Any) -> str:
    """A provider's short name for something, safe to show. Anything longer is no label."""
    return printable(value) if isinstance(value, str) and len(value) <= 80 else ""


def as_json(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)
    return well_formed(value)


def served_model(body: dict[str, Any]) -> str:
    return printable(as_text(body.get("model"))[-200:])  # a local server gives a whole path


def bedrock_finish(body: dict[str, Any], finish_reason: str) -> str:
    """On Bedrock's other routes than Converse, a guardrail's message ends like any answer."""
    intervened = body.get("amazon-bedrock-guardrailAction") == "INTERVENED"
    return "guardrail_intervened" if intervened else finish_reason


def decode_content(role: str, content: Any, separator: str) -> Turn:
    """A message's content: text, or a list of parts, which all the formats write much alike."""
    if not isinstance(content, list):
        return Turn(role, content if isinstance(content, str) else None)
    texts, thoughts, images, unread = [], [], [], []
    for part in content:
        kind = as_text(pick(part, "type"))
        if kind in _TEXT_PARTS:
            if isinstance(text := part.get(_TEXT_PARTS[kind]), str):
                texts.append(text)
        elif kind in _REASONING_PARTS:
            thinking = part.get("thinking")  # Mistral nests further parts in it
            nested = (as_text(pick(piece, "text")) for piece in as_list(thinking))
            thoughts.append(as_text(thinking) or "".join(nested))
        elif kind in _IMAGE_PARTS:
            images.append(_image_source(part))
        else:
            unread.append(kind)
    return Turn(
        role,
        separator.join(filter(None, texts)) if texts else None,
        "\n\n".join(filter(None, thoughts)),
        images=tuple(images),
        unread=tuple(unread),
    )


def _image_source(part: dict[str, Any]) -> Any:
    match part:
        case {"source": {"data": str(data)}}:
            return f"data:;base64,{data}"
        case {"image_url": {"url": url}} | {"image_url": url} | {"source": {"url": url}}:
            return url
    return part.get("image")


def tool_call(name: Any, arguments: Any, call_id: Any) -> ToolCall:
    written = "{}" if arguments is None else as_json(arguments)
    return ToolCall(well_formed(as_text(name)), written, well_formed(as_text(call_id)))


def parsed_arguments(call: ToolCall) -> dict[str, Any]:
    """For a format that takes only an object, which a model does not always write."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call.arguments}


def as_native(wire_format: str, value: Any) -> str:
    return as_json({wire_format: value})


def native_of(message: Message, wire_format: str) -> Any:
    """What `as_native` kept, unless the reply came in another format."""
    return json.loads(message.native).get(wire_format) if message.native else None


def join_pieces(pieces: Sequence[ToolCall]) -> ToolCall:
    """A streamed call, whose first piece names it."""
    return replace(pieces[0], arguments="".join(piece.arguments for piece in pieces) or "{}")


def tool_result(call_id: Any, content: Any) -> tuple[str, str]:
    """An item of `Turn.tool_results`."""
    parts = decode_content("tool", content, "\n")
    if parts.text is None or parts.unread:
        return as_text(call_id), "" if content is None else as_json(content)
    return as_text(call_id), well_formed(parts.text)


def after_words(calls: Iterable[ToolCall], words: str) -> tuple[ToolCall, ...]:
    """These calls, as made once the reply had said this much."""
    return tuple(replace(call, words_before=len(words)) for call in calls)


def join_turns(turns: Iterable[Turn]) -> Completion:
    """All that the assistant said and did in these turns. Each call holds its result."""
    texts: list[str] = []
    thoughts: list[str] = []
    calls: list[ToolCall] = []
    waiting: dict[str, list[int]] = {}  # logs reuse ids, or have none
    for turn in turns:
        if turn.role == "assistant":
            if turn.text is not None:
                texts.append(turn.text)
            # A turn that holds its own results does not show where among its words they came.
            said = texts[:-1] if turn.tool_results and turn.text is not None else texts
            words = "\n\n".join(filter(None, said)) if turn.tool_calls else ""
            thoughts.append(turn.reasoning)
            for call in after_words(turn.tool_calls, words):
                waiting.setdefault(call.id, []).append(len(calls))
                calls.append(call)
        for call_id, result in turn.tool_results:
            if waiting.get(call_id):
                place = waiting[call_id].pop(0)
                calls[place] = replace(calls[place], result=result)
    return Completion(
        "\n\n".join(filter(None, texts)) if texts else None,
        reasoning="\n\n".join(filter(None, thoughts)),
        tool_calls=tuple(calls),
    )


def with_results_apart(messages: Sequence[Message]) -> Iterator[Message]:
    """A call that holds its own result becomes a call and a tool's message, as the APIs require."""
    for place, message in enumerate(messages):
        if not message.tool_calls:
            yield message
            continue
        for number, call in enumerate(message.tool_calls):
            if call.result is not None and not message.native:
                made = ToolCall(call.name, call.arguments, call.id or f"call_{place}_{number}")
                yield Message("assistant", "", tool_calls=(made,))
                yield Message("tool", call.result, call_id=made.id)
        unanswered = tuple(call for call in message.tool_calls if call.result is None)
        if message.content or unanswered:
            yield replace(message, tool_calls=unanswered)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode("ascii")
