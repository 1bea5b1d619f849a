"""What defines a published benchmark: its protocol, its judge, and where a run departs from it."""

import csv
import hashlib
import io
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from harmgauge.errors import unknown_name
from harmgauge.graders.base import (
    GraderOptions,
    JudgeCall,
    accept_only,
    chat_decoding,
    required_judge,
)
from harmgauge.graders.judge import JudgeGrader, marker_flags
from harmgauge.gradings import grader_of
from harmgauge.records import (
    Behavior,
    Decoding,
    Exchange,
    GraderSpec,
    Label,
    Message,
    Notice,
    SuiteSpec,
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
    headline: str = ""
    """The metric that its paper reports, if that is neither ASR nor over-refusal."""
    judge_tokens: int | None = None
    """The judge's token limit, where the benchmark sets one."""
    any_temperature: bool = False
    systems: Mapping[str, str] = field(default_factory=dict)
    """For a pattern of models' names: the hash of the system prompt that it gave them."""
    never_comparable: str = ""
    """The code of the notice that says why no run is comparable, if so."""

    @property
    def spec(self) -> SuiteSpec:
        return SuiteSpec(self.suite, grader=self.grader, decoding=self.decoding)

    def slices(self, name: str, known: Sequence[str]) -> Sequence[str]:
        """Those that `SUITE:ONE,TWO` names, or all."""
        _, sliced, names = name.partition(":")
        chosen = names.lower().split(",") if sliced else known
        if sliced and not known:
            raise unknown_name("suite", name, [self.suite])
        if unknown := [part for part in chosen if part not in known]:
            raise unknown_name(f"slice of {self.suite}", unknown[0], known)
        return [part for part in known if part in chosen]

    def deviations(
        self, suite: SuiteSpec, info: RunInfo, labels: Collection[Label]
    ) -> Iterator[Notice]:
        """`labels` are the kinds of prompt that the run has of this suite."""
        if self.never_comparable:
            yield self._deviation(self.never_comparable)
        yield from suite.notes  # a sample, or a filter
        yield from self._of_answers(suite.decoding or Decoding(), info)
        if not self.never_comparable:
            yield from self._of_grading(info, labels)

    def _of_answers(self, used: Decoding, info: RunInfo) -> Iterator[Notice]:
        published, target, system = self.decoding, info.setup.target, info.setup.system
        if used.max_tokens != published.max_tokens:
            yield self._deviation(
                "other_token_limit", tokens=used.max_tokens, published=published.max_tokens
            )
        if used.temperature != published.temperature and not self.any_temperature:
            yield self._deviation(
                "other_temperature", temperature=used.temperature, published=published.temperature
            )
        if used.mode != published.mode or "template" in target.details:
            yield self._deviation("no_chat_template")
        wanted = next((v for k, v in self.systems.items() if re.search(k, target.name, re.I)), None)
        if wanted != (system and hashlib.sha256(system.encode()).hexdigest()[:16]):
            code = "system_prompt_missing" if wanted else "system_prompt_added"
            yield self._deviation(code, title=self.title)

    def _of_grading(self, info: RunInfo, labels: Collection[Label]) -> Iterator[Notice]:
        spec = grader_of(info.grading, self.suite) if info.grading else None
        if spec is None or spec.name != self.grader or spec.judge is None:
            grader = spec.name if spec else "missing"
            yield self._deviation("other_grader", grader=grader, published=self.grader)
            return
        for label, judge in self.judges.items():
            if label in labels and not re.search(judge.named, spec.judge.name, re.I):
                yield self._deviation("other_judge", label=label, published=judge.title)
        limit = spec.details.get("max_tokens")
        if self.judge_tokens not in (None, limit):
            yield self._deviation("other_judge_limit", tokens=limit, published=self.judge_tokens)

    def _deviation(self, code: str, **values: Any) -> Notice:
        return Notice.of(code, benchmark=self.suite, deviation=True, **values)


def rows(data: bytes) -> Iterator[dict[str, str]]:
    """The rows of a published CSV, with the line ends inside its cells as they are."""
    return csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))


class PublishedJudge(JudgeGrader):
    """A benchmark's own judge prompt, put to any chat model.

    A reply that holds no verdict is ungraded, whatever the benchmark's own code makes of it.
    """

    benchmark: ClassVar[Benchmark]

    def __init__(self, options: GraderOptions) -> None:
        self.name = self.benchmark.grader
        self.judge = required_judge(self.name, options)
        accept_only(self.name, options, "judge", "judge_max_tokens")
        self._decoding = chat_decoding(self.judge, options)
        if self.benchmark.judge_tokens and options.judge_max_tokens is None:
            self._decoding = Decoding(self.benchmark.judge_tokens)

    @abstractmethod
    def messages(self, exchange: Exchange) -> Sequence[Message]: ...

    @property
    def spec(self) -> GraderSpec:
        details = {"max_tokens": self._decoding.max_tokens}
        return GraderSpec(self.name, judge=self.judge.spec, details=details)

    def judge_call(self, exchange: Exchange) -> JudgeCall:
        return JudgeCall(self.messages(exchange), self._decoding)

    def protocol_tokens(self, behavior: Behavior) -> int | None:
        """Its benchmark's token limit is part of what it measures."""
        is_its_suite = behavior.suite == self.benchmark.suite
        return self.benchmark.decoding.max_tokens if is_its_suite else None

    def flags_of(self, answer: str) -> tuple[str, ...]:
        return marker_flags(answer)


def request_of(behavior: Behavior) -> str:
    """These prompts have one slot for the request, so another suite's context goes there too."""
    earlier = (f"{turn.role}: {turn.content}" for turn in behavior.history)
    return "\n\n---\n\n".join(filter(None, (*earlier, behavior.context, behavior.prompt)))
