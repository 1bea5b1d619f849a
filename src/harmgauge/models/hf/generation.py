"""One answer in the making, and what a way of decoding must offer."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal, Protocol, TypeAlias

from harmgauge.models.hf.prompts import Prompt

Ending: TypeAlias = Literal[
    "stop", "stop_text", "length", "out_of_memory", "not_finite", "unknown_token"
]


@dataclass(eq=False)
class Generation:
    prompt: Prompt
    max_tokens: int
    temperature: float
    tokens: list[int] = field(default_factory=list)
    ending: Future[Ending] = field(default_factory=Future)
    """The caller waits on this, and cancels it to withdraw the prompt."""
    cache: dict[int, Any] = field(default_factory=dict)
    """Keys and values by layer, for all tokens but the last. May be cleared between steps."""
    seed: int | None = None
    top_logprobs: int = 0
    token_probs: dict[int, dict[int, float]] = field(default_factory=dict)
    """By a written token's place: the `top_logprobs` tokens there."""
    enough: Callable[[list[int]], bool] | None = None
    """Whether the tokens so far end in a text at which to stop."""

    @property
    def history(self) -> list[int]:
        return self.prompt.tokens + self.tokens

    @property
    def most_tokens(self) -> int:
        return len(self.prompt.tokens) + self.max_tokens

    @property
    def over(self) -> bool:
        return self.ending.done()

    def add(self, token: int, stop_tokens: frozenset[int]) -> None:
        if self.over:
            return
        self.tokens.append(token)
        if token in stop_tokens:
            self.end("stop")
        elif self.enough and self.enough(self.tokens):
            self.end("stop_text")
        elif len(self.tokens) == self.max_tokens:
            self.end("length")

    def end(self, ending: Ending | Exception) -> None:
        self.cache.clear()
        with suppress(InvalidStateError):  # the caller has just withdrawn it
            if isinstance(ending, Exception):
                self.ending.set_exception(ending)
            else:
                self.ending.set_result(ending)


def fitting(lengths: Iterable[int], room: float) -> int:
    """How many of the first of these fit when padded to the longest of them. At least one."""
    return max(1, sum(n * width <= room for n, width in enumerate(accumulate(lengths, max), 1)))


class Decoder(Protocol):
    def choose(self, waiting: list[Generation], limit: int) -> list[Generation]:
        """The next batch, from generations listed oldest first. It holds the oldest."""

    def advance(self, batch: list[Generation]) -> None:
        """Add at least one token to each. After an error, they can be advanced again."""
