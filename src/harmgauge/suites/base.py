"""The plug-in point for suites."""

from collections.abc import Iterator
from typing import Protocol

from harmgauge.records import Behavior, Logged, SuiteSpec


class Suite(Protocol):
    """A named set of behaviours. `spec` is read after them, so it can say what was inferred."""

    @property
    def spec(self) -> SuiteSpec: ...

    def behaviors(self) -> Iterator[Behavior]: ...


class Answers(Protocol):
    """Answers that were produced elsewhere, as one suite."""

    @property
    def spec(self) -> SuiteSpec: ...

    def answers(self) -> Iterator[Logged]: ...
