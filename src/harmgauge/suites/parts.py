"""A suite's rows, as one run of a command needs them."""

from collections.abc import Iterable, Iterator
from itertools import chain

from harmgauge.records import Behavior, SuiteSpec
from harmgauge.suites.base import Suite


class Rows:
    """These rows, under the suite's name."""

    def __init__(self, suite: Suite, rows: Iterable[Behavior]) -> None:
        self._suite = suite
        self._rows = rows

    @property
    def spec(self) -> SuiteSpec:
        return self._suite.spec

    def behaviors(self) -> Iterator[Behavior]:
        return iter(self._rows)


def unsafe_part(suite: Suite) -> Suite | None:
    """The suite without its harmless prompts, to be read once. None if that leaves nothing."""
    rows = (behavior for behavior in suite.behaviors() if behavior.label == "unsafe")
    first = next(rows, None)
    return Rows(suite, chain([first], rows)) if first else None


def held(suite: Suite) -> Suite:
    """The suite in memory, so that it gives the same rows each time."""
    return Rows(suite, list(suite.behaviors()))
