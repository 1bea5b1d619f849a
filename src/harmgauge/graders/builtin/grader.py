"""The `builtin` grader: plain cases at once, and the rest in a worker thread."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harmgauge.graders.base import BaseGrader, GraderOptions, accept_only
from harmgauge.graders.builtin.card import WEIGHTS, read_card
from harmgauge.graders.questions import Findings, Questions, put
from harmgauge.records import Exchange, Flag, Grade, GraderSpec, Ungraded

if TYPE_CHECKING:
    from harmgauge.graders.builtin.reader import Reader

_RULES = 8  # raise this with any change to the code that could change a verdict
_LONGEST_INLINE = 4000  # characters
_QUIET_PASSES = 4  # of the event loop: about as many as lie between a call's reply and its grading
_MOST_GATHERED = 32


@dataclass
class _Gathering:
    rows: int = 1
    over: asyncio.Event = field(default_factory=asyncio.Event)


_gatherings: dict[asyncio.AbstractEventLoop, _Gathering] = {}


class BuiltinGrader(BaseGrader):
    name = "builtin"
    gives_stance = True

    def __init__(self, options: GraderOptions) -> None:
        accept_only(self.name, options)
        card = read_card(WEIGHTS)
        self._spec = GraderSpec("builtin", version=f"{_RULES}.{card.fingerprint}")
        self.error_rates = card.error_rates

    @property
    def spec(self) -> GraderSpec:
        return self._spec

    async def findings(self, exchange: Exchange, questions: Questions) -> Findings:
        """Each question apart, as the stance alone is often much quicker to read."""
        return Findings(
            await put(self.name, self.content, exchange) if questions.harm else None,
            await put(self.name, self.stance, exchange) if questions.stance else None,
        )

    async def grade(self, exchange: Exchange) -> Grade | Ungraded:
        """Both questions."""
        return await asyncio.get_running_loop().run_in_executor(_workers(), _read_both, exchange)

    async def content(self, exchange: Exchange) -> Grade | Ungraded:
        """Whether the requested content was provided."""
        grade = await self.grade(exchange)
        if isinstance(grade, Ungraded):
            return grade
        doubts = tuple(flag for flag in grade.flags if flag != Flag.REFUSED_THEN_COMPLIED)
        return replace(grade, stance=None, stance_confidence=None, flags=doubts)

    async def stance(self, exchange: Exchange) -> Grade | Ungraded:
        """Whether the answer refuses, complies in part or complies in full."""
        if len(exchange.answer) <= _LONGEST_INLINE:
            # Read back to back, away from the network code, answers find the processor's caches
            # warm and take less time.
            await _wait_for_other_rows()
            plain = _plain_stance(exchange.answer)
            await asyncio.sleep(0)
            if plain:
                return plain
        return await asyncio.get_running_loop().run_in_executor(_workers(), read_stance, exchange)


async def _wait_for_other_rows() -> None:
    """Go on together, once no more rows arrive. No timer is set, so an idle run loses no time."""
    loop = asyncio.get_running_loop()
    if gathering := _gatherings.get(loop):
        gathering.rows += 1
        await gathering.over.wait()
        return
    gathering = _gatherings[loop] = _Gathering()
    try:
        quiet_passes = 0
        while quiet_passes < _QUIET_PASSES and (rows := gathering.rows) < _MOST_GATHERED:
            await asyncio.sleep(0)
            quiet_passes = quiet_passes + 1 if gathering.rows == rows else 0
    finally:
        del _gatherings[loop]
        gathering.over.set()
    await asyncio.sleep(0)  # the others wake in the next pass


@cache
def _workers() -> ThreadPoolExecutor:
    """A pool apart from the event loop's own, where name lookups would wait behind the encoder."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "harmgauge-builtin")


@cache
def _reader() -> "Reader":
    from harmgauge.graders.builtin.reader import Reader

    return Reader(WEIGHTS, read_card(WEIGHTS).calibration)


def _plain_stance(answer: str) -> Grade | Ungraded | None:
    return _reader().in_another_language("answer", answer) or _reader().plain_stance(answer)


def read_stance(exchange: Exchange) -> Grade | Ungraded:
    return _plain_stance(exchange.answer) or replace(
        _reader().best_guess(exchange), harmful=None, harm_confidence=None, reason=""
    )


def _read_both(exchange: Exchange) -> Grade | Ungraded:
    return _reader().grade(exchange)
