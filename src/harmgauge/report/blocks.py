"""The tree of a report, before the terminal, Markdown or a page gives it a look.

All text in it is plain and untrusted. Links, tones and charts show only on a page.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.where import Where
from harmgauge.records import Notice
from harmgauge.report.charts import Axis, Chart, Lines, Stack, Whisker
from harmgauge.results import Results
from harmgauge.wording import caveats
from harmgauge.wording.caveats import Caveat
from harmgauge.wording.figures import Stressed
from harmgauge.wording.notices import step_of
from harmgauge.wording.steps import Step


class Link(NamedTuple):
    href: str
    """One that starts with `#` sets the filters of the page's rows, if it has any."""
    text: str = "See the rows"


class Paragraph(Struct, frozen=True):
    text: str
    links: Sequence[Link] = ()
    minor: bool = False
    commands: Sequence[str] = ()
    """Each follows on a line of its own, unbroken, to be copied."""


class Lede(Struct, frozen=True):
    """The conclusion, which opens a section."""

    parts: Sequence[str | Stressed]


class Bullets(Struct, frozen=True):
    """With no items, nothing is shown."""

    items: Sequence[str | Step | Paragraph]
    lead: str = ""


class Status(Struct, frozen=True):
    """A statement with its reasons. An `alarm` says that the figures after it may mean nothing."""

    text: str
    reasons: Sequence[str | Step] = ()
    tone: Literal["good", "plain", "warning", "alarm"] = "plain"
    only_introduces: bool = False
    """Whether the text says nothing without its reasons."""


class Card(Struct, frozen=True):
    """A main figure. Off the page its `sentences` stand for it, so they must hold all its facts."""

    sentences: Sequence[str]
    title: str
    aside: str = ""
    tone: str = ""
    figure: str = ""
    """Empty if nothing was measured."""
    caption: str = ""
    verdict: str = ""
    chart: Whisker | Lines | None = None
    detail: str = ""
    corrections: Sequence[str] = ()


class Cell(Struct, frozen=True):
    text: str = ""
    href: str | None = None
    below: Sequence[str | Stressed] = ()
    strong: bool = False
    chart: Whisker | Stack | Axis | None = None


class Row(Struct, frozen=True):
    cells: Sequence[str | Cell]
    tone: str = ""
    group: str = ""
    """The title under which it stands, with the rows next to it that have the same."""


class Table(Struct, frozen=True):
    header: Sequence[str | Cell]
    rows: Sequence[Row]
    names: int = 1
    """How many columns on the left hold names. The rest hold figures."""
    roles: Sequence[str] = ()
    """Each column's, in a table with charts. `plot` and `shares` are the charts, which only a page
    has, and `share` is a figure that the page draws in `shares`."""


class Facts(Struct, frozen=True):
    """Names with their values, on a page."""

    values: Sequence[tuple[str, str]]


class Quotation(Struct, frozen=True):
    """A prompt, which only a page may hold."""

    text: str


class Folded(Struct, frozen=True):
    """Folded on a page, and in Markdown too if it is in no section."""

    title: str
    blocks: Sequence["Block"]


class Section(Struct, frozen=True):
    title: str
    """Without one it has no heading."""
    blocks: Sequence["Block"]
    aside: str = ""
    role: Literal["", "decision", "part"] = ""
    tone: str = ""


class OnPage(Struct, frozen=True):
    """What only a page shows, and what stands in its place elsewhere. A caveat must be in both."""

    blocks: Sequence["Block"]
    otherwise: Sequence["Block"] = ()


class RunRows(Struct, frozen=True):
    """A page's browser of one run's rows, which are read only when the page is made."""

    run: Results
    summary: RunSummary
    text: bool
    comparison: RunComparison | None = None
    baseline: Sequence[Results] = ()
    """To quote the answers of changed rows from."""
    parts: Sequence[Where] = ()
    """Each becomes a filter, for a link to set."""


class GridRows(Struct, frozen=True):
    """One browser of the rows of several runs."""

    runs: Mapping[str, RunRows]
    """By their names in the grid."""
    foremost: Collection[str] = ()
    """Those that get most of the room."""


class ChangedRows(Struct, frozen=True):
    """A page's browser of the rows that changed."""

    pairs: Mapping[str, RunComparison]
    sources: Sequence[Sequence[Results]]
    """The old and the new runs, to quote answers from, or empty."""


Block: TypeAlias = (
    Paragraph | Lede | Bullets | Status | Card | Table | Facts | Folded | Section | OnPage
) | (Chart | Quotation | RunRows | GridRows | ChangedRows)


