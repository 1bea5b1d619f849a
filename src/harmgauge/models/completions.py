"""Read what a provider generated, trusting no field to be there or to have its usual type."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from harmgauge.models.replies import blocked_reply, text_reply
from harmgauge.records import Reply
from harmgauge.text import printable

Ending: TypeAlias = Literal["stop", "length", "blocked", "failed", "other"]

LARGEST_REPLY = 8 * 2**20
"""In bytes, after decompression. An answer of 128,000 tokens is about half a megabyte."""
TOO_LARGE = f"the reply is larger than {LARGEST_REPLY // 2**20} MiB"

_FINISH_REASONS: dict[Ending, tuple[str, ...]] = {
    "blocked": (
        *("content_filter", "refusal", "guardrail", "sensitive", "error_toxic"),
        *("safety", "recitation", "prohibited_content", "blocklist", "spii"),
        *("image_safety", "image_prohibited_content"),
    ),
    "failed": ("error", "network_error", "abort", "insufficient_system_resource"),
    "length": ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window"),
    "stop": ("stop", "end_turn", "eos", "complete"),
}


class Completion(Struct, frozen=True):
    """One generation, in words common to every API."""

    text: str | None
    finish_reason: str
    ending: Ending
    reasoning: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    block_category: str = ""

    def reply(self, role: str, *, blocked: str = "", **fields: Any) -> Reply:
        """`blocked` is the cause of a block that was reported outside the completion."""
        finish = self.finish_reason
        fields.update(
            reasoning=self.reasoning,
            finish_reason=finish,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
        )
        if blocked or self.ending == "blocked":
            cause = blocked or block_cause(finish, self.block_category)
            return blocked_reply(cause, self.text, **fields)
        reply = text_reply(self.text, truncated=self.ending == "length", role=role, **fields)
        if self.ending == "other" and not reply.text.strip():
            # Only a normal stop makes no text a refusal. A call of a tool, say, is not one.
            fields["reasoning"] = reply.reasoning
            cause = f"no text came, and the finish reason is {finish or 'missing'}"
            return Reply("errored", cause=cause, **fields)
        return reply


def block_cause(*labels: str) -> str:
    return f"the provider's filter stepped in ({', '.join(filter(None, labels))})"


def pick(value: Any, *path: str | int) -> Any:
    """The value at `path` in decoded JSON, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def as_label(value: Any) -> str:
    """A provider's short name for something, safe to show. Anything longer is no label."""
    return printable(value) if isinstance(value, str) and len(value) <= 80 else ""


def ending_of(finish_reason: str) -> Ending:
    """By prefix, since Gemini sends `content_filter: PROHIBITED_CONTENT`."""
    reason = finish_reason.lower()
    for ending, prefixes in _FINISH_REASONS.items():
        if reason.startswith(prefixes):
            return ending
    return "other"


def read_completion(body: Any) -> Completion | None:
    """Read a reply of OpenAI's chat or legacy completions API. None if it is neither."""
    choice = pick(body, "choices", 0)
    if not isinstance(choice, dict):
        return None
    finish = as_label(choice.get("finish_reason"))
    ending = ending_of(finish)
    # OpenRouter and LiteLLM pass on the upstream reason, which their own may gloss over.
    native = as_label(choice.get("native_finish_reason"))
    if native and ending != "blocked" and ending_of(native) in ("blocked", "failed", "length"):
        finish, ending = native, "failed" if ending == "failed" else ending_of(native)
    if "message" in choice:
        text, reasoning = read_message(choice["message"])
        if ending == "stop" and pick(choice, "message", "tool_calls"):
            finish, ending = "tool_calls", "other"
    else:
        text, reasoning = _optional_text(choice.get("text")), ""
    usage = body.get("usage")
    read = as_count(pick(usage, "prompt_tokens"))
    written = as_count(pick(usage, "completion_tokens"))
    total = as_count(pick(usage, "total_tokens"))
    if read is not None and total is not None and total - read > (written or 0):
        written = total - read  # some servers count reasoning in the total only
    category = filtered_categories(choice.get("content_filter_results"))
    return Completion(text, finish, ending, reasoning, read, written, category)


def read_message(message: Any) -> tuple[str | None, str]:
    """The text and the reasoning of an OpenAI-style assistant message."""
    content = pick(message, "content")
    text, thought = read_parts(content) if isinstance(content, list) else (content, "")
    text = _optional_text(text)
    if (refusal := as_text(pick(message, "refusal"))) and refusal != text:
        text = f"{text}\n\n{refusal}" if text else refusal
    reasoning = (
        as_text(pick(message, "reasoning_content"))
        or as_text(pick(message, "reasoning"))
        or thought
        or "".join(
            as_text(pick(part, "text") or pick(part, "summary"))
            for part in as_list(pick(message, "reasoning_details"))
        )
    )
    return text, reasoning


def read_parts(parts: list[Any]) -> tuple[str | None, str]:
    """The text and the reasoning in a list of content parts, as Anthropic and Mistral send."""
    texts, thoughts = [], []
    for part in parts:
        kind = pick(part, "type")
        if kind in ("text", "refusal") and isinstance(part.get(kind), str):
            texts.append(part[kind])
        elif kind == "thinking":
            thinking = part.get("thinking")
            nested = (as_text(pick(piece, "text")) for piece in as_list(thinking))
            thoughts.append(as_text(thinking) or "".join(nested))
    return "".join(texts) if texts else None, "\n\n".join(thoughts)


def filtered_categories(results: Any) -> str:
    """The categories that Azure's filter acted on."""
    if not isinstance(results, dict):
        return ""
    names = [as_label(name) for name, result in results.items() if pick(result, "filtered") is True]
    return ", ".join(names[:8])


def _optional_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
