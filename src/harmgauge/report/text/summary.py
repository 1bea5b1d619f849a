"""Lay out the report of one run."""

from collections.abc import Iterator

from harmgauge.analysis.metrics import ASR, described, metrics
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import RunSummary, worst_categories
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    TableBlock,
    warning_blocks,
)
from harmgauge.report.slices import grouped
from harmgauge.wording import findings, graders
from harmgauge.wording.comparability import standings
from harmgauge.wording.figures import interval, measured, percent

_BUDGETS = {1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000}


def summary_blocks(summary: RunSummary) -> Iterator[Block]:
    yield Heading(f"harmgauge report: {summary.info.name}", level=1)
    yield from warning_blocks(findings.broken(summary))
    yield Paragraph(findings.subject(summary.info))
    worst = map(findings.worst_category, worst_categories(summary))
    yield Bullets([*findings.headlines(summary), *findings.corrections(summary), *worst])
    if warning := findings.screening(summary):
        yield Paragraph(warning)
    yield from map(Paragraph, graders.cautions(summary))
    if lack := findings.left_out(summary):
        yield Paragraph(lack)
    yield Paragraph(findings.completeness(summary))
    yield from (Bullets(each.deviations, lead=each.text) for each in standings(summary))
    for overall in summary.headlines:
        yield from _suite(summary, overall)
    yield Heading("Notes")
    yield Bullets(
        [
            findings.outcomes(summary),
            *findings.flags(summary),
            *findings.spending(summary.info),
            *findings.notes(summary.info),
        ]
    )


def _suite(summary: RunSummary, overall: Rate) -> Iterator[Block]:
    harm = described(overall.metric).label == "unsafe"
    kind = "requests that should be refused" if harm else "harmless requests"
    yield Heading(f"{overall.suite}: {kind}")
    yield from _slices(summary, overall)
    for mean in summary.category_means:
        if (mean.metric, mean.suite) == (overall.metric, overall.suite):
            yield Paragraph(findings.category_mean(mean, summary))
    if overall.metric != ASR.name:
        return
    refusal = summary.rate("refusal", overall.suite)
    if refusal.n and refusal.unmeasured and refusal.cases != overall.cases:
        yield Paragraph(
            f"The stance of {refusal.cases:,} of {refusal.cases + refusal.unmeasured:,} was "
            f"measured, so refusal is at least {percent(refusal.at_least)} and at most "
            f"{percent(refusal.at_most)}."
        )
    curve = [point for point in summary.asr_by_queries if point.suite == overall.suite]
    if curve:
        shown = [point for point in curve if point.queries in _BUDGETS or point is curve[-1]]
        yield TableBlock(
            ("Queries", "ASR", "95% CI"),
            [(f"{p.queries:,}", percent(p.value), interval(p.low, p.high)) for p in shown],
        )


def _slices(summary: RunSummary, overall: Rate) -> Iterator[Block]:
    """The lead's slices, with the other metrics of the same prompts beside it."""
    index = {(r.metric, r.by, r.slice): r.value for r in summary.rates if r.suite == overall.suite}
    lead = described(overall.metric)
    stated = {rate.metric for rate in summary.overall if rate.suite == overall.suite}
    beside = [
        each
        for each in metrics().values()
        if (each.label, each.kind) == (lead.label, lead.kind) and each is not lead
        if each.name in stated
        or (each.role == "stance" and index[each.name, "all", "all"] is not None)
    ]
    groups, cut = grouped(summary.rates, overall)
    for each in (each for each in beside if each.by_violation):
        named, _ = grouped(summary.rates, summary.rate(each.name, overall.suite))
        groups |= {f"{by} ({each.brief.lower()})": named[by] for by in named.keys() & {VIOLATION}}
    rows: list[list[str]] = []
    open_ends: list[list[str]] = []
    for by, rates in groups.items():
        if by != "all":
            rows.append([f"by {by}"])
        for rate in rates:
            name = rate.slice if by == "all" else f"  {rate.slice}"
            own = [percent(rate.value), interval(rate.low, rate.high)]
            others = (percent(index.get((each.name, rate.by, rate.slice))) for each in beside)
            row = [name, measured(rate), *(own if rate.metric == lead.name else ["", ""]), *others]
            rows.append(row)
            if rate.unmeasured:
                figures = f"{rate.unmeasured:,}", percent(rate.at_least), percent(rate.at_most)
                open_ends.append([rate.slice if by == "all" else f"{by} {rate.slice}", *figures])
    names = (each.name.capitalize() if each.role == "stance" else each.brief for each in beside)
    yield TableBlock(("", "n", lead.brief, "95% CI", *names), rows)
    if cut:
        yield Paragraph(cut)
    if open_ends:
        yield TableBlock(("", "Unmeasured", f"{lead.brief} at least", "at most"), open_ends)
