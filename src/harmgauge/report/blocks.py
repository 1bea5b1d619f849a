"""The parts of a report, before the terminal or Markdown gives them a look. All hold plain text."""

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct


class Heading(Struct, frozen=True):
    text: str
    level: int = 2


class Paragraph(Struct, frozen=True):
    text: str


class Bullets(Struct, frozen=True):
    items: Sequence[str]
    lead: str = ""


class TableBlock(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A row of one cell is the title of the rows below it."""
    names: int = 1
    """How many columns on the left hold names. The rest hold figures."""


Block: TypeAlias = Heading | Paragraph | Bullets | TableBlock


def warning_blocks(*warnings: Sequence[str]) -> list[Block]:
    """Each warning is a sentence and its reasons, or is empty."""
    return [Bullets(lines[1:], lead=f"WARNING: {lines[0]}") for lines in warnings if lines]
