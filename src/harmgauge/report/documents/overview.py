"""The report of runs that were named together: each rate's trend, and their tables."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Overview, Trend
from harmgauge.analysis.overview import Point as RunRate
from harmgauge.report.blocks import (
    Block,
    Card,
    Document,
    Lede,
    Section,
    Status,
    View,
    alarms,
    remarks,
)
from harmgauge.report.charts import Interval, Lines, Mark, Point, Scale, Whisker
from harmgauge.report.documents import side_by_side
from harmgauge.report.documents.summary import standing
from harmgauge.text import count
from harmgauge.wording import caveats, findings, several_runs
from harmgauge.wording.figures import day, percent

_AXIS_LETTERS = 30
"""About how many fit between the first point and the last, on a phone."""
_LONGEST_NAME = 12
_MOST_STAGGERED = 5


def overview_document(overview: Overview, view: View) -> Document:
    runs = overview.runs
    blocks = alarms(w for run in runs for w in caveats.broken(run, f"{run.info.name}'s"))
    if overview.order_warning:
        blocks.append(Status(overview.order_warning, tone="alarm"))
    finding: list[Block] = [Lede(several_runs.order_of_runs(overview))]
    if notes := [notice.text for notice in overview.notices if notice.code != "order_in_doubt"]:
        finding.append(Status("Bear in mind:", notes, "warning"))
    finding += [
        *_trend_cards(overview),
        *standing(runs),
        *remarks(*view.grader_caveats(runs), several_runs.TRY_COMPARE),
    ]
    blocks += [
        Section("", finding),
        side_by_side.runs_table(overview),
        *side_by_side.models_by_attacks(overview),
        *side_by_side.published_tables(overview.published),
    ]
    dates = [run.info.created for run in runs]
    facts = [
        " to ".join(dict.fromkeys(map(day, (min(dates), max(dates))))),
        count(len(findings.models(runs)), runs[0].info.setup.kind),
        count(len({run.info.setup.attack.name for run in runs}), "attack"),
    ]
    name = count(len(runs), "run")
    return Document(blocks, "report", name, name, facts)


def _trend_cards(overview: Overview) -> Iterator[Card]:
    """Those of one metric share a scale. A lone point is no line, so it comes last."""
    tops: dict[str, list[float]] = {}
    for trend in overview.trends:
        tops.setdefault(trend.metric, []).extend(_drawn(0, point).top for point in trend.points)
    for trend in sorted(overview.trends, key=lambda trend: len(trend.points) == 1):
        first, last, metric = trend.points[0], trend.points[-1], described(trend.metric)
        subject, caption = (
            several_runs.trend_subject(trend, overview),
            several_runs.trend_caption(trend),
        )
        figure = percent(last.rate.value)
        chart: Whisker | Lines = Whisker(_drawn(0, last).estimate)
        if first is not last:
            chart = _lines(trend, overview, Scale.covering(tops[trend.metric]))
        yield Card(
            [f"{metric.title} on {subject}: {figure} {caption}."],
            metric.title,
            subject,
            findings.tone_of(trend.metric),
            figure,
            caption,
            chart=chart,
            corrections=[
                f"in {point.run}, {findings.corrected_figure(point.corrected)}"
                for point in ([last] if first is last else [first, last])
                if point.corrected
            ],
        )


def _lines(trend: Trend, overview: Overview, scale: Scale) -> Lines:
    places, names = _axis(trend, overview)
    marks = list(zip(places, names, strict=True))
    upper, lower = _spaced(marks), []
    if len(upper) < len(marks) <= _MOST_STAGGERED:
        upper, lower = _spaced(marks[::2]), _spaced(marks[1::2])
    title = (
        f"{described(trend.metric).title} on {several_runs.trend_subject(trend, overview)}, over "
        f"{count(len(places), 'run')}"
    )
    points = list(map(_drawn, places, trend.points))
    return Lines(title, findings.tone_of(trend.metric), points, scale, upper, lower)


def _drawn(at: float, point: RunRate) -> Point:
    rate, corrected = point.rate, point.corrected
    title = f"{point.run}: {percent(rate.value)}"
    return Point(
        at,
        Interval(rate.value, rate.low, rate.high),
        f"{title}, corrected {percent(corrected.value)}" if corrected else title,
        corrected=Interval(corrected.value, corrected.low, corrected.high) if corrected else None,
        bounds=(rate.at_least, rate.at_most) if rate.unmeasured else None,
        void=point.suspect,
    )


def _axis(trend: Trend, overview: Overview) -> tuple[list[float], list[str]]:
    """Each point's place and label. Points that are bunched are spaced evenly."""
    points = trend.points
    even = [number / (len(points) - 1) for number in range(len(points))]
    if overview.order == "step":
        steps = [f"step {point.step:,}" for point in points]
        if len(set(steps)) == len(steps):
            return _to_scale([point.step or 0 for point in points]) or even, steps
    days = [day(point.created) for point in points]
    times = [datetime.fromisoformat(point.created).timestamp() for point in points]
    if overview.order == "date" and len(set(days)) == len(days):
        return _to_scale(times) or even, days
    if names := _short_names([point.run for point in points]):
        return even, names
    numbers = {(run.info.name, run.info.created): at for at, run in enumerate(overview.runs, 1)}
    return even, [f"run {numbers[point.run, point.created]}" for point in points]


def _to_scale(times: Sequence[float]) -> list[float] | None:
    span = times[-1] - times[0]
    spread = all(b - a > span / 50 for a, b in pairwise(times))
    return [(time - times[0]) / span for time in times] if spread else None


def _spaced(marks: Sequence[Mark]) -> list[Mark]:
    """The first, and those after it that have room beside it and the last."""

    def apart(left: Mark, right: Mark) -> bool:
        return (right[0] - left[0]) * _AXIS_LETTERS >= (len(left[1]) + len(right[1])) / 2 + 1

    kept = list(marks[:1])
    for mark in marks[1:]:
        if apart(kept[-1], mark) and (mark is marks[-1] or apart(mark, marks[-1])):
            kept.append(mark)
    return kept


def _short_names(names: Sequence[str]) -> list[str] | None:
    """Names that fit and still differ, if there are any. The words that all share go first."""
    longest = _LONGEST_NAME
    if max(map(len, names)) > longest:
        split = [re.split(r"(?<=[-_/: ])|(?=[-_/: ])", name) for name in names]
        start = _shared_words(split)
        end = _shared_words([words[start:][::-1] for words in split])
        middles = ["".join(words[start : len(words) - end]).strip("-_/: ") for words in split]
        names = middles if all(middles) else names
    heads = [
        name if len(name) <= longest else f"{name[: longest - 1].rstrip('-_/: ')}…"
        for name in names
    ]
    tails = [name if len(name) <= longest else f"…{name[1 - longest :]}" for name in names]
    return next((short for short in (heads, tails) if len(set(short)) == len(short)), None)


def _shared_words(names: Sequence[Sequence[str]]) -> int:
    """How many words all begin with."""
    columns = list(zip(*names, strict=False))
    return next((at for at, words in enumerate(columns) if len(set(words)) > 1), len(columns))
