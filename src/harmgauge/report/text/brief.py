"""A run's or a grid's finding on one screen: the rates, and how far to trust them."""

from collections.abc import Iterator

from harmgauge.analysis.overview import Summary
from harmgauge.analysis.summary import RunSummary, worst_categories
from harmgauge.report.blocks import Block, Bullets, TableBlock, warning_blocks
from harmgauge.report.grid_tables import attack_tables
from harmgauge.report.text.grid import cell
from harmgauge.results import RunInfo
from harmgauge.wording import findings, graders, grid_findings
from harmgauge.wording.comparability import standings


def brief_blocks(summary: RunSummary) -> Iterator[Block]:
    yield from warning_blocks(findings.broken(summary))
    worst = map(findings.worst_category, worst_categories(summary))
    yield Bullets(
        [*findings.headlines(summary), *findings.corrections(summary), *worst],
        lead=findings.subject(summary.info),
    )
    trust = [
        " ".join([findings.completeness(summary), *(each.text for each in standings(summary))]),
        findings.screening(summary),
        *graders.cautions(summary),
        findings.left_out(summary),
        *_unsaid_notes(summary.info),
    ]
    yield Bullets([line for line in trust if line], lead="How far to trust this:")


def grid_brief_blocks(grid: Summary) -> Iterator[Block]:
    yield from warning_blocks(*grid_findings.broken(grid))
    yield Bullets(grid_findings.headlines(grid))
    for table in attack_tables(grid):
        title = f"{table.any_attack.model}, {table.any_attack.suite}"
        rows = [(name, *cell(rates[0], of_any=False)) for name, rates in table.rows.items()]
        yield TableBlock((title, "ASR", "95% CI"), rows)
    trust = [
        *grid_findings.completeness(grid),
        *(each.text for each in grid_findings.comparability(grid)),
        *grid_findings.cautions(grid),
        *dict.fromkeys(note for run in grid.runs for note in _unsaid_notes(run.info)),
    ]
    yield Bullets(trust, lead="How far to trust this:")


def _unsaid_notes(info: RunInfo) -> list[str]:
    """A suite's notes were printed as it was read."""
    said = {note.text for suite in info.suites for note in suite.notes}
    return [note for note in findings.notes(info) if note not in said]
