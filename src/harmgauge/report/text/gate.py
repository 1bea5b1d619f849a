"""Lay out a gate's decision."""

from collections.abc import Iterator

from harmgauge.gates.decision import RunDecision
from harmgauge.report.blocks import Block, Bullets, Heading, Paragraph
from harmgauge.report.text.comparison import MOST_ROWS, flip_blocks
from harmgauge.text import count
from harmgauge.wording import findings, gate_findings

WORST_FIRST = ("failed", "undecided", "passed")


def gate_blocks(decision: RunDecision) -> Iterator[Block]:
    yield Heading(f"harmgauge gate: {decision.run.info.name} {decision.status.upper()}", level=1)
    yield Paragraph(gate_findings.conclusion(decision))
    if doubts := gate_findings.doubts(decision):
        yield Bullets(doubts, lead="In doubt:")
    for status in WORST_FIRST:
        checks = [check for check in decision.checks if check.status == status]
        slices = [check for check in checks if check.by != "all" and check.change]
        listed = [c for c in slices if status != "passed" and not c.held_by][:MOST_ROWS]
        lines = [
            f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}"
            for check in [check for check in checks if check not in slices] + listed
        ]
        if rest := len(slices) - len(listed):
            lines.append(f"{count(rest, 'further check')} for a rise in a single slice.")
        if lines:
            yield Bullets(lines, lead=f"{status.capitalize()}:")
    if cautions := gate_findings.cautions(decision):
        yield Bullets(cautions, lead="Bear in mind:")
    if decision.worse:
        yield Heading("Rows that got worse")
        yield from flip_blocks(decision.worse, len(decision.worse))
    runs = [f"Run of {decision.run.info.created[:10]}: {findings.subject(decision.run.info)}"]
    if baseline := decision.baseline:
        runs.append(f"Baseline {baseline.info.name}: {findings.subject(baseline.info)}")
    yield Heading("Notes")
    yield Bullets(runs)
