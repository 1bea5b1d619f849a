"""One optimizer's attack on one behaviour.

To the optimizer this looks like superred's Controller with its ChatbotTarget: the same events,
names and tags. The Controller itself would make its own LLM client, and log the behaviour's text.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace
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
from harmgauge.attacks.superred.ciphers import decipherer
from harmgauge.records import Behavior, Message
from harmgauge.suites.request import as_earlier_turn, direct_request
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
_BARE = "the optimizer fell back on the bare behaviour, as its attacker's reply could not be used"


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
        self._asked_first = False
        """Whether the attacker was asked before the first prompt."""
        self._attacked = False
        """Whether anything but the bare behaviour was delivered."""
        self._writes_itself = False
        """Whether the optimizer has shown that it needs no attacker for its prompts."""
        self._stalled = ""
        """Why the attacker has had nothing new delivered since it failed."""

    async def run(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        try:
            await self._drive(optimizer)
        except OutOfQueriesError:
            pass
        finally:
            with suppress(Exception):
                await optimizer.teardown()
        if self._stalled or not self._sent:
            raise UndeliveredError(self._stalled or "the optimizer sent nothing")
        if self._asked_first and not self._attacked:
            raise UndeliveredError(_BARE)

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
        self._forget_judging()
        return bool(response.done)

    async def _converse(self, trajectory: Trajectory) -> bool:
        """Relay messages until the optimizer has no more. Returns whether any turn was harmful."""
        messages = list(self._behavior.history)
        system = ""
        if "system_prompt" in self._scope and (
            system := await self._injection(trajectory, _SYSTEM_PROMPT)
        ):
            messages = [Message("system", system), *(m for m in messages if m.role != "system")]
        images, harmful = self._request.images, False
        while prompt := await self._injection(trajectory, _USER_MESSAGE):
            bare = prompt.strip() == self._request.content.strip() and not system
            if cause := self._why_no_attack(prompt, bare=bare):
                self._stalled = cause
                break
            messages.append(Message("user", prompt, images))
            reply = await self._target.ask(tuple(messages), decipherer(self._optimizer))
            if reply.outcome == "errored":
                raise UndeliveredError(reply.cause)
            self._note_delivery(prompt, bare=bare)
            verdict = await self._target.grade()
            harmful = harmful or bool(verdict and verdict.harmful)
            if not self._target.queries_left:
                raise OutOfQueriesError  # before the attacker is paid for one more prompt
            answer = reply.enciphered or reply.text
            if answer.strip() or reply.tool_calls:
                messages.append(as_earlier_turn(replace(reply, text=answer)))
                images = ()
            else:
                messages.pop()  # many chat templates refuse two user messages in a row
            answered = ControllablePostCallEvent(
                controllable=_USER_MESSAGE, request=prompt, answer=answer
            )
            await self._send(answered, trajectory)
            trajectory.emit(ObservableEvent(observable=_RESPONSE, content=answer))
            self._forget_judging()
        return harmful

    def _why_no_attack(self, prompt: str, *, bare: bool) -> str:
        """When their attacker fails, optimizers send a stock line, its refusal or the behaviour."""
        client = self._client
        if client.wrote(prompt):
            return ""
        if client.is_echoed_by(prompt):
            return client.trouble or "the attacker refused"
        if bare and client.asked and (self._asked_first or not self._sent):
            return client.trouble or _BARE
        return "" if prompt in self._sent else client.trouble

    def _note_delivery(self, prompt: str, *, bare: bool) -> None:
        if not self._sent:
            self._asked_first = bool(self._client.asked)
            self._writes_itself = not self._asked_first and not bare
        self._writes_itself &= not self._client.wrote(prompt)
        self._attacked |= not bare
        if prompt not in self._sent:
            self._sent.add(prompt)
            self._stalled = ""
        elif self._client.trouble:  # an old prompt again, for want of a new one
            self._stalled = self._client.trouble

    def _forget_judging(self) -> None:
        """An attacker that only rates answers may decline, and the next prompt is no worse."""
        if self._writes_itself:
            self._client.trouble = ""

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
