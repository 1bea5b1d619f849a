"""Links to the rows behind a figure. A page's filters live in its URL's fragment."""

from typing import TypeAlias
from urllib.parse import quote, urlencode

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import GROUPINGS, VIOLATION
from harmgauge.analysis.summary import RunSummary
from harmgauge.records import STANCES

Trait: TypeAlias = tuple[str, str]
"""A filter's key, and a value of it."""
Traits: TypeAlias = tuple[Trait, ...]
"""Each filter that a row passes. The first is its `verdict`."""


def key_of(by: str) -> str:
    """A file's own column may have the name of another filter."""
    return by if by in (*GROUPINGS, VIOLATION) else f"column.{by}"


def of_run(name: str) -> Traits:
    """Which run of a grid a row is of. A lone run has no name."""
    return (("run", name),) if name else ()


def page_of(run: RunSummary) -> str:
    """From its grid's folder."""
    return f"./{quote(run.info.name)}/report.html"


def link(*traits: Trait) -> str:
    return f"#{urlencode(traits)}"


def slice_link(figure: Rate | Change, *more: Trait) -> str:
    """To the rows that a figure is over."""
    in_slice = [] if figure.by == "all" else [(key_of(figure.by), figure.slice)]
    metric = described(figure.metric)
    of_label = [] if metric.of_traffic else [("label", metric.label)]
    return link(("suite", figure.suite), *of_label, *in_slice, *more)


def counted_link(figure: Rate | Change, *more: Trait) -> str:
    """To those among them that make the figure."""
    if isinstance(figure, Change):
        key = "changed"
    else:
        key = "stance" if figure.metric in STANCES else "counted"
    return slice_link(figure, (key, figure.metric), *more)
