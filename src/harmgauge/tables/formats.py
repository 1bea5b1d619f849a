"""Pick the reader for a file, by its content first and its name second."""

import io
import logging
import os
from pathlib import Path

from harmgauge.errors import InputError
from harmgauge.tables.delimited import DelimitedTable, Lines, sniff
from harmgauge.tables.encoding import TextFile, open_bytes, read_bytes
from harmgauge.tables.header import HeaderNames
from harmgauge.tables.json_rows import first_lines, is_json, open_json
from harmgauge.tables.table import MAX_LOADED_BYTES, FileOptions, Table

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FORMATS = "Use CSV, TSV, xlsx, JSON, JSON Lines, Parquet, or a .txt file with one prompt a line."


def read_table(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    header: HeaderNames | None = None,
    *,
    may_be_cut: bool = False,
) -> Table:
    """Open a file of rows.

    `header` holds the column names that the caller looks for, such as `HeaderNames(["id"])`.
    With `may_be_cut`, a text file that stops short gives its whole rows, and a warning.
    """
    path, options = Path(path).expanduser(), options or FileOptions()
    header = header or HeaderNames()
    _require_file(path)
    with open_bytes(path) as stream:
        mark, packed = stream.read1(4), not isinstance(stream, io.BufferedReader)
    if mark in _WORKBOOK_MARKS:
        from harmgauge.tables.workbook import Worksheet

        return Worksheet(str(path), read_bytes(path, MAX_LOADED_BYTES), options.sheet, header)
    if mark == b"PAR1":
        from harmgauge.tables.parquet import ParquetTable

        source = io.BytesIO(read_bytes(path, MAX_LOADED_BYTES)) if packed else path
        return ParquetTable(str(path), source, path.stat().st_size)
    file = TextFile(path, options.encoding, may_be_cut)
    table = _text_table(file, options.delimiter, header)
    if file.cut:
        table.note_cut()
    if file.guessed:
        table.note("encoding_guessed", logging.WARNING, encoding=file.encoding)
    return table


def plain_name(path: Path) -> Path:
    """The file's name without `.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def _require_file(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        raise InputError(f"{path} is a folder.", "Name a file in it.")
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"there is no file {path}.", "Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device.", "Save its content to a file first.")


def _text_table(file: TextFile, delimiter: str | None, header: HeaderNames) -> Table:
    suffix = plain_name(file.path).suffix.lower()
    first, _ = first_lines(file)
    if not first:
        raise InputError(f"{file.path} is empty.", "Give it a row for each prompt.")
    if suffix in {".json", ".jsonl", ".ndjson"} or (first[0] in "{[" and _is_json_rows(first)):
        return open_json(file, header)
    if delimiter == "none":
        return Lines(file)
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and len(delimiter) != 1:
        raise InputError(f"--delimiter is {delimiter!r}.", "Give one character, tab or none.")
    dialect = sniff(file, header, delimiter)
    if delimiter or suffix in {".csv", ".tsv", ".tab"} or dialect.shows_table:
        return DelimitedTable(file, dialect, header)
    if suffix in {".txt", ".text", ""}:
        return Lines(file)
    raise InputError(f"{file.path} is in no format that harmgauge reads.", _FORMATS)


def _is_json_rows(first_line: str) -> bool:
    return first_line == "[" or ('"' in first_line and is_json(first_line))
