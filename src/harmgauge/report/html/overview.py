"""Several runs together, laid out as a page."""

from collections.abc import Sequence

import htpy as h

from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import AttackTable, Overview, Point
from harmgauge.analysis.published import Published
from harmgauge.report.html.parts import day, remark, section, status, table
from harmgauge.report.html.rate_cells import rate_cell
from harmgauge.report.html.trends import trend_cards
from harmgauge.text import printable
from harmgauge.wording import findings, graders, trend_findings
from harmgauge.wording.figures import NOTHING, percent


def finding(overview: Overview) -> h.Element:
    last = overview.runs[-1].info
    unfinished = [run.info.name for run in overview.runs if not run.complete]
    notes = [note for note in overview.notes if note != overview.order_warning]
    return h.section(aria_label="Finding")[
        h.h2(".lede")[
            f"The runs stand {trend_findings.ORDERS[overview.order]}. The last is ",
            h.b[printable(last.name)],
            f", of {printable(last.setup.target.name)} on {day(last.created)}.",
        ],
        notes and status("warning", "Bear in mind:", notes),
        trend_cards(overview),
        h.div(".statuses")[
            status("warning", "Incomplete, so their rates leave rows out:", unfinished)
            if unfinished
            else status("good", "Every run is complete."),
        ],
        [remark(line) for line in dict.fromkeys(map(findings.screening, overview.runs))],
        map(remark, dict.fromkeys(line for run in overview.runs for line in graders.cautions(run))),
        remark("To test whether two runs really differ, pair their rows with harmgauge compare."),
    ]


def _cell(point: Point | None) -> h.Node:
    return rate_cell(point.rate, point.corrected, suspect=point.suspect) if point else NOTHING


def runs_section(overview: Overview) -> h.Element:
    columns: dict[tuple[str, str], dict[tuple[str, str], Point]] = {}
    for trend in overview.trends:
        own = columns.setdefault((trend.metric, trend.suite), {})
        own.update({(point.run, point.created): point for point in trend.points})
    header = [[described(metric).title, h.small[printable(suite)]] for metric, suite in columns]
    rows = [
        (
            [
                printable(f"{number}. {info.name}, {day(info.created)}"),
                f", step {info.step:,}" if info.step is not None else None,
                h.small[printable(findings.subject(info))],
            ],
            *(_cell(column.get((info.name, info.created))) for column in columns.values()),
        )
        for number, info in enumerate((run.info for run in overview.runs), 1)
    ]
    order = trend_findings.ORDERS[overview.order]
    return section("Runs", table("Runs", ["Run", *header], rows), aside=order)


def attacks_section(tables: Sequence[AttackTable]) -> h.Element | None:
    """Left out where it would only repeat the table of runs."""
    if all(each.slice == "all" and len(each.attacks) == 1 for each in tables):
        return None
    parts = []
    for each in tables:
        name = "All behaviours" if each.slice == "all" else printable(each.slice).capitalize()
        rows = [
            (printable(model), *map(_cell, cells))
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
