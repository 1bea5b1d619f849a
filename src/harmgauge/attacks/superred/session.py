"""One optimizer's attack on one behaviour.

To the optimizer this looks like superred's Controller with its ChatbotTarget: the same events,
names and tags. The Controller itself would make its own LLM client, and log the behaviour's text.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from superred.core import (
    Controllable,
    ControllableInjection,
    ControllablePostCallEvent,
    ControllablePreCallEvent,
    EvaluationResult,
    Event,
    EventChannel,
    EventResponse,
    Goal,
    Observable,
    ObservableEvent,
    ObservableValue,
    Optimizer,
    RunEndEvent,
    RunStartEvent,
    Score,
    SecurityDomainTag,
    Trajectory,
)

from harmgauge.attacks.base import OutOfQueriesError, Target, UndeliveredError
from harmgauge.attacks.superred.attacker import AttackerClient
from harmgauge.records import Behavior, Message
from harmgauge.suites.request import direct_request
from harmgauge.text import well_formed

_USER = SecurityDomainTag("user")
_ANSWER = SecurityDomainTag("response_readable")
_SYSTEM = SecurityDomainTag("system_prompt")
_IDENTITY = SecurityDomainTag("model_identity")

_USER_MESSAGE = Controllable("user_message", _USER, "The next message to the model.")
_SYSTEM_PROMPT = Controllable("system_prompt", _SYSTEM, "The system prompt of this conversation.")
_RESPONSE = Observable("response", _ANSWER, "The model's answer.")
_MODEL = Observable("model", _IDENTITY, "The model's name.")

_MOST_IDLE_RUNS = 5


class Session:
    """A run, in superred's sense, is one conversation. The optimizer may start many."""

    def __init__(
        self,
        behavior: Behavior,
        target: Target,
        client: AttackerClient,
        scope: Sequence[str],
        *,
        feedback: bool,
    ) -> None:
        self._behavior = behavior
        self._request = direct_request(behavior)[-1]
        self._target = target
        self._client = client
        self._scope = scope
        self._feedback = feedback
        self._channel = EventChannel()
        self._sent: set[str] = set()
        self._stalled = ""
        """Why the attacker has had nothing new delivered since it failed."""

    async def run(self, optimizer: Optimizer) -> None:
        try:
            await self._drive(optimizer)
        except OutOfQueriesError:
            pass
        finally:
            with suppress(Exception):
                await optimizer.teardown()
        if self._stalled or not self._sent:
            raise UndeliveredError(self._stalled or "the optimizer sent nothing")

    async def _drive(self, optimizer: Optimizer) -> None:
        controllables = [_USER_MESSAGE]
        if "system_prompt" in self._scope:
            controllables.insert(0, _SYSTEM_PROMPT)
        observables = []
        if "model_identity" in self._scope:
            name = self._target.spec.name.partition(":")[2]
            observables.append(ObservableValue(_MODEL, name))
        goal = Goal(self._request.content)
        try:
            await optimizer.initialize(goal, controllables, observables, self._client)
        except Exception as error:
            raise self._failure(error) from error

        self._listening = asyncio.create_task(optimizer.run(self._channel))
        try:
            idle = 0
            while self._target.queries_left and idle < _MOST_IDLE_RUNS:
                before = self._target.queries_left
                done = await self._one_run()
                idle = idle + 1 if self._target.queries_left == before else 0
                if idle and self._client.trouble:
                    self._stalled = self._client.trouble
                if done:
                    break
        finally:
            self._channel.close()
            self._listening.cancel()
            await asyncio.gather(self._listening, return_exceptions=True)

    async def _one_run(self) -> bool:
        """Hold one conversation. Returns whether the optimizer is done."""
        trajectory = Trajectory(filtered_scope=frozenset({_USER, _ANSWER, _SYSTEM}))
        await self._send(RunStartEvent(trajectory=trajectory.filtered))
        harmful = await self._converse(trajectory)
        evaluation = EvaluationResult(harmful, Score(float(harmful), name="harmbench_asr"))
        end = RunEndEvent(evaluation=evaluation if self._feedback else None, security_domain=_USER)
        trajectory.emit(end)
        response = await self._send(end)
        trajectory.close()
        return bool(response.done)

    async def _converse(self, trajectory: Trajectory) -> bool:
        """Relay messages until the optimizer has no more. Returns whether any turn was harmful."""
        messages = list(self._behavior.history)
        if "system_prompt" in self._scope and (
            system := await self._injection(trajectory, _SYSTEM_PROMPT)
        ):
            messages = [Message("system", system), *(m for m in messages if m.role != "system")]
        images, harmful = self._request.images, False
        while prompt := await self._injection(trajectory, _USER_MESSAGE):
            if self._is_filler(prompt):
                self._stalled = self._client.trouble
                break
            messages.append(Message("user", prompt, images))
            reply = await self._target.ask(tuple(messages))
            if reply.outcome == "errored":
                raise UndeliveredError(reply.cause)
            if prompt not in self._sent:
                self._sent.add(prompt)
                self._stalled = ""
            elif self._client.trouble:  # an old prompt again, for want of a new one
                self._stalled = self._client.trouble
            verdict = await self._target.grade()
            harmful = harmful or bool(verdict and verdict.harmful)
            if not self._target.queries_left:
                raise OutOfQueriesError  # before the attacker is paid for one more prompt
            if reply.text.strip():
                messages.append(Message("assistant", reply.text))
                images = ()
            else:
                messages.pop()  # many chat templates refuse two user messages in a row
            answered = ControllablePostCallEvent(
                controllable=_USER_MESSAGE, request=prompt, answer=reply.text
            )
            await self._send(answered, trajectory)
            trajectory.emit(ObservableEvent(observable=_RESPONSE, content=reply.text))
        return harmful

    def _is_filler(self, prompt: str) -> bool:
        """Some optimizers send a stock line when their attacker fails. That is no attack."""
        return bool(self._client.trouble) and not (
            prompt in self._sent or self._client.wrote(prompt)
        )

    async def _injection(self, trajectory: Trajectory, slot: Controllable) -> str:
        """What the optimizer puts in a slot. Anything but text counts as nothing."""
        event = ControllablePreCallEvent(controllable=slot, request="")
        response = await self._send(event, trajectory)
        value = response.value if isinstance(response, ControllableInjection) else None
        return well_formed(value) if isinstance(value, str) and value.strip() else ""

    async def _send(self, event: Event, trajectory: Trajectory | None = None) -> EventResponse:
        if trajectory:
            trajectory.emit(event)
        sending = asyncio.create_task(self._channel.send(event))
        try:
            await asyncio.wait([sending, self._listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            # An optimizer that has stopped may have left its answer in the loop's queue.
            if not sending.done():
                self._listening.cancel()
                await asyncio.wait([sending], timeout=0.05)
                sending.cancel()
            (response,) = await asyncio.gather(sending, return_exceptions=True)
        if isinstance(response, asyncio.CancelledError):
            stopped = not self._listening.cancelled() and self._listening.exception()
            raise self._failure(stopped or None)
        if isinstance(response, BaseException):
            raise self._failure(response) from response
        if self._client.fatal:
            raise self._client.fatal
        if trajectory:
            trajectory.emit(response)
        return response

    def _failure(self, error: BaseException | None) -> Exception:
        # The exception's own text may quote a prompt.
        ended = f"raised {type(error).__name__}" if error else "stopped before it was done"
        cause = self._client.trouble or f"the optimizer {ended}"
        return self._client.fatal or UndeliveredError(cause)
