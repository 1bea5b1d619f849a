"""A report as a piece of HTML, which takes the look of the notebook around it."""

from collections.abc import Iterable

import htpy as h

from harmgauge.report.blocks import Block, Bullets, Heading, TableBlock
from harmgauge.text import printable


def as_fragment(blocks: Iterable[Block]) -> str:
    # The classes keep MathJax from reading a name with dollar signs as TeX.
    return str(h.div(".tex2jax_ignore.mathjax_ignore")[map(_block, blocks)])


def _block(block: Block) -> h.Node:
    if isinstance(block, Heading):
        return (h.h3 if block.level == 1 else h.h4)[printable(block.text)]
    if isinstance(block, Bullets):
        items = [h.li[printable(item)] for item in block.items]
        return [h.p[printable(block.lead)] if block.lead else None, h.ul[items] if items else None]
    if not isinstance(block, TableBlock):
        return h.p[printable(block.text)]
    size = len(block.header)
    rows = (
        h.tr[(h.td[printable(cell)] for cell in row)]
        if len(row) == size
        else h.tr[h.th(colspan=size, style="text-align: left")[printable(row[0])]]
        for row in block.rows
    )
    return h.table[h.thead[h.tr[(h.th[printable(cell)] for cell in block.header)]], h.tbody[rows]]
