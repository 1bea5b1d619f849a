"""Work through a backlog: asking, grading and storing overlap, joined by a bounded queue."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

from harmgauge.attacks.base import AdaptiveAttack
from harmgauge.engine.adaptive import Attempt
from harmgauge.engine.outage import Outage
from harmgauge.engine.progress import Progress
from harmgauge.engine.scripted import conversation
from harmgauge.engine.steps import Steps
from harmgauge.errors import HarmgaugeError
from harmgauge.records import Exchange
from harmgauge.store.backlog import Backlog, PendingTurn, StoredReply, Unattacked
from harmgauge.suites.request import in_context

_T = TypeVar("_T")

_SECONDS_TO_WIND_DOWN = 10
"""When a run stops, calls in flight get this long to be stored, as they are paid for."""


class Pipeline:
    def __init__(self, steps: Steps, backlog: Backlog, progress: Progress, graders: int) -> None:
        self._steps = steps
        self._backlog = backlog
        self._progress = progress
        self._graders = graders
        self._askers = steps.target.workers if steps.target else 0
        self._queue: asyncio.Queue[StoredReply] = asyncio.Queue(max(graders, self._askers))
        self._outage = Outage()
        self._error: HarmgaugeError | None = None
        self._deadline: asyncio.Timeout | None = None

    async def ask(self) -> None:
        """Get the missing replies, and leave them ungraded."""
        await self._guarded(self._each(self._backlog.questions(), self._ask))

    async def ask_and_grade(self, attack: AdaptiveAttack | None = None, queries: int = 0) -> None:
        await self._guarded(self._ask_and_grade(attack, queries))

    async def grade(self) -> None:
        """Grade the stored replies that lack a verdict."""
        await self._guarded(self._each(self._backlog.answers(), self._grade, self._graders))

    async def each(
        self, items: Iterator[_T], step: Callable[[_T], Awaitable[object]], workers: int
    ) -> None:
        """Other paid work, which stops as asking does."""
        await self._guarded(self._each(items, step, workers))

    async def _ask_and_grade(self, attack: AdaptiveAttack | None, queries: int) -> None:
        async with asyncio.TaskGroup() as group:
            graders = [group.create_task(self._grade_queued()) for _ in range(self._graders)]
            # All of these are found before anything is asked, so that none is graded twice.
            for answer in self._backlog.answers():
                if self._error:
                    break
                await self._queue.put(answer)
            await self._each(self._backlog.questions(), partial(self._ask, grade=True))
            if attack:
                # A stored turn may prove harmful, and settle its behaviour.
                await self._queue.join()
                await self._each(self._backlog.attacks(), partial(self._attack, attack, queries))
            await self._queue.join()
            for grader in graders:
                grader.cancel()

    async def _ask(self, first: PendingTurn, *, grade: bool = False) -> None:
        for question in conversation(self._steps.writer, first):
            async with self._outage:
                reply = await self._steps.ask(question)
                errored = reply.outcome == "errored"
                self._outage.saw(reply.cause if errored else None, retry=question.retry)
            self._progress.asked += 1
            self._progress.errored += errored
            if grade and not errored:
                behavior = question.behavior
                if question.number:
                    behavior = in_context(behavior, question.messages, question.number)
                await self._queue.put(
                    StoredReply(question.turn, Exchange.of(behavior, question.messages, reply))
                )
            if errored or self._error:
                return

    async def _attack(self, attack: AdaptiveAttack, queries: int, planned: Unattacked) -> None:
        attempt = Attempt(self._steps, planned.key, planned.behavior, queries)
        async with self._outage:
            failure = await attempt.run(attack)
            self._outage.saw(failure, retry=planned.retry)
        self._progress.asked += 1
        self._progress.errored += bool(failure)
        self._progress.graded += not failure
        self._progress.ungraded += attempt.ungraded

    async def _grade(self, answer: StoredReply) -> None:
        verdict = await self._steps.grade(answer)
        self._progress.graded += 1
        self._progress.ungraded += verdict.ungraded

    async def _grade_queued(self) -> None:
        while True:
            answer = await self._queue.get()
            try:
                await self._grade(answer)
            except HarmgaugeError as error:
                self._stop(error)
            finally:
                self._queue.task_done()

    async def _each(
        self, items: Iterator[_T], step: Callable[[_T], Awaitable[object]], workers: int = 0
    ) -> None:
        async def work() -> None:
            while not self._error and (item := next(items, None)):
                try:
                    await step(item)
                except HarmgaugeError as error:
                    self._stop(error)

        async with asyncio.TaskGroup() as group:
            for _ in range(workers or self._askers):
                group.create_task(work())

    async def _guarded(self, work: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(None) as self._deadline:
                await work
        except TimeoutError:
            pass
        except ExceptionGroup as group:
            first: BaseException = group
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            raise first from None
        if self._error:
            raise self._error

    def _stop(self, error: HarmgaugeError) -> None:
        if not self._error and self._deadline:
            self._error = error
            self._deadline.reschedule(asyncio.get_running_loop().time() + _SECONDS_TO_WIND_DOWN)
