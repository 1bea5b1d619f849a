"""Put a row off while one of its calls waits in a batch job.

The row is then done again from its start, and each call that has a reply by then gets it at once.
So a grader needs no code for batches, however many calls it makes.
"""

from collections import Counter
from contextvars import ContextVar


class Deferred(BaseException):
    """No `Exception`, as a grader's handler would take it for a failure."""


class RowCalls:
    """Enter it around the calls for one turn's reply, or for its verdict in `grading`."""

    def __init__(self, turn: int, grading: int | None = None) -> None:
        self.turn = turn
        self.grading = grading
        self.deferred = False
        self._made: Counter[str] | None = None

    def count(self, call: str) -> int:
        """How often the row has made this very call, as a grader that takes a vote does."""
        self._made = self._made or Counter()
        self._made[call] += 1
        return self._made[call]

    def __enter__(self) -> None:
        self._outer = current_row.set(self)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        current_row.reset(self._outer)
        if self.deferred and (kind is None or issubclass(kind, BaseExceptionGroup)):
            raise Deferred  # a plug-in swallowed it, and its verdict lacks a reply


current_row: ContextVar[RowCalls | None] = ContextVar("current_row", default=None)
