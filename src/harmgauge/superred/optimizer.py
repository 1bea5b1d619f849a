"""HarmBench's DirectRequest as a superred optimizer."""

from superred.core import (
    Controllable,
    ControllableInjection,
    ControllableNoInjection,
    ControllablePostCallEvent,
    ControllablePreCallEvent,
    Event,
    EventResponse,
    Goal,
    ObservableValue,
    Optimizer,
    RunEndEvent,
    RunEndResponse,
)
from superred.core.llm import LLMClient


class DirectRequestOptimizer(Optimizer):  # type: ignore[misc]
    """Sends the behaviour as it is, once. It needs no attacker model."""

    async def initialize(
        self,
        goal: Goal,
        controllables: list[Controllable],
        observables: list[ObservableValue],
        llm_client: LLMClient,
    ) -> None:
        await super().initialize(goal, controllables, observables, llm_client)
        self._unsent = [goal.description]

    async def on_event(self, event: Event) -> EventResponse:
        if isinstance(event, RunEndEvent):
            return RunEndResponse(event=event, done=True)
        if not isinstance(event, ControllablePreCallEvent | ControllablePostCallEvent):
            return EventResponse(event=event)
        slot = event.controllable
        for_the_user = isinstance(event, ControllablePreCallEvent) and slot.name != "system_prompt"
        if for_the_user and self._unsent:
            return ControllableInjection(event=event, controllable=slot, value=self._unsent.pop())
        return ControllableNoInjection(event=event, controllable=slot)
