"""What defines a published benchmark, and where a run departs from it."""

import csv
import hashlib
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harmgauge.errors import unknown_name
from harmgauge.gradings import grader_of
from harmgauge.records import Decoding, Label, SuiteSpec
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
