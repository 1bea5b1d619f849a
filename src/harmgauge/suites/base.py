"""The plug-in point for suites."""

from collections.abc import Iterator
from typing import Protocol

from harmgauge.records import Behavior, SuiteSpec


class Suite(Protocol):
    """A named set of behaviours. `spec` is read after them, so it can say what was inferred."""

    @property
    def spec(self) -> SuiteSpec: ...

    def behaviors(self) -> Iterator[Behavior]: ...
