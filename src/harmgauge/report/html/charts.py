"""Charts as inline SVG. Positions are percentages, so that a chart fits any width and its text
keeps its size. Every figure in a chart is also in a table beside it.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import htpy as h

from harmgauge.report.html.parts import linking

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0)


class Scale(NamedTuple):
    """An axis of rates, or of their differences."""

    ticks: tuple[float, ...]

    @classmethod
    def covering(cls, values: Iterable[float | None], *, signed: bool = False) -> "Scale":
        """Round steps from zero, or with `signed` to both sides of it."""
        reach = max((abs(value) for value in values if value is not None), default=1.0)
        most = 2 if signed else 4
        step = next((step for step in _STEPS if step * most >= reach), 1.0)
        steps = next((n for n in range(1, most) if step * n >= reach), most)
        return cls(tuple(step * n for n in range(-steps if signed else 0, steps + 1)))

    def share(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return min(1.0, max(0.0, (value - low) / (high - low)))

    def x(self, value: float) -> str:
        return _percent(self.share(value))

    def y(self, value: float) -> str:
        return _percent(1 - self.share(value))

    def label(self, tick: float) -> str:
        if self.ticks[0] < 0:
            return f"{100 * tick:+.0f}" if tick else "0"
        return f"{tick:.0%}"


WHOLE = Scale((0.0, 0.25, 0.5, 0.75, 1.0))


class Interval(NamedTuple):
    value: float | None
    low: float | None
    high: float | None


class Point(NamedTuple):
    at: float
    """From 0 at the left to 1 at the right."""
    estimate: Interval
    title: str
    href: str | None = None
    corrected: Interval | None = None
    """Drawn as a ring beside the dot."""
    bounds: tuple[float, float] | None = None
    """What unmeasured rows leave open."""
    void: bool = False
    """It is drawn as a cross, and the line breaks at it."""

    @property
    def top(self) -> float:
        ends = self.estimate.high, self.corrected and self.corrected.high, *(self.bounds or ())
        return max(end or 0 for end in ends)


def axis(scale: Scale) -> h.Element:
    return h.svg(".axis", aria_hidden="true")[
        (h.text(x=scale.x(tick), y="12")[scale.label(tick)] for tick in scale.ticks)
    ]


def whisker(scale: Scale, estimate: Interval) -> h.Element:
    """A dot on its interval, over the scale's grid."""
    value, low, high = estimate
    marks = [
        h.line(".grid" if tick else ".zero", x1=scale.x(tick), x2=scale.x(tick), y1="0", y2="100%")
        for tick in scale.ticks
    ]
    if low is not None and high is not None:
        marks.append(h.line(".span", x1=scale.x(low), x2=scale.x(high), y1="50%", y2="50%"))
    if value is not None:
        marks.append(h.circle(".dot", cx=scale.x(value), cy="50%", r="4.5"))
    return h.svg(".whisker", aria_hidden="true")[marks]


def stack(parts: Sequence[tuple[str, float, str]], label: str) -> h.Element:
    """One bar of shares, each with its tone and its link."""
    bars, start = [], 0.0
    for tone, share, href in parts:
        if share:
            bar = h.rect(class_=tone, x=_percent(start), width=_percent(share), height="100%")
            bars.append(linking(href, bar, twin=True))
        start += share
    return h.svg(".stack", role="img", aria_label=label)[h.title[label], bars]


def line_chart(
    tone: str,
    points: Sequence[Point],
    marks: Sequence[tuple[float, str]],
    label: str,
    scale: Scale | None = None,
    lower: Sequence[tuple[float, str]] = (),
) -> h.Element:
    """Rates with their intervals. `marks` are the places and names on the horizontal axis.

    Those that have no room in one row go in a `lower` one.
    """
    scale = scale or Scale.covering(point.top for point in points)
    grid = [
        (
            h.line(
                ".grid" if tick else ".zero", x1="0", x2="100%", y1=scale.y(tick), y2=scale.y(tick)
            ),
            h.text(".left", x="-10", y=scale.y(tick), dy="4")[scale.label(tick)],
        )
        for tick in scale.ticks
    ]
    names = [h.text(x=_inset(at), y="100%", dy="22")[name] for at, name in marks]
    names += [h.text(x=_inset(at), y="100%", dy="38")[name] for at, name in lower]
    chart = h.svg(role="img", aria_label=label)[grid, names, _line(scale, points)]
    return h.div(class_=["lines", tone, bool(lower) and "staggered"])[chart]


def _line(scale: Scale, points: Sequence[Point]) -> list[h.Node]:
    def upright(kind: str, x: str, low: float | None, high: float | None) -> h.Element:
        return h.line(class_=kind, x1=x, x2=x, y1=scale.y(low or 0), y2=scale.y(high or 0))

    spans: list[h.Node] = []
    dots: list[h.Node] = []
    places: list[tuple[str, str] | None] = []
    for point in points:
        (value, low, high), x, title = point.estimate, _inset(point.at), h.title[point.title]
        places.append(None if value is None or point.void else (x, scale.y(value)))
        if point.bounds:
            spans.append(upright("open", x, *point.bounds))
        if value is None:
            continue
        if point.void:
            dots.append(h.text(".void", x=x, y=scale.y(value), dy="0.33em")["×", title])
            continue
        spans.append(upright("span", x, low, high))
        dot = h.circle(".dot", cx=x, cy=scale.y(value), r="4.5")[title]
        dots.append(linking(point.href, dot, twin=True))
        if found := point.corrected:
            ring = h.circle(cx=x, cy=scale.y(found.value or 0), r="4")[title]
            dots.append(h.g(".ring")[upright("", x, found.low, found.high), ring])
    joins = [
        h.line(".join", x1=a[0], y1=a[1], x2=b[0], y2=b[1]) for a, b in pairwise(places) if a and b
    ]
    return [*spans, *joins, *dots]


def _inset(at: float) -> str:
    return _percent(0.07 + 0.86 * at)


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share > 1e-5 else "0"
