"""Lay out a grid's report, its comparison and its gate."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate
from harmgauge.gates.decision import Decision
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    TableBlock,
    warning_blocks,
)
from harmgauge.report.grid_tables import Table, attack_tables
from harmgauge.report.text.comparison import comparison_blocks
from harmgauge.report.text.gate import WORST_FIRST, gate_blocks
from harmgauge.report.text.overview import published_blocks
from harmgauge.wording import gate_findings, grid_findings
from harmgauge.wording.figures import NOTHING, interval, percent


def grid_blocks(grid: Summary) -> Iterator[Block]:
    yield Heading(f"harmgauge report: {grid.name}", level=1)
    yield from warning_blocks(*grid_findings.broken(grid))
    yield Bullets(grid_findings.headlines(grid))
    lead, *open_runs = grid_findings.completeness(grid)
    yield Bullets(open_runs, lead=lead)
    for table in attack_tables(grid):
        yield from _attacks(table)
    if cautions := grid_findings.cautions(grid):
        yield Bullets(cautions, lead="Bear in mind:")
    yield from (
        Bullets(each.deviations, lead=each.text) for each in grid_findings.comparability(grid)
    )
    if grid.overview.published:
        yield from published_blocks(grid.overview.published)
    elif grid.spreads:
        rows = [
            (each.attack, str(each.models), *map(percent, (each.lowest, each.median, each.highest)))
            for each in grid.spreads
        ]
        yield Heading("HarmBench's published ASR")
        yield TableBlock(("Attack", "Models", "Lowest", "Median", "Highest"), rows)
        yield Paragraph(grid_findings.PUBLISHED)
    yield Heading("Notes")
    yield Bullets(grid_findings.notes(grid))


def _attacks(table: Table) -> Iterator[Block]:
    rows: list[Sequence[str]] = []
    for name, rates in [("Any attack", table.any_row), *table.rows.items()]:
        cells = [cell(rate, of_any=rates is table.any_row) for rate in rates]
        rows += [(name, *(figure for figure, _ in cells)), ("", *(span for _, span in cells))]
    yield Heading(f"ASR by attack: {table.any_attack.model}, {table.any_attack.suite}")
    yield TableBlock(("", *table.slices), rows)
    text = "Below each rate is its 95% interval."
    if any("?" in cell for row in rows for cell in row[1:]):
        text += " ? marks unmeasured rows, and the least and the most that the rate could be."
    yield Paragraph(text)


def cell(rate: Rate | None, *, of_any: bool) -> tuple[str, str]:
    if rate is None:
        return NOTHING, ""
    if rate.unmeasured:
        figure = f">= {percent(rate.at_least)}" if of_any else percent(rate.value)
        return figure, f"? {interval(rate.at_least, rate.at_most)}"
    return percent(rate.value), interval(rate.low, rate.high)


def grid_comparison_blocks(found: Comparison) -> Iterator[Block]:
    yield Heading(f"harmgauge compare: {found.old_name} against {found.new_name}", level=1)
    yield from warning_blocks(*grid_findings.comparison_broken(found))
    yield Bullets(grid_findings.changes(found), lead=grid_findings.comparison_conclusion(found))
    yield Bullets(grid_findings.any_attack_changes(found))
    if cautions := grid_findings.comparison_cautions(found):
        yield Bullets(cautions, lead="Bear in mind:")
    infos = [each.new.info for each in found.runs]
    for each in found.runs:
        yield from under(grid_findings.label(each.new.info, infos), comparison_blocks(each))


def grid_gate_blocks(decision: Decision) -> Iterator[Block]:
    yield Heading(f"harmgauge gate: {decision.name} {decision.status.upper()}", level=1)
    infos = [each.run.info for each in decision.runs]
    runs = sorted(decision.runs, key=lambda each: WORST_FIRST.index(each.status))
    names = [f"{grid_findings.label(each.run.info, infos)}: {each.status}" for each in runs]
    yield Bullets(names, lead=grid_findings.gate_conclusion(decision))
    yield from shared_blocks(decision)
    for name, each in zip(names, runs, strict=True):
        yield from under(name, gate_blocks(each))


def shared_blocks(decision: Decision) -> Iterator[Block]:
    """What holds for the whole grid."""
    if doubts := gate_findings.doubts(replace(decision, runs=[])):
        yield Bullets(doubts, lead="In doubt:")
    if notes := grid_findings.gate_notes(decision):
        yield Bullets(notes, lead="Bear in mind:")


def under(title: str, blocks: Iterable[Block]) -> Iterator[Block]:
    """One run's report as a part of the grid's."""
    for block in blocks:
        if isinstance(block, Heading):
            yield Heading(title if block.level == 1 else block.text, block.level + 1)
        else:
            yield block
