"""A command replaces only what is its own to replace: never an input, or a file of a run."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harmgauge.config.file import unchecked_run_table
from harmgauge.errors import InputError
from harmgauge.results import Results, RunSet
from harmgauge.store.database import FILE_NAME, holds_runs, is_grid
from harmgauge.store.folders import is_copy_of, is_file_of_run, is_foreign_page, remove_check_pages
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run
from harmgauge.tables.toml_file import read_toml

_ANOTHER_FILE = "Choose another file. Nothing was changed."
_BASELINE = re.compile(rb'"format":\s*"harmgauge-(grid-)?baseline"')
_EXPORT = re.compile(rb'(\xef\xbb\xbf)?("?id"?,"?suite"?,"?case|\{"(id|suite)":.*"case":)')
_AROUND_A_PATH = re.compile(r"^(replay|rest|python):|(?<=\.py):\w+$")


def check_output(path: Path, inputs: Iterable[object], *, baseline: bool = False) -> None:
    """Refuse to write to `path`, if that would lose something.

    `inputs` are the command's other arguments. A run's folder among them stands for the files that
    the run was made from too, and a TOML file for those that it names. Only a `baseline` may
    replace a baseline file.
    """
    if is_file_of_run(path):
        raise InputError(f"{path} is one of the files that make up a run.", _ANOTHER_FILE)
    if not path.is_file():
        return
    if is_baseline(path) and not baseline:
        raise InputError(f"{path} is a baseline file, and this would replace it.", _ANOTHER_FILE)
    for source in _files_behind(inputs):
        # A run's settings name its baseline, which is there to be renewed.
        is_input = source.is_file() and (source.samefile(path) or is_copy_of(source, path))
        if is_input and not is_baseline(path):
            raise InputError(f"{path} is an input, and this would replace it.", _ANOTHER_FILE)
    if path.suffix.lower() == ".toml":
        raise InputError(f"{path} holds settings, and this would replace it.", _ANOTHER_FILE)
    if is_foreign_page(path):
        raise InputError(f"{path} is not harmgauge's, and this would replace it.", _ANOTHER_FILE)


def check_export(path: Path, runs: RunSet) -> None:
    """A suite is named for its file, which shows that file also where a run has been moved."""
    suites = {suite.name for run in runs.runs for suite in run.info.suites}
    if path.stem in suites and path.is_file():
        start = _start_of(path)
        if start and not (_EXPORT.match(start) or _BASELINE.search(start)):
            raise InputError(
                f"{path} has the name of one of the run's suites, and is no earlier export.",
                _ANOTHER_FILE,
            )


def check_part(path: Path, part: str) -> None:
    """A part of a document, such as a card's section, replaces only a file that starts like it."""
    if path.is_file() and not str(path).startswith("/dev/"):
        start = _start_of(path)
        if start.strip() and not start.startswith(part.partition("\n")[0].encode()):
            raise InputError(
                f"{path} holds other text, and this would replace all of it.",
                "Write to a new file, and paste or include that. Nothing was changed.",
            )


def remove_earlier_check(out: str | os.PathLike[str] | None, files: Iterable[Path]) -> None:
    """Remove the pages in `out`, or else in the folder that the first file of settings names."""
    if out is not None:
        remove_check_pages(Path(out))
        return
    for file in filter(Path.is_file, files):
        try:
            run_table = unchecked_run_table(file)
        except InputError:
            return
        if run_table is not None:
            if isinstance(folder := run_table.get("out"), str):
                remove_check_pages(file.parent / Path(os.path.expandvars(folder)).expanduser())
            return


def is_baseline(path: Path) -> bool:
    return path.is_file() and bool(_BASELINE.search(_start_of(path)))


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(300)


def _files_behind(inputs: Iterable[object]) -> Iterator[Path]:
    for given in inputs:
        for path in _paths_in(given.path if isinstance(given, Results | RunSet) else given, Path()):
            yield path
            folder = path.parent if path.name == FILE_NAME else path
            if holds_runs(folder):
                yield from _inputs_of_runs(folder)
            elif path.suffix.lower() == ".toml":
                yield from _named_in(path)


def _inputs_of_runs(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(InputError):  # the command will say what is wrong with it
        for run in Grid(folder).runs if is_grid(folder) else [Run(folder)]:
            assert isinstance(run, Run)
            yield from run.answer_files
            for settings in run.path.glob("*.toml"):
                yield from _named_in(settings)


def _named_in(settings: Path) -> Iterator[Path]:
    if settings.is_file():
        with contextlib.suppress(InputError):
            tables = read_toml(settings)
            yield from _paths_in(tables, settings.parent)
            match tables:
                case {"record": {"working_folder": str(folder)}}:
                    # A run's `rest:`, `replay:` and `python:` files are written as they were given.
                    yield from _paths_in(tables, Path(folder))


def _paths_in(value: Any, base: Path) -> Iterator[Path]:
    """Each text in `value` that names something on the disk."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _paths_in(item, base)
    elif isinstance(value, str | os.PathLike):
        path = base / os.path.expanduser(_AROUND_A_PATH.sub("", os.fspath(value)))  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110 (a long prompt is no error here)
            yield path
