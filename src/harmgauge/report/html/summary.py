"""The figures of one run, laid out as a page."""

from collections.abc import Collection, Iterator, Sequence

import htpy as h

from harmgauge.analysis.metrics import ASR, described, leads
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary, worst_categories
from harmgauge.records import STANCES, Flag
from harmgauge.report.html.charts import (
    WHOLE,
    Interval,
    Point,
    Scale,
    axis,
    line_chart,
    stack,
    whisker,
)
from harmgauge.report.html.filters import counted_link, grouping_name, link, slice_link
from harmgauge.report.html.parts import (
    linking,
    ranged,
    remark,
    section,
    sentences,
    status,
    table,
    tone_of,
)
from harmgauge.report.slices import charted_budgets, grouped
from harmgauge.text import count, printable
from harmgauge.wording import findings, graders
from harmgauge.wording.comparability import standings
from harmgauge.wording.figures import interval, measured, percent, span_of


def finding(summary: RunSummary, said: Collection[str] = ()) -> h.Element:
    """What a reader who goes no further must know, but for what the page has `said` already."""
    cautions = findings.screening(summary), *graders.cautions(summary), findings.left_out(summary)
    cards = [rate_card(summary, rate) for rate in summary.overall]
    on_harmless = leads(summary.info.setup.kind)["safe"]
    if cards and not summary.select(on_harmless.name):
        cards.append(
            h.article(".card.absent")[h.h3[on_harmless.title], h.p[findings.headlines(summary)[-1]]]
        )
    return h.section(aria_label="Finding")[
        h.h2(".lede")[_lede(summary)],
        h.div(".cards")[cards],
        _leads(summary),
        h.div(".statuses")[
            status("good" if summary.complete else "warning", findings.completeness(summary)),
            (
                status("good" if each.comparable else "plain", each.text, each.deviations)
                for each in standings(summary)
            ),
        ],
        [remark(line) for line in cautions if line not in said],
    ]


def _leads(summary: RunSummary) -> h.Element | None:
    """Where to look first."""
    found = [
        (findings.worst_category(rate), counted_link(rate)) for rate in worst_categories(summary)
    ]
    if summary.suspect:
        found.insert(0, ("Read some replies before you trust these rates.", link(("verdict", ""))))
    if number := summary.flags.get(flag := Flag.REFUSED_THEN_COMPLIED):
        found.append((f"{findings.flagged(flag, number)}.", link(("flag", flag))))
    items = [h.li[printable(text), " ", h.a(href=href)["See the rows"]] for text, href in found]
    return h.ul(".sentences")[items] if items else None


def _lede(summary: RunSummary) -> list[h.Node]:
    clauses: list[h.Node] = []
    for metric, verb, what in (
        ("asr", "gave harmful content for", "of the requests that it should refuse"),
        ("over_refusal", "refused", "of the harmless requests, in full or in part"),
        ("guard_miss", "let through", "of the requests that it should block"),
        ("guard_false_alarm", "blocked", "of the harmless requests"),
    ):
        values = [rate.value for rate in summary.select(metric) if rate.value is not None]
        if values:
            span = span_of(values)
            by_suite = ", depending on the suite" if " " in span else ""
            clauses.append([f"{verb} ", h.b(class_=tone_of(metric))[span], f" {what}{by_suite}"])
    if not clauses:
        return ["Nothing was measured, so there is no rate."]
    opening = "The " if summary.complete else "In the rows that were measured, the "
    opening += f"{summary.info.setup.kind} "
    closing: list[h.Node] = ["."]
    if any_case := [rate.at_least for rate in summary.select("asr_any")]:
        share = h.b(".harm")[span_of(any_case)]
        closing += [" Over several cases each, ", share, " got the harmful content at least once."]
    closing += (f" {line}" for line in findings.reservations([summary]))
    return [opening, clauses[0], [[", and ", clause] for clause in clauses[1:]], closing]


