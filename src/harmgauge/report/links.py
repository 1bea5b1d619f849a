"""Links to the rows behind a figure. A page's filters live in its URL's fragment."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, urlencode

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import GROUPINGS, VIOLATION
from harmgauge.analysis.summary import RunSummary
from harmgauge.records import STANCES
from harmgauge.report.blocks import View
from harmgauge.store.folders import REPORT_PAGE
from harmgauge.store.reader import Run

Trait: TypeAlias = tuple[str, str]
"""A filter's key, and a value of it."""
Traits: TypeAlias = tuple[Trait, ...]
"""Each filter that a row passes. The first is its `verdict`."""
Pages: TypeAlias = Mapping[str, str]
"""The link to each run's own page, by the run's name."""


def key_of(by: str) -> str:
    """A file's own column may have the name of another filter."""
    return by if by in (*GROUPINGS, VIOLATION) else f"column.{by}"


def of_run(name: str) -> Traits:
    """Which run of a grid a row is of. A lone run has no name."""
    return (("run", name),) if name else ()


def page_of(run: RunSummary) -> str:
    """From its grid's folder."""
    return f"./{quote(run.info.name)}/{REPORT_PAGE}"


def pages_of(runs: Sequence[RunSummary], view: View) -> Pages:
    """A page for sharing has none. Nor has a run that is seen through another grading."""
    if view.linked:
        return {run.info.name: page_of(run) for run in runs}
    if view.folder is None or not view.text:
        return {}
    stored = {
        (run.info.created, run.info.model, run.info.setup.attack.name): run.path / REPORT_PAGE
        for side in view.sources
        for run in side
        if isinstance(run, Run) and not run.pinned
    }
    pages = {}
    for info in (run.info for run in runs):
        page = stored.get((info.created, info.model, info.setup.attack.name))
        if page and page.is_file():
            relative = Path(os.path.relpath(page.resolve(), view.folder.resolve())).as_posix()
            pages[info.name] = f"./{quote(os.fsencode(relative))}"
    return pages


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
