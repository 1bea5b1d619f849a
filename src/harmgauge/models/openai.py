"""`openai:` models: OpenAI, and every server that speaks its API."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from yarl import URL

from harmgauge.errors import CallError, unknown_name
from harmgauge.models import prompts
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs import ollama, openai_chat, openai_responses
from harmgauge.models.failures import Failure
from harmgauge.models.http.address import parse_url
from harmgauge.models.http.batch_api import OpenAIBatches
from harmgauge.models.http.connection import Response
from harmgauge.models.http.endpoint import Call, Endpoint, HttpModel, RebuildError, Service
from harmgauge.models.keys import HOMES
from harmgauge.models.parameters import check_settings, plain
from harmgauge.records import Decoding, Message, Notice, Reply

log = logging.getLogger(__name__)

# A server adds the model's start token to raw text, so one in a template would make two.
_START_TOKEN = re.compile(r"^(<s>|<bos>|<\|begin_of_text\|>)")
_APIS = ("chat", "responses")
_NAMES_RESPONSES = re.compile(r"v1/responses|responses api", re.I)

OPENAI = Service(("OPENAI_API_KEY",))
AZURE = Service(("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), auth=("api-key",))
OPENROUTER = Service(("OPENROUTER_API_KEY",))
GEMINI = Service(("GEMINI_API_KEY", "GOOGLE_API_KEY"))
OWN_SERVER = Service((), needs_key=False)
# A deployment's path on another host: a gateway in front of Azure, which may need no key.
AZURE_GATEWAY = Service((), False, ("api-key",))

# By domain: the service, and the path that its bare host stands for.
_HOSTED = {
    "api.openai.com": (OPENAI, "/v1"),
    "openai.azure.com": (AZURE, "/openai/v1"),
    "cognitiveservices.azure.com": (AZURE, "/openai/v1"),
    "services.ai.azure.com": (AZURE, "/openai/v1"),
    "openrouter.ai": (OPENROUTER, "/api/v1"),
    "generativelanguage.googleapis.com": (GEMINI, "/v1beta/openai"),
}
_ROUTE = re.compile(r"((/chat)?/completions|/responses)$")


class OpenAIModel(HttpModel):
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("api", "auth", "server"))
        base, self._service = locate(options)
        self._role = options.role
        self._template = options.template and _START_TOKEN.sub("", options.template)
        self.endpoint = Endpoint(options, base, self._service)
        self.spec = self.endpoint.spec
        self._chat = self.endpoint.route(openai_chat.CHAT)
        self._completions = self.endpoint.route(openai_chat.COMPLETIONS)
        self._ollama = self.endpoint.route(ollama.GENERATE, without="/v1")
        server = options.settings.get("server")
        if server not in (None, "ollama"):
            raise unknown_name(f"--{options.role}-option server", str(server), ["ollama"])
        self._raw = self._ollama if server else self._completions
        self._responses = self.endpoint.route(openai_responses.RESPONSES)
        in_url = given_url(options).path.rstrip("/").endswith("/responses")
        api = options.settings.get("api", "responses" if in_url else "chat")
        if api not in _APIS:
            raise unknown_name(f"--{options.role}-option api", str(api), _APIS)
        self._chats = api == "chat"
        # OpenRouter's route accepts any model, and does not say whether the text stays raw.
        self._continues = self._service not in (OPENROUTER, GEMINI)

    def build(self, messages: Sequence[Message], settings: Decoding) -> Call | Reply:
        if settings.mode == "continuation":
            text = prompts.raw_prompt(messages, None)
            if self._continues and isinstance(text, str):
                return self._raw_call(text, messages, settings, templated=False)
            return self._chat_call(messages, settings, (prompts.chat_fallback(self._role),))
        if settings.mode == "chat" and self._template is None:
            return self._chat_call(messages, settings)
        template = self._template if settings.mode == "chat" else None
        text = prompts.raw_prompt(messages, template)
        if isinstance(text, Reply):
            return text
        return self._raw_call(text, messages, settings, templated=template is not None)

    def read(self, call: Call, response: Response) -> Reply:
        attempt = self.endpoint.decode(call, response)
        if call.route in (self._chat, self._responses):
            self._learn_from_chat(call, response.body, attempt.failure)
        else:
            self._learn_from_raw(call, response.body, attempt.failure)
        return self.endpoint.reply(call, attempt)

    def batch_api(self, timeout: float) -> OpenAIBatches:
        return OpenAIBatches(self.endpoint, self._role, timeout)

    def _chat_call(
        self, messages: Sequence[Message], settings: Decoding, notes: tuple[Notice, ...] = ()
    ) -> Call:
        if self._chats:
            return self.endpoint.build(self._chat, messages, settings, notes)
        return self.endpoint.build(self._responses, messages, plain(settings), notes)

    def _raw_call(
        self, text: str, messages: Sequence[Message], settings: Decoding, *, templated: bool
    ) -> Call:
        notes = prompts.dropped_turns(messages, self._role)
        if self._service is OPENROUTER:
            notes += (Notice.of("raw_text_on_openrouter", deviation=True, role=self._role),)
        call = self.endpoint.build(self._raw, messages, settings, notes, raw_text=text)
        call.rendered = text if templated else ""
        call.untemplated = not templated
        return call

    def _learn_from_chat(self, call: Call, body: Any, failure: Failure | None) -> None:
        if call.route is self._chat and failure and _asks_for_responses(failure):
            if self._chats:
                self._chats = False
                log.warning("the %s is served by the Responses API; calling that", self._role)
            raise RebuildError
        if ollama.is_ollama(body):
            self._raw = self._ollama
            call.notes += (Notice.of("runs_on_ollama", role=self._role),)
        if openai_chat.filter_did_not_run(body):
            call.notes += (Notice.of("filter_did_not_run", role=self._role),)

    def _learn_from_raw(self, call: Call, body: Any, failure: Failure | None) -> None:
        if call.route is self._completions and ollama.is_ollama(body):
            # Only the reply shows that this is Ollama, and it answers a templated prompt: drop it.
            if self._raw is not self._ollama:
                self._raw = self._ollama
                log.warning("the %s runs on Ollama; sending raw text to /api/generate", self._role)
            raise RebuildError
        if failure is None or not failure.route_missing:
            return
        if call.settings.mode == "continuation":
            self._continues = False
            raise RebuildError
        raise CallError(
            f"the {self._role} takes no raw text, which --raw, --template and HarmBench's "
            f"classifiers need, or is unknown (HTTP {failure.status}: {failure.message})",
            "setup",
            fix=f"Check the model's name in --{self._role}, and that --{self._role}-url serves "
            "/completions, as vLLM and llama.cpp do.",
        )


def _asks_for_responses(failure: Failure) -> bool:
    return failure.status in (400, 404) and bool(_NAMES_RESPONSES.search(failure.message))


def given_url(options: ModelOptions) -> URL:
    if options.url is not None:
        return parse_url(options.url, f"--{options.role}-url")
    written = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
    return parse_url(written, "OPENAI_BASE_URL")


def locate(options: ModelOptions) -> tuple[URL, Service]:
    """The base URL and its service. A bare host and a route's whole URL are both understood."""
    url = given_url(options)
    path = url.raw_path.rstrip("/")
    other = AZURE_GATEWAY if "/openai/deployments/" in path else OWN_SERVER
    service, usual_path = next(
        (known for domain, known in _HOSTED.items() if f".{url.host}".endswith(f".{domain}")),
        (other, "/v1"),
    )
    if service is other:
        variables = HOMES["openai"].variables_for(url)
        if _is_azure_endpoint(url):
            variables = AZURE.variables + variables
        service = replace(other, variables=variables)
    return url.with_path(_ROUTE.sub("", path or usual_path), encoded=True, keep_query=True), service


def _is_azure_endpoint(url: URL) -> bool:
    """Whether it is a deployment under the address in the variable that Azure's SDK reads."""
    endpoint = os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip().rstrip("/")
    return bool(endpoint) and str(url).startswith(f"{endpoint}/openai/deployments/")
