"""A document as plain text: 80 columns, no colour, and only ASCII of our own, to suit any log."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from harmgauge.report.blocks import (
    Document,
    Heading,
    Plain,
    PlainList,
    PlainTable,
    plain,
)
from harmgauge.text import loggable
from harmgauge.wording.steps import Step

WIDTH = 80
_GAP = 2
_NARROWEST_NAME = 14


def as_text(document: Document, *, spaced: bool = True) -> str:
    between = "\n\n" if spaced else "\n"
    return between.join("\n".join(_lines(part)) for part in plain(document)) + "\n"


def height(text: str) -> int:
    """The lines that it takes on a terminal, which folds a command or a line of wide letters."""
    return sum(max(1, len(chop_cells(line, WIDTH))) for line in text.splitlines())


def _lines(part: Plain) -> list[str]:
    match part:
        case Heading():
            lines = _wrap(part.text)
            rule = "=" if part.level == 1 else "-"
            return [*lines, rule * min(WIDTH, max(map(cell_len, lines), default=0))]
        case PlainList():
            items = [line for item in part.items for line in _sentence(item, "- ")]
            commands = (f"  {_inert(line)}" for line in part.commands)
            return [*_sentence(part.lead), *items, *commands]
        case PlainTable():
            return _table(part)


def _sentence(line: str | Step, bullet: str = "") -> list[str]:
    """Each command stays on one line, so that it can be copied."""
    if isinstance(line, str) or not line.commands:
        return _wrap(str(line), bullet)
    indent = " " * len(bullet)
    commands = (f"{indent}  {_inert(command)}" for command in line.commands)
    return [*_wrap(line.text, bullet), *commands, *_wrap(line.after, indent)]


def _wrap(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        _inert(text),
        WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )


def _inert(text: str) -> str:
    return loggable(text).replace("::", ":\\:")  # wrapping may bring any of them to a line's start


def _table(table: PlainTable) -> list[str]:
    """A table that is too wide is cut into several, each with the names again."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    rows: list[tuple[int, list[Text]]] = []  # each with its indent
    for title, members in table.groups:
        if title:
            rows.append((0, [Text(_inert(title)), *(Text() for _ in members[0][1:])]))
        for cells in members:
            texts = [Text("\n".join(map(_inert, cell))) for cell in cells]
            rows.append((_GAP if title else 0, texts))
    widths = [
        max(cell_len(line) for text in column for line in text.plain.split("\n"))
        for column in zip(*(texts for _, texts in rows), strict=True)
    ]
    names = range(table.names)
    room = WIDTH - sum(min(widths[at] + _GAP, _NARROWEST_NAME) + _GAP for at in names)
    console = Console(width=WIDTH, height=1, color_system=None, legacy_windows=False)
    lines: list[str] = []
    for figures in _pages(widths, table.names, room):
        grid = Table.grid(padding=(0, _GAP))
        for _ in names:
            grid.add_column(overflow="fold")
        for at in figures:
            grid.add_column(justify="right", overflow="fold", width=min(widths[at], room))
        for indent, (first, *texts) in rows:
            others = (texts[at - 1] for at in (*names[1:], *figures))
            grid.add_row(Padding.indent(first, indent), *others)
        rendered = console.render_lines(grid, pad=False)
        lines += ["", *("".join(piece.text for piece in line).rstrip() for line in rendered)]
    return lines[1:]


def _pages(widths: Sequence[int], start: int, room: int) -> Iterator[list[int]]:
    """The columns from `start` on, as many at a time as fit the `room`."""
    page: list[int] = []
    for column in range(start, len(widths)):
        if page and sum(widths[at] + _GAP for at in page) + widths[column] > room:
            yield page
            page = []
        page.append(column)
    yield page
