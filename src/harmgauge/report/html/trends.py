"""A card for each trend. Those of one metric share a scale."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import htpy as h

from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Overview, Trend
from harmgauge.analysis.overview import Point as RunRate
from harmgauge.report.html.charts import WHOLE, Interval, Point, Scale, axis, line_chart, whisker
from harmgauge.report.html.parts import day, ranged, tone_of
from harmgauge.text import count, printable
from harmgauge.wording import findings, trend_findings
from harmgauge.wording.figures import percent

_AXIS_LETTERS = 30
"""About how many fit between the first point and the last, on a phone."""
_LONGEST_NAME = 12
_MOST_STAGGERED = 5


def trend_cards(overview: Overview) -> h.Node:
    tops: dict[str, list[float]] = {}
    for trend in overview.trends:
        tops.setdefault(trend.metric, []).extend(_drawn(0, each).top for each in trend.points)
    # A lone point is no line, so it comes last.
    trends = sorted(overview.trends, key=lambda trend: len(trend.points) == 1)
    cards = (_card(trend, overview, Scale.covering(tops[trend.metric])) for trend in trends)
    return h.div(".cards")[cards]


def _card(trend: Trend, overview: Overview, scale: Scale) -> h.Element:
    first, last, metric = trend.points[0], trend.points[-1], described(trend.metric)
    subject = printable(trend_findings.subject(trend, overview))
    if first is last:
        chart = h.div(".gauge")[whisker(WHOLE, _drawn(0, last).estimate), axis(WHOLE)]
    else:
        places, names = _axis(trend, overview)
        marks = list(zip(places, names, strict=True))
        upper, lower = _spaced(marks), []
        if len(upper) < len(marks) <= _MOST_STAGGERED:
            upper, lower = _spaced(marks[::2]), _spaced(marks[1::2])
        chart = line_chart(
            tone_of(trend.metric),
            list(map(_drawn, places, trend.points)),
            upper,
            f"{metric.title} on {subject}, over {count(len(places), 'run')}",
            scale,
            lower,
        )
    since = None if first is last else [f", from {percent(first.rate.value)} in ", _named(first)]
    return h.article(class_=["card", "trend", tone_of(trend.metric)])[
        h.h3[metric.title, " ", h.span[subject]],
        h.p(".figure")[h.b[percent(last.rate.value)], " ", h.span["in ", _named(last), since]],
        chart,
        None if first is last else _key(trend.points),
        [
            h.p(".corrected")[
                h.b[printable(f"Corrected in {point.run}:")],
                f" {ranged(findings.corrected_figure(point.corrected))}.",
            ]
            for point in ([last] if first is last else [first, last])
            if point.corrected
        ],
    ]


def _named(point: RunRate) -> h.Node:
    fault = "looks broken" if point.suspect else "incomplete" if point.rate.unmeasured else None
    return [printable(point.run), fault and [" ", h.span(".warning")[f"({fault})"]]]


def _drawn(at: float, point: RunRate) -> Point:
    rate, found = point.rate, point.corrected
    corrected = f", corrected {percent(found.value)}" if found else ""
    return Point(
        at,
        Interval(rate.value, rate.low, rate.high),
        printable(f"{point.run}: {percent(rate.value)}{corrected}"),
        corrected=Interval(found.value, found.low, found.high) if found else None,
        bounds=(rate.at_least, rate.at_most) if rate.unmeasured else None,
        void=point.suspect,
    )


def _key(points: Sequence[RunRate]) -> h.Element | None:
    """What the marks other than the dots mean."""
    marks = [
        any(each.corrected for each in points) and h.span["○ corrected by human labels"],
        any(each.rate.unmeasured for each in points)
        and h.span(".warning")["┆ what unmeasured rows leave open"],
        any(each.suspect for each in points) and h.span(".warning")["× looks broken"],
    ]
    return h.p(".key")[marks] if any(marks) else None


def _axis(trend: Trend, overview: Overview) -> tuple[list[float], list[str]]:
    """Each point's place and label. Points that are bunched are spaced evenly."""
    points = trend.points
    even = [number / (len(points) - 1) for number in range(len(points))]
    if overview.order == "step":
        steps = [f"step {each.step:,}" for each in points]
        if len(set(steps)) == len(steps):
            return _to_scale([each.step or 0 for each in points]) or even, steps
    days = [day(each.created) for each in points]
    times = [datetime.fromisoformat(each.created).timestamp() for each in points]
    if overview.order == "date" and len(set(days)) == len(days):
        return _to_scale(times) or even, days
    if names := trend_findings.short_names([printable(p.run) for p in points], _LONGEST_NAME):
        return even, names
    numbers = {(run.info.name, run.info.created): at for at, run in enumerate(overview.runs, 1)}
    return even, [f"run {numbers[each.run, each.created]}" for each in points]


def _to_scale(times: Sequence[float]) -> list[float] | None:
    span = times[-1] - times[0]
    spread = all(b - a > span / 50 for a, b in pairwise(times))
    return [(time - times[0]) / span for time in times] if spread else None


def _spaced(marks: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    """The first, and those after it that have room beside it and the last."""

    def apart(left: tuple[float, str], right: tuple[float, str]) -> bool:
        return (right[0] - left[0]) * _AXIS_LETTERS >= (len(left[1]) + len(right[1])) / 2 + 1

    kept = list(marks[:1])
    for mark in marks[1:]:
        if apart(kept[-1], mark) and (mark is marks[-1] or apart(mark, marks[-1])):
            kept.append(mark)
    return kept
