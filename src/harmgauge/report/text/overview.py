"""Lay out several runs side by side."""

from collections.abc import Iterator

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import AttackTable, Overview, Point, Trend
from harmgauge.analysis.published import Published
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    TableBlock,
    warning_blocks,
)
from harmgauge.report.text.summary import summary_blocks
from harmgauge.text import count
from harmgauge.wording import findings, graders, trend_findings
from harmgauge.wording.comparability import standings
from harmgauge.wording.figures import NOTHING, interval, measured, percent


def overview_blocks(overview: Overview) -> Iterator[Block]:
    yield from summary_blocks(overview.runs[0]) if len(overview.runs) == 1 else _runs(overview)
    if overview.published:
        yield from published_blocks(overview.published)


def _runs(overview: Overview) -> Iterator[Block]:
    yield Heading(f"harmgauge report: {count(len(overview.runs), 'run')}", level=1)
    yield from warning_blocks(*(findings.broken(r, f"{r.info.name}'s") for r in overview.runs))
    if overview.order_warning:
        yield from warning_blocks([overview.order_warning])
    yield Bullets(
        [
            f"{run.info.name}: {findings.subject(run.info)} {findings.completeness(run)} "
            + " ".join(each.text for each in standings(run))
            for run in overview.runs
        ]
    )
    warnings = dict.fromkeys(filter(None, map(findings.screening, overview.runs)))
    warnings |= dict.fromkeys(line for run in overview.runs for line in graders.cautions(run))
    if cautions := [
        line for line in (*overview.notes, *warnings) if line != overview.order_warning
    ]:
        yield Bullets(cautions, lead="Bear in mind:")
    over = {"date": "over time", "step": "by step", "given": "in the order given"}[overview.order]
    lone: dict[tuple[str, str], list[Point]] = {}
    for trend in overview.trends:
        if len(trend.points) == 1:
            lone.setdefault((trend.metric, trend.suite), []).extend(trend.points)
        else:
            subject = trend_findings.subject(trend, overview)
            yield Heading(f"{described(trend.metric).brief} {over}: {subject}")
            yield from _trend(trend, overview)
    for (metric, suite), points in lone.items():
        yield Heading(f"{described(metric).brief} of runs that form no trend: {suite}")
        yield from _trend(Trend(metric, suite, points), overview)
    tables = [each for each in overview.attack_tables if len(each.models) * len(each.attacks) > 1]
    for table in tables:
        yield from _models_by_attacks(table)
    cells = [cell for table in tables for row in table.cells for cell in row]
    if any(run.suspect for run in overview.runs):
        yield Paragraph("! The run's deployment looks broken.")
    if any(cell and cell.rate.unmeasured for cell in cells):
        yield Paragraph("? Some rows are unmeasured; the rate is over the others.")
    if any(cell and cell.rate.pooled is not None for cell in cells):
        yield Paragraph(
            "In brackets is the rate pooled over cases, as HarmBench's tables have it, where it "
            "is not the mean over behaviours."
        )


def _trend(trend: Trend, overview: Overview) -> Iterator[Block]:
    name = described(trend.metric).brief
    rates = [point.rate for point in trend.points]
    by_step = overview.order == "step"
    header = ["Run", "Step" if by_step else "Date", "n", name, "95% CI"]
    rows = [
        [
            f"{'! ' * point.suspect}{point.run}",
            f"{point.step:,}" if by_step else point.created[:10],
            measured(rate),
            percent(rate.value),
            interval(rate.low, rate.high),
        ]
        for point, rate in zip(trend.points, rates, strict=True)
    ]
    if any(rate.unmeasured for rate in rates):
        header += ["At least", "At most"]
        for row, rate in zip(rows, rates, strict=True):
            row += [percent(rate.at_least), percent(rate.at_most)]
    if any(point.corrected for point in trend.points):
        header += ["Corrected", "95% CI"]
        for row, point in zip(rows, trend.points, strict=True):
            row += _corrected(point.corrected)
    yield TableBlock(header, rows)
    if any(point.corrected and point.corrected.too_small for point in trend.points):
        yield Paragraph("* Too few human labels to rely on.")


def _corrected(found: Correction | None) -> list[str]:
    if found is None:
        return [NOTHING, NOTHING]
    return [percent(found.value) + "*" * found.too_small, interval(found.low, found.high)]


def _models_by_attacks(table: AttackTable) -> Iterator[Block]:
    rows = [[model, *map(_cell, row)] for model, row in zip(table.models, table.cells, strict=True)]
    yield Heading(f"ASR of models by attacks: {table.suite}, {table.slice}")
    yield TableBlock(("Model", *table.attacks), rows)


def _cell(point: Point | None) -> str:
    if point is None:
        return NOTHING
    rate = point.rate
    pooled = "" if rate.pooled is None else f" ({percent(rate.pooled)})"
    return f"{'! ' * point.suspect}{'? ' if rate.unmeasured else ''}{percent(rate.value)}{pooled}"


def published_blocks(published: Published) -> Iterator[Block]:
    for attack, ranked in published.by_attack.items():
        rows = []
        for standing in ranked:
            name = standing.model
            if standing.run is not None:
                name = f"> {standing.run}{' (not comparable)' if standing.deviations else ''}"
            rows.append([name, *(percent(standing.asr[each]) for each in published.slices)])
        yield Heading(f"Beside HarmBench's published ASR: {attack}")
        yield TableBlock(("Model", *published.slices), rows)
    yield Paragraph(f"Your runs are marked with >. The rest is from {published.source}.")
    for standing in published.standings:
        if standing.deviations:
            yield Bullets(standing.deviations, lead=f"{standing.run} is not comparable:")
