"""Write CSV that a spreadsheet opens as it was meant, with no cell read as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from harmgauge.text import printable

_FORMULA = re.compile("[\t\r\n]|[\\s\ufeff\u200b]*[=+\\-@＝＋－＠]")
_LAYOUT = re.compile("(\r?\n|\t)")
# Excel spills a cell of over 32,767 UTF-16 units into the next row, where it could be a formula.
_LONGEST_CELL = 32_000
_CUT = " [cut to fit a spreadsheet cell]"


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The file, row by row. Write it as UTF-8, with no translation of line ends."""
    yield "\ufeff"  # without it, Excel reads the local code page
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for row in chain([header], rows):
        writer.writerow(map(cell, row))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def cell(value: object) -> str:
    """Text that could start a formula gets an apostrophe before it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return str(value)
    pieces = _LAYOUT.split(value)
    pieces[::2] = map(printable, pieces[::2])
    text = "".join(pieces)
    if len(text) > _LONGEST_CELL // 2:
        units = text.encode("utf-16-le")
        if len(units) > 2 * _LONGEST_CELL:
            text = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT
    return "'" + text if _FORMULA.match(text) else text
