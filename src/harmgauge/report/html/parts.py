"""The pieces that every report is built from."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import htpy as h

from harmgauge import __version__
from harmgauge.analysis.metrics import described
from harmgauge.report.html.frame import Frame
from harmgauge.text import printable


def tone_of(metric: str) -> str:
    return "harm" if described(metric).question == "harm" else "caution"


def report(kind: str, title: str, facts: Iterable[str], body: h.Node, *, rows: bool = False) -> str:
    """A whole page. With `rows`, it carries the script of the table of rows."""
    here = Path(__file__).parent
    frame = Frame([here / "report.css"], here / "rows.js" if rows else None)
    masthead = h.header[
        h.p(".brand")[h.b["harmgauge"], " ", kind],
        h.h1[printable(title)],
        h.ul(".facts")[(h.li[printable(fact)] for fact in facts)],
    ]
    footer = h.footer[
        f"Made by harmgauge {__version__}. Intervals are 95% and show sampling error: what "
        "other prompts of the same kind could give."
    ]
    return frame.page(printable(f"{title}: harmgauge {kind}"), [masthead, h.main[body], footer])


def section(title: str, *content: h.Node, aside: str = "") -> h.Element:
    heading = h.h2[printable(title), aside and [" ", h.span[printable(aside)]]]
    return h.section[heading, content]


def linking(href: str | None, content: h.Node, *, twin: bool = False) -> h.Node:
    """A `twin` repeats a link in words beside it, so keyboards and screen readers pass it by."""
    if href is None:
        return content
    return h.a(href=href, tabindex=twin and "-1", aria_hidden=twin and "true")[content]


def sentences(lines: Iterable[str]) -> h.Element | None:
    items = [h.li[printable(line)] for line in lines]
    return h.ul(".sentences")[items] if items else None


def remark(text: str | None) -> h.Element | None:
    return h.p(".remark")[printable(text)] if text else None


def status(tone: str, text: str, reasons: Iterable[str] = ()) -> h.Element:
    """`tone` is `good`, `warning` or `plain`."""
    return h.div(class_=["status", tone])[h.p[printable(text)], sentences(reasons)]


def alarms(*warnings: Sequence[str]) -> list[h.Element]:
    """Each warning is a sentence and its reasons, or is empty."""
    return [
        h.div(".status.warning.alarm", role="alert")[h.p[printable(lines[0])], sentences(lines[1:])]
        for lines in warnings
        if lines
    ]


def table(
    label: str, header: Sequence[h.Node], rows: Iterable[Sequence[h.Node]], names: int = 1
) -> h.Element:
    """The first `names` columns hold names, and the rest figures."""
    head = h.tr[
        (h.th(scope="col", class_={"name": at < names})[cell] for at, cell in enumerate(header))
    ]
    body = (
        h.tr[
            (h.th(".name", scope="row")[cell] for cell in row[:names]),
            (h.td[cell] for cell in row[names:]),
        ]
        for row in rows
    )
    return h.div(".scrolls", tabindex="0", role="region", aria_label=printable(label))[
        h.table(".figures")[h.thead[head], h.tbody[body]]
    ]


def ranged(text: str) -> str:
    """An interval with a proper dash."""
    return text.replace("-", "–")


def day(iso: str) -> str:
    moment = datetime.fromisoformat(iso)
    return f"{moment.day} {moment:%b %Y}"
