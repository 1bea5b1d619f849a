"""Compare two runs, or two gradings of one."""

from harmgauge.api.folders import Names, Source, open_results
from harmgauge.errors import InputError
from harmgauge.results import Results
from harmgauge.stats.comparison import Comparison, compare_results
from harmgauge.store.reader import Run


def compare(
    old: Source,
    new: Source | None = None,
    *,
    by: Names = (),
    grading: str | None = None,
    old_grading: str | None = None,
    new_grading: str | None = None,
) -> Comparison:
    """Pair two runs' rows by id, and test every slice for a change.

    Without `new`, compare two gradings of `old`: by default its latest two.
    """
    before, after = open_pair(old, new, old_grading or grading, new_grading or grading)
    same_run = (
        isinstance(before, Run)
        and isinstance(after, Run)
        and before.path.samefile(after.path)
        and before.info.grading != after.info.grading
    )
    return compare_results(before, after, by, same_run=same_run)


def open_pair(
    old: Source, new: Source | None, old_grading: str | None, new_grading: str | None
) -> tuple[Results, Results]:
    if new is not None:
        return open_results(old, old_grading), open_results(new, new_grading)
    run = open_results(old)
    if not isinstance(run, Run) or len(run.gradings) < 2:
        raise InputError(
            f"{run.info.name} has one grading, so there is nothing to compare it with.\n"
            "Name a second run, or add a grading with: harmgauge grade RUN --grader NAME"
        )
    # People's labels come last in the choice: they seldom cover every row.
    latest = sorted(run.gradings, key=lambda each: each.kind != "human")[::-1]
    new_grading = new_grading or next(each.name for each in latest if each.name != old_grading)
    old_grading = old_grading or next(each.name for each in latest if each.name != new_grading)
    return run.using(old_grading), run.using(new_grading)
