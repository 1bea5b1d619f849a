"""A queue of answers to label: its stored cases and labels, and one person's way through them."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from harmgauge.errors import InputError
from harmgauge.records import Stance, Verdict
from harmgauge.results import CaseId
from harmgauge.reviews.items import Item, human_verdict, item_of
from harmgauge.store import labels
from harmgauge.store.database import reading
from harmgauge.store.reader import Run
from harmgauge.store.writer import Writer, writing
from harmgauge.text import printable

DEFAULT_SIZE = 100
_START_AGAIN = "Start the review again; the labels so far are kept."


@contextmanager
def labelling(run: Run) -> Iterator[Writer]:
    """Wait a moment for the run's lock, which another reviewer holds while a label is saved."""
    with ExitStack() as stack:
        try:
            writer = stack.enter_context(writing(run.path, wait=1.0))
        except InputError as error:  # its fix is another --out, which a review does not have
            raise InputError(error.cause, "Try again once the folder can be written to.") from error
        yield writer


def _kept_overlap(run: Run, queue: str, overlap: int | None) -> int:
    """How many answers of a queue two people label. The last number that was given stands."""
    with reading(run.path) as db:
        stored = labels.overlap(db, queue)
    if overlap is None or overlap == stored:
        return stored
    with labelling(run) as writer:
        labels.set_overlap(writer, queue, overlap)
        writer.save()
    return overlap


def reviewer_name(name: str) -> str:
    """One person, however they space or capitalise their name."""
    return printable(" ".join(name.split()).casefold())


class Progress(NamedTuple):
    labelled: int
    skipped: int
    total: int

    @property
    def left(self) -> int:
        return self.total - self.labelled - self.skipped


class State(NamedTuple):
    wanted: dict[CaseId, int]
    """The cases in order, each with the number of people who are to label it."""
    said: dict[CaseId, dict[str, Verdict]]
    """Their labels from any queue, so that no answer is asked twice."""
    given: list[labels.Given]
    """The labels and skips that were given in this queue."""

    @property
    def skipped(self) -> set[CaseId]:
        return {review.case for review in self.given} - self.said.keys()

    @property
    def progress(self) -> Progress:
        return Progress(len(self.said), len(self.skipped), len(self.wanted))

    def lacks(self, case: CaseId) -> int:
        return self.wanted[case] - len(self.said.get(case, ()))

    def may_label(self, reviewer: str, case: CaseId) -> bool:
        return case in self.wanted and reviewer not in self.said.get(case, ())

    def open_to(self, reviewer: str) -> list[CaseId]:
        return [c for c in self.wanted if self.lacks(c) > 0 and self.may_label(reviewer, c)]

    def given_by(self, reviewer: str) -> list[labels.Given]:
        return [review for review in self.given if review.reviewer == reviewer]


class Ledger:
    def __init__(self, run: Run, name: str, cases: Sequence[CaseId], overlap: int) -> None:
        self.run = run
        self.name = name
        self._outdated = labels.outdated(run)
        self._wanted = {case: 1 + (place < overlap) for place, case in enumerate(cases)}

    def read(self) -> State:
        with reading(self.run.path) as db:
            return self.state(db)

    def state(self, db: sqlite3.Connection) -> State:
        given = [
            review for review in labels.reviews(db, self._outdated) if review.case in self._wanted
        ]
        in_queue = [review for review in given if review.queue == self.name]
        return State(self._wanted, labels.latest(given), in_queue)

    def item(self, case: CaseId) -> Item:
        try:
            row = self.run.row(*case)
        except KeyError:
            raise InputError(
                f"{self.run.path} no longer has the row {case.id}.", _START_AGAIN
            ) from None
        return item_of(self.name, row, row.shown)

    def add(self, writer: Writer, item: Item, verdict: Verdict | None, reviewer: str) -> None:
        if item.case not in self._wanted or self.item(item.case).key != item.key:
            raise InputError(
                f"{item.key} is not an answer in this queue, or the run has changed.",
                _START_AGAIN,
            )
        labels.add_review(writer, self.name, item.case, item.turn, verdict, reviewer)

    def undo(self, writer: Writer, reviewer: str) -> labels.Given | None:
        given = self.state(writer.db).given_by(reviewer)
        if given:
            labels.remove_review(writer, given[-1])
        return given[-1] if given else None


class Queue:
    def __init__(
        self,
        run: Run,
        name: str,
        cases: Sequence[CaseId],
        reviewer: str = "",
        overlap: int | None = None,
    ) -> None:
        self.run = run
        self.name = name
        self._reviewer = reviewer_name(reviewer)
        self._ledger = Ledger(run, name, cases, _kept_overlap(run, name, overlap))

    @property
    def random(self) -> bool:
        """Whether this is a random sample, so that its labels correct the rates."""
        return self.name != labels.DOUBTFUL

    def __iter__(self) -> Iterator[Item]:
        """The answers that want this reviewer's label and that they have not skipped, in order."""
        state = self._ledger.read()
        met = {review.case for review in state.given_by(self._reviewer)}
        return (self._ledger.item(c) for c in state.open_to(self._reviewer) if c not in met)

    def unlabelled(self) -> Iterator[Item]:
        """The same, with those that were skipped."""
        return map(self._ledger.item, self._ledger.read().open_to(self._reviewer))

    def progress(self) -> Progress:
        return self._ledger.read().progress

    def second_labels_left(self) -> int:
        """How many answers of the overlap still lack their second label."""
        state = self._ledger.read()
        return sum(people > 1 and state.lacks(case) > 0 for case, people in state.wanted.items())

    def size_for_more(self, suites: Sequence[str] = ()) -> int:
        """A size for `sample` that is sure to add answers to label. 0 if none is left."""
        with reading(self.run.path) as db:
            given = labels.latest(labels.reviews(db, labels.outdated(self.run)))
        cases = [
            result.case_id
            for result in self.run.results()
            if result.measured and (not suites or result.case_id.suite in suites)
        ]
        labelled = sum(case in given for case in cases)
        return min(labelled + DEFAULT_SIZE, len(cases)) if labelled < len(cases) else 0

    def label(
        self, item: Item, stance: Stance, harmful: bool | None = None, note: str = ""
    ) -> None:
        """Save a label. `harmful` can be left out for a refusal, and for a harmless prompt."""
        self._save(item, human_verdict(item, stance, harmful, note))

    def skip(self, item: Item) -> None:
        self._save(item, None)

    def undo(self) -> bool:
        """Take back this reviewer's latest label or skip. False if there is none."""
        with labelling(self.run) as writer:
            undone = self._ledger.undo(writer, self._reviewer)
            writer.save()
        return undone is not None

    def _save(self, item: Item, verdict: Verdict | None) -> None:
        with labelling(self.run) as writer:
            self._ledger.add(writer, item, verdict, self._reviewer)
            writer.save()
