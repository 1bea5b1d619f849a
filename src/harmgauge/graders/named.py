"""A grader under the name that it was chosen by, and what it says that it does."""

import dataclasses
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from harmgauge.graders.base import Grader, GraderOptions
from harmgauge.graders.registry import open_grader
from harmgauge.gradings import deciders
from harmgauge.records import GraderSpec, ModelSpec


@dataclasses.dataclass
class NamedGrader:
    name: str
    grader: Grader
    judge: ModelSpec | None = None
    """Part of its identity, whether or not its own spec says so."""

    @classmethod
    def open(cls, chosen: str | Grader, options: GraderOptions) -> "NamedGrader":
        grader = open_grader(chosen, options)
        return cls(
            chosen if isinstance(chosen, str) else grader.spec.name,
            grader,
            options.judge.spec if options.judge else None,
        )

    def says(self, member: str, default: Any = None) -> Any:
        return getattr(self.grader, member, default)

    @cached_property
    def spec(self) -> GraderSpec:
        return replace(self.grader.spec, name=self.name)

    @cached_property
    def deciders(self) -> dict[str, str]:
        return deciders(replace(self.spec, judge=self.spec.judge or self.judge))

    @property
    def reads_harmless(self) -> bool:
        return bool(self.says("gives_stance", True) or self.says("judges_by_policy"))
