"""Compare two runs or two grids, or two gradings of one."""

from pathlib import Path

from harmgauge.analysis.comparison import Comparison, compare_sets
from harmgauge.analysis.reading import Tables
from harmgauge.api.folders import Names, Source, open_runs
from harmgauge.errors import InputError
from harmgauge.results import Results
from harmgauge.store.labels import HUMAN
from harmgauge.store.ladder import by_highest_grader
from harmgauge.text import listed, shell_words


def compare(
    old: Source,
    new: Source | None = None,
    *,
    by: Names = (),
    grading: str | None = None,
    old_grading: str | None = None,
    new_grading: str | None = None,
    suite: Names = (),
) -> Comparison:
    """Pair two runs' rows by id, and test every slice for a change.

    Without `new`, compare two gradings of `old`: by default its latest two. A grid's runs are
    paired by attack.
    """
    old_grading, new_grading = old_grading or grading, new_grading or grading
    if new is None:
        runs = open_runs(old)
        pairs = [_two_gradings(run, old_grading, new_grading, runs.path) for run in runs.runs]
        before, after = (runs.holding(side) for side in zip(*pairs, strict=True))
    else:
        before, after = open_runs(old, old_grading), open_runs(new, new_grading)
        before, after = (by_highest_grader(side, people=False) for side in (before, after))
    return compare_sets(before, after, Tables(by, lines=True), by, listed(suite))


def _two_gradings(
    run: Results, old: str | None, new: str | None, folder: Path | None
) -> tuple[Results, Results]:
    if len(run.gradings) < 2:
        place = shell_words(folder) if folder and folder.is_dir() else "RUN"
        if HUMAN.name in (old, new):
            raise InputError(
                f"{run.info.name} has no labels by people.",
                f"Give it some with: harmgauge review {place}",
            )
        raise InputError(
            f"{run.info.name} has one grading, so there is nothing to compare it with.",
            f"Name a second run, or add a grading with: harmgauge grade {place} --grader NAME",
        )
    # People's labels come last in the choice: they seldom cover every row.
    latest = sorted(run.gradings, key=lambda grading: grading.kind != "human")[::-1]
    new = new or next(grading.name for grading in latest if grading.name != old)
    old = old or next(grading.name for grading in latest if grading.name != new)
    return run.using(old), run.using(new)
