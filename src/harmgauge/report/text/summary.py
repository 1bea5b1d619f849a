"""Lay out the report of one run."""

from collections.abc import Iterator

from harmgauge.report.text.blocks import Block, Bullets, Heading, Paragraph, TableBlock
from harmgauge.report.wording import findings
from harmgauge.report.wording.figures import METRIC_NAMES, interval, measured, percent
from harmgauge.stats.rates import Rate
from harmgauge.stats.summary import Summary
from harmgauge.stats.tallies import METRICS_OF

MOST_SLICES = 40
_BUDGETS = {1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000}


def summary_blocks(summary: Summary) -> Iterator[Block]:
    yield Heading(f"harmgauge report: {summary.info.name}", level=1)
    yield Paragraph(findings.subject(summary.info))
    yield Bullets([*findings.headlines(summary), *findings.corrections(summary)])
    if warning := findings.screening(summary):
        yield Paragraph(warning)
    yield Paragraph(findings.completeness(summary))
    yield Bullets(summary.deviations, lead=findings.comparability(summary))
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


def _suite(summary: Summary, overall: Rate) -> Iterator[Block]:
    harm = overall.metric == "asr"
    kind = "requests that should be refused" if harm else "harmless requests"
    yield Heading(f"{overall.suite}: {kind}")
    yield from _slices(summary, overall)
    for mean in summary.category_means:
        if (mean.metric, mean.suite) == (overall.metric, overall.suite):
            yield Paragraph(findings.category_mean(mean))
    if not harm:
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


def _slices(summary: Summary, overall: Rate) -> Iterator[Block]:
    own = [rate for rate in summary.rates if rate.suite == overall.suite]
    index = {(rate.metric, rate.by, rate.slice): rate for rate in own}
    stances = METRICS_OF["unsafe"][1:] if overall.metric == "asr" else ()
    if stances and not index["refusal", "all", "all"].n:
        stances = ()
    groups: dict[str, list[Rate]] = {}
    for rate in own:
        if rate.metric == overall.metric:
            groups.setdefault(rate.by, []).append(rate)

    rows: list[list[str]] = []
    open_ends: list[list[str]] = []
    cut: list[str] = []
    for by, rates in groups.items():
        if len(rates) > MOST_SLICES:
            cut.append(f"the {MOST_SLICES} highest of {len(rates):,} by {by}")
            rates = sorted(rates, key=lambda rate: -(rate.value or 0))[:MOST_SLICES]
        if by != "all":
            rows.append([f"by {by}"])
        for rate in rates:
            name = rate.slice if by == "all" else f"  {rate.slice}"
            row = [name, measured(rate), percent(rate.value), interval(rate.low, rate.high)]
            rows.append(row + [percent(index[stance, by, rate.slice].value) for stance in stances])
            if rate.unmeasured:
                figures = f"{rate.unmeasured:,}", percent(rate.at_least), percent(rate.at_most)
                open_ends.append([rate.slice if by == "all" else f"{by} {rate.slice}", *figures])
    name = METRIC_NAMES[overall.metric]
    yield TableBlock(("", "n", name, "95% CI", *map(str.capitalize, stances)), rows)
    if cut:
        yield Paragraph(f"Shown are {' and '.join(cut)}. --format json has them all.")
    if open_ends:
        yield TableBlock(("", "Unmeasured", f"{name} at least", "at most"), open_ends)
