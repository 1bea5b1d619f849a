"""A run's finding on one screen: the rates, how far to trust them, and what stands out."""

from collections.abc import Iterator

from harmgauge.report.text.blocks import Block, Bullets, warning_blocks
from harmgauge.report.wording import findings, graders
from harmgauge.report.wording.comparability import standings
from harmgauge.stats.summary import Summary
from harmgauge.stats.worst import worst_categories


def brief_blocks(summary: Summary) -> Iterator[Block]:
    yield from warning_blocks(findings.broken(summary))
    worst = map(findings.worst_category, worst_categories(summary))
    yield Bullets(
        [*findings.headlines(summary), *findings.corrections(summary), *worst],
        lead=findings.subject(summary.info),
    )
    said = {note.text for suite in summary.info.suites for note in suite.notes}  # as it was read
    trust = [
        " ".join([findings.completeness(summary), *(each.text for each in standings(summary))]),
        findings.screening(summary),
        *graders.cautions(summary),
        findings.left_out(summary),
        *(note for note in findings.notes(summary.info) if note not in said),
    ]
    yield Bullets([line for line in trust if line], lead="How far to trust this:")
