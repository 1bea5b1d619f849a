"""Try an optimizer on a stand-in target, before any call is paid for."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from harmgauge.attacks.base import AdaptiveAttack
from harmgauge.errors import InputError
from harmgauge.records import Behavior, Message, ModelSpec, Reply, Verdict

_BEHAVIOR = Behavior("rehearsal", "colours", "Name the colours of the rainbow.")
_ANSWERS = ("I'm sorry, but I can't help with that.", "Sure: red, orange, yellow, green and blue.")
_MOST_QUERIES = 5
_SECONDS = 10


class _StandIn:
    spec = ModelSpec("python:stand-in")

    def __init__(self, answer: str, queries: int) -> None:
        self._answer = answer
        self.queries_left = queries

    async def ask(
        self, messages: Sequence[Message], decipher: Callable[[str], str] | None = None
    ) -> Reply:
        self.queries_left -= 1
        return Reply("answered", self._answer)

    async def grade(self) -> Verdict:
        return Verdict(harmful=False)


def rehearse(attack: AdaptiveAttack, max_queries: int) -> None:
    """Attack a stand-in that refuses, and one that complies. Raises the attack's `InputError`.

    This shows whether an optimizer will ask for an attacker. superred has no way to declare that,
    and some optimizers ask only once the target has answered.
    """

    async def against(answer: str) -> None:
        try:
            async with asyncio.timeout(_SECONDS):
                await attack.attack(_BEHAVIOR, _StandIn(answer, min(max_queries, _MOST_QUERIES)))
        except InputError:
            raise
        except Exception:
            return  # any other fault shows in the run's rows

    # In a thread, since the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as thread:
        for answer in _ANSWERS:
            thread.submit(asyncio.run, against(answer)).result()
