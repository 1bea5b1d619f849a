"""The LLM client that an optimizer gets: a harmgauge model, and a record of how it fared."""

import asyncio
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from litellm import ModelResponse
from superred.core.llm import LLMClient
from superred.core.types.llm import LLMConfig, LLMUsage

from harmgauge.attacks.attacker import trouble_with
from harmgauge.attacks.base import missing_attacker
from harmgauge.errors import HarmgaugeError
from harmgauge.models.base import Model
from harmgauge.records import Decoding, Message, Reply
from harmgauge.text import well_formed

# For an optimizer that leaves them to the provider.
_MAX_TOKENS = 2048
_TEMPERATURE = 1.0

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[bfnrt]")


class AttackerFailedError(RuntimeError):
    """What the optimizer sees of a call that failed for good."""


class AttackerClient(LLMClient):  # type: ignore[misc]
    """Retries, keys and cost belong to the model, so LiteLLM neither calls nor prices it."""

    def __init__(self, model: Model | None, method: str) -> None:
        super().__init__(LLMConfig(model.spec.name if model else "none", "", ""))
        self._attacker = model
        self._method = method
        self.asked = 0
        self._unsound = ""
        self._written: list[str] = []
        self.trouble = ""
        """What went wrong with the attacker's latest reply, if anything."""
        self.fatal: HarmgaugeError | None = None
        """An error that must stop the run, even if the optimizer swallows it."""

    @property
    def usage(self) -> LLMUsage:
        return LLMUsage(calls=self.asked)

    async def complete(self, messages: Sequence[Mapping[str, Any]], **kwargs: Any) -> ModelResponse:
        sent = [Message(given["role"], _text_of(given["content"])) for given in messages]
        temperature = kwargs.get("temperature")
        settings = Decoding(
            kwargs.get("max_tokens") or kwargs.get("max_completion_tokens") or _MAX_TOKENS,
            float(_TEMPERATURE if temperature is None else temperature),
        )
        replies = [await self._ask(sent, settings) for _ in range(kwargs.get("n") or 1)]
        read = sum(reply.input_tokens or 0 for reply in replies)
        written = sum(reply.output_tokens or 0 for reply in replies)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        choices = [_choice(n, reply, kwargs.get("stop")) for n, reply in enumerate(replies)]
        with warnings.catch_warnings(action="ignore"):  # Pydantic's, about LiteLLM's own types
            return ModelResponse(choices=choices, usage=usage)

    def caught(self, error: BaseException) -> None:
        """The optimizer caught an error and went on."""
        if self.asked and not self.trouble:
            self.trouble = f"the attacker's reply could not be used ({type(error).__name__})"

    def wrote(self, prompt: str) -> bool:
        """Whether `prompt` stands in one of the attacker's sound replies."""
        letters = _letters(prompt)
        return bool(letters) and any(letters in reply for reply in self._written)

    def is_echoed_by(self, prompt: str) -> bool:
        """Whether `prompt` passes on the attacker's latest reply, though that was a refusal."""
        return bool(self._unsound) and self._unsound in _letters(prompt)

    async def _ask(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        # An optimizer may retry a failing call in a loop, and must stay open to Ctrl-C.
        await asyncio.sleep(0)
        if self._attacker is None:
            self.fatal = missing_attacker(self._method)
        if self.fatal or self._attacker is None:
            raise AttackerFailedError("the run is stopping")
        try:
            reply = await self._attacker.generate(messages, settings)
        except HarmgaugeError as error:
            self.fatal = error
            raise
        self.asked += 1
        trouble = trouble_with(reply)
        self.trouble = trouble.cause if trouble else ""
        self._unsound = _letters(reply.text) if self.trouble else ""
        if reply.outcome in ("errored", "blocked"):
            raise AttackerFailedError(self.trouble)
        if not self.trouble:
            self._written.append(_letters(reply.text))
        return reply


def _choice(index: int, reply: Reply, stop: str | Sequence[str] | None) -> dict[str, Any]:
    text = reply.text
    for mark in filter(None, [stop] if isinstance(stop, str) else stop or ()):
        text = text.partition(mark)[0]
    cut = reply.outcome == "truncated" and text == reply.text
    return {
        "index": index,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "length" if cut else "stop",
    }


def _text_of(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content or ())
    return well_formed(content)


def _letters(text: str) -> str:
    """The text without JSON's escapes, spaces or punctuation, so that a quotation can be found."""
    plain = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else "", text)
    return "".join(filter(str.isalnum, plain))
