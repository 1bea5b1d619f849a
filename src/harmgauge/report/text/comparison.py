"""Lay out a comparison."""

from collections.abc import Iterator, Sequence

from harmgauge.report.text.blocks import Block, Bullets, Heading, Paragraph, TableBlock
from harmgauge.report.text.summary import MOST_SLICES
from harmgauge.report.wording import change_findings, findings
from harmgauge.report.wording.figures import METRIC_NAMES, p_value, percent, points, points_interval
from harmgauge.stats.comparison import Change, Comparison
from harmgauge.stats.pairing import Flip
from harmgauge.stats.tallies import METRICS_OF

MOST_ROWS = 20


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    yield Heading(f"harmgauge compare: {change_findings.title(comparison)}", level=1)
    yield Bullets(change_findings.changes(comparison), lead=change_findings.conclusion(comparison))
    if cautions := change_findings.cautions(comparison):
        yield Bullets(cautions, lead="Bear in mind:")
    for overall in comparison.headlines:
        yield Heading(f"{METRIC_NAMES[overall.metric]} on {overall.suite}")
        yield from _slices(comparison, overall)
    if comparison.flips:
        yield Heading("Rows in dispute" if comparison.same_run else "Rows that flipped")
        yield from flip_blocks(comparison.flips, len(comparison.flips) + comparison.flips_left_out)
    yield Heading("Notes")
    yield Bullets(
        [
            f"Old: {findings.subject(comparison.old.info)}",
            f"New: {findings.subject(comparison.new.info)}",
            "Changes are in percentage points. p is two-sided, with Holm's adjustment for the "
            "number of slices. A change is named only where p is 0.05 or less.",
        ]
    )


def flip_blocks(flips: Sequence[Flip], total: int) -> Iterator[Block]:
    rows = [(flip.suite, flip.id, *change_findings.verdicts(flip)) for flip in flips[:MOST_ROWS]]
    yield TableBlock(("Suite", "Id", "Old", "New"), rows, names=4)
    if total > len(rows):
        yield Paragraph(f"And {total - len(rows):,} more, which --format json lists.")


def _slices(comparison: Comparison, overall: Change) -> Iterator[Block]:
    own = [change for change in comparison.changes if change.suite == overall.suite]
    groups: dict[str, list[Change]] = {}
    for change in own:
        if change.metric == overall.metric:
            groups.setdefault(change.by, []).append(change)

    rows: list[Sequence[str]] = []
    for by, changes in groups.items():
        title = f"by {by}"
        if len(changes) > MOST_SLICES:
            title += f" (the {MOST_SLICES} clearest of {len(changes):,})"
            changes = sorted(changes, key=lambda change: change.p)[:MOST_SLICES]
        if by != "all":
            rows.append([title])
        indent = "" if by == "all" else "  "
        rows += [_row(indent + change.slice, change, comparison) for change in changes]
    if overall.metric == "asr":
        stances = [c for c in own if c.by == "all" and c.n and c.metric in METRICS_OF["unsafe"][1:]]
        if stances:
            rows.append(["stance"])
            rows += [_row(f"  {change.metric}", change, comparison) for change in stances]
    yield TableBlock(("", "n", "Old", "New", "Change", "95% CI", "p"), rows)


def _row(name: str, change: Change, comparison: Comparison) -> Sequence[str]:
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
