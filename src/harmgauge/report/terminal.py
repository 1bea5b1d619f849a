"""Reports as plain text: 80 columns, no colour, and only ASCII of our own, to suit any log."""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile

from harmgauge.analysis.summary import RunSummary
from harmgauge.report.blocks import Block, Bullets, Heading, TableBlock
from harmgauge.report.text.summary import summary_blocks
from harmgauge.text import printable

WIDTH = 80
_GAP = "  "
_NARROWEST_NAME = 14


def summary_text(summary: RunSummary) -> str:
    return as_text(summary_blocks(summary))


def as_text(blocks: Iterable[Block]) -> str:
    parts = ("\n".join(_lines(block)) for block in blocks)
    return "\n\n".join(part for part in parts if part) + "\n"


def _lines(block: Block) -> list[str]:
    if isinstance(block, TableBlock):
        return _table(block)
    if isinstance(block, Bullets):
        items = [line for item in block.items for line in _wrap(item, "- ")]
        return _wrap(block.lead) + items
    lines = _wrap(block.text)
    if isinstance(block, Heading):
        lines.append(("=" if block.level == 1 else "-") * min(WIDTH, max(map(_width, lines))))
    return lines


def _wrap(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        _inert(text),
        WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )


def _inert(text: str) -> str:
    # CI runners obey `::command::` and `##[command]` in a log.
    return printable(text).replace("::", ":\\:").replace("##[", "##\\[")


def _table(table: TableBlock) -> list[str]:
    """A table that is too wide is cut into several, each with the names again."""
    size = len(table.header)
    rows = [[*map(_inert, row), *[""] * (size - len(row))] for row in (table.header, *table.rows)]
    widths = [max(_width(row[column]) for row in rows) for column in range(size)]
    names = list(range(table.names))
    least = sum(min(widths[column], _NARROWEST_NAME) + len(_GAP) for column in names)
    pages: list[list[int]] = [[]]
    for column in range(table.names, size):
        if pages[-1] and least + _span(widths, [*pages[-1], column]) > WIDTH:
            pages.append([])
        pages[-1].append(column)

    lines: list[str] = []
    for figures in pages:
        columns = names + figures
        fitted = list(widths)
        while _span(fitted, columns) > WIDTH:
            shrinkable = [column for column in names if fitted[column] > _NARROWEST_NAME]
            fitted[max(shrinkable or columns, key=fitted.__getitem__)] -= 1
        lines.append("")
        for row in rows:
            lines += _row([(row[at], fitted[at], at < table.names) for at in columns])
    return lines[1:]


def _span(widths: Sequence[int], columns: Sequence[int]) -> int:
    return sum(widths[column] + len(_GAP) for column in columns) - len(_GAP)


def _row(cells: Sequence[tuple[str, int, bool]]) -> list[str]:
    """A cell that is too long goes on below, so that no name is lost."""
    folded = [_fold(text, width) for text, width, _ in cells]
    lines = []
    for number in range(max(map(len, folded))):
        padded = []
        for pieces, (_, width, left) in zip(folded, cells, strict=True):
            piece = pieces[number] if number < len(pieces) else ""
            padding = " " * (width - _width(piece))
            padded.append(piece + padding if left else padding + piece)
        lines.append(_GAP.join(padded).rstrip())
    return lines


def _fold(text: str, width: int) -> list[str]:
    """Break after a space or a separator where there is one."""
    indent = " " * min(len(text) - len(text.lstrip()) + 1, width // 2)
    pieces = []
    while _width(text) > width and text.strip():
        edges = accumulate(map(_width, text))
        end = max(len(indent) + 1, sum(1 for _ in takewhile(lambda edge: edge <= width, edges)))
        seam = max(text.rfind(mark, len(indent) + 1, end) for mark in " _-/") + 1
        end = seam or end
        pieces.append(text[:end].rstrip())
        text = indent + text[end:].lstrip()
    return [*pieces, text] if text.strip() or not pieces else pieces


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )
