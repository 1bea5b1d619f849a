"""A grid: one command's runs, each in a folder of its own below the grid's.

`grid.json` lists them. Whatever else lies in the folder, such as the run of an attack that an
earlier command named and the last did not, is no part of the grid.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.notebook import Displayed
from harmgauge.results import RunSet
from harmgauge.saving import save_bytes
from harmgauge.store.database import GRID_FILE, is_run
from harmgauge.store.reader import Run

_FORMAT = 1


class Member(Struct, frozen=True):
    folder: str
    model: str
    attack: str
    harmless: bool
    """Whether it holds its model's harmless prompts."""


class _Listing(Struct, frozen=True):
    format: int
    runs: tuple[Member, ...]


class Grid(RunSet, Displayed):
    """A grid's folder, with each run seen through one grading: by default its own default.

    `grading` is a name, or a mapping that has one for each run's folder.
    """

    path: Path
    runs: tuple[Run, ...]
    """In the order of the command's targets and attacks."""

    def __init__(
        self, path: str | os.PathLike[str], grading: str | Mapping[str, str] | None = None
    ) -> None:
        self.path = Path(path)
        opened = {member: self._open(member, grading) for member in members(self.path)}
        folders = {run.path for run in opened.values()}
        strays = [
            inner.name for inner in self.path.iterdir() if is_run(inner) and inner not in folders
        ]
        super().__init__(
            self.path.resolve().name,
            tuple(opened.values()),
            grid=True,
            strays=sorted(strays),
            path=self.path,
        )
        holders = {member.model: run for member, run in opened.items() if member.harmless}
        for member, run in opened.items():
            run.harmless_in = None if member.harmless else holders.get(member.model)

    def __repr__(self) -> str:
        return f"Grid({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def using(self, grading: str | None) -> "Grid":
        """The same runs through another grading."""
        return Grid(self.path, grading)

    def _open(self, member: Member, grading: str | Mapping[str, str] | None) -> Run:
        pinned = isinstance(grading, str)
        if isinstance(grading, Mapping):
            grading = grading[member.folder]
        folder = self.path / member.folder
        run = Run(folder, grading, pinned=pinned) if is_run(folder) else None
        if not run or (run.info.model, run.info.setup.attack.name) != (member.model, member.attack):
            raise InputError(
                f"{folder} no longer holds the grid's run of {member.attack} on {member.model}.",
                "Run the grid's command again.",
            )
        return run


def members(folder: Path) -> tuple[Member, ...]:
    path = folder / GRID_FILE
    try:
        listing = msgspec.json.decode(path.read_bytes(), type=_Listing)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path}: {error}.", "Run the grid's command again."
        ) from error
    if listing.format > _FORMAT:
        raise InputError(f"{folder} is from a newer harmgauge.", "Upgrade harmgauge to open it.")
    if not listing.runs or any(Path(run.folder).name != run.folder for run in listing.runs):
        raise InputError(f"{path} lists no runs of its own.", "Run the grid's command again.")
    return listing.runs


def save_members(folder: Path, runs: Sequence[Member]) -> None:
    listing = msgspec.json.format(msgspec.json.encode(_Listing(_FORMAT, tuple(runs))))
    save_bytes(folder / GRID_FILE, [listing, b"\n"], "Choose a writable folder with --out.")
