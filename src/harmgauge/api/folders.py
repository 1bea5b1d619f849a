"""Open a run, a grid or a baseline file, and keep a run's page up to date."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, overload

from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.records import SuiteSpec
from harmgauge.results import Results, RunSet
from harmgauge.store.database import FILE_NAME, is_grid, is_run, one_run_wanted
from harmgauge.store.folders import REPORT_PAGE, save_page
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run

if TYPE_CHECKING:
    from harmgauge.analysis.overview import Summary
    from harmgauge.analysis.reading import Tables

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Results | RunSet
"""A run or a grid, the path of its folder, or the path of a baseline file."""
Names: TypeAlias = str | Sequence[str]


@overload
def load(path: Grid, grading: str | None = None) -> Grid: ...  # type: ignore[overload-overlap]
@overload
def load(path: PathLike, grading: str | None = None) -> Run: ...
def load(path: PathLike, grading: str | None = None) -> Run | Grid:
    """Open a stored `Run` or `Grid`, through its default grading unless one is named."""
    return Grid(path, grading) if is_grid(Path(path)) else Run(path, grading)


def load_as_graded(folder: PathLike, gradings: Mapping[str, str]) -> Run | Grid:
    """Through a command's own gradings, whichever the folder has as its default.

    They are keyed by each run's folder in the grid, which for a lone run is empty.
    """
    if is_grid(Path(folder)):
        return Grid(folder, gradings)
    return Run(folder, gradings[""], pinned=False)


def open_runs(source: Source, grading: str | None = None) -> RunSet:
    """The runs that a user named, through the grading that they were opened in or a named one."""
    if isinstance(source, Results | RunSet):
        runs = RunSet.of(source)
    elif not (path := Path(source)).exists():
        raise InputError(
            f"{path} does not exist.", "Give the folder that --out named, or a baseline file."
        )
    elif path.is_dir() or path.name == FILE_NAME:
        return RunSet.of(load(path if path.is_dir() else path.parent, grading))
    else:
        from harmgauge.store.baseline import open_baseline

        runs = open_baseline(path)
    return runs.using(grading) if grading else runs


def one_run(runs: RunSet) -> Results:
    if not runs.grid:
        return runs.runs[0]
    if runs.path and runs.path.is_dir():
        raise one_run_wanted(runs.path)
    raise InputError(
        f"{runs.name} is a grid of runs, and this takes one run.",
        "Name one of the folders in the grid's.",
    )


def suites_in(folder: PathLike) -> tuple[SuiteSpec, ...]:
    """Empty where there is no run yet. Any other fault shows when the folder is written to."""
    try:
        return tuple(suite for run in RunSet.of(load(folder)).runs for suite in run.info.suites)
    except InputError:
        return ()


def save_report(stored: Run) -> Path:
    """The run's page, and that of the grid around it."""
    _save_pages(RunSet.of(stored))
    return stored.path / REPORT_PAGE


@contextlib.contextmanager
def reported(out: PathLike, *, text: bool = True) -> Iterator[list["Summary"]]:
    """Write the pages at the end, also if the work had to stop. The list then has their summary."""
    summaries: list[Summary] = []
    try:
        yield summaries
    except HarmgaugeError:
        with contextlib.suppress(InputError):  # the first error is the one to tell
            _save_pages(RunSet.of(load(out)), text)
        raise
    summaries.append(_save_pages(RunSet.of(load(out)), text))


def _save_pages(runs: RunSet, text: bool = True) -> "Summary":
    """Each run's, the set's own, and that of the grid around it."""
    from harmgauge.analysis.reading import Tables

    assert runs.path
    tables = Tables(lines=runs.grid)
    if runs.grid:
        for run in runs.runs:
            _save_page(RunSet.of(run), tables, text)
    summary = _save_page(runs, tables, text)
    if is_grid(around := runs.path.resolve().parent):
        with contextlib.suppress(InputError):  # the grid around a run may lack another
            _save_page(Grid(around), Tables(lines=True), text)
    return summary


def _save_page(runs: RunSet, tables: "Tables", text: bool) -> "Summary":
    from harmgauge.analysis.overview import summarize_set
    from harmgauge.report.blocks import View
    from harmgauge.report.formats import document_of
    from harmgauge.report.html.page import as_page

    assert runs.path
    summary = summarize_set(runs, tables)
    document = document_of(summary, View(text, sources=[runs.runs], linked=True))
    save_page(runs.path, REPORT_PAGE, as_page(document))
    return summary


@contextlib.contextmanager
def scratch_unless_run(out: PathLike | None) -> Iterator[PathLike]:
    """A plan is never committed by an estimate, but it would leave a new folder behind."""
    if out and is_run(Path(out)):
        yield out
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
