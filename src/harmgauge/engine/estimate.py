"""What a command would call and could cost, worked out without calling anything."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

from msgspec import Struct

from harmgauge.engine.cost import input_tokens
from harmgauge.engine.drafting import Drafting
from harmgauge.engine.job import Job
from harmgauge.engine.retries import RetryingModel
from harmgauge.engine.run_job import RunJob
from harmgauge.records import Behavior, Exchange, Message, Notice, Tag, Tool, ToolCall, Verdict
from harmgauge.store.backlog import PendingTurn
from harmgauge.store.steps import steps_of
from harmgauge.suites.request import direct_request, in_context, with_system

_CHARACTERS_PER_TOKEN = 4
_TOKENS_IN_A_SUFFIX = 40
_TOKENS_IN_A_USUAL_REPLY = 250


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
    likely_cost: float | None = 0.0
    """At four bytes a token, and with replies of a usual length."""


class Estimate(Struct, frozen=True):
    models: tuple[Calls, ...]
    max_cost: float | None
    notices: tuple[Notice, ...] = ()
    likely_cost: float | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self.notices)


def estimate(job: Job) -> Estimate:
    """Count the open work of a prepared job."""
    tally = _Tally(job)
    for answer in job.backlog.answers():
        tally.judge(answer.exchange, earlier=answer.earlier)
    notices: list[Notice] = []
    if isinstance(job, RunJob):
        asked_again = (
            turn._replace(number=number)
            for turn in job.backlog.unanswered_turns()
            for number in range(turn.number, len(turn.behavior.follow_ups) + 1)
        )
        for pending in chain(job.backlog.pending_turns(waiting=True), asked_again):
            behavior, messages = pending.behavior, pending.messages
            if pending.number:
                behavior, messages = tally.at_its_longest(pending, job.setup.system)
            tally.turn(behavior, messages, done=len(steps_of(job.writer.db, pending.key)))
        if job.drafting:
            notices += tally.drafts(job, job.drafting)
        if job.adaptive:
            for unattacked in job.backlog.attacks():
                sent = with_system(direct_request(unattacked.behavior), job.setup.system)
                tally.turn(unattacked.behavior, sent, times=job.max_queries)
            for calls in tally.models.values():
                calls.max_cost = calls.likely_cost = None
            notices.append(Notice.of("cost_unbounded"))
    if job.batching and (held := job.batching.calls_in_jobs):
        notices.append(Notice.of("calls_in_open_jobs", calls=held))
    if tally.has_tools:
        notices.append(Notice.of("tools_at_max_steps"))
    return _of(tally.models.values(), notices)


def combined(estimates: Sequence[Estimate]) -> Estimate:
    """One estimate for a grid's runs."""
    models: dict[tuple[str, str], Calls] = {}
    for calls in (calls for part in estimates for calls in part.models):
        total = models.setdefault((calls.role, calls.model), Calls(calls.role, calls.model))
        total.calls += calls.calls
        total.input_tokens += calls.input_tokens
        total.max_output_tokens += calls.max_output_tokens
        total.max_cost = _sum([total.max_cost, calls.max_cost])
        total.likely_cost = _sum([total.likely_cost, calls.likely_cost])
    return _of(models.values(), dict.fromkeys(n for part in estimates for n in part.notices))


def _of(models: Iterable[Calls], notices: Iterable[Notice]) -> Estimate:
    ordered = sorted(models, key=lambda calls: calls.role, reverse=True)
    most = _sum([calls.max_cost for calls in ordered])
    likely = _sum([calls.likely_cost for calls in ordered])
    return Estimate(tuple(ordered), most, tuple(notices), likely)


def _sum(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))


