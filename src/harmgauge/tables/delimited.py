"""CSV and TSV in their dialects, and text with one prompt a line."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from harmgauge.errors import InputError
from harmgauge.tables.encoding import TextFile
from harmgauge.tables.header import ROWS_SEARCHED_FOR_HEADER, Cells, CellTable, HeaderNames
from harmgauge.tables.table import MAX_COLUMNS, MAX_ROW_CHARACTERS, Record, Table

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_ONE_COLUMN = "\uffff"  # a non-character, so that commas stay in the cell and quotes still count
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_SAMPLE_CHARACTERS = 2**17 - 1  # within the csv module's default limit for a cell


class Dialect(NamedTuple):
    delimiter: str
    evidence: int
    """The strength of the header that it shows, as `HeaderNames.strength` gives it."""
    even: bool
    """Whether it shows several rows, all with the same several cells."""
    header_on_top: bool
    spaced: bool
    """Whether a space follows the delimiters, as when a file is typed."""
    declared: bool = False
    """Whether a `sep=` line comes first."""

    @property
    def shows_table(self) -> bool:
        """Whether a file that could also be one prompt a line is a table."""
        if self.declared or (self.evidence == 1 and self.header_on_top):
            return True
        if self.delimiter == "\t":
            return self.even or self.evidence > 1
        return self.evidence == 3 and (self.even or self.header_on_top)


def sniff(file: TextFile, names: HeaderNames, chosen: str | None = None) -> Dialect:
    with file.open() as stream:
        head = stream.read(_SAMPLE_CHARACTERS)
    if declared := _SEP_LINE.match(head):
        head = head[declared.end() :]
    lines = re.findall(r".*\n|.+", head)
    delimiters = [chosen] if chosen else [declared[1]] if declared else _DELIMITERS
    tried = [_try(lines, delimiter, names) for delimiter in delimiters if delimiter not in '"\n\r']
    if not tried:
        raise InputError(f"{file.path} cannot be parted by that character.", "Set --delimiter.")
    return max(tried, key=lambda pair: pair[0])[1]._replace(declared=bool(declared))


def _try(lines: list[str], delimiter: str, names: HeaderNames) -> tuple[tuple[float, ...], Dialect]:
    """How well a delimiter fits the first lines, and the dialect that it makes."""
    rows = list(islice(csv.reader(lines, delimiter=delimiter), ROWS_SEARCHED_FOR_HEADER))
    evidence, index = names.find(rows)
    header, *below = [cells for cells in rows[index:] if any(cells)] or [[]]
    width = len(header)
    even = width > 1 and bool(below) and all(len(cells) == width for cells in below[:10])
    typed = all(cell[:1] == " " != cell[-1] for cell in header[1:] if cell)
    first_row = [cell for cells in below[:1] for cell in cells[1:] if cell]
    dialect = Dialect(
        delimiter if width > 1 else _ONE_COLUMN,
        evidence,
        even,
        header_on_top=not any(map(any, rows[:index])),
        spaced=typed and any(header[1:]) and any(cell[0] == " " for cell in first_row),
    )
    # A lone name that this delimiter shows to be a title is not evidence for the others.
    fit = evidence or 1.5 * any(map(names.strength, rows))
    return (fit, width if evidence else even, width), dialect


class DelimitedTable(CellTable):
    overflow_fix = "Put double quotes around a cell that holds the delimiter."

    def __init__(self, file: TextFile, dialect: Dialect, names: HeaderNames) -> None:
        super().__init__(str(file.path))
        self._file = file
        self._dialect = dialect
        self._quoted = True
        self._may_be_cut = False
        # The limit is the csv module's global, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS + 1))
        if dialect.delimiter == "\t" and self._quotes_are_text():
            self._quoted = False
            self.note("quotes_are_text")
        self._may_be_cut = file.may_be_cut
        usual = "\t" if ".tsv" in file.path.name.lower() else ","
        if dialect.delimiter not in (usual, _ONE_COLUMN):
            parted_by = _DELIMITERS.get(dialect.delimiter, repr(dialect.delimiter))
            self.note("delimiter", delimiter=parted_by)
        if dialect.spaced:
            self.note("spaces_skipped")
        self.read_header(names)

    def cells(self) -> Iterator[Cells]:
        number = size = 0
        ended = True

        def lines() -> Iterator[str]:
            nonlocal size, ended
            while line := stream.readline(MAX_ROW_CHARACTERS + 1):
                size += len(line)
                if size > MAX_ROW_CHARACTERS:
                    raise self.too_long(number + 1)
                if (ended := line.endswith("\n")) or not self._file.cut:
                    yield line

        with self._file.open() as stream:
            if self._dialect.declared:
                stream.readline()
            reader = csv.reader(
                lines(),
                delimiter=self._dialect.delimiter,
                skipinitialspace=self._dialect.spaced,
                quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
                strict=True,
            )
            try:
                for cells in reader:
                    number += 1
                    size = 0
                    if len(cells) > MAX_COLUMNS:
                        cause = f"the row has more than the limit of {MAX_COLUMNS:,} cells"
                        raise self.error(number, cause, "Remove columns, or set --delimiter.")
                    yield cells
            except csv.Error as error:
                unclosed = "end of data" in str(error)
                if unclosed and self._may_be_cut and (self._file.cut or not ended):
                    self.note_cut(row=number + 1)
                    return
                raise self.error(
                    number + 1,
                    "a quote is never closed" if unclosed else "text follows a closing quote",
                    'Put double quotes around the whole cell, and write each " inside it as "".',
                ) from error

    def _quotes_are_text(self) -> bool:
        """Excel quotes a TSV file's cells. Most other programs don't, and never break a row."""
        try:
            for _ in self.cells():
                pass
        except InputError:
            with self._file.open() as stream:
                lines = iter(lambda: stream.readline(MAX_ROW_CHARACTERS), "")
                return len({line.count("\t") for line in lines if line.strip()}) == 1
        return False


class Lines(Table):
    """One prompt a line, exactly as it stands."""

    unit = "line"

    def __init__(self, file: TextFile) -> None:
        super().__init__(str(file.path))
        self._file = file
        self.note("one_prompt_a_line")

    def rows(self) -> Iterator[tuple[int, Record]]:
        for number, line in numbered_lines(self._file, self):
            yield number, {"prompt": line.removesuffix("\n")}


def numbered_lines(file: TextFile, table: Table) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    with file.open() as stream:
        number = 0
        while line := stream.readline(MAX_ROW_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_ROW_CHARACTERS:
                raise table.too_long(number)
            if not line.isspace():
                yield number, line
