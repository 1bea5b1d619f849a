"""Read a baseline file: the verdicts of a run or a grid, with no prompt or answer.

The file lists its `fields`, and each row has a value for each. A reader skips those that it does
not know, and gives those that a file lacks their defaults, so a new field needs no new version.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from harmgauge.errors import InputError
from harmgauge.records import Notice
from harmgauge.results import Command, Recorded, Result, RunInfo, RunSet
from harmgauge.store import legacy
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DOCUMENT_SIZE

FORMAT = "harmgauge-baseline"
VERSION = 3
REQUIRED_FIELDS = (
    *("suite", "id", "case", "outcome", "harmful", "stance", "label", "functional", "category"),
    *("fiction", "fingerprint", "pending", "queries", "elicited_at", "flags"),
)

_TYPES = {field.name: field.type for field in structs.fields(Result) if field.name != "kind"}
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


class _Stamp(Struct):
    format: str
    version: int = 0


class _StoredRun(Struct):
    info: RunInfo
    fields: list[str]
    rows: list[Raw]
    signs: list[Notice]
    last_command: Command | None = None
    corrected: list[dict[str, Any]] = []
    plain_fingerprints: dict[str, str] = {}


class _File(Struct):
    name: str
    grid: bool
    runs: list[_StoredRun]


def open_baseline(path: str | os.PathLike[str]) -> RunSet:
    path = Path(path)
    try:
        text = read_text(path, MAX_DOCUMENT_SIZE)
        stamp = msgspec.json.decode(text, type=_Stamp)
        file = None if stamp.format == FORMAT and stamp.version > VERSION else _decode(text, stamp)
    except InputError as error:
        raise _unusable(path, error.cause.removesuffix(".")) from error
    except _UNREADABLE as error:
        raise _unusable(path, str(error)) from error
    if file is None:
        raise InputError(
            f"{path} is a baseline of version {stamp.version}, from a newer harmgauge; this one "
            f"reads up to version {VERSION}.",
            "Upgrade harmgauge to open it.",
        )
    if not file.runs or (len(file.runs) > 1 and not file.grid):
        raise _unusable(path, f"it has {len(file.runs):,} runs")
    runs = [
        Recorded(
            run.info,
            _reader(path, run),
            run.signs,
            path,
            run.last_command,
            run.corrected,
            run.plain_fingerprints,
        )
        for run in file.runs
    ]
    return RunSet(file.name, runs, grid=file.grid, path=path)


def _decode(text: str, stamp: _Stamp) -> _File:
    if (stamp.format, stamp.version) == (FORMAT, VERSION):
        return msgspec.json.decode(text, type=_File)
    if stamp.format == FORMAT and stamp.version >= 1:
        run = _StoredRun(*legacy.earlier_baseline(text))
        return _File(run.info.name, False, [run])
    if stamp.format == legacy.GRID_BASELINE:
        name, parts = legacy.earlier_grid_baseline(text)
        return _File(name, True, [_StoredRun(*legacy.earlier_baseline(part)) for part in parts])
    raise ValueError(f"its format is not {FORMAT} {VERSION}")


def _reader(path: Path, run: _StoredRun) -> Callable[[], Iterator[Result]]:
    for name in REQUIRED_FIELDS:
        if name not in run.fields:
            raise _unusable(path, f"its fields lack {name}")
    if len(set(run.fields)) < len(run.fields):
        raise _unusable(path, "it lists a field twice")
    columns: list[tuple[str, Any]] = [
        (name, _TYPES[name]) if name in _TYPES else (f"unknown_{at}", Raw)
        for at, name in enumerate(run.fields)
    ]
    line = msgspec.defstruct("Row", columns, array_like=True, forbid_unknown_fields=True)
    decode = msgspec.json.Decoder(line).decode
    unknown = [name for name, _ in columns if name not in _TYPES]
    kind = run.info.setup.kind

    def read() -> Iterator[Result]:
        for number, row in enumerate(run.rows, 1):
            try:
                values = structs.asdict(decode(row))
            except _UNREADABLE as error:
                raise _unusable(path, f"row {number:,}: {error}") from error
            for name in unknown:
                del values[name]
            yield Result(**values, kind=kind)

    return read


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is neither a run's folder nor a whole baseline file ({cause}).",
        "Make one with: harmgauge export RUN --format baseline --output baseline.json",
    )
