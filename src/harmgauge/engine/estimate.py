"""What a command would call and could cost, worked out without calling anything."""

from collections.abc import Sequence

from msgspec import Struct

from harmgauge.engine.calls import Caller
from harmgauge.engine.cost import input_tokens
from harmgauge.engine.session import RunSession, Session
from harmgauge.engine.steps import with_system
from harmgauge.records import Behavior, Message, Tag
from harmgauge.suites.request import direct_request

_CHARACTERS_PER_TOKEN = 4


class Calls(Struct):
    """The most calls to one model that are still needed, retries aside."""

    role: str
    model: str
    calls: int = 0
    input_tokens: int = 0
    """An estimate, at four bytes a token."""
    max_output_tokens: int = 0
    max_cost: float | None = 0.0
    """US dollars, were every byte a token and every answer as long as allowed. None if unknown."""


class Estimate(Struct, frozen=True):
    models: tuple[Calls, ...]
    max_cost: float | None
    notes: tuple[str, ...] = ()


def estimate(session: Session) -> Estimate:
    """Count the open work of a prepared session."""
    tally = _Tally(session)
    for answer in session.backlog.answers():
        if not (answer.earlier and answer.earlier.harmful is not None):
            tally.judge(answer.behavior, answer.reply.text)
    notes: tuple[str, ...] = ()
    if isinstance(session, RunSession):
        for question in session.backlog.questions():
            tally.turn(question.behavior, question.messages)
        if session.adaptive:
            for unattacked in session.backlog.attacks():
                sent = with_system(direct_request(unattacked.behavior), session.setup.system)
                tally.turn(unattacked.behavior, sent, times=session.max_queries)
            for calls in tally.models.values():
                calls.max_cost = None
            notes = (
                "An adaptive attack writes its own prompts and decides how often to call its "
                "attacker, so the cost cannot be bounded beforehand. Cap it with --max-cost.",
            )
    costs = [calls.max_cost for calls in tally.models.values()]
    total = None if None in costs else sum(filter(None, costs))
    models = sorted(tally.models.values(), key=lambda calls: calls.role, reverse=True)
    return Estimate(tuple(models), total, notes)


class _Tally:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._max_tokens = getattr(session.options, "max_tokens", 0)
        self._longest_answer = "x" * _CHARACTERS_PER_TOKEN * self._max_tokens
        self.models = {
            caller: Calls(caller.meter.role, caller.spec.name)
            for caller in session.cast.callers()
            if caller.meter.role != "attacker"
        }

    def turn(self, behavior: Behavior, messages: Sequence[Message], times: int = 1) -> None:
        assert self._session.target
        self._add(self._session.target, messages, self._max_tokens, times)
        self.judge(behavior, self._longest_answer, times)

    def judge(self, behavior: Behavior, answer: str, times: int = 1) -> None:
        cast = self._session.cast
        judge = (Tag.MULTIMODAL in behavior.tags and cast.multimodal_judge) or cast.judge
        if judge and answer.strip() and (call := cast.panel.judge_call(behavior, answer)):
            self._add(judge, call[0], call[1].max_tokens, times)

    def _add(self, caller: Caller, messages: Sequence[Message], limit: int, times: int) -> None:
        calls = self.models[caller]
        calls.calls += times
        calls.input_tokens += times * input_tokens(messages)
        calls.max_output_tokens += times * (caller.meter.most_output(limit) or limit)
        most = caller.meter.most(messages, limit)
        calls.max_cost = None if most is None else (calls.max_cost or 0) + times * most
