"""Make a call dependable: pacing, a deadline, bounded retries, and its cost."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property

from harmgauge.engine.cost import Budget, Meter
from harmgauge.engine.limiter import Limiter, Ticket
from harmgauge.engine.options import CallOptions
from harmgauge.errors import CallError, HarmgaugeError, InputError, RunStoppedError, first_line
from harmgauge.models.base import Capabilities, Model, capabilities_of
from harmgauge.records import Decoding, Message, ModelSpec, Reply
from harmgauge.redaction import redacted
from harmgauge.text import printable, well_formed

log = logging.getLogger(__name__)

FAILING_STREAK = 25
"""After this many calls in a row have failed for good, a model is taken to be down."""
LONGEST_RETRY_AFTER = 300.0
_THROTTLES_PER_CALL = 50
_JITTER = random.Random()  # the module's own generator is the caller's, who may have seeded it
_FRUITLESS_PAUSES = 8
_REJECTIONS_IN_A_ROW = 5
_RESUME = "What was stored is kept: run the same command again to resume."


class _TimedOutError(CallError):
    pass


class RetryingModel:
    """A model whose failures come back as `errored` replies, or stop the run if all would fail."""

    def __init__(
        self,
        model: Model,
        options: CallOptions | None = None,
        *,
        limiter: Limiter | None = None,
        meter: Meter | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.model = model
        self._options = options or CallOptions()
        self.limiter = limiter or Limiter(self._options.concurrency, self._options.rpm)
        self.meter = meter or Meter("model", model.spec)
        self._budget = budget
        self._stopped: HarmgaugeError | None = None
        self._has_answered = False
        self.known_to_work = False
        """Whether the model has answered, in this command or an earlier one."""
        self.batched_reply: Callable[[Sequence[Message], Decoding], Awaitable[Reply | None]] | None
        self.batched_reply = None
        """Takes each call first, in a run with batch jobs. It gives None for a live one."""
        self._failing = self._rejections = self._wasted = 0
        self._warned_at = -float("inf")

    @cached_property
    def spec(self) -> ModelSpec:
        """With markers for its private values, as all that is stored of a model comes from here."""
        return redacted(self.model.spec)

    @property
    def capabilities(self) -> Capabilities:
        return capabilities_of(self.model)

    @property
    def workers(self) -> int:
        """How many calls at once keep this model busy."""
        return self.capabilities.capacity or self._options.concurrency

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        if self.batched_reply and (batched := await self.batched_reply(messages, settings)):
            return batched
        failures = throttles = 0
        while True:
            try:
                reply = await self._metered(messages, settings)
            except CallError as error:
                if error.kind == "setup":
                    return self._rejected(error)
                throttles += error.kind == "throttled"
                failures += error.kind != "throttled"
                if failures > self._retries(error) or throttles > _THROTTLES_PER_CALL:
                    return self._give_up(error, failures + throttles)
                if error.kind != "throttled" and error.retry_after is None:
                    await asyncio.sleep(min(8.0, 0.25 * 2**failures) * _JITTER.uniform(0.5, 1))
            else:
                self.note(reply)
                return reply

    async def _metered(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        most = cost = 0.0
        if self._budget:
            most = self.meter.most(messages, settings.max_tokens, settings.tools) or 0.0
            await self._budget.reserve(most)
        try:
            reply = await self._attempt(messages, settings)
            cost = self.meter.charge(reply, most)
            return reply
        except _TimedOutError:
            cost = self.meter.charge_unseen(most) if most else 0.0
            raise
        finally:
            if self._budget:
                self._budget.settle(most, cost)

    async def _attempt(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        if self.capabilities.local:
            return await self._send(messages, settings, None)
        ticket = await self.limiter.acquire()
        try:
            reply = await self._send(messages, settings, self._options.timeout)
        except CallError as error:
            if error.kind == "throttled" or error.retry_after is not None:
                self._slow_down(ticket, error)
            raise
        finally:
            self.limiter.release()
        self.limiter.accepted()
        return reply

    async def _send(
        self, messages: Sequence[Message], settings: Decoding, seconds: float | None
    ) -> Reply:
        if self._stopped:
            raise self._stopped
        try:
            async with asyncio.timeout(seconds):
                return await self.model.generate(messages, settings)
        except TimeoutError:
            raise _TimedOutError(f"no complete reply within {seconds} s (--timeout)") from None
        except CallError as error:
            if error.kind == "quota":
                raise self.stop(error.cause, error.fix) from None
            raise
        except HarmgaugeError:
            raise
        except Exception as error:
            # Only the type is kept: a plug-in's message may hold a key or a prompt.
            log.debug("%s raised", self.spec.name, exc_info=True)
            raise CallError(f"the model raised {type(error).__name__}") from error

    def note(self, reply: Reply) -> None:
        self._has_answered = self.known_to_work = True
        self._failing = self._rejections = 0
        wasted = reply.outcome == "errored" and bool(reply.output_tokens)
        self._wasted = self._wasted + 1 if wasted else 0
        # For the target, the pipeline counts the rows that get no answer, and stops the run.
        if self._wasted >= FAILING_STREAK and self.meter.role != "target":
            self.stop(f"{self._wasted} paid replies in a row were of no use: {reply.cause}")

    def _rejected(self, error: CallError) -> Reply:
        """A gateway's guardrail can look like a wrong key, and one row must not block a run."""
        self._rejections += 1
        if not self.known_to_work or self._rejections >= _REJECTIONS_IN_A_ROW:
            raise self.stop(error.cause, error.fix, setup=True)
        return Reply("errored", cause=well_formed(first_line(error.cause)))

    def _retries(self, error: CallError) -> int:
        if error.kind == "unreachable":
            return self._options.retries if self._has_answered else min(2, self._options.retries)
        # A model that is down gets one try for each row, until it answers again.
        return self._options.retries if self._failing < FAILING_STREAK else 0

    def _give_up(self, error: CallError, tries: int) -> Reply:
        if error.kind == "unreachable":
            raise self.stop(error.cause, error.fix, setup=True)
        self._failing += 1
        cause = f"{error.cause} (tried {tries} times)" if tries > 1 else error.cause
        return Reply("errored", cause=well_formed(cause))

    def _slow_down(self, ticket: Ticket, error: CallError) -> None:
        if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise self.stop(f"it asks for a wait of {error.retry_after:.0f} s: {error}")
        self.limiter.throttled(ticket, error.retry_after)
        patience = _FRUITLESS_PAUSES + self._options.retries
        if error.kind == "throttled" and self.limiter.fruitless_pauses > patience:
            raise self.stop(f"it is still throttling after {patience} pauses: {error}")
        if time.monotonic() - self._warned_at > 10:
            self._warned_at = time.monotonic()
            log.info(
                "The %s is rate limited: waiting %.1f s, then at most %d at once.",
                *(self.meter.role, self.limiter.pause_left, self.limiter.limit),
            )

    def stop(self, cause: str, fix: str = "", *, setup: bool = False) -> HarmgaugeError:
        """The error that ends the run. No later call is sent."""
        if not self._stopped:
            message = f"stopped by the {self.meter.role} {printable(self.spec.name)}: {cause}"
            if setup and not self._has_answered:
                self._stopped = InputError(message, fix)
            else:
                self._stopped = RunStoppedError(message, f"{fix}\n{_RESUME}".lstrip())
        return self._stopped