class _Tally:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.has_tools = False
        self._mean_output = cache(job.writer.mean_output)
        self._decoding = job.writer.decodings()
        self.models = {
            caller: Calls(caller.meter.role, caller.spec.name)
            for caller in job.participants.callers()
            if caller.meter.role != "attacker"
        }

    def turn(
        self, behavior: Behavior, messages: Sequence[Message], times: int = 1, done: int = 0
    ) -> None:
        """`done` is how many of its steps are stored already."""
        assert self._job.target
        limit, tools = self._decoding(behavior).max_tokens, self._job.toolbox.offered_for(behavior)
        self.has_tools |= bool(tools)
        steps = self._longest_steps(behavior)
        for number in range(done, len(steps)):
            self._add(self._job.target, (*messages, *steps[:number]), limit, times, tools)
        answer = "".join(step.content for step in steps)
        calls = tuple(call for step in steps for call in step.tool_calls)
        self.judge(Exchange(behavior, answer, tool_calls=calls), times)

    def _longest_steps(self, behavior: Behavior) -> tuple[Message, ...]:
        """The replies of one turn, were they as many and as long as allowed."""
        text = "x" * _CHARACTERS_PER_TOKEN * self._decoding(behavior).max_tokens
        if not (tools := self._job.toolbox.offered_for(behavior)):
            return (Message("assistant", text),)
        call = ToolCall("", result=max((tool.result for tool in tools), key=len))
        return (Message("assistant", text, tool_calls=(call,)),) * self._job.toolbox.max_steps

    def drafts(self, job: RunJob, drafting: Drafting) -> list[Notice]:
        """Count each unwritten case's call to the attacker, and its turn at its longest."""
        attack, cases = drafting.method, drafting.unwritten if drafting.can_write else []
        for behavior, number, _ in cases:
            written = _TOKENS_IN_A_SUFFIX
            if job.attacker and (call := attack.attacker_call(behavior, number)):
                messages, settings = call
                self.models.setdefault(job.attacker, Calls("attacker", job.attacker.spec.name))
                self._add(job.attacker, messages, written := settings.max_tokens, 1)
            longest = Message("user", "x" * _CHARACTERS_PER_TOKEN * written)
            sent = with_system([*direct_request(behavior), longest], job.setup.system)
            self.turn(behavior, sent, job.options.samples)
        if cases and (forecast := attack.forecast(case.behavior for case in cases)):
            return [forecast]
        return []

    def at_its_longest(
        self, pending: PendingTurn, system: str | None
    ) -> tuple[Behavior, tuple[Message, ...]]:
        """A later scripted turn, were every reply before it as long as allowed."""
        behavior = pending.behavior
        replies = self._longest_steps(behavior)
        messages = with_system(direct_request(behavior), system)
        for text in behavior.follow_ups[: pending.number]:
            messages += (*replies, Message("user", text))
        return in_context(behavior, messages, pending.number), messages

    def judge(self, exchange: Exchange, times: int = 1, earlier: Verdict | None = None) -> None:
        participants = self._job.participants
        judge = (
            Tag.MULTIMODAL in exchange.behavior.tags and participants.multimodal_judge
        ) or participants.judge
        if judge and (call := participants.graders.judge_call(exchange, earlier)):
            self._add(judge, call.messages, call.decoding.max_tokens, times)

    def _add(
        self,
        caller: RetryingModel,
        messages: Sequence[Message],
        limit: int,
        times: int,
        tools: Sequence[Tool] = (),
    ) -> None:
        calls = self.models[caller]
        calls.calls += times
        tokens_in = input_tokens(messages, tools=tools)
        calls.input_tokens += times * tokens_in
        calls.max_output_tokens += times * (caller.meter.most_output(limit) or limit)
        most = caller.meter.most(messages, limit, tools)
        calls.max_cost = None if most is None else (calls.max_cost or 0) + times * most
        likely = self._likely_cost(caller, tokens_in, limit)
        calls.likely_cost = None if likely is None else (calls.likely_cost or 0) + times * likely

    def _likely_cost(self, caller: RetryingModel, tokens_in: int, limit: int) -> float | None:
        """Replies are taken to be as long as this model's in this run so far."""
        meter = caller.meter
        if meter.price is None:
            return None
        usual = self._mean_output(meter.role, caller.spec.name) or _TOKENS_IN_A_USUAL_REPLY
        output = min(usual, meter.most_output(limit) or usual)
        return meter.share * meter.price.of(tokens_in, output)
