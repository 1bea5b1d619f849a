"""Reports as GitHub's Markdown. No name can become a link, an image, a tag or a mention."""

import re
from collections.abc import Iterable

from harmgauge.report.blocks import Block, Bullets, Heading, TableBlock
from harmgauge.text import printable

_MARKUP = re.compile(
    r"""[\\`*\[\]|~$]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is no markup
    | :(?=//) | (?<=www)\.          # bare links
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_OR_RULE = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
# GitHub finds mentions, issue numbers and addresses after it has undone escapes.
_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "\\#&#8203;"}
)


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = map(_block, blocks)
    return "\n\n".join(part for part in parts if part) + "\n"


def inert(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)


def _line(text: str) -> str:
    return _LIST_OR_RULE.sub(r"\1\\", inert(text))


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{'#' * (block.level + 1)} {inert(block.text)}"
    if isinstance(block, Bullets):
        items = "\n".join(f"- {_line(item)}" for item in block.items)
        return f"{_line(block.lead)}\n\n{items}".strip()
    if isinstance(block, TableBlock):
        return _table(block)
    return _line(block.text)


def _table(table: TableBlock) -> str:
    size = len(table.header)
    rows = [list(map(inert, table.header)), [":--"] * table.names + ["--:"] * (size - table.names)]
    for row in table.rows:
        cells = list(map(inert, row))
        rows.append(cells if len(cells) == size else [f"**{cells[0]}**", *[""] * (size - 1)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