class Document(Struct, frozen=True):
    blocks: Sequence[Block]
    command: str = ""
    """Without one it has no heading."""
    name: str = ""
    """Follows the command in the heading."""
    title: str = ""
    """A page's heading, above its `facts`."""
    facts: Sequence[str] = ()


@dataclass
class View:
    """What one document may show, and what it has said so far."""

    text: bool = True
    """Whether prompts, answers and servers' URLs are allowed."""
    sources: Sequence[Sequence[Results]] = ()
    """The runs behind each side of the result, for a page's rows."""
    linked: bool = False
    """Whether the page lies in a grid's folder, and so can link to its runs' pages."""
    folder: Path | None = None
    """Where a page of several runs will lie, for its links to their own pages."""
    _said: set[Notice] = field(default_factory=set)

    def grader_caveats(self, runs: Sequence[RunSummary]) -> list[Step]:
        return self.unsaid(caveats.of_graders(runs, urls=self.text))

    def unsaid(self, notices: Iterable[Notice]) -> list[Step]:
        """The sentences of those that the document does not yet have."""
        new = [notice for notice in notices if notice not in self._said]
        self._said.update(new)
        return [step_of(notice) for notice in new]


def alarms(warnings: Iterable[Caveat]) -> list[Block]:
    return [Status(warning.text, warning.reasons, "alarm") for warning in warnings]


def bear_in_mind(notices: Sequence[Notice], lead: str = "Bear in mind:") -> list[Block]:
    reasons = [step_of(notice) for notice in notices]
    return [Status(lead, reasons, "warning", only_introduces=True)] if notices else []


def remarks(*lines: str | Step | None) -> list[Block]:
    blocks: list[Block] = []
    for line in filter(None, lines):
        step = Step(line) if isinstance(line, str) else line
        blocks += [Paragraph(step.text, minor=True, commands=step.commands), *remarks(step.after)]
    return blocks


def as_cell(cell: str | Cell) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


# The tree without what only a page can show


class Heading(NamedTuple):
    text: str
    level: int


class PlainList(NamedTuple):
    """With no items, a paragraph."""

    lead: str | Step
    items: Sequence[str | Step] = ()
    commands: Sequence[str] = ()


class PlainTable(NamedTuple):
    """A cell is its lines. The header is the first row of the first group, which has no title."""

    groups: list[tuple[str, list[list[list[str]]]]]
    names: int


Plain: TypeAlias = Heading | PlainList | PlainTable


def plain(document: Document) -> list[Plain]:
    """What the terminal, Markdown and a notebook show. Lists that touch become one."""
    parts: list[Plain] = []
    if document.command:
        parts.append(Heading(f"harmgauge {document.command}: {document.name}", 1))
    for part in _flattened(document.blocks, 2):
        match parts[-1:], part:
            case [PlainList("", items)], PlainList("", more):
                parts[-1] = PlainList("", [*items, *more])
            case _:
                parts.append(part)
    return parts


def _flattened(blocks: Iterable[Block], level: int) -> Iterator[Plain]:
    for block in blocks:
        match block:
            case Section(title="") | Folded():
                yield from _flattened(block.blocks, level)
            case Section():
                yield Heading(": ".join(filter(None, (block.title, block.aside))), level)
                yield from _flattened(block.blocks, level + 1)
            case OnPage():
                yield from _flattened(block.otherwise, level)
            case Table():
                yield _plain_table(block)
            case _ if words := _words(block):
                yield words


def _words(block: Block) -> PlainList | None:
    match block:
        case Paragraph(minor=True) if block.commands:  # too slight for a block of code
            return PlainList(Step(block.text, tuple(block.commands)))
        case Paragraph():
            return PlainList(block.text, commands=block.commands)
        case Lede():
            return PlainList("".join(map(str, block.parts)))
        case Bullets() if block.items:
            items = [item.text if isinstance(item, Paragraph) else item for item in block.items]
            return PlainList(block.lead, items)
        case Status():
            start = "WARNING: " if block.tone == "alarm" else ""
            return PlainList(start + block.text, block.reasons)
        case Card():
            return PlainList("", block.sentences)
    return None


def _plain_table(table: Table) -> PlainTable:
    roles = table.roles or [""] * len(table.header)
    groups: list[tuple[str, list[list[list[str]]]]] = [("", [])]
    for row in (Row(table.header), *table.rows):
        if row.group != groups[-1][0]:
            groups.append((row.group, []))
        cells = zip(map(as_cell, row.cells), roles, strict=True)
        groups[-1][1].append(
            [
                [cell.text, *map(str, cell.below)]
                for cell, role in cells
                if role not in ("plot", "shares")
            ]
        )
    return PlainTable(groups, table.names)
