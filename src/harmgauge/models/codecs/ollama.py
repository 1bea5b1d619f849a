"""Raw text for Ollama, whose /v1/completions wraps the prompt in the model's chat template."""

from collections.abc import Sequence
from typing import Any

from harmgauge.models.codecs.base import (
    Codec,
    Completion,
    as_count,
    as_label,
    as_text,
    pick,
    served_model,
)
from harmgauge.records import Message


def is_ollama(body: Any) -> bool:
    """Whether a reply in OpenAI's format came from Ollama."""
    return isinstance(body, dict) and body.get("system_fingerprint") == "fp_ollama"


def encode_request(
    model: str, messages: Sequence[Message], fields: dict[str, Any]
) -> dict[str, Any]:
    options = {
        "num_predict" if name == "max_tokens" else name: value for name, value in fields.items()
    }
    return {
        "model": model,
        "prompt": messages[-1].content,
        "raw": True,
        "stream": False,
        "truncate": False,  # or it cuts a prompt that is too long without saying so
        "options": options,
    }


def decode_reply(body: Any) -> Completion | None:
    if pick(body, "done") is not True or not isinstance(body.get("response"), str):
        return None
    return Completion(
        body["response"],
        as_label(body.get("done_reason")),
        as_text(body.get("thinking")),
        input_tokens=as_count(body.get("prompt_eval_count")),
        output_tokens=as_count(body.get("eval_count")),
        served_model=served_model(body),
        system_fingerprint=as_label(body.get("system_fingerprint")),
    )


def decode_stream(events: Sequence[Any]) -> Completion | None:
    """All but the text. None if the lines do not say whether they are the last, as Ollama's do."""
    if not any(pick(event, "done") is False for event in events):
        return None
    thoughts = (pick(event, "thinking") or pick(event, "message", "thinking") for event in events)
    last = next((event for event in events if pick(event, "done") is True), None)
    finish = "" if last is None else as_label(last.get("done_reason")) or "stop"
    return Completion(None, finish, "".join(map(as_text, thoughts)))


GENERATE = Codec("/api/generate", encode_request, decode_reply)
