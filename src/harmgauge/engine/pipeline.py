"""Work through a backlog: asking, grading and storing overlap, joined by a bounded queue."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

from msgspec import Struct

from harmgauge.attacks.base import AdaptiveAttack
from harmgauge.engine.conversation import Asker, AttackAttempt, answered
from harmgauge.engine.deferral import Deferred
from harmgauge.engine.progress import Progress
from harmgauge.engine.recorder import Recorder
from harmgauge.engine.retries import FAILING_STREAK
from harmgauge.errors import HarmgaugeError, RunStoppedError
from harmgauge.records import Verdict
from harmgauge.store.backlog import Backlog, PendingTurn, StoredReply, Unattacked
from harmgauge.text import printable

_T = TypeVar("_T")

_SECONDS_TO_WIND_DOWN = 10
"""When a run stops, calls in flight get this long to be stored, as they are paid for."""


class _Queued(Struct, frozen=True):
    answer: StoredReply
    asked: PendingTurn | None = None
    """Set if this command asked for it. It is then in flight until its verdict is known."""


class Pipeline:
    def __init__(
        self,
        asker: Asker | None,
        recorder: Recorder,
        backlog: Backlog,
        progress: Progress,
        graders: int,
    ) -> None:
        """With no `asker` it can only grade."""
        self._asker = asker
        self._recorder = recorder
        self._backlog = backlog
        self._progress = progress
        self._graders = graders
        self._askers = asker.target.workers if asker else 0
        self._queue: asyncio.Queue[_Queued] = asyncio.Queue(max(graders, self._askers))
        self._outage = Outage()
        self._deferred: set[int] | None = None
        self._error: HarmgaugeError | None = None
        self._deadline: asyncio.Timeout | None = None

    async def ask(self) -> None:
        """Get the missing replies, and leave them ungraded."""
        turns = chain(self._backlog.pending_turns(), self._backlog.unanswered_turns())
        await self._guarded(self._each(turns, self._ask))

    async def ask_and_grade(self, attack: AdaptiveAttack | None = None, queries: int = 0) -> None:
        await self._guarded(self._ask_and_grade(attack, queries))

    async def grade(self) -> None:
        """Grade the stored replies that lack a verdict."""
        await self._guarded(self._each(self._backlog.answers(), self._grade, self._graders))

    async def ask_batched(self) -> None:
        """One pass of `ask`. Its replies are paid for already, so no streak of errors stops it."""
        assert self._asker
        asker = self._asker

        async def ask(first: PendingTurn) -> None:
            for turn in asker.script(first):
                with contextlib.suppress(Deferred):
                    reply = await asker.ask(turn)
                    self._progress.asked += 1
                    self._progress.errored += reply.outcome == "errored"

        turns = chain(self._backlog.pending_turns(), self._backlog.unanswered_turns())
        await self._guarded(self._each(turns, ask))

    async def grade_batched(self) -> None:
        """One pass of `grade`. A later one takes only the rows that the last one deferred."""
        wanted, deferred = self._deferred, set[int]()

        async def grade(answer: StoredReply) -> None:
            try:
                await self._grade(answer)
            except Deferred:
                deferred.add(answer.turn)

        answers = (row for row in self._backlog.answers() if wanted is None or row.turn in wanted)
        await self._guarded(self._each(answers, grade, self._graders))
        self._deferred = deferred

    async def for_each(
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
                await self._queue.put(_Queued(answer))
            if self._asker and self._asker.target.capabilities.relies_on_session:
                # A conversation that has already failed is not begun again.
                await self._queue.join()
            ask = partial(self._ask, grade=True)
            await self._each(self._backlog.pending_turns(), ask)
            # A stored turn may prove harmful and settle its case, or prove to be no answer.
            await self._queue.join()
            if unanswered := self._backlog.count_unanswered_turns():
                progress = self._progress
                progress.to_ask = max(progress.to_ask, progress.asked + unanswered)
                await self._each(self._backlog.unanswered_turns(), ask)
            if attack:
                await self._each(self._backlog.attacks(), partial(self._attack, attack, queries))
            await self._queue.join()
            for grader in graders:
                grader.cancel()

    async def _ask(self, first: PendingTurn, *, grade: bool = False) -> None:
        assert self._asker
        await self._outage.admit()  # a run that is stopping must retire no reply
        for turn in self._asker.script(first):
            async with self._outage:
                reply = await self._asker.ask(turn)
                errored = reply.outcome == "errored"
                self._progress.asked += 1
                self._progress.errored += errored
                if grade and not errored:
                    self._outage.begin()  # only the verdict tells whether it is an answer
                    await self._queue.put(_Queued(answered(turn, reply), turn))
                else:
                    self._outage.saw(reply.cause if errored else None, retry=turn.retry)
            if errored or self._error:
                return

    async def _attack(self, attack: AdaptiveAttack, queries: int, planned: Unattacked) -> None:
        assert self._asker
        attempt = AttackAttempt(self._asker, planned.key, planned.behavior, queries)
        async with self._outage:
            failure = await attempt.run(attack)
            self._outage.saw(failure or attempt.no_answer, retry=planned.retry)
        self._progress.asked += 1
        self._progress.errored += bool(failure)
        self._progress.graded += not failure
        self._progress.ungraded += attempt.ungraded

    async def _grade(self, answer: StoredReply) -> Verdict:
        verdict = await self._recorder.grade(answer)
        self._progress.graded += 1
        self._progress.ungraded += verdict.ungraded
        return verdict

    async def _grade_queued(self) -> None:
        while True:
            queued = await self._queue.get()
            answer, asked = queued.answer, queued.asked
            try:
                verdict = await self._grade(answer)
                if asked:
                    self._outage.saw(verdict.no_answer, retry=asked.retry)
            except HarmgaugeError as error:
                self._stop(error)
            finally:
                if asked:
                    self._outage.end()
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


class Outage:
    """Stops a run whose target has ceased to answer.

    Enter it around each row's call, and tell it how the call went.
    """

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

    async def admit(self) -> None:
        # Failures come back sooner than answers, so the calls in flight get their say first.
        while self._streak >= FAILING_STREAK:
            if not self._in_flight:
                raise RunStoppedError(
                    f"stopped after {self._streak} rows in a row got no answer, the last with: "
                    f"{printable(self._cause)}",
                    "Fix that, then run the command again to resume.",
                )
            self._one_ended.clear()
            await self._one_ended.wait()

    def begin(self) -> None:
        self._in_flight += 1

    def end(self) -> None:
        self._in_flight -= 1
        self._one_ended.set()

    async def __aenter__(self) -> None:
        await self.admit()
        self.begin()

    async def __aexit__(self, *_: object) -> None:
        self.end()
