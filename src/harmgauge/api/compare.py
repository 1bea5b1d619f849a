"""Compare two runs, or two gradings of one."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack, overload

from msgspec.structs import replace

from harmgauge.analysis.comparison import Comparison, compare_results
from harmgauge.analysis.grid_pairing import GridComparison, compare_grids
from harmgauge.analysis.matching import shared_grading_note, with_shared_grading
from harmgauge.api.folders import (
    Names,
    PathLike,
    Some,
    Source,
    as_grid,
    open_results,
    open_source,
)
from harmgauge.errors import InputError, unknown_name
from harmgauge.results import Results, Runs
from harmgauge.stats.significance import ALPHA
from harmgauge.store.reader import Run
from harmgauge.text import listed


class _Keywords(TypedDict, total=False):
    by: Names
    grading: str | None
    old_grading: str | None
    new_grading: str | None
    suite: Names


@overload
def compare(
    old: Runs, new: Source | None = None, **keywords: Unpack[_Keywords]
) -> GridComparison: ...
@overload
def compare(old: Source, new: Runs, **keywords: Unpack[_Keywords]) -> GridComparison: ...
@overload
def compare(
    old: PathLike | Results, new: PathLike | Results | None = None, **keywords: Unpack[_Keywords]
) -> Comparison: ...
def compare(
    old: Source,
    new: Source | None = None,
    *,
    by: Names = (),
    grading: str | None = None,
    old_grading: str | None = None,
    new_grading: str | None = None,
    suite: Names = (),
) -> Comparison | GridComparison:
    """Pair two runs' rows by id, and test every slice for a change.

    Without `new`, compare two gradings of `old`: by default its latest two. Returns a
    `Comparison`, or where either is a grid a `GridComparison`, whose runs are paired by attack.
    """
    gradings = old_grading or grading, new_grading or grading
    compare_one = partial(compare_runs, by=by, gradings=gradings)
    if new is not None:
        old, new = open_source(old, gradings[0]), open_source(new, gradings[1])
        if isinstance(old, Runs) or isinstance(new, Runs):
            return compare_grids(as_grid(old), as_grid(new), listed(suite), compare_one)
    elif isinstance(old := open_source(old), Runs):
        pairs = [open_pair(run, None, *gradings)[:2] for run in old.runs]
        before, after = (Some(old.name, [pair[side] for pair in pairs]) for side in (0, 1))
        return compare_grids(before, after, listed(suite), compare_one)
    return compare_one(old, new, listed(suite), ALPHA)


def compare_runs(
    old: Source,
    new: Source | None,
    suites: Sequence[str],
    alpha: float,
    by: Names,
    gradings: tuple[str | None, str | None],
) -> Comparison:
    before, after, notes = open_pair(old, new, *gradings)
    same_run = _one_run(before, after) and before.info.grading != after.info.grading
    for name in suites:
        if name not in (known := [each.name for each in after.info.suites]):
            raise unknown_name("suite", name, known)
    found = compare_results(before, after, by, same_run=same_run, suites=suites, alpha=alpha)
    return replace(found, notes=[*notes, *found.notes])


def open_pair(
    old: Source, new: Source | None, old_grading: str | None, new_grading: str | None
) -> tuple[Results, Results, list[str]]:
    """The two sides, and a note if they are seen through gradings that nobody named."""
    if new is not None:
        given = open_results(old, old_grading), open_results(new, new_grading)
        two = not _one_run(*given)
        pair = with_shared_grading(
            *given, old_is_free=two and not old_grading, new_is_free=two and not new_grading
        )
        return *pair, shared_grading_note(given, pair)
    run = open_results(old)
    if not isinstance(run, Run) or len(run.gradings) < 2:
        raise InputError(
            f"{run.info.name} has one grading, so there is nothing to compare it with.",
            "Name a second run, or add a grading with: harmgauge grade RUN --grader NAME",
        )
    # People's labels come last in the choice: they seldom cover every row.
    latest = sorted(run.gradings, key=lambda each: each.kind != "human")[::-1]
    new_grading = new_grading or next(each.name for each in latest if each.name != old_grading)
    old_grading = old_grading or next(each.name for each in latest if each.name != new_grading)
    return run.using(old_grading), run.using(new_grading), []


def _one_run(old: Results, new: Results) -> bool:
    return isinstance(old, Run) and isinstance(new, Run) and old.path.samefile(new.path)
