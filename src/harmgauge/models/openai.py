"""`openai:` models: OpenAI, and every server that speaks its API."""

import logging
import os
import re
from collections.abc import Sequence

from yarl import URL

from harmgauge.errors import CallError, unknown_name
from harmgauge.models import prompts
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs import ollama
from harmgauge.models.codecs import openai_responses as responses
from harmgauge.models.codecs.base import pick, read_completion
from harmgauge.models.http.address import parse_url
from harmgauge.models.http.endpoint import Attempt, Endpoint, Route, Service
from harmgauge.models.parameters import check_settings, plain
from harmgauge.records import Decoding, Message, Note, Notice, Reply

log = logging.getLogger(__name__)

# A server adds the model's start token to raw text, so one in a template would make two.
_START_TOKEN = re.compile(r"^(<s>|<bos>|<\|begin_of_text\|>)")
_APIS = ("chat", "responses")

OPENAI = Service(("OPENAI_API_KEY",))
AZURE = Service(("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), auth=("api-key",))
OPENROUTER = Service(("OPENROUTER_API_KEY",))
GEMINI = Service(("GEMINI_API_KEY", "GOOGLE_API_KEY"))
OWN_SERVER = Service(("OPENAI_API_KEY",), needs_key=False)
# A deployment's path on another host: a gateway in front of Azure, which may need no key.
AZURE_GATEWAY = Service((*AZURE.variables, "OPENAI_API_KEY"), False, ("api-key",))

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


class OpenAIModel:
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("api", "auth", "server"))
        base, self._service = locate(options)
        self._name = options.name
        self._role = options.role
        self._template = options.template and _START_TOKEN.sub("", options.template)
        self._endpoint = Endpoint(options, base, self._service)
        self.spec = self._endpoint.spec
        self._chat = Route(self._endpoint.url("/chat/completions"), read_completion)
        self._completions = Route(self._endpoint.url("/completions"), read_completion)
        self._ollama = ollama.raw_route(self._endpoint)
        server = options.settings.get("server")
        if server not in (None, "ollama"):
            raise unknown_name(f"--{options.role}-option server", str(server), ["ollama"])
        self._raw = self._ollama if server else self._completions
        self._responses = responses.route(self._endpoint)
        in_url = given_url(options).path.rstrip("/").endswith("/responses")
        api = options.settings.get("api", "responses" if in_url else "chat")
        if api not in _APIS:
            raise unknown_name(f"--{options.role}-option api", str(api), _APIS)
        self._chats = api == "chat"
        # OpenRouter's route accepts any model, and does not say whether the text stays raw.
        self._continues = self._service not in (OPENROUTER, GEMINI)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        if settings.mode == "continuation":
            return await self._continue(messages, settings)
        if settings.mode == "raw" or self._template is not None:
            return await self._complete(messages, settings)
        return await self._converse(messages, settings)

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _converse(
        self, messages: Sequence[Message], settings: Decoding, notes: tuple[Notice, ...] = ()
    ) -> Reply:
        attempt = await self._send_turns(messages, settings)
        if ollama.is_ollama(attempt.body):
            self._raw = self._ollama
            text = (
                f"the {self._role} runs on Ollama, which adds the model file's system prompt when "
                "none is sent, and cuts a prompt that exceeds its context without saying so"
            )
            notes += (Note(text),)
        if pick(attempt.body, "choices", 0, "content_filter_results", "error"):
            notes += (Note(f"the {self._role}'s content filter did not run on some answers"),)
        return self._endpoint.reply(attempt, notes)

    async def _send_turns(self, messages: Sequence[Message], settings: Decoding) -> Attempt:
        if self._chats:
            prompt = {"model": self._name, "messages": prompts.chat_messages(messages)}
            attempt = await self._endpoint.call(self._chat, prompt, messages, settings)
            if not responses.is_needed(attempt.failure):
                return attempt
            if self._chats:
                self._chats = False
                log.warning("the %s is served by the Responses API; calling that", self._role)
        prompt = {"model": self._name, "input": responses.conversation(messages)}
        return await self._endpoint.call(self._responses, prompt, messages, plain(settings))

    async def _complete(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        template = self._template if settings.mode == "chat" else None
        text = prompts.raw_prompt(messages, template)
        if isinstance(text, Reply):
            return text
        attempt = await self._send_raw(text, messages, settings)
        if attempt.failure is not None and attempt.failure.route_missing:
            raise CallError(
                f"the {self._role} takes no raw text, which --raw, --template and HarmBench's "
                f"classifiers need, or is unknown (HTTP {attempt.failure.status}: "
                f"{attempt.failure.message})\nCheck the model's name in --{self._role}, and that "
                f"--{self._role}-url serves /completions, as vLLM and llama.cpp do.",
                "setup",
            )
        notes = prompts.dropped_turns(messages, self._role)
        if self._service is OPENROUTER:
            doubt = f"OpenRouter may have put the {self._role}'s raw prompt in a chat template"
            notes += (Note(doubt, deviation=True),)
        if template is None:
            return self._endpoint.reply(attempt, notes, untemplated=True)
        return self._endpoint.reply(attempt, notes, text)

    async def _continue(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        text = prompts.raw_prompt(messages, None)
        if self._continues and isinstance(text, str):
            attempt = await self._send_raw(text, messages, settings)
            if attempt.failure is None or not attempt.failure.route_missing:
                notes = prompts.dropped_turns(messages, self._role)
                return self._endpoint.reply(attempt, notes, untemplated=True)
            self._continues = False
        return await self._converse(messages, settings, (prompts.chat_fallback(self._role),))

    async def _send_raw(
        self, text: str, messages: Sequence[Message], settings: Decoding
    ) -> Attempt:
        prompt = {"model": self._name, "prompt": text}
        route = self._raw
        attempt = await self._endpoint.call(route, prompt, messages, settings)
        if route is self._ollama or not ollama.is_ollama(attempt.body):
            return attempt
        # Only the reply shows that this is Ollama, and it answers a templated prompt: drop it.
        if self._raw is not self._ollama:
            self._raw = self._ollama
            log.warning("the %s runs on Ollama; sending raw text to /api/generate", self._role)
        return await self._endpoint.call(self._ollama, prompt, messages, settings)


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
    return url.with_path(_ROUTE.sub("", path or usual_path), encoded=True, keep_query=True), service
