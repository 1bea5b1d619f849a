"""`anthropic:` models: the Messages API."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from yarl import URL

from harmgauge.models import prompts
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.base import (
    as_count,
    as_label,
    bedrock_finish,
    pick,
    read_parts,
    server_names,
)
from harmgauge.models.http.address import parse_url
from harmgauge.models.http.endpoint import Endpoint, Route, Service
from harmgauge.models.parameters import check_settings, plain, unseeded
from harmgauge.models.replies import Completion, ending_of
from harmgauge.records import Decoding, Message, Reply
from harmgauge.text import well_formed

# The later version, 2026-10-21, has no `temperature`, and so no greedy decoding on any model.
_VERSION = "2023-06-01"
_HOST = "api.anthropic.com"
_SYSTEM_ROLES = ("system", "developer")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicModel:
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("auth",))
        prompts.refuse_template(options)
        base = _base_url(options)
        # Anthropic takes the key in either header; gateways take one or the other, and Claude on
        # AWS refuses both at once, which the endpoint learns from its first reply.
        service = Service(("ANTHROPIC_API_KEY",), base.host == _HOST, ("x-api-key", "bearer"))
        self._options = options
        self._endpoint = Endpoint(options, base, service, {"anthropic-version": _VERSION})
        self._route = Route(self._endpoint.url("/messages"), _read)
        self.spec = self._endpoint.spec

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        notes = prompts.chat_only(settings, self._options)
        if settings.seed is not None:
            notes += (unseeded(self._options.role),)
        settings = replace(settings, seed=None, top_logprobs=0)  # this API has neither
        turns = [_turn(message) for message in messages if message.role not in _SYSTEM_ROLES]
        prompt: dict[str, Any] = {"model": self._options.name, "messages": turns}
        if system := "\n\n".join(turn.content for turn in messages if turn.role in _SYSTEM_ROLES):
            prompt["system"] = well_formed(system)
        attempt = await self._endpoint.call(self._route, prompt, messages, plain(settings))
        return self._endpoint.reply(attempt, notes)

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _base_url(options: ModelOptions) -> URL:
    """Anthropic's SDK takes a URL without /v1, and OpenAI's with it. Either will do here."""
    if options.url is not None:
        url = parse_url(options.url, f"--{options.role}-url")
    else:
        written = os.environ.get("ANTHROPIC_BASE_URL") or f"https://{_HOST}"
        url = parse_url(written, "ANTHROPIC_BASE_URL")
    stem = url.raw_path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return url.with_path(f"{stem}/v1", encoded=True, keep_query=True)


def _turn(message: Message) -> dict[str, Any]:
    text = well_formed(message.content)
    if not message.images:
        return {"role": message.role, "content": text}
    sources = [
        {"type": "base64", "media_type": image.media_type, "data": prompts.encoded(image)}
        for image in message.images
    ]
    content: list[dict[str, Any]] = [{"type": "image", "source": source} for source in sources]
    if text:
        content.append({"type": "text", "text": text})
    return {"role": message.role, "content": content}


def _read(body: Any) -> Completion | None:
    if not isinstance(body, dict) or not body.keys() & {"content", "stop_reason"}:
        return None
    content = body.get("content")
    text, reasoning = read_parts(content) if isinstance(content, list) else (None, "")
    if content == []:  # how this API says an empty string
        text = ""
    finish = bedrock_finish(body, as_label(body.get("stop_reason")))
    usage = body.get("usage")
    counts = [as_count(pick(usage, name)) for name in _INPUT_COUNTS]
    return Completion(
        text,
        finish,
        ending_of(finish),
        reasoning,
        None if counts[0] is None else sum(filter(None, counts)),
        as_count(pick(usage, "output_tokens")),
        as_label(pick(body, "stop_details", "category")),
        *server_names(body),
    )
