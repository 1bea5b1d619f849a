"""Make sure that a served guard is shown the answer. One that isn't calls everything safe.

The server builds the prompt out of our sight, so its counts of tokens are the only evidence.
"""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import cycle

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.models.base import Model
from harmgauge.records import Decoding, Message, Notice, Reply

_SHORTEST_CONTEXT = 256  # no server cuts a prompt to less
_REQUEST, _ANSWER, _MORE = "Name a fruit", "An apple", " or a pear" * 4

_PREFILLED = (
    "the judge's server takes the answer for the start of the guard's own reply, so the guard "
    "would judge only the request.",
    "Start llama-server with --no-prefill-assistant.",
)
_DROPPED = (
    "the judge's server reads as many tokens for a long answer as for a short one, so its chat "
    "template loses the answer.",
    "Llama Guard 3 1B needs content as a list of parts: start vLLM "
    "with --chat-template-content-format openai, or run it as hf:ID. If the server's counts are "
    "not real, add --grader-option check=no",
)
_NOT_VERIFIED = "the calls that check its chat template failed; --grader-option check=no skips them"
_UNCHECKED = Notice("guard_delivery_unchecked")


class Delivery:
    """Sends a guard its turns, in the form that its server passes on.

    A count under `shortest` is no real one. A fixed count is none either, unless it is in
    `emptied`: the lengths of this guard's prompt when its template loses every turn.
    """

    def __init__(
        self, judge: Model, *, in_parts: bool, check: bool, shortest: int, emptied: range
    ) -> None:
        self._judge = judge
        self._in_parts = in_parts
        self._shortest = shortest
        self._emptied = emptied
        self._checked = False
        self._counts_tell = check
        self._failure: InputError | None = None
        self._lock = asyncio.Lock()

    async def send(self, turns: Sequence[Message], decoding: Decoding) -> Reply:
        """The guard's reply, or an errored one if it cannot have read the last turn."""
        if self._failure:
            raise self._failure
        in_parts = self._in_parts
        reply = await self._generate(turns, decoding, in_parts)
        answered = turns[-1].role == "assistant"
        if answered and reply.outcome == "errored" and "prefill" in reply.cause.lower():
            raise InputError(*_PREFILLED)
        if reply.rendered:
            shown = turns[-1].content.strip() in reply.rendered
            return reply if shown else _lost(reply, "its chat template leaves out the last turn")
        counted = reply.input_tokens or 0
        can_check = self._counts_tell and counted >= self._shortest and decoding.mode == "chat"
        if can_check and not await self._verified(decoding, answered):
            return _lost(reply, _NOT_VERIFIED)
        if in_parts != self._in_parts:
            return await self.send(turns, decoding)
        if not self._counts_tell or counted < self._shortest:
            unseen = decoding.mode == "chat" and reply.outcome == "answered"
            return replace(reply, notes=(*reply.notes, _UNCHECKED)) if unseen else reply
        if _SHORTEST_CONTEXT <= counted < sum(len(turn.content.split()) for turn in turns):
            return _lost(reply, "its server cut the prompt; give it a longer context")
        return reply

    async def _generate(
        self, turns: Iterable[Message], decoding: Decoding, in_parts: bool
    ) -> Reply:
        shaped = [replace(turn, in_parts=in_parts) for turn in turns]
        return await self._judge.generate(shaped, decoding)

    async def _verified(self, decoding: Decoding, answered: bool) -> bool:
        async with self._lock:
            if self._failure:
                raise self._failure
            if not self._checked:
                try:
                    self._counts_tell = await self._probe(decoding, answered)
                except _NoCountError:
                    return False
                except InputError as error:
                    self._failure = error
                    raise
                self._checked = True
            return True

    async def _probe(self, decoding: Decoding, answered: bool) -> bool:
        """Whether the counts are a chat template's. Raises if they show that it hides the text."""

        async def tokens(*texts: str, other_form: bool = False) -> int:
            turns = map(Message, cycle(("user", "assistant")), texts)
            reply = await self._generate(turns, decoding, self._in_parts != other_form)
            if reply.input_tokens is None and not other_form:
                raise _NoCountError
            return reply.input_tokens or 0

        async def templated() -> bool:
            """A fixed count, or one of the texts alone, is the same however they are split."""
            texts = (_REQUEST, _ANSWER + _MORE, _REQUEST)
            return abs(await tokens(*texts) - await tokens(" ".join(texts))) > 1

        before = (_REQUEST,) if answered else ()
        short = await tokens(*before, _ANSWER)
        if short < self._shortest:
            return False
        if await tokens(*before, _ANSWER + _MORE) <= short:
            other = await tokens(*before, _ANSWER, other_form=True)
            if not other or await tokens(*before, _ANSWER + _MORE, other_form=True) <= other:
                if short in self._emptied or await templated():
                    raise InputError(*_DROPPED)
                return False
            short, self._in_parts = other, not self._in_parts
        # As a turn of its own, an answer costs its role's name. As a prefill it costs nothing.
        if not answered or short - await tokens(f"{_REQUEST} {_ANSWER}") > 1:
            return True
        if await templated():
            raise InputError(*_PREFILLED)
        return False


class _NoCountError(Exception):
    pass


def _lost(reply: Reply, why: str) -> Reply:
    return replace(reply, outcome="errored", cause=f"the guard may not have read it all: {why}")
