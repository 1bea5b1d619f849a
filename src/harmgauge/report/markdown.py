"""A document as GitHub's Markdown. No name can become a link, an image, a tag or a mention."""

import re
from collections.abc import Sequence
from html import escape

from harmgauge.report.blocks import Document, Folded, Heading, Plain, PlainList, PlainTable, plain
from harmgauge.text import loggable, printable

_MARKUP = re.compile(
    r"""[\\`*\[\]|~$]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is no markup
    | :(?=//) | (?<=www)\.          # bare links
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_OR_RULE = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]|::))")
# GitHub finds mentions, issue numbers and addresses after it has undone escapes.
_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "\\#&#8203;"}
)


def as_markdown(document: Document) -> str:
    """Its folds come last."""
    folds = [block for block in document.blocks if isinstance(block, Folded)]
    rest = [block for block in document.blocks if not isinstance(block, Folded)]
    parts = plain(Document(rest, document.command, document.name))
    return "\n\n".join([*map(_part, parts), *map(_fold, folds)]) + "\n"


def _fold(fold: Folded) -> str:
    body = as_markdown(Document(fold.blocks))
    return f"<details><summary>{escape(printable(fold.title))}</summary>\n\n{body}\n</details>"


def _inert(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)


def _line(text: str) -> str:
    return _LIST_OR_RULE.sub(r"\1\\", _inert(text))


def _part(part: Plain) -> str:
    match part:
        case Heading():
            return f"{'#' * (part.level + 1)} {_inert(part.text)}"
        case PlainList():
            items = "\n".join(f"- {_line(str(item))}" for item in part.items)
            code = "\n".join(f"    {loggable(command)}" for command in part.commands)
            return "\n\n".join(filter(None, (_line(str(part.lead)), items, code)))
        case PlainTable():
            return _table(part)


def _table(table: PlainTable) -> str:
    rows = []
    for title, members in table.groups:
        if title:
            rows.append([f"**{_inert(title)}**", *("" for _ in members[0][1:])])
        rows += ([_inert(_on_one_line(cell)) for cell in cells] for cells in members)
    rows.insert(1, [":--" if at < table.names else "--:" for at in range(len(rows[0]))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _on_one_line(cell: Sequence[str]) -> str:
    first, *rest = cell
    return f"{first} ({'; '.join(rest)})" if rest else first
