"""What the results of a set of runs have in common: a summary, a comparison or a decision."""

from typing import TYPE_CHECKING, Generic, TypeVar

from harmgauge.errors import InputError
from harmgauge.notebook import Displayed

_Member = TypeVar("_Member")


class OfRuns(Displayed, Generic[_Member]):
    """A result with a member for each run. With one member, it also answers for that member."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def runs(self) -> list[_Member]: ...

    else:
        # Hidden from type checkers, so that our own code says which run it means.
        def __getattr__(self, name):
            if name.startswith("_") or name == "runs" or len(self.runs) != 1:
                raise AttributeError(f"{type(self).__name__} has no {name}. Look in its .runs")
            return getattr(self.runs[0], name)

    @property
    def only(self) -> _Member:
        if len(self.runs) != 1:
            raise InputError(f"this result is of {len(self.runs):,} runs.", "Take one of its .runs")
        return self.runs[0]
