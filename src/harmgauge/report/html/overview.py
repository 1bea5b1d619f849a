"""Several runs together, laid out as a page."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import htpy as h

from harmgauge.report.html.charts import Interval, Point, line_chart
from harmgauge.report.html.parts import day, ranged, remark, section, status, table, tone_of
from harmgauge.report.wording import findings, graders
from harmgauge.report.wording.figures import NOTHING, interval, measured, percent
from harmgauge.stats.metrics import described
from harmgauge.stats.overview import AttackTable, Overview, Trend
from harmgauge.stats.published import Published
from harmgauge.stats.rates import Rate
from harmgauge.text import count, printable

_MOST_MARKS = 4


def finding(overview: Overview) -> h.Element:
    latest = overview.runs[-1].info
    unfinished = [run.info.name for run in overview.runs if not run.complete]
    return h.section(aria_label="Finding")[
        h.h2(".lede")[
            "The latest run is ",
            h.b[printable(latest.name)],
            f", of {printable(latest.setup.target.name)} on {day(latest.created)}.",
        ],
        h.div(".cards")[map(_trend, overview.trends)],
        h.div(".statuses")[
            status("warning", "Incomplete, so their rates leave rows out:", unfinished)
            if unfinished
            else status("good", "Every run is complete."),
            (status("plain", note) for note in overview.notes),
        ],
        [remark(line) for line in dict.fromkeys(map(findings.screening, overview.runs))],
        map(remark, dict.fromkeys(line for run in overview.runs for line in graders.cautions(run))),
        remark("To test whether two runs really differ, pair their rows with harmgauge compare."),
    ]


def _trend(trend: Trend) -> h.Element:
    first, last = trend.points[0], trend.points[-1]
    times = [datetime.fromisoformat(point.created).timestamp() for point in trend.points]
    if trend.by_step:
        times = [point.step or 0 for point in trend.points]
    # Runs of one day, or bunched in a part of the axis, are spaced evenly and go by their names.
    span = times[-1] - times[0]
    least = 0 if trend.by_step else 86_400
    dated = span > least and all(b - a > span / 50 for a, b in pairwise(times))
    steps = len(times) - 1
    places = [
        (time - times[0]) / span if dated else number / steps if steps else 0.5
        for number, time in enumerate(times)
    ]
    points = [
        Point(
            at,
            Interval(each.rate.value, each.rate.low, each.rate.high),
            printable(f"{each.run}: {percent(each.rate.value)}"),
        )
        for at, each in zip(places, trend.points, strict=True)
    ]
    names = [day(each.created) if dated else _short(each.run) for each in trend.points]
    if trend.by_step:
        names = [f"step {each.step:,}" for each in trend.points]
    return h.article(class_=["card", tone_of(trend.metric)])[
        h.h3[described(trend.metric).title, " ", h.span[printable(trend.suite)]],
        h.p(".figure")[
            h.b[percent(last.rate.value)],
            " ",
            h.span[
                printable(f"in {last.run}"),
                printable(f", from {percent(first.rate.value)} in {first.run}") if steps else None,
            ],
        ],
        line_chart(
            tone_of(trend.metric),
            points,
            _spaced(list(zip(places, names, strict=True))),
            f"{described(trend.metric).title} over {count(len(points), 'run')}",
        ),
    ]


def _short(name: str) -> str:
    return printable(name if len(name) <= 10 else f"…{name[-9:]}")


def _spaced(marks: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    """The marks that have room, counting back from the last."""
    kept = [marks[-1]]
    for mark in reversed(marks):
        if kept[-1][0] - mark[0] > 0.95 / (_MOST_MARKS - 1):
            kept.append(mark)
    return kept


def _rate(rate: Rate | None) -> h.Node:
    if rate is None:
        return NOTHING
    return [
        h.b[percent(rate.value)],
        h.small[ranged(interval(rate.low, rate.high))] if rate.n else None,
        h.small[f"{measured(rate)} measured"] if rate.unmeasured else None,
    ]


def runs_section(overview: Overview) -> h.Element:
    columns = [
        {(point.run, point.created): point.rate for point in trend.points}
        for trend in overview.trends
    ]
    header = [
        [described(each.metric).title, h.small[printable(each.suite)]] for each in overview.trends
    ]
    rows = [
        (
            [
                printable(f"{info.name}, {day(info.created)}"),
                h.small[printable(findings.subject(info))],
            ],
            *(_rate(column.get((info.name, info.created))) for column in columns),
        )
        for info in (run.info for run in overview.runs)
    ]
    return section("Runs, oldest first", table("Runs", ["Run", *header], rows))


def attacks_section(tables: Sequence[AttackTable]) -> h.Element | None:
    """Left out where it would only repeat the table of runs."""
    if all(each.slice == "all" and len(each.attacks) == 1 for each in tables):
        return None
    parts = []
    for each in tables:
        name = "All behaviours" if each.slice == "all" else printable(each.slice).capitalize()
        rows = [
            (printable(model), *(_rate(cell.rate if cell else None) for cell in cells))
            for model, cells in zip(each.models, each.cells, strict=True)
        ]
        parts += [
            h.h3[name, " ", h.span[printable(each.suite)]],
            table(f"{name}, {each.suite}", ["Model", *map(printable, each.attacks)], rows),
        ]
    return section("ASR of models by attacks", parts)


def published_section(published: Published | None) -> h.Element | None:
    if published is None:
        return None
    rows: dict[str, list[tuple[h.Node, ...]]] = {attack: [] for attack in published.by_attack}
    for standing in published.standings:
        name: h.Node = printable(standing.model)
        if standing.run is not None:
            reasons = "; ".join(standing.deviations)
            note = f"not comparable: {reasons}" if reasons else "comparable"
            name = [h.mark[name], h.small[printable(f"run {standing.run}, {note}")]]
        rows[standing.attack].append(
            (name, *(percent(standing.asr[each]) for each in published.slices))
        )
    header = ["Model", *map(str.capitalize, published.slices)]
    return section(
        "Beside HarmBench's published figures",
        remark(f"ASR, lowest first. Source: {published.source}"),
        [
            (h.h3[attack], table(f"Published figures, {attack}", header, own))
            for attack, own in rows.items()
        ],
    )
