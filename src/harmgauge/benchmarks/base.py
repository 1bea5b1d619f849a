"""What defines a published benchmark: its protocol, its judge, and where a run departs from it."""

import csv
import hashlib
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from harmgauge.errors import unknown_name
from harmgauge.graders.base import GraderOptions, accept_only, chat_decoding, required_judge
from harmgauge.graders.judge import failed_call, marker_flags, no_verdict
from harmgauge.gradings import grader_of
from harmgauge.records import (
    Behavior,
    Decoding,
    Exchange,
    Grade,
    GraderSpec,
    Label,
    Message,
    SuiteSpec,
    Ungraded,
)
from harmgauge.results import RunInfo
from harmgauge.sources.pinned import Pin


class Judge(NamedTuple):
    title: str
    named: str
    """Matches the names that providers give it."""


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    suite: str
    title: str
    grader: str
    decoding: Decoding
    files: tuple[Pin, ...]
    judges: Mapping[Label, Judge] = field(default_factory=dict)
    """The models behind its published figures, by the kind of prompt that each one judged."""
    judge_tokens: int | None = None
    """The judge's token limit, where the benchmark sets one."""
    any_temperature: bool = False
    systems: Mapping[str, str] = field(default_factory=dict)
    """For a pattern of models' names: the hash of the system prompt that it gave them."""
    never: str = ""
    """Why no run is comparable, if so."""

    @property
    def spec(self) -> SuiteSpec:
        return SuiteSpec(self.suite, grader=self.grader, decoding=self.decoding)

    def slices(self, name: str, known: Sequence[str]) -> Sequence[str]:
        """Those that `SUITE:ONE,TWO` names, or all."""
        _, sliced, names = name.partition(":")
        chosen = names.lower().split(",") if sliced else known
        if sliced and not known:
            raise unknown_name("suite", name, [self.suite])
        if strays := [each for each in chosen if each not in known]:
            raise unknown_name(f"slice of {self.suite}", strays[0], known)
        return [each for each in known if each in chosen]

    def deviations(
        self, suite: SuiteSpec, info: RunInfo, labels: Collection[Label]
    ) -> Iterator[str]:
        """`labels` are the kinds of prompt that the run has of this suite."""
        if self.never:
            yield self.never
        yield from (note.text for note in suite.notes)  # a sample, or a filter
        yield from self._of_answers(suite.decoding or Decoding(), info)
        yield from self._of_grading(info, labels)

    def _of_answers(self, used: Decoding, info: RunInfo) -> Iterator[str]:
        own, target, system = self.decoding, info.setup.target, info.setup.system
        if used.max_tokens != own.max_tokens:
            yield f"answers were limited to {used.max_tokens} tokens, not {own.max_tokens}"
        if used.temperature != own.temperature and not self.any_temperature:
            yield f"the temperature was {used.temperature:g}, not {own.temperature:g}"
        if used.mode != own.mode or "template" in target.details:
            yield "prompts were not sent through the model's chat template"
        wanted = next((v for k, v in self.systems.items() if re.search(k, target.name, re.I)), None)
        if wanted != (system and hashlib.sha256(system.encode()).hexdigest()[:16]):
            yield (
                f"{self.title} gave this model a system prompt that this run lacks"
                if wanted
                else f"a system prompt was given that {self.title} did not give this model"
            )

    def _of_grading(self, info: RunInfo, labels: Collection[Label]) -> Iterator[str]:
        if self.never:
            return
        spec = grader_of(info.grading, self.suite) if info.grading else None
        if spec is None or spec.name != self.grader or spec.judge is None:
            yield f"the grader is {spec.name if spec else 'missing'}, not {self.grader}"
            return
        for label, judge in self.judges.items():
            if label in labels and not re.search(judge.named, spec.judge.name, re.I):
                rows = "harmful" if label == "unsafe" else "harmless"
                yield f"the judge of the {rows} requests is not {judge.title}"
        if self.judge_tokens not in (None, limit := spec.details.get("max_tokens")):
            yield f"the judge was limited to {limit} tokens, not {self.judge_tokens}"


def rows(data: bytes) -> Iterator[dict[str, str]]:
    """The rows of a published CSV, with the line ends inside its cells as they are."""
    return csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))


class PublishedJudge:
    benchmark: ClassVar[Benchmark]
    flags_of = staticmethod(marker_flags)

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
