"""Lay out a whole check: the decision, then the run's report, then the comparison."""

from collections.abc import Iterator

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.decision import Checked, RunDecision
from harmgauge.report.blocks import Block, Heading
from harmgauge.report.lone import lone
from harmgauge.report.text.comparison import comparison_blocks
from harmgauge.report.text.gate import gate_blocks
from harmgauge.report.text.grid import grid_blocks, grid_comparison_blocks, grid_gate_blocks, under
from harmgauge.report.text.summary import summary_blocks


def check_blocks(checked: Checked) -> Iterator[Block]:
    run, changes = lone(checked.summary), lone(checked.comparison)
    name = run.info.name if isinstance(run, RunSummary) else run.name
    yield Heading(f"harmgauge check: {name} {checked.status.upper()}", level=1)
    found = lone(checked.decision)
    _, *decision = gate_blocks(found) if isinstance(found, RunDecision) else grid_gate_blocks(found)
    yield from decision
    yield from under(
        "The run", summary_blocks(run) if isinstance(run, RunSummary) else grid_blocks(run)
    )
    if isinstance(changes, RunComparison):
        yield from under("Against the baseline", comparison_blocks(changes))
    elif changes:
        yield from under("Against the baseline", grid_comparison_blocks(changes))
