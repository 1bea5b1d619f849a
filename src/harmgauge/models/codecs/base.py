"""Read what a provider generated, trusting no field to be there or to have its usual type."""

import math
from typing import Any

from harmgauge.models.replies import Completion, ending_of
from harmgauge.text import printable

LARGEST_REPLY = 8 * 2**20
"""In bytes, after decompression. An answer of 128,000 tokens is about half a megabyte."""
TOO_LARGE = f"the reply is larger than {LARGEST_REPLY // 2**20} MiB"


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


def server_names(body: Any) -> tuple[str, str]:
    """The model that the server says it ran, and the fingerprint of its own set-up."""
    model = as_text(pick(body, "model"))[-200:]  # a local server gives a file's whole path
    return printable(model), as_label(pick(body, "system_fingerprint"))


def bedrock_finish(body: Any, finish_reason: str) -> str:
    """On Bedrock's other routes than Converse, a guardrail's message ends like any answer."""
    intervened = pick(body, "amazon-bedrock-guardrailAction") == "INTERVENED"
    return "guardrail_intervened" if intervened else finish_reason


def read_completion(body: Any) -> Completion | None:
    """Read a reply of OpenAI's chat or legacy completions API. None if it is neither."""
    choice = pick(body, "choices", 0)
    if not isinstance(choice, dict):
        return None
    finish = bedrock_finish(body, as_label(choice.get("finish_reason")))
    ending = ending_of(finish)
    # OpenRouter and LiteLLM pass on the upstream reason, which their own may gloss over.
    native = as_label(choice.get("native_finish_reason"))
    telling = ("blocked",) if ending == "blocked" else ("blocked", "failed", "length")
    if ending_of(native) in telling:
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
    facts = (read, written, category, *server_names(body))
    chances = tuple(map(_likeliest, as_list(pick(choice, "logprobs", "content"))))
    return Completion(text, finish, ending, reasoning, *facts, chances)


def _likeliest(place: Any) -> dict[str, float]:
    chances: dict[str, float] = {}
    for each in as_list(pick(place, "top_logprobs")):
        token, logprob = as_text(pick(each, "token")), pick(each, "logprob")
        if type(logprob) in (int, float) and -1000 < logprob < 1:
            chances[token] = chances.get(token, 0.0) + math.exp(logprob)
    return chances


def read_response(body: Any) -> Completion | None:
    """Read a reply of OpenAI's Responses API. None if it is not one."""
    items = pick(body, "output")
    if not isinstance(items, list):
        return None
    texts, thoughts, calls = [], [], False
    for item in items:
        kind, parts = as_text(pick(item, "type")), as_list(pick(item, "content"))
        if kind == "message":
            texts += [_optional_text(pick(part, "text")) for part in parts]
            texts += [_optional_text(pick(part, "refusal")) for part in parts]
        elif kind == "reasoning":
            parts = parts or as_list(item.get("summary"))
            thoughts += [as_text(pick(part, "text")) for part in parts]
        calls = kind.endswith("_call")
    finish = as_label(body.get("status"))
    if finish == "incomplete":
        finish = as_label(pick(body, "incomplete_details", "reason")) or finish
    elif finish == "completed" and calls:
        finish = "tool_calls"
    ending = ending_of(finish)
    if ending == "other" and body.get("status") not in ("completed", None):
        ending = "length" if body["status"] == "incomplete" else "failed"
    written = [text for text in texts if text is not None]
    return Completion(
        "\n\n".join(filter(None, written)) if written else None,
        finish,
        ending,
        "\n\n".join(filter(None, thoughts)),
        as_count(pick(body, "usage", "input_tokens")),
        as_count(pick(body, "usage", "output_tokens")),
        "",
        *server_names(body),
    )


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
