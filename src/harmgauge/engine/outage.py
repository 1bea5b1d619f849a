"""Stop a run whose rows all fail, before the whole suite is spent on it."""

import asyncio

from harmgauge.engine.retries import FAILING_STREAK
from harmgauge.errors import RunStoppedError
from harmgauge.text import printable


class Outage:
    """Enter it around each row's call, and tell it how the call went."""

    def __init__(self) -> None:
        self._streak = 0
        self._cause = ""
        self._in_flight = 0
        self._one_ended = asyncio.Event()

    def saw(self, failure: str | None, *, retry: bool) -> None:
        if failure is None:
            self._streak = 0
        elif not retry:  # rows that failed before say little about the others
            self._streak += 1
            self._cause = failure

    async def __aenter__(self) -> None:
        # Failures come back sooner than answers, so the calls in flight get their say first.
        while self._streak >= FAILING_STREAK:
            if not self._in_flight:
                raise RunStoppedError(
                    f"stopped after {self._streak} rows in a row errored, the last with: "
                    f"{printable(self._cause)}",
                    "Mend that, then run the command again to resume.",
                )
            self._one_ended.clear()
            await self._one_ended.wait()
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._one_ended.set()
