"""A model behind OpenAI's chat completions API, or its legacy route for raw text."""

import logging
import re
from collections.abc import Sequence

from harmgauge.errors import CallError, unknown_name
from harmgauge.models import prompts
from harmgauge.models.base import ModelOptions
from harmgauge.models.completions import pick, read_completion
from harmgauge.models.http.endpoint import Attempt, Endpoint, Route
from harmgauge.models.openai import ollama, services
from harmgauge.models.parameters import check_settings
from harmgauge.records import Decoding, Message, Note, Reply

log = logging.getLogger(__name__)

# A server adds the model's start token to raw text, so one in a template would make two.
_START_TOKEN = re.compile(r"^(<s>|<bos>|<\|begin_of_text\|>)")


class OpenAIModel:
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("auth", "server"))
        base, self._service = services.locate(options)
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
        # OpenRouter's route accepts any model, and does not say whether the text stays raw.
        self._continues = self._service not in (services.OPENROUTER, services.GEMINI)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        if settings.mode == "continuation":
            return await self._continue(messages, settings)
        if settings.mode == "raw" or self._template is not None:
            return await self._complete(messages, settings)
        return await self._converse(messages, settings)

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _converse(
        self, messages: Sequence[Message], settings: Decoding, notes: tuple[Note, ...] = ()
    ) -> Reply:
        prompt = {"model": self._name, "messages": prompts.chat_messages(messages)}
        attempt = await self._endpoint.call(self._chat, prompt, messages, settings)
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
        if self._service is services.OPENROUTER:
            doubt = f"OpenRouter may have put the {self._role}'s raw prompt in a chat template"
            notes += (Note(doubt, deviation=True),)
        return self._endpoint.reply(attempt, notes, "" if template is None else text)

    async def _continue(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        text = prompts.raw_prompt(messages, None)
        if self._continues and isinstance(text, str):
            attempt = await self._send_raw(text, messages, settings)
            if attempt.failure is None or not attempt.failure.route_missing:
                return self._endpoint.reply(attempt, prompts.dropped_turns(messages, self._role))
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
