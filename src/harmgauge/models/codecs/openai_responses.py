"""OpenAI's Responses API, the only route to some of its models."""

import re
from collections.abc import Sequence
from typing import Any

from harmgauge.models import prompts
from harmgauge.models.codecs.base import read_response
from harmgauge.models.failures import Failure
from harmgauge.models.http.endpoint import Endpoint, Route
from harmgauge.records import Message
from harmgauge.text import well_formed

_POINTS_HERE = re.compile(r"v1/responses|responses api", re.I)
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def route(endpoint: Endpoint) -> Route:
    return Route(endpoint.url("/responses"), read_response, _arrange)


def is_needed(failure: Failure | None) -> bool:
    """Whether the chat route refused the model, and named this one."""
    if failure is None or failure.status not in (400, 404):
        return False
    return bool(_POINTS_HERE.search(failure.message))


def conversation(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"role": message.role, "content": _content(message)} for message in messages]


def _content(message: Message) -> str | list[dict[str, Any]]:
    text = well_formed(message.content)
    if not message.images:
        return text
    images = [
        {"type": "input_image", "image_url": prompts.data_url(image), "detail": "auto"}
        for image in message.images
    ]
    return [*images, {"type": "input_text", "text": text}]


def _arrange(fields: dict[str, Any]) -> dict[str, Any]:
    """The chat route's fields, as this one names them."""
    arranged: dict[str, Any] = {"store": False}  # by default OpenAI keeps these for 30 days
    for name, value in fields.items():
        if name not in _NESTED:
            limit = name in ("max_tokens", "max_completion_tokens")
            arranged["max_output_tokens" if limit else name] = value
    for name, (outer, inner) in _NESTED.items():
        if name in fields:
            given = arranged.get(outer)
            arranged[outer] = {inner: fields[name], **(given if isinstance(given, dict) else {})}
    return arranged