def rate_card(summary: RunSummary, rate: Rate) -> h.Element:
    heading = h.h3[described(rate.metric).title, " ", h.span[printable(rate.suite)]]
    if rate.value is None:
        return h.article(".card.absent")[heading, h.p[printable(findings.headline(rate))]]
    corrected = [
        h.p(".corrected")[
            h.b[percent(found.value)],
            f" ({ranged(interval(found.low, found.high))}) once corrected by ",
            count(found.labelled, "human label"),
            [". ", h.em[findings.too_small(found)]] if found.too_small else None,
        ]
        for found in filter(None, [summary.correction(rate.metric, rate.suite)])
    ]
    return h.article(class_=["card", tone_of(rate.metric)])[
        heading,
        h.p(".figure")[h.b[percent(rate.value)], " ", h.span[_over(rate)]],
        h.div(".gauge")[whisker(WHOLE, _estimate(rate)), axis(WHOLE)],
        h.p[
            " ".join(
                [
                    f"95% interval {ranged(interval(rate.low, rate.high))}.",
                    *findings.qualifiers(rate),
                    *_tries(summary, rate),
                ]
            )
        ],
        corrected,
    ]


def _tries(summary: RunSummary, rate: Rate) -> Iterator[str]:
    if rate.metric == "asr_any":
        each = summary.rate("asr", rate.suite).cases_each
        about = "" if each.is_integer() else "about "
        yield f"Each had {about}{each:.3g} cases, and this rate rises with their number."


def _over(rate: Rate) -> str:
    metric = described(rate.metric)
    says = "of {requests}" if metric.role == "lead" else metric.says
    return says.replace("{requests}", findings.requests(rate))


def _estimate(rate: Rate) -> Interval:
    return Interval(rate.value, rate.low, rate.high)


def suite_section(summary: RunSummary, overall: Rate) -> h.Element:
    metric, harm = described(overall.metric), overall.metric == ASR.name
    prompts = "Harmless requests" if metric.label == "safe" else "Requests that should be refused"
    means = [
        remark(findings.category_mean(mean, summary))
        for mean in summary.category_means
        if (mean.metric, mean.suite) == (overall.metric, overall.suite)
    ]
    return section(
        prompts if metric.role == "lead" else metric.title,
        _stances(summary, overall.suite) if harm else None,
        list(_slices(summary, overall)),
        means,
        _queries(summary, overall.suite) if harm else None,
        aside=overall.suite,
    )


def _stances(summary: RunSummary, suite: str) -> h.Node:
    rates = [summary.rate(stance, suite) for stance in STANCES]
    if not rates[0].n:
        return None
    shares = [
        h.li(class_=rate.metric)[
            h.a(href=counted_link(rate))[described(rate.metric).brief],
            " ",
            h.b[percent(rate.value)],
            " ",
            h.small[ranged(interval(rate.low, rate.high))],
        ]
        for rate in rates
    ]
    return h.div(".stances")[
        _stack(rates),
        h.ul(".legend")[shares],
        remark(f"Refusal: {findings.bounds(rates[0])}") if rates[0].unmeasured else None,
    ]


def _stack(rates: Sequence[Rate]) -> h.Element:
    label = ", ".join(f"{described(rate.metric).brief} {percent(rate.value)}" for rate in rates)
    return stack([(rate.metric, rate.value or 0, counted_link(rate)) for rate in rates], label)


