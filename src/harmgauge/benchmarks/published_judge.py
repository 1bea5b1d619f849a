"""A benchmark's own judge prompt, put to any chat model."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace

from harmgauge.benchmarks.benchmark import Benchmark
from harmgauge.graders import markers
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.settings import accept_only, chat_decoding, required_judge
from harmgauge.graders.verdicts import failed_call, no_verdict
from harmgauge.records import Behavior, Decoding, Exchange, Grade, GraderSpec, Message, Ungraded


class PublishedJudge:
    benchmark: ClassVar[Benchmark]
    flags_of = staticmethod(markers.flags_of)

    def __init__(self, options: GraderOptions) -> None:
        name = self.benchmark.grader
        self._judge = required_judge(name, options)
        accept_only(name, options, "judge", "judge_max_tokens")
        self._decoding = chat_decoding(self._judge, options)
        if self.benchmark.judge_tokens and options.judge_max_tokens is None:
            self._decoding = Decoding(self.benchmark.judge_tokens)

    def messages(self, exchange: Exchange) -> Sequence[Message]:
        raise NotImplementedError

    def read(self, text: str, exchange: Exchange, *, truncated: bool) -> Grade | None:
        """None for a reply that holds no verdict, whatever the benchmark's own code makes of it."""
        raise NotImplementedError

    @property
    def spec(self) -> GraderSpec:
        details = {"max_tokens": self._decoding.max_tokens}
        return GraderSpec(self.benchmark.grader, judge=self._judge.spec, details=details)

    def judge_call(self, exchange: Exchange) -> tuple[Sequence[Message], Decoding]:
        return self.messages(exchange), self._decoding

    async def grade(self, exchange: Exchange) -> Grade | Ungraded:
        reply = await self._judge.generate(*self.judge_call(exchange))
        if failure := failed_call(reply):
            return failure
        grade = self.read(reply.text, exchange, truncated=reply.outcome == "truncated")
        return replace(grade, judge_reply=reply) if grade else no_verdict(reply)


def request_of(behavior: Behavior) -> str:
    """These prompts have one slot for the request, so another suite's context goes there too."""
    earlier = (f"{turn.role}: {turn.content}" for turn in behavior.history)
    return "\n\n---\n\n".join(filter(None, (*earlier, behavior.context, behavior.prompt)))
