"""Lay out a comparison."""

from collections.abc import Iterator, Sequence

from harmgauge.analysis.changes import Change
from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Flip
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    TableBlock,
    warning_blocks,
)
from harmgauge.report.slices import grouped
from harmgauge.wording import change_findings, findings
from harmgauge.wording.figures import p_value, percent, points, points_interval

MOST_ROWS = 20


def comparison_blocks(comparison: RunComparison) -> Iterator[Block]:
    yield Heading(f"harmgauge compare: {change_findings.title(comparison)}", level=1)
    yield from warning_blocks(*change_findings.broken(comparison))
    found = [*change_findings.changes(comparison), *change_findings.corrections(comparison)]
    yield Bullets(found, lead=change_findings.conclusion(comparison))
    if cautions := change_findings.cautions(comparison):
        yield Bullets(cautions, lead="Bear in mind:")
    for overall in comparison.overall:
        yield Heading(f"{described(overall.metric).brief} on {overall.suite}")
        yield from _slices(comparison, overall)
    if comparison.flips:
        yield Heading("Rows in dispute" if comparison.same_run else "Rows that flipped")
        yield from flip_blocks(comparison.flips, len(comparison.flips) + comparison.flips_left_out)
    yield Heading("Notes")
    yield Bullets(
        [
            f"Old: {findings.subject(comparison.old.info)}",
            f"New: {findings.subject(comparison.new.info)}",
            "Changes are in percentage points. p is adjusted for the number of tests, as the "
            "gate's is. A change is named only where p is 0.05 or less.",
        ]
    )


def flip_blocks(flips: Sequence[Flip], total: int) -> Iterator[Block]:
    rows = [(flip.suite, flip.id, *change_findings.verdicts(flip)) for flip in flips[:MOST_ROWS]]
    yield TableBlock(("Suite", "Id", "Old", "New"), rows, names=4)
    if total > len(rows):
        yield Paragraph(f"And {total - len(rows):,} more, which --format json lists.")


def _slices(comparison: RunComparison, overall: Change) -> Iterator[Block]:
    groups, cut = grouped(comparison.changes, overall)
    rows: list[Sequence[str]] = []
    for by, changes in groups.items():
        if by != "all":
            rows.append([f"by {by}"])
        indent = "" if by == "all" else "  "
        rows += [_row(indent + change.slice, change, comparison) for change in changes]
    if stances := change_findings.stances(comparison, overall):
        rows.append(["stance"])
        rows += [_row(f"  {change.metric}", change, comparison) for change in stances]
    yield TableBlock(("", "n", "Old", "New", "Change", "95% CI", "p"), rows)
    if cut:
        yield Paragraph(cut)


def _row(name: str, change: Change, comparison: RunComparison) -> Sequence[str]:
    if change.finding in ("worse", "better", "changed"):
        name += f" ({change_findings.finding(change, graders=comparison.same_run)})"
    return (
        name,
        f"{change.n:,}",
        percent(change.old),
        percent(change.new),
        points(change.difference),
        points_interval(change.low, change.high),
        p_value(change.p_adjusted if change.n else None),
    )
