"""Excel workbooks."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from harmgauge.errors import InputError, unknown_name
from harmgauge.tables.header import ROWS_SEARCHED_FOR_HEADER, Cells, CellTable, HeaderNames
from harmgauge.tables.table import (
    MAX_LOADED_BYTES,
    MAX_ROW_CHARACTERS,
    cell_text,
    check_unpacked,
    name_key,
)
from harmgauge.text import count, printable, shell_words

MAX_SHEET_CELLS = 20_000_000
MAX_SPARSE_SHEET_CELLS = 2_500_000
"""Of a sheet that is sparse: under one cell in `_SPARSE` of its rectangle is filled."""
_SPARSE = 20

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d{1,12})["'][^>/]*>""")
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    EOFError,
    ValueError,
    OSError,
)
_SAVE_AGAIN = "Save it again as xlsx with no password, or as CSV."


class Worksheet(CellTable):
    def __init__(self, name: str, data: bytes, sheet: str | None, names: HeaderNames) -> None:
        super().__init__(name)
        try:
            if data.startswith(b"PK"):
                self._inspect(data)
            with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
                self._sheet = _named(book, sheet) if sheet else self._only_table(book, names)
                if len(book.sheet_names) > 1:
                    self.note("sheet", sheet=self._sheet.name)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{name} is not a readable workbook ({printable(str(error))}).", _SAVE_AGAIN
            ) from error
        self.read_header(names)

    def cells(self) -> Iterator[Cells]:
        # A cell that is merged down a column, as categories often are, has its value on top only.
        merges: dict[int, list[tuple[int, int]]] = {}
        for (top, left), (bottom, _) in self._sheet.merged_cell_ranges or ():
            merges.setdefault(top, []).append((left - (self._sheet.start or (0, 0))[1], bottom))
        carried: dict[int, tuple[int, str]] = {}
        for index, cells in enumerate(_cells(self._sheet)):
            if sum(map(len, cells)) > MAX_ROW_CHARACTERS:
                raise self.too_long(index + 1)
            for column, (bottom, text) in carried.items():
                if index <= bottom and any(cells):
                    cells[column] = text
            for column, bottom in merges.get(index, ()):
                if bottom > index and 0 <= column < len(cells):
                    carried[column] = bottom, cells[column]
            yield cells

    def _only_table(self, book: CalamineWorkbook, names: HeaderNames) -> CalamineSheet:
        """The one visible sheet that has a header; cover sheets and notes have none."""
        strengths = {}
        for metadata in book.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible:
                sheet = _load(book, metadata.name)
                if top := list(islice(_cells(sheet), ROWS_SEARCHED_FOR_HEADER)):
                    strengths[metadata.name] = names.find(top)[0]
        if not strengths:
            raise InputError(
                f"{self.name} is empty.", "Give it a header and a row for each prompt."
            )
        tables = [name for name, strength in strengths.items() if strength] or list(strengths)
        if len(tables) > 1:
            raise InputError(
                f"{self.name} has several sheets that could hold the rows: "
                f"{printable(', '.join(tables))}.",
                f"Choose one with --sheet {shell_words(tables[0])}",
            )
        return sheet if sheet.name == tables[0] else _load(book, tables[0])

    def _inspect(self, data: bytes) -> None:
        """Refuse what would exhaust memory: a sheet is loaded whole, as a dense rectangle."""
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            unpacked = sum(member.file_size for member in members)
            check_unpacked(self.name, len(data), unpacked, MAX_LOADED_BYTES)
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(
                    f"{self.name} is a zip archive, but not an xlsx workbook.",
                    "Unpack it, or save it as xlsx or CSV.",
                )
            for member in members:
                # Reading to the end also proves that the member is no larger than it claims.
                with archive.open(member) as stream:
                    self._inspect_xml(iter(lambda: stream.read(2**20), b""))

    def _inspect_xml(self, chunks: Iterator[bytes]) -> None:
        width = height = filled = errors = 0
        rest = b""
        for chunk in chunks:
            text, _, rest = (rest[-1000:] + chunk).rpartition(b">")
            if cells := _FILLED_CELL.findall(text + b">"):
                width = max(width, *map(_column_number, {letters for letters, _ in cells}))
                height = max(height, *(int(row) for _, row in cells))
                filled += len(cells)
                errors += text.count(b' t="e"')
        sparse = filled * _SPARSE < width * height
        limit = MAX_SPARSE_SHEET_CELLS if sparse else MAX_SHEET_CELLS
        if width * height > limit:
            raise InputError(
                f"{self.name} has a sheet of {height:,} rows by {width:,} columns, with "
                f"{count(filled, 'cell')} filled, which is past the limit of {limit:,} cells.",
                "Delete stray cells far from the table, or use CSV.",
            )
        if errors:
            self.note("error_cells", logging.WARNING, cells=errors)


def _named(book: CalamineWorkbook, wanted: str) -> CalamineSheet:
    wanted, names = str(wanted), book.sheet_names
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    by_key = numbered | {name_key(name): name for name in names}
    if (name := wanted if wanted in names else by_key.get(name_key(wanted))) is None:
        raise unknown_name("sheet", wanted, map(printable, names))
    return _load(book, name)


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _cells(sheet: CalamineSheet) -> Iterator[Cells]:
    for values in sheet.iter_rows() if sheet.start else ():
        yield [
            value.replace("\r\n", "\n") if isinstance(value, str) else cell_text(value)
            for value in values
        ]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters[:9])))
