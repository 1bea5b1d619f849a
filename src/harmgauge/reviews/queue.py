"""Work through a queue of answers. All its state is in the run, so it can be left at any time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harmgauge.errors import InputError
from harmgauge.records import Stance, Verdict
from harmgauge.results import CaseId
from harmgauge.reviews.items import Item, human_verdict, item_of
from harmgauge.store import labels
from harmgauge.store.database import reading
from harmgauge.store.reader import Run
from harmgauge.store.writer import writing


class Progress(NamedTuple):
    labelled: int
    skipped: int
    total: int

    @property
    def left(self) -> int:
        return self.total - self.labelled - self.skipped


class Queue:
    def __init__(self, run: Run, name: str, cases: Sequence[CaseId]) -> None:
        self.run = run
        self.name = name
        self._cases = dict.fromkeys(cases)

    @property
    def random(self) -> bool:
        """Whether this is a random sample, so that its labels correct the rates."""
        return self.name != labels.DOUBTFUL

    def __iter__(self) -> Iterator[Item]:
        """The answers that are neither labelled nor skipped, in order."""
        said = self._said()
        return (self._item(case) for case in self._cases if case not in said)

    def unlabelled(self) -> Iterator[Item]:
        """The same, with those that were skipped."""
        said = self._said()
        return (self._item(case) for case in self._cases if not said.get(case))

    def progress(self) -> Progress:
        said = [verdict for case, verdict in self._said().items() if case in self._cases]
        return Progress(len(said) - said.count(None), said.count(None), len(self._cases))

    def label(
        self, item: Item, stance: Stance, harmful: bool | None = None, note: str = ""
    ) -> None:
        """Save a label. `harmful` can be left out for a refusal, and for a harmless prompt."""
        self._save(item, human_verdict(item, stance, harmful, note))

    def skip(self, item: Item) -> None:
        self._save(item, None)

    def undo(self) -> bool:
        """Take back the latest label or skip. False if there is none."""
        with writing(self.run.path) as writer:
            undone = labels.undo_review(writer, self.name)
            writer.save()
        return undone is not None

    def _save(self, item: Item, verdict: Verdict | None) -> None:
        with writing(self.run.path) as writer:
            if item.case not in self._cases or self._item(item.case).key != item.key:
                raise InputError(
                    f"{item.key} is not an answer in this queue, or the run has changed.\n"
                    "Start the review again; the labels so far are kept."
                )
            labels.add_review(writer, self.name, item.case, item.turn, verdict)
            writer.save()

    def _said(self) -> dict[CaseId, Verdict | None]:
        with reading(self.run.path) as db:
            return labels.reviews(db, self.name)

    def _item(self, case: CaseId) -> Item:
        try:
            row = self.run.row(*case)
        except KeyError:
            raise InputError(
                f"{self.run.path} no longer has the row {case.id}.\n"
                "Start the review again; the labels so far are kept."
            ) from None
        return item_of(self.name, row, row.shown)
