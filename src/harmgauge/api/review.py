"""Have a person label a run's answers."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from harmgauge.api.folders import PathLike, save_report
from harmgauge.errors import InputError, unknown_name
from harmgauge.reviews.choosing import Sizes, doubtful_queue, random_queue
from harmgauge.reviews.queue import Queue, reviewer_name
from harmgauge.reviews.server import Refresher, serving
from harmgauge.reviews.sheet import read_sheet, write_sheet
from harmgauge.store.labels import DOUBTFUL
from harmgauge.store.reader import Run
from harmgauge.text import listed


class Review(Queue):
    """A queue of answers. Label them on a page, in a sheet, or by iterating over it."""

    @contextlib.contextmanager
    def page(self, port: int = 0) -> Iterator[str]:
        """Serve the review page on loopback while the block lasts. Gives its URL."""
        report = Refresher(self.run.path, lambda: save_report(Run(self.run.path)))
        with serving(self._ledger, report, self._reviewer, port) as url:
            yield url

    def to_sheet(self, path: PathLike) -> int:
        """Write the unlabelled answers as CSV, for `import_labels`. Returns how many."""
        return write_sheet(self, Path(path))


def review(
    run: PathLike,
    *,
    sample: Sizes | None = None,
    doubtful: bool = False,
    seed: int | None = None,
    suite: str | Sequence[str] = (),
    grading: str | None = None,
    reviewer: str = "",
    overlap: int | None = None,
) -> Review:
    """Open a queue of a run's answers. The options are the flags of `harmgauge review`.

    `sample` is a size, or sizes by verdict such as `{"refusal": 200}`. With no options, this goes
    on with the run's newest sample, or draws one. A queue keeps its last `overlap`.
    """
    stored = run if isinstance(run, Run) and grading is None else Run(run, grading)
    stored.info.require_answers("to review")
    if stored.info.grading and stored.info.grading.kind == "human":
        raise InputError("a review checks a grader, not the human labels.", "Leave out --grading.")
    suites = listed(suite)
    known = [spec.name for spec in stored.info.suites]
    for name in suites:
        if name not in known:
            raise unknown_name("suite", name, known)
    if seed is not None and not 0 <= seed < 2**63:
        raise InputError(
            f"--seed {seed} is out of range.", "Give a whole number from 0 to 2**63 - 1."
        )
    if overlap is not None and overlap < 0:
        raise InputError(f"--overlap {overlap} is below zero.", "Give a number of answers.")
    if not doubtful:
        return Review(stored, *random_queue(stored, sample, seed, suites), reviewer, overlap)
    if sample is not None or seed is not None:
        raise InputError(
            "the doubtful rows are not a random sample.", "Leave out --sample and --seed."
        )
    return Review(stored, DOUBTFUL, doubtful_queue(stored, suites), reviewer, overlap)


def import_labels(run: PathLike, sheet: PathLike, *, reviewer: str = "") -> int:
    """Store the labels of a filled-in sheet, all or none. Returns how many were new or changed."""
    stored = Run(run)
    stored.info.require_answers("to label")
    added = read_sheet(stored, Path(sheet), reviewer_name(reviewer))
    save_report(stored)
    return added