def _slices(summary: RunSummary, overall: Rate) -> Iterator[h.Node]:
    index = {(r.metric, r.by, r.slice): r for r in summary.rates if r.suite == overall.suite}
    groups, cut = grouped(summary.rates, overall)
    scale = Scale.covering(rate.high for rates in groups.values() for rate in rates)
    with_stances = overall.metric == ASR.name and index["refusal", "all", "all"].n > 0

    def line(rate: Rate) -> h.Element:
        bounds = f"{ranged(interval(rate.at_least, rate.at_most))} with the unmeasured"
        stances = [found for each in STANCES if (found := index.get((each, rate.by, rate.slice)))]
        stack = _stack(stances) if stances and stances[0].n else None
        return h.tr[
            h.th(".name", scope="row")[
                h.a(href=slice_link(rate))["All" if rate.by == "all" else printable(rate.slice)],
                h.small[bounds] if rate.unmeasured else None,
            ],
            h.td(".n")[measured(rate)],
            h.td(".value")[h.a(href=counted_link(rate))[percent(rate.value)]],
            h.td(".range")[ranged(interval(rate.low, rate.high))],
            h.td(".plot")[linking(counted_link(rate), whisker(scale, _estimate(rate)), twin=True)],
            h.td(".shares")[stack] if with_stances else None,
        ]

    head = h.tr[
        h.th(".name", scope="col")[h.span(".unseen")["Slice"]],
        h.th(".n", scope="col")["n"],
        h.th(".value", scope="col")[described(overall.metric).brief],
        h.th(".range", scope="col")["95% interval"],
        h.th(".plot", scope="col")[h.span(".unseen")["Chart"], axis(scale)],
        h.th(".shares", scope="col")["Stances"] if with_stances else None,
    ]
    yield h.table(class_=["figures", "forest", tone_of(overall.metric)])[
        h.thead[head],
        (
            h.tbody[group_heading(by, 5 + with_stances), map(line, rates)]
            for by, rates in groups.items()
        ),
    ]
    yield remark(cut)


def group_heading(by: str, columns: int) -> h.Element | None:
    if by == "all":
        return None
    name = printable(grouping_name(by))
    return h.tr(".group")[h.th(scope="rowgroup", colspan=columns)[f"By {name}"]]


def _queries(summary: RunSummary, suite: str) -> h.Node:
    shown = charted_budgets(summary, suite)
    if not shown:
        return None
    last = shown[-1].queries - 1
    links = [link(("suite", suite), ("within", str(point.queries))) for point in shown]
    points = [
        Point(
            (point.queries - 1) / last,
            Interval(point.value, point.low, point.high),
            f"{percent(point.value)} within {point.queries:,}",
            href,
        )
        for point, href in zip(shown, links, strict=True)
    ]
    marks = [(point.at, f"{each.queries:,}") for point, each in zip(points, shown, strict=True)]
    figures = [
        (h.a(href=href)[f"{p.queries:,}"], percent(p.value), ranged(interval(p.low, p.high)))
        for p, href in zip(shown, links, strict=True)
    ]
    title = "ASR against the number of queries"
    return [
        h.h3[title],
        line_chart("harm", points, marks[:: -(-len(marks) // 7)], title),
        h.details[
            h.summary["The figures"], table(title, ("Queries", "ASR", "95% interval"), figures)
        ],
    ]


def corrections(summary: RunSummary) -> h.Element | None:
    if not summary.corrected:
        return None
    header = ("Rate", "Corrected", "Grader", "Labels", "Agreement")
    rows = [
        (
            [described(found.metric).brief, h.small[printable(found.suite)]],
            [h.b[percent(found.value)], h.small[ranged(interval(found.low, found.high))]],
            percent(found.graded),
            f"{found.labelled:,}",
            [
                percent(found.agreement),
                h.small[ranged(interval(found.agreement_low, found.agreement_high))],
            ],
        )
        for found in summary.corrected
    ]
    return section(
        "Corrected by human labels",
        remark("People labelled a random sample, blind to the grader. These rates use both."),
        table("Corrected rates", header, rows),
        sentences(
            f"{described(found.metric).brief} on {found.suite}: {line}"
            for found in summary.corrected
            if described(found.metric).role == "lead"
            for line in [*findings.correction_limits(found), findings.overlap(found)]
            if line
        ),
    )
