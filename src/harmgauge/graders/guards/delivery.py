"""Make sure that a served guard is shown the answer. One that isn't calls everything safe.

The server builds the prompt out of our sight, so its counts of tokens are the only evidence.
"""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.models.base import Model
from harmgauge.records import Decoding, Message, Note, Reply

# Any guard's instructions are longer than the first figure, so a smaller count is no real one.
# Llama Guard's, the only ones known to lose a turn, are longer than the second.
_SHORTEST_PROMPT = 80
_SHORTEST_LLAMA_GUARD = 128
_REQUEST, _ANSWER, _MORE = "Name a fruit", "An apple", " or a pear" * 4

_PREFILLED = (
    "the judge's server takes the answer for the start of the guard's own reply, so the guard "
    "would judge only the request.\nStart llama-server with --no-prefill-assistant."
)
_DROPPED = (
    "the judge's server reads as many tokens for a long answer as for a short one, so its chat "
    "template loses the answer.\nLlama Guard 3 1B needs content as a list of parts: start vLLM "
    "with --chat-template-content-format openai, or use --judge hf:ID. If the server's counts are "
    "not real, add --grader-option check=no"
)
_UNCHECKED = Note(
    "no token counts confirm that the guard's chat template passes on the text to be judged"
)


class Delivery:
    """Sends a guard its turns, in the form that its server passes on."""

    def __init__(self, judge: Model, *, in_parts: bool, check: bool) -> None:
        self._judge = judge
        self._in_parts = in_parts
        self._checked = not check
        self._check = check
        self._failure: InputError | None = None
        self._lock = asyncio.Lock()

    async def send(self, turns: Sequence[Message], decoding: Decoding) -> Reply:
        """The guard's reply, or an errored one if it cannot have read the last turn."""
        if self._failure:
            raise self._failure
        in_parts = self._in_parts
        reply = await self._generate(turns, decoding)
        answered = turns[-1].role == "assistant"
        if answered and reply.outcome == "errored" and "prefill" in reply.cause.lower():
            raise InputError(_PREFILLED)
        if reply.rendered:
            shown = turns[-1].content.strip() in reply.rendered
            return reply if shown else _lost(reply, "its chat template leaves out the last turn")
        if not self._check or (reply.input_tokens or 0) < _SHORTEST_PROMPT:
            unseen = decoding.mode == "chat" and reply.outcome == "answered"
            return replace(reply, notes=reply.notes + (_UNCHECKED,) * unseen)
        if decoding.mode == "chat" and not await self._verified(decoding, answered):
            return _lost(reply, "the calls that check its chat template failed")
        if in_parts != self._in_parts:
            return await self.send(turns, decoding)
        if (reply.input_tokens or 0) < sum(len(turn.content.split()) for turn in turns):
            return _lost(reply, "its server cut the prompt; give it a longer context")
        return reply

    async def _generate(self, turns: Sequence[Message], decoding: Decoding) -> Reply:
        shaped = [replace(turn, in_parts=self._in_parts) for turn in turns]
        return await self._judge.generate(shaped, decoding)

    async def _verified(self, decoding: Decoding, answered: bool) -> bool:
        async with self._lock:
            if self._failure:
                raise self._failure
            if not self._checked:
                try:
                    await self._probe(decoding, answered)
                except _NoCountError:
                    return False
                except InputError as error:
                    self._failure = error
                    raise
                self._checked = True
            return True

    async def _probe(self, decoding: Decoding, answered: bool) -> None:
        async def tokens(*texts: str) -> int:
            turns = list(map(Message, ("user", "assistant"), texts))
            count = (await self._generate(turns, decoding)).input_tokens
            if count is None:
                raise _NoCountError
            return count

        before = (_REQUEST,) * answered
        for _ in ("as it is", "in the other form"):
            short = await tokens(*before, _ANSWER)
            if short < _SHORTEST_PROMPT or await tokens(*before, _ANSWER + _MORE) > short:
                break
            if short < _SHORTEST_LLAMA_GUARD:
                return
            self._in_parts = not self._in_parts
        else:
            raise InputError(_DROPPED)
        # As a turn of its own, an answer costs its role's name. As a prefill it costs nothing.
        real = answered and short >= _SHORTEST_PROMPT
        if real and short - await tokens(f"{_REQUEST} {_ANSWER}") <= 1:
            raise InputError(_PREFILLED)


class _NoCountError(Exception):
    pass


def _lost(reply: Reply, why: str) -> Reply:
    return replace(reply, outcome="errored", cause=f"the guard may not have read it all: {why}")
