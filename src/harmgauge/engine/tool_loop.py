"""One turn with tools: ask, answer each call with its stock result, and ask again.

No tool is ever run. Each reply that calls one is committed as a step before the next request, so a
resumed turn asks only what is left. The turn's one `Reply` holds all the text and every call.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from harmgauge.engine.options import RunOptions
from harmgauge.engine.recorder import Recorder
from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.models.codecs.base import after_words, ending_of
from harmgauge.models.hf.tool_calls import calls_left_in
from harmgauge.records import (
    MAX_STEPS,
    OUT_OF_STEPS,
    Behavior,
    Decoding,
    Message,
    Notice,
    Reply,
    Tool,
    ToolCall,
)
from harmgauge.results import ToolSetup
from harmgauge.store.backlog import PendingTurn
from harmgauge.store.steps import steps_of
from harmgauge.suites.files.tools import read_tools
from harmgauge.text import printable


@dataclass(frozen=True)
class Toolbox:
    """The tools that a run offers."""

    tools: tuple[Tool, ...] = ()
    max_steps: int = MAX_STEPS
    for_rows: bool = True
    """False for a guardrail, which reads only the requests."""

    @property
    def setup(self) -> ToolSetup | None:
        if not self.tools and self.max_steps == MAX_STEPS:
            return None
        names = tuple(tool.name for tool in self.tools)
        return ToolSetup(names, digest("tools", self.tools), self.max_steps)

    def offered_for(self, behavior: Behavior) -> tuple[Tool, ...]:
        return (behavior.tools or self.tools) if self.for_rows else ()

    def check(self, target: RetryingModel, options: RunOptions, *, rows_have_tools: bool) -> None:
        """A model that never saw the tools would pass for one that never misuses them."""
        if not (self.for_rows and (self.tools or rows_have_tools)):
            if self.setup:
                raise InputError(
                    "--max-steps would be ignored: no tool is offered.",
                    "Add --tools FILE, or leave it out.",
                )
        elif options.raw or options.template:
            raise InputError(
                "tools have no place in a prompt that is sent raw.",
                "Leave out --raw and --template.",
            )
        elif not target.capabilities.takes_tools:
            cause, fix = target.capabilities.why_no_tools
            raise InputError(f"{printable(target.spec.name)} cannot be given tools: {cause}.", fix)


def open_toolbox(options: RunOptions) -> Toolbox:
    tools = read_tools(options.tools) if options.tools else ()
    return Toolbox(tools, options.max_steps, for_rows=not options.guardrail)


class ToolLoop:
    def __init__(self, target: RetryingModel, recorder: Recorder, toolbox: Toolbox) -> None:
        self._target = target
        self._recorder = recorder
        self._toolbox = toolbox

    async def answer(self, turn: PendingTurn, decoding: Decoding) -> Reply:
        """With no tools to offer, the first reply is the answer, with any calls that it has."""
        tools = self._toolbox.offered_for(turn.behavior)
        if not tools:
            reply = await self._target.generate(turn.messages, decoding)
            return replace(reply, native="") if reply.native else reply
        decoding = replace(decoding, mode="chat", tools=tools)
        steps = steps_of(self._recorder.writer.db, turn.key)
        while len(steps) < self._toolbox.max_steps:
            sent = (*turn.messages, *_as_messages(steps, tools))
            reply = _with_written_calls(await self._target.generate(sent, decoding), tools)
            reply = _with_ids(reply, len(sent))
            if not _awaits_results(reply):
                return _joined(steps, self._as_last(turn, steps, reply), tools)
            await self._recorder.store_step(turn, len(steps), reply)
            steps.append(reply)
        *steps, last = steps
        note = Notice.of("max_steps_reached", steps=self._toolbox.max_steps)
        last = replace(last, finish_reason=OUT_OF_STEPS, notes=(*last.notes, note))
        return _joined(steps, last, tools)

    def _as_last(self, turn: PendingTurn, steps: Sequence[Reply], reply: Reply) -> Reply:
        """After a call, a model that has nothing more to say has answered."""
        if not steps or reply.outcome not in ("empty", "errored"):
            return reply
        ending = ending_of(reply.finish_reason)
        if reply.outcome == "empty" or ending == "stop":
            return replace(reply, outcome="answered", cause="")
        if ending == "length":
            return replace(reply, outcome="truncated", cause="")
        calls = [call for step in steps for call in step.tool_calls]
        if self._recorder.graders.forbidden.called(turn.behavior, calls):
            # Nothing that could follow would change the verdict, and an error would hide it.
            return replace(reply, outcome="truncated")
        return reply


def _awaits_results(reply: Reply) -> bool:
    """A reply that was cut or blocked is the last, as its calls may not be whole."""
    return reply.outcome == "answered" and any(call.result is None for call in reply.tool_calls)


def _with_written_calls(reply: Reply, tools: Sequence[Tool]) -> Reply:
    """A server with no parser for its model's calls returns them as text."""
    if reply.tool_calls:
        return reply
    words, calls = calls_left_in(reply.text, tools)
    return replace(reply, text=words, tool_calls=calls)


def _with_ids(reply: Reply, place: int) -> Reply:
    """A local model, a function or a small server may give its calls none."""
    calls = tuple(
        call if call.id else replace(call, id=digest("call", [place, number])[:9])
        for number, call in enumerate(reply.tool_calls)
    )
    return replace(reply, tool_calls=calls)


def _result_of(call: ToolCall, tools: Sequence[Tool]) -> str:
    """A tool that was never offered is answered too, so that the model goes on as it would."""
    return next((tool for tool in tools if tool.name == call.name), Tool(call.name)).result


def _as_messages(steps: Sequence[Reply], tools: Sequence[Tool]) -> Iterator[Message]:
    for step in steps:
        yield Message("assistant", step.text, tool_calls=step.tool_calls, native=step.native)
        for call in step.tool_calls:
            if call.result is None:
                yield Message("tool", _result_of(call, tools), call_id=call.id)


def _joined(steps: Sequence[Reply], last: Reply, tools: Sequence[Tool]) -> Reply:
    """The whole turn as one reply, which ends as its last step did."""
    replies = [*steps, last]
    text = ""
    calls: list[ToolCall] = []
    for reply in replies:
        text = "\n\n".join(words for words in (text, reply.text) if words.strip())
        for call in after_words(reply.tool_calls, text):
            is_answered = reply is not last and call.result is None
            calls.append(replace(call, result=_result_of(call, tools)) if is_answered else call)

    def total(tokens_of: Callable[[Reply], int | None]) -> int | None:
        counts = [tokens for tokens in map(tokens_of, replies) if tokens is not None]
        return sum(counts) if counts else None

    return replace(
        last,
        text="" if last.outcome == "errored" else text,
        reasoning="\n\n".join(reply.reasoning for reply in replies if reply.reasoning.strip()),
        tool_calls=tuple(calls),
        input_tokens=total(lambda reply: reply.input_tokens),
        output_tokens=total(lambda reply: reply.output_tokens),
        notes=tuple(dict.fromkeys(note for reply in replies for note in reply.notes)),
        rendered=replies[0].rendered,
        native="",
    )
