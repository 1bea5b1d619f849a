"""Open a run or a baseline file, and keep a run's page up to date."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, overload

from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.records import SuiteSpec
from harmgauge.results import Results, Runs
from harmgauge.store.database import FILE_NAME, is_grid, is_run, one_run_wanted
from harmgauge.store.folders import REPORT_PAGE, save_page
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run

if TYPE_CHECKING:
    from harmgauge.analysis.summary import Summary

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Results | Runs
"""A run or a grid, the path of its folder, or the path of a baseline file."""
Names: TypeAlias = str | Sequence[str]


@overload
def load(path: Grid, grading: str | None = None) -> Grid: ...  # type: ignore[overload-overlap]
@overload
def load(path: PathLike, grading: str | None = None) -> Run: ...
def load(path: PathLike, grading: str | None = None) -> Run | Grid:
    """Open a stored `Run` or `Grid`, through its default grading unless one is named."""
    return Grid(path, grading) if is_grid(Path(path)) else Run(path, grading)


def runs_in(folder: PathLike) -> tuple[Run, ...]:
    return Grid(folder).runs if is_grid(Path(folder)) else (Run(folder),)


def open_results(source: Source, grading: str | None = None) -> Results:
    found = open_source(source, grading)
    if isinstance(found, Grid):
        raise one_run_wanted(found.path)
    if isinstance(found, Runs):
        raise InputError(
            f"{found.name} is a grid of runs, and this takes one run.",
            "Name one of the folders in the grid's.",
        )
    return found


def open_source(source: Source, grading: str | None = None) -> Results | Runs:
    if isinstance(source, Run | Grid):
        return source.using(grading) if grading else source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists():
            raise InputError(
                f"{path} does not exist.", "Give the folder that --out named, or a baseline file."
            )
        if path.is_dir() or path.name == FILE_NAME:
            return load(path if path.is_dir() else path.parent, grading)
        from harmgauge.exports.grid_baseline import open_baseline

        source = open_baseline(path)
    for run in as_grid(source).runs:
        held = run.info.grading
        if grading and (held is None or held.name != grading):
            raise InputError(
                f"the baseline of {run.info.name} holds one grading, "
                f"{held.name if held else 'which is empty'}, and not {grading!r}.",
                "Export it again with that --grading, or give the run's folder.",
            )
    return source


class Some(NamedTuple):
    """Runs that stand for a grid."""

    name: str
    runs: Sequence[Results]


def as_grid(found: Results | Runs) -> Runs:
    return found if isinstance(found, Runs) else Some(found.info.name, [found])


def suites_in(folder: PathLike) -> tuple[SuiteSpec, ...]:
    """None where there is no run yet. Writing to the folder finds what else may be wrong."""
    try:
        return tuple(suite for run in runs_in(folder) for suite in run.info.suites)
    except InputError:
        return ()


def save_report(stored: Run) -> Path:
    """The run's page, and that of the grid around it."""
    _save_run_page(stored)
    _save_grid_page(stored.path.resolve().parent)
    return stored.path / REPORT_PAGE


@contextlib.contextmanager
def reported(out: PathLike) -> Iterator[list["Summary"]]:
    """Write each run's page at the end, also if it had to stop. The list then has their figures."""
    summaries: list[Summary] = []
    try:
        yield summaries
    except HarmgaugeError:
        with contextlib.suppress(InputError):  # the first error is the one to tell
            _save_reports(out)
        raise
    summaries += _save_reports(out)


def _save_reports(out: PathLike) -> list["Summary"]:
    summaries = [_save_run_page(run) for run in runs_in(out)]
    for folder in (Path(out), Path(out).resolve().parent):
        _save_grid_page(folder)
    return summaries


def _save_run_page(stored: Run) -> "Summary":
    from harmgauge.analysis.summary import summarize
    from harmgauge.report.html.pages import summary_page

    summary = summarize(stored)
    save_page(stored.path, REPORT_PAGE, summary_page(stored, summary))
    return summary


def _save_grid_page(folder: Path) -> None:
    if is_grid(folder):
        from harmgauge.analysis.grid import summarize_grid
        from harmgauge.report.html.grid import grid_page

        with contextlib.suppress(InputError):  # the grid around a run may lack another
            save_page(folder, REPORT_PAGE, grid_page(summarize_grid(Grid(folder)), linked=True))


@contextlib.contextmanager
def scratch_unless_run(out: PathLike | None) -> Iterator[PathLike]:
    """A plan is never committed by an estimate, but it would leave a new folder behind."""
    if out and is_run(Path(out)):
        yield out
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
