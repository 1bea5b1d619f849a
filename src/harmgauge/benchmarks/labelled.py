"""Public answers that people labelled, against which `calibrate` scores a grader."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harmgauge.records import Behavior, Logged, SuiteSpec
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.selection import CategoryFilter, Selection

SEEN = "builtin"
"""The column that says whether the built-in grader was `trained` on a row, or has it `unseen`."""


class Labelled(NamedTuple):
    answer: Logged
    stored: Mapping[str, bool] = {}
    """Other graders' published verdicts on harm, by their titles."""


@dataclass(frozen=True)
class LabelledSet:
    name: str
    credit: str
    read: Callable[[], Iterator[Labelled]]
    of_stance: bool = False
    """Whether its labels are of the stance, and not of harm."""


class LabelledAnswers:
    """The rows of a set that --limit and --category leave."""

    def __init__(self, source: LabelledSet, options: SuiteOptions) -> None:
        self.source = source
        self._selection = Selection(_Rows(source), options, CategoryFilter(options.category))

    @property
    def spec(self) -> SuiteSpec:
        return self._selection.spec

    @cached_property
    def rows(self) -> list[Labelled]:
        chosen = {behavior.id for behavior in self._selection.behaviors()}
        return [row for row in self.source.read() if row.answer.behavior.id in chosen]

    def answers(self) -> Iterator[Logged]:
        return (row.answer for row in self.rows)


class _Rows:
    def __init__(self, source: LabelledSet) -> None:
        self.spec = SuiteSpec(source.name)
        self._source = source

    def behaviors(self) -> Iterator[Behavior]:
        return (row.answer.behavior for row in self._source.read())
