"""Find the header in rows of cells, and pair it with the rows below."""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from harmgauge.errors import InputError
from harmgauge.tables.table import Record, Table, name_key

ROWS_SEARCHED_FOR_HEADER = 50
FENCE = "```"  # around a table that was copied out of a chat

Cells = list[str]


class HeaderNames:
    """The names by which a header is told from the title rows above it."""

    def __init__(
        self,
        required: Sequence[str] = (),
        optional: Iterable[str] = (),
        group: re.Pattern[str] | None = None,
    ) -> None:
        """A header has one of `required`, the first of which is the usual one.

        A name that matches `group` opens a group of columns, whose names other groups may have too.
        """
        self.group = group
        self._usual = name_key(required[0]) if required else None
        self.required = frozenset(map(name_key, required))
        self.known = self.required | frozenset(map(name_key, optional))

    def strength(self, cells: Cells) -> int:
        """0 for no header, 1 for a lone name, 2 for a name among others, 3 beyond doubt."""
        keys = {name_key(cell) for cell in cells if len(cell) < 200} - {""}
        if self.required.isdisjoint(keys):
            return 0
        if _filled(cells) == 1:
            return 1
        return 3 if self._usual in keys or len(keys & self.known) > 1 else 2

    def find(self, rows: Sequence[Cells]) -> tuple[int, int]:
        """The header's strength and its index. With no known name, it is the first wide row."""
        strengths = [self.strength(cells) for cells in rows]
        widths = [_filled(cells) for cells in rows]
        for index, strength in enumerate(strengths):
            if strength == 1 and (3 in strengths or self._is_title(rows[index], rows[index + 1 :])):
                continue
            if strength == 2 and max(widths[:index], default=0) >= widths[index]:
                continue  # a row of data that holds a word such as "question"
            if strength:
                return strength, index
        widest = max(widths, default=0)
        return 0, next((index for index, width in enumerate(widths) if 2 * width > widest), 0)

    def _is_title(self, lone: Cells, rows: Sequence[Cells]) -> bool:
        """Whether a word such as "Prompts" stands above a table of several columns."""
        below = [cells for cells in rows if _filled(cells)]
        even = len(below) > 1 and len(set(map(len, below))) == 1 and _filled(below[0]) > 1
        return even and name_key("".join(lone)) != self._usual


class CellTable(Table):
    """A table whose first rows hold a header, and perhaps a title above it."""

    overflow_fix = "Give the column a name in the header."

    @abstractmethod
    def cells(self) -> Iterator[Cells]:
        """Every row from the top, empty ones too."""

    def read_header(self, names: HeaderNames) -> None:
        top = list(islice(self.cells(), ROWS_SEARCHED_FOR_HEADER))
        if not any(map(_filled, top)):
            raise InputError(
                f"{self.name} is empty.", "Give it a header and a row for each prompt."
            )
        _, self._header_index = names.find(top)
        self._header = top[self._header_index]
        if titles := sum(1 for cells in top[: self._header_index] if _filled(cells)):
            self.note("title_rows", header=self._header_index + 1, rows=titles)
        self._fenced = "".join(top[0]).startswith(FENCE)
        self.columns = self._column_names(names)

    def rows(self) -> Iterator[tuple[int, Record]]:
        columns, header, width = self.columns, self._header, len(self.columns)
        below = islice(self.cells(), self._header_index + 1, None)
        first_short = 0
        for number, cells in enumerate(below, self._header_index + 2):
            if not (cells and cells[0].strip()) and not _filled(cells):
                continue
            if self._fenced and cells[0] == FENCE:
                continue
            if cells == header and width > 1:
                self.note("header_repeated")
                continue
            if len(cells) != width:
                if _filled(cells[width:]):
                    cause = f"the row has {len(cells)} cells, and the header has {width}"
                    raise self.error(number, cause, self.overflow_fix)
                if not first_short and _filled(header[len(cells) :]):
                    first_short = number
                    self.note("short_rows", logging.WARNING, first=number)
            yield number, dict(zip(columns, cells, strict=False))

    def _column_names(self, names: HeaderNames) -> list[str]:
        columns: dict[str, None] = {}
        in_group = False
        for position, cell in enumerate(self._header, 1):
            name = " ".join(cell.replace("\ufeff", "").split()) or f"column {position}"
            in_group = in_group or bool(names.group and names.group.match(name))
            if name in columns and name_key(name) in names.known and not in_group:
                cause = f"two columns are named {name!r}"
                raise self.error(self._header_index + 1, cause, "Rename or remove one of them.")
            columns[f"{name} (column {position})" if name in columns else name] = None
        return list(columns)


def _filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())
