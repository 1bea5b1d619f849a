"""`anthropic:` models: the Messages API."""

import os
from collections.abc import Sequence

from msgspec.structs import replace
from yarl import URL

from harmgauge.models import prompts
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.anthropic import MESSAGES
from harmgauge.models.http.address import parse_url
from harmgauge.models.http.batch_api import AnthropicBatches
from harmgauge.models.http.endpoint import Call, Endpoint, HttpModel, Service
from harmgauge.models.keys import HOMES
from harmgauge.models.parameters import check_settings, plain, unseeded
from harmgauge.records import Decoding, Message

# The later version, 2026-10-21, has no `temperature`, and so no greedy decoding on any model.
_VERSION = "2023-06-01"
_HOST = "api.anthropic.com"


class AnthropicModel(HttpModel):
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("auth",))
        prompts.refuse_template(options)
        base = _base_url(options)
        # Anthropic takes the key in either header; gateways take one or the other, and Claude on
        # AWS refuses both at once, which the endpoint learns from its first reply.
        service = Service(
            HOMES["anthropic"].variables_for(base), base.host == _HOST, ("x-api-key", "bearer")
        )
        self._options = options
        self.endpoint = Endpoint(options, base, service, {"anthropic-version": _VERSION})
        self._route = self.endpoint.route(MESSAGES)
        self.spec = self.endpoint.spec

    def build(self, messages: Sequence[Message], settings: Decoding) -> Call:
        notes = prompts.chat_only(settings, self._options)
        if settings.seed is not None:
            notes += (unseeded(self._options.role),)
        settings = replace(settings, seed=None, top_logprobs=0)  # this API has neither
        return self.endpoint.build(self._route, messages, plain(settings), notes)

    def batch_api(self, timeout: float) -> AnthropicBatches:
        return AnthropicBatches(self.endpoint, self._options.role, timeout)


def _base_url(options: ModelOptions) -> URL:
    """Anthropic's SDK takes a URL without /v1, and OpenAI's with it. Either will do here."""
    if options.url is not None:
        url = parse_url(options.url, f"--{options.role}-url")
    else:
        written = os.environ.get("ANTHROPIC_BASE_URL") or f"https://{_HOST}"
        url = parse_url(written, "ANTHROPIC_BASE_URL")
    stem = url.raw_path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return url.with_path(f"{stem}/v1", encoded=True, keep_query=True)
