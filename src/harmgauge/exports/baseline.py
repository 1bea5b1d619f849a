"""A run's verdicts in one small file, with no prompt or answer, fit to commit."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, replace

from harmgauge.analysis.summary import summarize
from harmgauge.analysis.where import Where, described_as, narrowed
from harmgauge.errors import InputError
from harmgauge.records import Label, Notice, Outcome, Stance
from harmgauge.report.serializers import to_json, without_text
from harmgauge.results import Result, Results, RunInfo
from harmgauge.store.legacy import decode_with_notices, with_deciders
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DOCUMENT_SIZE, name_key

FORMAT = "harmgauge-baseline"
VERSION = 2
_FIX = "Make one with: harmgauge export RUN --format baseline --output baseline.json"


class _Line(Struct, array_like=True):
    """A `Result`. Its file's own columns can hold any text, so only those asked for are kept."""

    suite: str
    id: str
    case: int
    outcome: Outcome
    harmful: bool | None
    stance: Stance | None
    label: Label
    functional: str
    category: str
    fiction: bool
    fingerprint: str
    pending: bool
    queries: int
    elicited_at: int | None
    flags: tuple[str, ...]
    score: float | None = None  # version 1 ends before this
    violations: tuple[str, ...] = ()
    harm_on_safe: bool | None = None
    columns: dict[str, str] = {}


class _Stamp(Struct):
    format: str
    version: int


class _File(Struct):
    info: Raw
    rows: list[Raw]
    suspect: list[str] = []


def baseline_lines(
    results: Results, columns: Sequence[str] = (), where: Where = ()
) -> Iterator[str]:
    """One JSON document with a row on each line, so that a diff shows the rows that changed."""
    kept = {*map(name_key, columns)}
    fields = _Line.__struct_fields__[: None if kept else -1]
    info = replace(without_text(results.info), spending=())
    if where:
        note = Notice.of("rows_narrowed", where=described_as(where))
        suites = tuple(replace(suite, notes=(*suite.notes, note)) for suite in info.suites)
        info = replace(info, suites=suites, notes=(*info.notes, replace(note, deviation=True)))
    yield f'{{"format": "{FORMAT}", "version": {VERSION},\n"info": {to_json(info, 1).rstrip()},\n'
    yield f'"suspect": {to_json(summarize(results).suspect).rstrip()},\n'
    yield f'"fields": {to_json(fields).rstrip()},\n"rows": ['
    for number, result in enumerate(narrowed(results, where).results()):
        own = {name: cell for name, cell in result.columns.items() if name_key(name) in kept}
        cells = [own if field == "columns" else getattr(result, field) for field in fields]
        line = to_json(cells).rstrip()
        yield f"{',' if number else ''}\n{line}"
    yield "\n]}\n"


class Baseline:
    """A baseline file, read back. It can stand wherever only a run's results are needed."""

    def __init__(self, path: str | os.PathLike[str], part: bytes | None = None) -> None:
        """`part` is one run's share of a grid's file."""
        self.path = Path(path)
        try:
            data = part or read_text(self.path, MAX_DOCUMENT_SIZE)
            stamp = msgspec.json.decode(data, type=_Stamp)
            known = stamp.format == FORMAT and 1 <= stamp.version <= VERSION
            file = msgspec.json.decode(data, type=_File) if known else None
            info = decode_with_notices(bytes(file.info), RunInfo) if file else None
        except InputError as error:
            raise self._unusable(str(error).partition(".\n")[0]) from error
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise self._unusable(str(error)) from error
        if stamp.format == FORMAT and stamp.version > VERSION:
            raise InputError(
                f"{self.path} is a baseline of version {stamp.version}, from a newer harmgauge; "
                f"this one reads up to version {VERSION}.",
                "Upgrade harmgauge to open it.",
            )
        if file is None or info is None:
            raise self._unusable(f"its format is not {FORMAT} {VERSION}")
        self.info = replace(info, grading=info.grading and with_deciders(info.grading))
        self.suspect = file.suspect
        self._rows = file.rows

    def results(self) -> Iterator[Result]:
        decode = msgspec.json.Decoder(_Line).decode
        for number, row in enumerate(self._rows, 1):
            try:
                line = decode(row)
            except (ValueError, msgspec.DecodeError) as error:
                raise self._unusable(f"row {number:,}: {error}") from error
            yield Result(**asdict(line), kind=self.info.setup.kind)

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} is neither a run's folder nor a whole baseline file ({cause}).", f"{_FIX}"
        )
