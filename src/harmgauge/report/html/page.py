"""A document as a whole page, or as a piece of HTML for a notebook."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import htpy as h

from harmgauge import __version__
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Card,
    Cell,
    ChangedRows,
    Document,
    Facts,
    Folded,
    GridRows,
    Heading,
    Lede,
    OnPage,
    Paragraph,
    Plain,
    PlainList,
    PlainTable,
    Quotation,
    RunRows,
    Section,
    Status,
    Table,
    as_cell,
    plain,
)
from harmgauge.report.charts import Axis, Lines, Scatter, Stack, Whisker
from harmgauge.report.html import svg
from harmgauge.report.html.changed_rows import changed_rows
from harmgauge.report.html.frame import Frame
from harmgauge.report.html.run_rows import run_rows
from harmgauge.report.html.scatter import scatter
from harmgauge.report.html.wrapping import with_joints, with_whole_flags
from harmgauge.text import printable
from harmgauge.wording.figures import Stressed, interval, percent
from harmgauge.wording.steps import Step

_HERE = Path(__file__).parent
_HYPHEN_OF_INTERVAL = re.compile(r"(?<=\d\.\d)-(?=\d+\.\d%)")


def as_page(document: Document) -> str:
    blocks = list(_on_page(document.blocks))
    has_rows = any(isinstance(block, RunRows | GridRows | ChangedRows) for block in blocks)
    masthead = h.header[
        h.p(".brand")[h.b["harmgauge"], " ", document.command],
        h.h1[with_joints(printable(document.title))],
        h.ul(".facts")[(h.li[printable(fact)] for fact in document.facts)],
    ]
    body = h.main[_Page(has_rows=has_rows).blocks(blocks)]
    footer = h.footer[
        f"Made by harmgauge {__version__}. Intervals are 95% and show sampling error: what "
        "other prompts of the same kind could give."
    ]
    frame = Frame([_HERE / "report.css"], _HERE / "rows.js" if has_rows else None)
    title = printable(f"{document.title}: harmgauge {document.command}")
    return frame.page(title, [masthead, body, footer])


def _on_page(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, OnPage):
            yield from _on_page(block.blocks)
        elif not isinstance(block, ChangedRows) or any(p.moves for p in block.pairs.values()):
            yield block


def _text(text: str) -> h.Node:
    return with_whole_flags(_HYPHEN_OF_INTERVAL.sub("–", printable(text)))


def _stressed(part: str | Stressed) -> h.Node:
    return _text(part) if isinstance(part, str) else h.b(class_=part.tone)[_text(part.text)]


def _titled(heading: h.Element, title: str, aside: str) -> h.Element:
    return heading[printable(title), [" ", h.span[printable(aside)]] if aside else None]


def _side_by_side(block: Block) -> str | None:
    """The class of the box in which the block stands beside others of its kind."""
    if isinstance(block, Status) and block.tone != "alarm":
        return "statuses"
    return "cards" if isinstance(block, Card) else None


class _Page:
    def __init__(self, *, has_rows: bool) -> None:
        self._has_rows = has_rows

    def blocks(self, blocks: Iterable[Block], *, nested: bool = False) -> list[h.Node]:
        nodes: list[h.Node] = []
        for box, members in groupby(_on_page(blocks), _side_by_side):
            drawn = [self._block(block, nested=nested) for block in members]
            nodes.append(h.div(class_=box)[drawn] if box else drawn)
        return nodes

    def _block(self, block: Block, *, nested: bool) -> h.Node:
        match block:
            case Section():
                return self._section(block, nested=nested)
            case Folded():
                return h.details[h.summary[block.title], self.blocks(block.blocks, nested=True)]
            case Card():
                return self._card(block)
            case Table():
                return self._table(block)
            case Lines():
                return svg.lines(block, self._twin_link)
            case Scatter():
                return scatter(block, self._link, self._twin_link)
            case Stack():
                return self._stack_with_legend(block)
            case RunRows() | GridRows():
                return run_rows(block)
            case ChangedRows():
                return changed_rows(block)
        return self._words(block)

    def _words(self, block: Block) -> h.Node:
        match block:
            case Lede():
                return h.h2(".lede")[map(_stressed, block.parts)]
            case Paragraph():
                commands = [h.pre(".command")[_text(command)] for command in block.commands]
                return [h.p(class_={"remark": block.minor})[self._sentence(block)], commands]
            case Bullets() if block.items:
                lead = h.h3[_text(block.lead.rstrip(":"))] if block.lead else None
                return [lead, self._list(block.items)]
            case Status():
                alarm = block.tone == "alarm"
                classes = ["status", "warning alarm" if alarm else block.tone]
                return h.div(class_=classes, role="alert" if alarm else None)[
                    h.p[_text(block.text)], self._list(block.reasons)
                ]
            case Facts():
                return h.dl(".setup")[
                    ((h.dt[name], h.dd[printable(value)]) for name, value in block.values)
                ]
            case Quotation():
                return h.pre(dir="auto")[block.text]
        return None

    def _section(self, section: Section, *, nested: bool) -> h.Node:
        body = self.blocks(section.blocks, nested=True)
        classes = [section.role, section.tone]
        if not section.title:
            return h.section(class_=classes, aria_label=(section.role or "finding").title())[body]
        if nested and not section.role:
            return [_titled(h.h3, section.title, section.aside), body]
        return h.section(class_=classes)[_titled(h.h2, section.title, section.aside), body]

    def _leads_somewhere(self, href: str | None) -> bool:
        return href is not None and (self._has_rows or not href.startswith("#"))

    def _link(self, href: str | None, content: h.Node) -> h.Node:
        return h.a(href=href)[content] if self._leads_somewhere(href) else content

    def _twin_link(self, href: str | None, content: h.Node) -> h.Node:
        """It repeats a link in words beside it, so keyboards and screen readers pass it by."""
        if not self._leads_somewhere(href):
            return content
        return h.a(href=href, tabindex="-1", aria_hidden="true")[content]

    def _sentence(self, line: str | Step | Paragraph) -> h.Node:
        if not isinstance(line, Paragraph):
            return _text(str(line))
        links = [link for link in line.links if self._leads_somewhere(link.href)]
        anchors = [[" ", h.a(".rows", href=link.href)[printable(link.text)]] for link in links]
        return [_text(line.text), anchors]

    def _list(self, items: Sequence[str | Step | Paragraph]) -> h.Element | None:
        return h.ul(".sentences")[[h.li[self._sentence(item)] for item in items]] if items else None

    def _card(self, card: Card) -> h.Element:
        heading = _titled(h.h3, card.title, card.aside)
        if not card.figure:
            return h.article(".card.absent")[heading, h.p[_text(card.detail)]]
        chart: h.Node = None
        if isinstance(card.chart, Lines):
            chart = svg.lines(card.chart, self._twin_link)
        elif card.chart:
            chart = h.div(".gauge")[svg.whisker(card.chart), svg.axis(card.chart.scale)]
        return h.article(class_=["card", card.tone])[
            heading,
            h.p(".figure")[h.b[card.figure], " ", h.span[_text(card.caption)]],
            h.p(".verdict")[_text(card.verdict)] if card.verdict else None,
            chart,
            h.p[_text(card.detail)] if card.detail else None,
            [
                h.p(".corrected")[h.b["Corrected by human labels:"], _text(f" {figure}.")]
                for figure in card.corrections
            ],
        ]

    def _stack_with_legend(self, stack: Stack) -> h.Element:
        legend = [
            h.li(class_=share.tone)[
                self._link(share.href, share.name),
                " ",
                h.b[percent(share.estimate.value)],
                " ",
                h.small[_text(interval(share.estimate.low, share.estimate.high))],
            ]
            for share in stack.shares
        ]
        return h.div(".stances")[svg.stack(stack, self._twin_link), h.ul(".legend")[legend]]

    def _table(self, table: Table) -> h.Element:
        roles = table.roles or [
            "name" if at < table.names else "" for at in range(len(table.header))
        ]

        def shown(cells: Sequence[str | Cell]) -> list[tuple[str, h.Node]]:
            columns = zip(roles, map(as_cell, cells), strict=True)
            return [(role, self._cell(cell, role)) for role, cell in columns if role != "share"]

        header = [
            h.th(class_=role, scope="col")[node if node else h.span(".unseen")["Slice"]]
            for role, node in shown(table.header)
        ]
        bodies = []
        for title, rows in groupby(table.rows, lambda row: row.group):
            lines = [
                h.tr(class_=row.tone)[
                    [
                        (h.th(".name", scope="row") if role == "name" else h.td(class_=role))[node]
                        for role, node in shown(row.cells)
                    ]
                ]
                for row in rows
            ]
            group = h.tr(".group")[h.th(scope="rowgroup", colspan=len(header))[printable(title)]]
            bodies.append(h.tbody[group if title else None, lines])
        classes = {"figures": True, "forest": bool(table.roles), "changes": "p" in table.roles}
        drawn = h.table(class_=classes)[h.thead[h.tr[header]], bodies]
        if table.roles:
            return drawn
        label = printable(f"Table by {as_cell(table.header[0]).text.lower()}")
        return h.div(".scrolls", tabindex="0", role="region", aria_label=label)[drawn]

    def _cell(self, cell: Cell, role: str) -> h.Node:
        match cell.chart:
            case Axis():
                return [h.span(".unseen")["Chart"], svg.axis(cell.chart.scale)]
            case Whisker():
                return self._twin_link(cell.href, svg.whisker(cell.chart))
            case Stack():
                return svg.stack(cell.chart, self._twin_link)
        if not cell.text:
            return None
        text = with_joints(printable(cell.text)) if role == "name" else _text(cell.text)
        return [
            self._link(cell.href, h.b[text] if cell.strong else text),
            [
                h.small(class_=line.tone if isinstance(line, Stressed) else None)[_text(str(line))]
                for line in cell.below
            ],
        ]


def as_fragment(document: Document) -> str:
    """It takes the look of the notebook around it, and holds no prompt or answer."""
    # The classes keep MathJax from reading a name with dollar signs as TeX.
    return str(h.div(".tex2jax_ignore.mathjax_ignore")[map(_unstyled, plain(document))])


def _unstyled(part: Plain) -> h.Node:
    match part:
        case Heading():
            return (h.h3 if part.level == 1 else h.h4)[printable(part.text)]
        case PlainList():
            items = [h.li[printable(str(item))] for item in part.items]
            commands = [h.pre[printable(command)] for command in part.commands]
            lead = printable(str(part.lead))
            return [lead and h.p[lead], items and h.ul[items], commands]
        case PlainTable():
            rows: list[h.Element] = []
            for title, members in part.groups:
                if title:
                    rows.append(h.tr[h.th(colspan=len(members[0]))[printable(title)]])
                for cells in members:
                    tag = h.td if rows else h.th
                    rows.append(h.tr[[tag[[h.div[printable(t)] for t in cell]] for cell in cells]])
            return h.table[h.thead[rows[0]], h.tbody[rows[1:]]]
