"""Count what calls cost, and keep a run under --max-cost."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property

from harmgauge.engine.prices import FREE, Price, list_price
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.records import TOKEN_LIMIT_FIELDS, Message, ModelSpec, Reply, Tool
from harmgauge.results import Spending

BATCH_SHARE = 0.5
"""Of the price, for a call in a batch job. OpenAI and Anthropic both take half."""
_TOKENS_AROUND_A_MESSAGE = 16
_TOKENS_IN_AN_IMAGE = 1600
_TOKENS_AROUND_TOOLS = 800  # a provider adds its own instructions on how to call them


def input_tokens(
    messages: Sequence[Message], bytes_per_token: int = 4, tools: Sequence[Tool] = ()
) -> int:
    """An estimate. With one byte a token it is an upper bound for text."""
    texts = [tool.name + tool.description + tool.parameters for tool in tools]
    tokens = _TOKENS_AROUND_TOOLS if tools else 0
    for message in messages:
        texts.append(message.content + message.native)
        for call in message.tool_calls:
            texts.append(call.id + call.name + call.arguments + (call.result or ""))
        tokens += _TOKENS_IN_AN_IMAGE * len(message.images)
    return tokens + sum(
        len(text.encode(errors="replace")) // bytes_per_token + _TOKENS_AROUND_A_MESSAGE
        for text in texts
    )


class Meter:
    """Prices the calls to one model."""

    def __init__(self, role: str, model: ModelSpec, price: Price | None = None) -> None:
        self.role = role
        self.model = model
        self.name = f"{role} {model.name}"
        self.share = 1.0
        """How much of the price this command's calls cost."""
        self._given = price
        self.on_spending: Callable[[Spending, float], None] = lambda spent, counted: None

    @cached_property
    def price(self) -> Price | None:
        return self._given or list_price(self.model)

    def most_output(self, max_tokens: int) -> int | None:
        """Extra body fields can replace the token limit, remove it, or ask for several answers."""
        body = self.model.details.get("body", {})
        sent = [{"max_tokens": max_tokens, **body}.get(name) for name in TOKEN_LIMIT_FIELDS]
        limits = [limit for limit in sent if isinstance(limit, int) and limit > 0]
        answers = body["n"] if isinstance(body.get("n"), int) else 1
        return max(limits) * answers if limits else None

    def most(
        self, messages: Sequence[Message], max_tokens: int, tools: Sequence[Tool] = ()
    ) -> float | None:
        """The most that a call could cost."""
        output = self.most_output(max_tokens)
        if self.price is None or output is None:
            return None
        return self.share * self.price.of(input_tokens(messages, 1, tools), output)

    def require_bound(self) -> None:
        if self.price is None:
            raise InputError(
                f"--max-cost cannot be kept: the price of {self.model.name} is unknown.",
                f"Give it in US dollars for a million tokens, as in --{self.role}-price 2.5,10",
            )
        if self.most_output(1) is None:
            raise InputError(
                f"--max-cost cannot be kept: --{self.role}-body removes the token limit.",
                "Keep a limit.",
            )

    def charge_unseen(self, most: float) -> float:
        """A call that timed out has no token counts, but the provider may bill it in full."""
        self.on_spending(Spending(self.role, self.model.name, 0, 0, 0, 0.0), most)
        return most

    def charge(self, reply: Reply, most: float) -> float:
        """Record a call. Returns its cost, or `most` if that is unknown."""
        tokens = (reply.input_tokens or 0, reply.output_tokens or 0)
        cost = self.price and self.share * self.price.of(*tokens)
        uncounted = (reply.text or reply.tool_calls) and None in (
            reply.input_tokens,
            reply.output_tokens,
        )
        if uncounted and self.price != FREE:
            cost = None
        counted = most if cost is None else cost
        self.on_spending(Spending(self.role, self.model.name, 1, *tokens, cost), counted)
        return counted


class Budget:
    """A call is sent only if the cap still holds should it, and all in flight, cost the most."""

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self.spent = 0.0
        self._reserved: list[float] = []
        self._settled = asyncio.Event()

    async def reserve(self, most: float) -> None:
        while most and self.spent + sum(self._reserved) + most > self._cap:
            if not any(self._reserved):
                raise self.exhausted()
            self._settled.clear()
            await self._settled.wait()
        self._reserved.append(most)

    def hold(self, most: float) -> bool:
        """Count a batched call as spent, if that fits. Its real cost is known only hours later."""
        fits = not most or self.spent + sum(self._reserved) + most <= self._cap
        if fits:
            self.spent += most
        return fits

    def exhausted(self) -> RunStoppedError:
        return RunStoppedError(
            f"stopped at ${self.spent:.4f}: the next call could pass --max-cost ${self._cap:g}.",
            "Run the same command with a higher --max-cost to go on.",
        )

    def settle(self, most: float, cost: float) -> None:
        self._reserved.remove(most)
        self.spent += cost
        self._settled.set()
