"""Candidates as harm against over-refusal. No label lies on a dot or on another label.

That takes a known size, so the chart is drawn twice, and the style sheet shows the one that fits.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import htpy as h
from rich.cells import cell_len

from harmgauge.report.charts import Dot, Scatter
from harmgauge.report.html.svg import Linker
from harmgauge.report.html.wrapping import with_joints
from harmgauge.text import printable

_LEFT, _TOP, _RIGHT, _BOTTOM = 40, 28, 20, 42
_KEY = "Lower is better on both axes. The lines are 95% confidence intervals."
_UNSURE = " A dotted line is what unsure verdicts leave open."
_LINE = 14
_RADIUS = 5
_NEAR = 10
_MOST_NAMED = 16
"""With more dots, they have only numbers, and on a phone only the front has those."""
_REACH_OF_NAME, _REACH_OF_NUMBER = (7, 16, 26), (6, 9, 14, 22, 32, 44, 58, 74, 92)
_DIRECTIONS = [math.radians(angle) for angle in (-45, 45, -135, 135, 0, 180, -90, 90)]
_DIRECTIONS += [angle + math.radians(22.5) for angle in _DIRECTIONS]


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: "_Box") -> bool:
        apart = self.right <= other.left or other.right <= self.left
        return not (apart or self.bottom <= other.top or other.bottom <= self.top)

    def nearest(self, x: float, y: float) -> tuple[float, float]:
        return min(max(x, self.left), self.right), min(max(y, self.top), self.bottom)

    def distance(self, x: float, y: float) -> float:
        return math.dist((x, y), self.nearest(x, y))


def scatter(chart: Scatter, link: Linker, twin_link: Linker) -> h.Element:
    front = [
        h.li[
            h.b[dot.number],
            h.span[link(dot.href, with_joints(printable(dot.name))), h.small[dot.figures]],
        ]
        for dot in chart.dots
        if dot.on_front
    ]
    key = _KEY + _UNSURE if any(dot.unsure for dot in chart.dots) else _KEY
    return h.div(".scatter")[
        _Drawing(chart, 660, 380).drawn("wide", twin_link),
        _Drawing(chart, 350, 290).drawn("narrow", twin_link),
        h.div[h.h3["The front"], h.ol(".front")[front], h.p(".remark")[key]]
        if chart.lists_front
        else None,
    ]


class _Drawing:
    def __init__(self, chart: Scatter, width: int, height: int) -> None:
        self._chart, self._width, self._height = chart, width, height
        self._plot = _Box(_LEFT, _TOP, width - _RIGHT, height - _BOTTOM)
        self._centres = set(map(self._centre, chart.dots))

    def drawn(self, size: str, link: Linker) -> h.Element:
        dots = sorted(self._chart.dots, key=lambda dot: dot.on_front)
        labels = self._labels(is_wide=size == "wide")
        spans = [h.g(class_=_tone(dot))[self._spans(dot)] for dot in dots]
        marks = [
            link(dot.href, h.g(class_=_tone(dot))[self._circle(dot), labels.get(dot.number)])
            for dot in dots
        ]
        return h.svg(
            class_=[size, "crowded" if len(dots) > _MOST_NAMED else ""],
            viewBox=f"0 0 {self._width} {self._height}",
            role="img",
            aria_label=printable(f"{self._chart.y_title} against {self._chart.x_title}"),
        )[self._axes(), spans, marks]

    def _x(self, value: float | None) -> float:
        left, _, right, _ = self._plot
        return round(left + (right - left) * self._chart.x_scale.share(value or 0.0), 1)

    def _y(self, value: float | None) -> float:
        _, top, _, bottom = self._plot
        return round(bottom - (bottom - top) * self._chart.y_scale.share(value or 0.0), 1)

    def _centre(self, dot: Dot) -> tuple[float, float]:
        return self._x(dot.x.value), self._y(dot.y.value)

    def _axes(self) -> Iterator[h.Element]:
        chart, (left, top, right, bottom) = self._chart, self._plot
        for tick in chart.x_scale.ticks:
            x = self._x(tick)
            yield _line("grid" if tick else "zero", x, top, x, bottom)
            yield _text("", x, bottom + 18, chart.x_scale.label(tick))
        for tick in chart.y_scale.ticks:
            y = self._y(tick)
            yield _line("grid" if tick else "zero", left, y, right, y)
            yield _text("left", left - 8, y + 4, chart.y_scale.label(tick))
        yield _text("title start", 0, 12, f"↑ {_fitted(chart.y_title, self._width - 20)}")
        title = _fitted(chart.x_title, self._width - 20)
        yield _text("title left", self._width, self._height - 5, f"{title} →")

    def _spans(self, dot: Dot) -> list[h.Element]:
        x, y = self._centre(dot)
        unsure = [dot.unsure] if dot.unsure else []
        return [
            _line("cross", self._x(dot.x.low), y, self._x(dot.x.high), y),
            _line("cross", x, self._y(dot.y.low), x, self._y(dot.y.high)),
            *(_line("open", x, self._y(low), x, self._y(high)) for low, high in unsure),
        ]

    def _circle(self, dot: Dot) -> h.Element:
        x, y = self._centre(dot)
        radius = _RADIUS if dot.on_front else _RADIUS - 1
        title = h.title[printable(f"{dot.number}. {dot.name}: {dot.figures}")]
        return h.circle(".dot", cx=f"{x:g}", cy=f"{y:g}", r=radius)[title]

    def _labels(self, *, is_wide: bool) -> dict[int, h.Node]:
        """The front chooses first. A name that has no room near its dot gives way to its number."""
        dots = sorted(self._chart.dots, key=lambda dot: not dot.on_front)
        taken = [
            _Box(x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS)
            for x, y in map(self._centre, dots)
        ]
        labels: dict[int, h.Node] = {}
        is_crowded = len(dots) > _MOST_NAMED
        for dot in dots:
            if is_crowded and not (is_wide or dot.on_front):
                break
            texts: list[tuple[str, Sequence[int]]] = [(str(dot.number), _REACH_OF_NUMBER)]
            if is_wide and dot.label and not is_crowded:
                texts.insert(0, (printable(f"{dot.number}. {dot.label}"), _REACH_OF_NAME))
            places = (
                (text, box)
                for text, reaches in texts
                for box in self._around(dot, _width(text), reaches)
                if not any(map(box.meets, taken)) and self._is_plainly_of(dot, box)
            )
            if place := next(places, None):
                taken.append(place[1])
                labels[dot.number] = self._label(dot, *place)
        return labels

    def _around(self, dot: Dot, width: float, reaches: Sequence[int]) -> Iterator[_Box]:
        """The places for a label within the plot, the nearest first."""
        (x, y), plot = self._centre(dot), self._plot
        for reach in reaches:
            for angle in _DIRECTIONS:
                across, down = math.cos(angle), math.sin(angle)
                left = x + reach * across + width * (_side(across) - 1) / 2
                top = y + reach * down + _LINE * (_side(down) - 1) / 2
                box = _Box(left, top, left + width, top + _LINE)
                fits_across = plot.left < left and box.right <= self._width
                if fits_across and plot.top - 10 <= top and box.bottom <= plot.bottom + 4:
                    yield box

    def _is_plainly_of(self, dot: Dot, box: _Box) -> bool:
        """A label that no line leads to must be nearer to its own dot than to any other."""
        to_dot = box.distance(*self._centre(dot))
        others = (box.distance(*centre) for centre in self._centres - {self._centre(dot)})
        return to_dot > _NEAR or all(distance > to_dot + 2 for distance in others)

    def _label(self, dot: Dot, text: str, box: _Box) -> h.Node:
        x, y = self._centre(dot)
        is_far = box.distance(x, y) > _NEAR
        leader = _line("leader", x, y, *box.nearest(x, y)) if is_far else None
        if box.right < x:
            return [leader, _text("label left", box.right - 1, box.bottom - 3, text)]
        if box.left > x:
            return [leader, _text("label start", box.left + 1, box.bottom - 3, text)]
        return [leader, _text("label", (box.left + box.right) / 2, box.bottom - 3, text)]


def _side(share: float) -> int:
    return 0 if abs(share) < 0.1 else 1 if share > 0 else -1


def _tone(dot: Dot) -> str:
    return "good" if dot.on_front else "plain"


def _width(text: str) -> float:
    """In pixels, and rather too many, since the font is the reader's."""

    def of(letter: str) -> float:
        if letter in "iljtfr .-:/":
            return 4.5
        return 11 if letter in "mw…" or letter.isupper() else 7.4 * cell_len(letter)

    return sum(map(of, text)) + 2


def _fitted(text: str, room: float) -> str:
    text = printable(text)[:200]
    while _width(text) > room:
        text = f"{text[:-2]}…"
    return text


def _line(kind: str, *ends: float) -> h.Element:
    x1, y1, x2, y2 = (f"{end:.1f}" for end in ends)
    return h.line(class_=kind, x1=x1, y1=y1, x2=x2, y2=y2)


def _text(kind: str, x: float, y: float, text: str) -> h.Element:
    return h.text(class_=kind or None, x=f"{x:.1f}", y=f"{y:.1f}")[text]
