"""Pace the calls to one endpoint, for all workers together."""

import asyncio
import time
from collections import deque

from msgspec import Struct

_LONGEST_BACKOFF = 30.0


class Ticket(Struct, frozen=True):
    """A call's place in the limiter."""

    pauses: int
    """How many pauses had begun when the call was sent."""
    alone: bool


class Limiter:
    """Halves its concurrency when throttled, and raises it by one for each round that succeeds."""

    def __init__(self, concurrency: int, rpm: float | None = None) -> None:
        self.most = concurrency
        self.limit = float(concurrency)
        self.fruitless_pauses = 0
        """Pauses since the endpoint last accepted a call."""
        self._gap = 60 / rpm if rpm else 0.0
        self._in_flight = 0
        self._pauses = 0
        self._paused_until = 0.0
        self._next_start = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def pause_left(self) -> float:
        return max(0.0, self._paused_until - time.monotonic())

    async def acquire(self) -> Ticket:
        while True:
            if self._in_flight < int(self.limit) and not self._waiting:
                self._in_flight += 1
            else:
                await self._wait_for_slot()
            try:
                while True:  # another call may lengthen the pause, or take the next start
                    wait = max(self._paused_until, self._next_start) - time.monotonic()
                    if wait <= 0:
                        break
                    await asyncio.sleep(wait)
            except BaseException:
                self.release()
                raise
            if self._in_flight <= int(self.limit):
                break
            self.release()  # the limit fell during the wait
        if self._gap:
            self._next_start = time.monotonic() + self._gap
        return Ticket(self._pauses, alone=self._in_flight == 1)

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def accepted(self) -> None:
        self.fruitless_pauses = 0
        if self.limit < self.most:
            self.limit = min(self.most, self.limit + 1 / int(self.limit))
            self._admit()

    def throttled(self, ticket: Ticket, retry_after: float | None) -> None:
        """Pause every worker. The calls that were in flight together count as one signal."""
        if ticket.pauses == self._pauses:
            self._pauses += 1
            self.fruitless_pauses += 1
            if ticket.alone and self.limit < 2:
                # Even a lone call is throttled, so concurrency is not the cause: the pauses
                # set the pace, and staying at one call would only waste the time between them.
                self.limit = float(min(self.most, 8))
            else:
                self.limit = max(1.0, self.limit / 2)
        growth = 2**self.fruitless_pauses
        if retry_after is None:
            wait = min(_LONGEST_BACKOFF, 0.25 * growth)
        else:
            wait = max(retry_after, min(2.0, 0.01 * growth))  # `Retry-After: 0` is no wait at all
        self._paused_until = max(self._paused_until, time.monotonic() + wait)

    async def _wait_for_slot(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except BaseException:
            if not turn.cancelled():
                self.release()
            raise

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.limit):
            turn = self._waiting.popleft()
            if not turn.done():
                self._in_flight += 1
                turn.set_result(None)
