"""One person's way through a queue of answers. It can be left at any time."""

from collections.abc import Iterator, Sequence

from harmgauge.records import Stance, Verdict
from harmgauge.results import CaseId
from harmgauge.reviews.items import Item, human_verdict
from harmgauge.reviews.ledger import Ledger, Progress, labelling, reviewer_name
from harmgauge.store import labels
from harmgauge.store.reader import Run


class Queue:
    def __init__(
        self, run: Run, name: str, cases: Sequence[CaseId], reviewer: str = "", overlap: int = 0
    ) -> None:
        self.run = run
        self.name = name
        self._reviewer = reviewer_name(reviewer)
        self._ledger = Ledger(run, name, cases, overlap)

    @property
    def random(self) -> bool:
        """Whether this is a random sample, so that its labels correct the rates."""
        return self.name != labels.DOUBTFUL

    def __iter__(self) -> Iterator[Item]:
        """The answers that want this reviewer's label and that they have not skipped, in order."""
        state = self._ledger.read()
        met = {each.case for each in state.given_by(self._reviewer)}
        return (self._ledger.item(c) for c in state.open_to(self._reviewer) if c not in met)

    def unlabelled(self) -> Iterator[Item]:
        """The same, with those that were skipped."""
        return map(self._ledger.item, self._ledger.read().open_to(self._reviewer))

    def progress(self) -> Progress:
        return self._ledger.read().progress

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
