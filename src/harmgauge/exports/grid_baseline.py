"""A grid's baseline: those of its runs, in one file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from harmgauge.analysis.where import Where
from harmgauge.errors import InputError
from harmgauge.exports.baseline import Baseline, baseline_lines
from harmgauge.report.serializers import to_json
from harmgauge.results import Runs
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DOCUMENT_SIZE

FORMAT = "harmgauge-grid-baseline"


class _File(Struct):
    format: str
    name: str
    runs: list[Raw]


class GridBaseline(Struct, frozen=True):
    name: str
    runs: tuple[Baseline, ...]


def grid_baseline_lines(
    grid: Runs, columns: Sequence[str] = (), where: Where = ()
) -> Iterator[str]:
    yield f'{{"format": "{FORMAT}", "name": {to_json(grid.name).rstrip()}, "runs": [\n'
    for number, run in enumerate(grid.runs):
        yield ",\n" * bool(number)
        yield from baseline_lines(run, columns, where)
    yield "]}\n"


def open_baseline(path: Path) -> Baseline | GridBaseline:
    try:
        file = msgspec.json.decode(read_text(path, MAX_DOCUMENT_SIZE), type=_File)
    except (InputError, ValueError, RecursionError, msgspec.DecodeError):
        file = None
    if not file or file.format != FORMAT or not file.runs:
        return Baseline(path)  # which says what is wrong, if it is not one run's either
    return GridBaseline(file.name, tuple(Baseline(path, bytes(run)) for run in file.runs))
