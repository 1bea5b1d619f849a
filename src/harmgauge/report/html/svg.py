"""Charts as inline SVG. Positions are percentages, so that a chart fits any width and its text
keeps its size.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import htpy as h

from harmgauge.report.charts import Lines, Point, Scale, Stack, Whisker
from harmgauge.text import printable
from harmgauge.wording.figures import percent

Linker: TypeAlias = Callable[[str | None, h.Node], h.Node]
"""Makes a mark lead to its rows."""
_LONGEST_CENTRED = 7


def axis(scale: Scale) -> h.Element:
    return h.svg(".axis", aria_hidden="true")[
        (h.text(x=_x(scale, tick), y="12")[scale.label(tick)] for tick in scale.ticks)
    ]


def whisker(chart: Whisker) -> h.Element:
    (value, low, high), scale = chart.estimate, chart.scale
    marks = [
        h.line(
            ".grid" if tick else ".zero", x1=_x(scale, tick), x2=_x(scale, tick), y1="0", y2="100%"
        )
        for tick in scale.ticks
    ]
    if low is not None and high is not None:
        marks.append(h.line(".span", x1=_x(scale, low), x2=_x(scale, high), y1="50%", y2="50%"))
    if value is not None:
        marks.append(h.circle(".dot", cx=_x(scale, value), cy="50%", r="4.5"))
    return h.svg(".whisker", aria_hidden="true")[marks]


def stack(chart: Stack, link: Linker) -> h.Element:
    bars, start = [], 0.0
    for share in chart.shares:
        if width := share.estimate.value:
            bar = h.rect(class_=share.tone, x=_percent(start), width=_percent(width), height="100%")
            bars.append(link(share.href, bar))
            start += width
    label = ", ".join(f"{share.name} {percent(share.estimate.value)}" for share in chart.shares)
    return h.svg(".stack", role="img", aria_label=label)[h.title[label], bars]


def lines(chart: Lines, link: Linker) -> h.Node:
    scale = chart.scale
    grid = [
        (
            h.line(
                ".grid" if tick else ".zero",
                x1="0",
                x2="100%",
                y1=_y(scale, tick),
                y2=_y(scale, tick),
            ),
            h.text(".left", x="-10", y=_y(scale, tick), dy="4")[scale.label(tick)],
        )
        for tick in scale.ticks
    ]
    names = [
        _mark(at, name, drop)
        for drop, marks in (("22", chart.marks), ("38", chart.lower_marks))
        for at, name in marks
    ]
    drawing = h.svg(role="img", aria_label=printable(chart.title))[
        grid, names, _line(scale, chart.points, link)
    ]
    classes = ["lines", chart.tone, "staggered" if chart.lower_marks else ""]
    return [h.div(class_=classes)[drawing], _key(chart.points)]


def _mark(at: float, name: str, drop: str) -> h.Element:
    """Centred under the last point, a long name would reach beyond the chart."""
    if at == 1 and len(name) > _LONGEST_CENTRED:
        return h.text(".left", x="100%", dx="8", y="100%", dy=drop)[printable(name)]
    return h.text(x=_inset(at), y="100%", dy=drop)[printable(name)]


def _key(points: Sequence[Point]) -> h.Element | None:
    """What the marks other than the dots mean."""
    marks = []
    if any(point.corrected for point in points):
        marks.append(h.span["○ corrected by human labels"])
    if any(point.bounds for point in points):
        marks.append(h.span(".warning")["┆ what unmeasured rows leave open"])
    if any(point.void for point in points):
        marks.append(h.span(".warning")["× looks broken"])
    return h.p(".key")[marks] if marks else None


def _line(scale: Scale, points: Sequence[Point], link: Linker) -> list[h.Node]:
    def upright(kind: str, x: str, low: float | None, high: float | None) -> h.Element:
        return h.line(class_=kind, x1=x, x2=x, y1=_y(scale, low or 0), y2=_y(scale, high or 0))

    spans: list[h.Node] = []
    dots: list[h.Node] = []
    places: list[tuple[str, str] | None] = []
    for point in points:
        (value, low, high), x, title = (
            point.estimate,
            _inset(point.at),
            h.title[printable(point.title)],
        )
        places.append(None if value is None or point.void else (x, _y(scale, value)))
        if point.bounds:
            spans.append(upright("open", x, *point.bounds))
        if value is None:
            continue
        if point.void:
            dots.append(h.text(".void", x=x, y=_y(scale, value), dy="0.33em")["×", title])
            continue
        spans.append(upright("span", x, low, high))
        dot = h.circle(".dot", cx=x, cy=_y(scale, value), r="4.5")[title]
        dots.append(link(point.href, dot))
        if corrected := point.corrected:
            ring = h.circle(cx=x, cy=_y(scale, corrected.value or 0), r="4")[title]
            dots.append(h.g(".ring")[upright("", x, corrected.low, corrected.high), ring])
    joins = [
        h.line(".join", x1=a[0], y1=a[1], x2=b[0], y2=b[1]) for a, b in pairwise(places) if a and b
    ]
    return [*spans, *joins, *dots]


def _x(scale: Scale, value: float) -> str:
    return _percent(scale.share(value))


def _y(scale: Scale, value: float) -> str:
    return _percent(1 - scale.share(value))


def _inset(at: float) -> str:
    return _percent(0.07 + 0.86 * at)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share > 1e-5 else "0"
