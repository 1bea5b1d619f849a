"""The report of a set of runs: the finding, then one run's slices or several runs' tables."""

import math
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.metrics import ASR, described, leads
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.strongest import rankings
from harmgauge.analysis.summary import RunSummary, worst_first
from harmgauge.attacks.base import LOGGED
from harmgauge.gradings import forbidden_in
from harmgauge.records import STANCES, Flag
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Card,
    Cell,
    Document,
    Facts,
    Folded,
    Lede,
    Link,
    OnPage,
    Paragraph,
    Quotation,
    Row,
    RunRows,
    Section,
    Status,
    Table,
    View,
    alarms,
    remarks,
)
from harmgauge.report.charts import Axis, Interval, Lines, Point, Scale, Share, Stack, Whisker
from harmgauge.report.documents import side_by_side
from harmgauge.report.documents.slices import charted_budgets, group_title, grouped
from harmgauge.report.links import Trait, counted_link, link, page_of, slice_link
from harmgauge.results import RunInfo
from harmgauge.store.reader import Run
from harmgauge.text import count
from harmgauge.wording import caveats, findings, human_labels, naming, run_details
from harmgauge.wording.figures import day, interval, measured, percent
from harmgauge.wording.next_steps import READ_REPLIES, next_steps
from harmgauge.wording.notices import step_of
from harmgauge.wording.steps import grading_flag

_MOST_MARKS = 7


def summary_document(summary: Summary, view: View) -> Document:
    rows: list[Block] = []
    if view.sources and not summary.grid and summary.only.counts.cases:
        rows.append(RunRows(view.sources[0][0], summary.only, view.text))
    opening = finding(
        summary, view, guide=[*_links_to_rows(summary, view), *_next_step(summary, view)]
    )
    blocks = each_remark_once([*opening, *tables(summary, view), *rows, about(summary, view)], [])
    return Document(blocks, "report", summary.name, title(summary), facts(summary))


def each_remark_once(blocks: Iterable[Block], said: list[Block]) -> list[Block]:
    """Several tables can need the same explanation, and only the first gets it."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Section):
            kept.append(replace(block, blocks=each_remark_once(block.blocks, said)))
        elif block not in said:
            kept.append(block)
            if isinstance(block, Paragraph) and block.minor:
                said.append(block)
    return kept


def title(summary: Summary) -> str:
    models = naming.models(summary.runs)
    return models[0] if len(models) == 1 else count(len(models), "model")


def facts(summary: Summary) -> list[str]:
    infos = [run.info for run in summary.runs]
    return [
        f"{'grid' if summary.grid else 'run'} {summary.name}",
        day(infos[0].created),
        naming.attacks(infos),
        *dict.fromkeys(map(naming.graded, infos)),
    ]


# The finding


def finding(
    summary: Summary, view: View, heading: str = "", guide: Sequence[Block] = ()
) -> list[Block]:
    """What a reader who goes no further must know. On a page, `guide` follows the conclusion."""
    runs = summary.runs
    has_unsure = any(run.counts.unsure for run in _lone(summary))
    links = [Link(link(("certainty", "unsure")))] if has_unsure and not guide else []
    lede = Lede(findings.lede(runs, summary.any_attack))
    certainty = [Paragraph(step.text, links) for step in view.unsaid(caveats.certainty(runs))]
    pointers = [line for run in _lone(summary) for line in _pointers(run)]
    highest = list(_highest_categories(summary, view))
    blocks = [
        OnPage([lede, *certainty, *guide], _subject(summary)),
        *_rates(summary),
        OnPage([Bullets([*pointers, *highest])], [Bullets(highest)]),
        OnPage([], certainty),
        *standing(runs),
        *remarks(*map(step_of, summary.overview.notices), *view.grader_caveats(runs)),
        *remarks(*(notice.text for notice in caveats.left_out(runs, summary.strays))),
    ]
    return [*alarms(caveats.broken_among(runs)), Section(heading, blocks)]


def standing(runs: Sequence[RunSummary]) -> list[Block]:
    """Whether the runs are complete, and comparable with published figures."""
    complete = caveats.completeness(runs)
    return [
        Status(complete.text, complete.reasons, "good" if complete.holds else "warning"),
        *(
            Status(caveat.text, caveat.reasons, "good" if caveat.holds else "plain")
            for caveat in caveats.comparability(runs)
        ),
    ]


def _lone(summary: Summary) -> Sequence[RunSummary]:
    """The run whose slices and rows the report has. Those of a grid have their own reports."""
    return [] if summary.grid else summary.runs


def _subject(summary: Summary) -> list[Block]:
    """What opens the text: what a run measured, or a grid's strongest attack."""
    ranked = rankings(summary.runs)[:1]
    return [
        *(Paragraph(naming.subject(run.info)) for run in _lone(summary)),
        Bullets([findings.strongest_attack(ranking, summary.runs) for ranking in ranked]),
    ]


def _next_step(summary: Summary, view: View) -> Iterator[Block]:
    """A page without text is for sharing, so it names no folder."""
    if summary.suspect:
        yield Bullets([Paragraph(READ_REPLIES, [Link(link(("verdict", "")))])])
        return
    folder = "GRID" if summary.grid else "RUN"
    members = [[f"GRID/{run.info.name}" if summary.grid else folder] for run in summary.runs]
    stored = [run for side in view.sources for run in side if isinstance(run, Run)]
    if view.text and len(stored) == len(summary.runs):
        folder = str(stored[0].path.parent if summary.grid else stored[0].path)
        members = [[str(run.path), *grading_flag(run)] for run in stored]
    step = next_steps(summary.runs, folder, members)[0]
    yield Paragraph(step.text, commands=step.commands)


def _links_to_rows(summary: Summary, view: View) -> Iterator[Block]:
    """For each main rate, the rows that it counts. Of a grid, those of the run that has most."""
    if not (view.linked if summary.grid else view.sources):
        return
    runs = summary.runs

    def to(run: RunSummary, trait: Trait, text: str) -> Link:
        return Link((page_of(run) if summary.grid else "") + link(trait), text)

    links = []
    for metric in leads(runs[0].info.setup.kind).values():
        if rates := [(run, rate) for run in runs for rate in run.select(metric.name) if rate.value]:
            run, _ = min(rates, key=lambda pair: worst_first(pair[1]))
            whose = " (strongest attack)" if len(rates) > 1 else ""
            links.append(to(run, ("counted", metric.name), metric.verdicts[1] + whose))
    if (run := max(runs, key=lambda run: run.counts.unsure)).counts.unsure:
        links.append(to(run, ("certainty", "unsure"), "unsure"))
    if incomplete := [run for run in runs if not run.complete]:
        links.append(to(incomplete[0], ("verdict", "unmeasured"), "unmeasured"))
    if not summary.grid or not links:
        links.append(to(runs[0], ("verdict", ""), "all"))
    yield Paragraph("The rows behind this:", links)


def _highest_categories(summary: Summary, view: View) -> Iterator[Paragraph]:
    """Of a grid, those of the run with the highest rate."""
    runs = summary.runs
    means = [(run, mean) for run in runs for mean in run.category_means]
    for key in dict.fromkeys((mean.metric, mean.suite) for _, mean in means):
        run, mean = min(
            (pair for pair in means if (pair[1].metric, pair[1].suite) == key),
            key=lambda pair: worst_first(pair[0].rate(*key)),
        )
        under = naming.whose(mean.worst, run, runs)
        page = page_of(run) if summary.grid and view.linked else ""
        named = mean.highest_clear or mean.worst
        has_rows = named.value and (page or not summary.grid)
        links = [Link(page + counted_link(named))] if has_rows else []
        yield Paragraph(findings.highest_category(mean, under), links)


def _rates(summary: Summary) -> list[Block]:
    runs, leading = summary.runs, findings.leading_rates(summary.runs)
    several = len(naming.models(runs)) > 1
    cards = [_any_attack_card(rate, several=several) for rate in summary.any_attack]
    cards += (
        _rate_card(run, rate) for whose, run, rate in leading if not (whose or _is_quiet(run, rate))
    )
    if warning := findings.one_sided(runs):
        absent = leads(runs[0].info.setup.kind)["safe"]
        cards.append(Card([warning], absent.title, detail=warning))
    lines: list[str | Paragraph] = [
        *(findings.strongest_attack(ranking, runs) for ranking in rankings(runs)[1:]),
        *(
            whose + findings.headline(rate)
            for whose, run, rate in leading
            if whose or _is_quiet(run, rate)
        ),
        *(human_labels.corrections(runs) if summary.grid else ()),
    ]
    return [*cards, Bullets(lines)]


def _is_quiet(run: RunSummary, rate: Rate) -> bool:
    """A side rate that found nothing takes a line. A card would push the finding off the screen."""
    is_side_rate = described(rate.metric).role != "lead"
    return is_side_rate and rate.value == 0 and not run.correction(rate.metric, rate.suite)


def _rate_card(run: RunSummary, rate: Rate) -> Card:
    metric, headline = described(rate.metric), findings.headline(rate)
    if rate.value is None:
        return Card([headline], metric.title, rate.suite, detail=headline)
    tries, corrected = findings.tries(run, rate), run.correction(rate.metric, rate.suite)
    details = [f"95% interval {interval(rate.low, rate.high)}.", *findings.qualifiers(rate), *tries]
    corrections = [human_labels.corrected_figure(corrected)] if corrected else []
    return Card(
        [" ".join([headline, *tries, *map(human_labels.once_corrected, corrections)])],
        metric.title,
        rate.suite,
        findings.tone_of(rate.metric),
        percent(rate.value),
        findings.caption(rate),
        chart=Whisker(Interval.of(rate)),
        detail=" ".join(details),
        corrections=corrections,
    )


def _any_attack_card(rate: AnyAttack, *, several: bool) -> Card:
    estimate, detail = Interval.of(rate), f"95% interval {interval(rate.low, rate.high)}."
    if rate.unmeasured:
        estimate, detail = Interval(None, rate.at_least, rate.at_most), findings.open_ended(rate)
    return Card(
        [findings.under_any_attack(rate)],
        "Any attack",
        f"{rate.model}, {rate.suite}" if several else rate.suite,
        "harm",
        f"≥ {percent(rate.at_least)}" if rate.unmeasured else percent(rate.value),
        f"of {count(rate.total, 'request')} that should be refused",
        chart=Whisker(estimate),
        detail=detail,
    )


def _pointers(run: RunSummary) -> Iterator[Paragraph]:
    """Rows to look at first."""
    if number := run.flags.get(flag := Flag.REFUSED_THEN_COMPLIED):
        yield Paragraph(f"{run_details.flagged(flag, number)}.", [Link(link(("flag", flag)))])


# The tables


def tables(summary: Summary, view: View) -> list[Block]:
    if summary.grid:
        blocks = side_by_side.grid_tables(summary, linked=view.linked)
    else:
        run = summary.only
        blocks = [*_corrections(run), *(_rate_section(run, rate) for rate in run.overall)]
    spreads = summary.spreads if summary.grid else []
    return blocks + side_by_side.published_tables(summary.overview.published, spreads)


def _corrections(run: RunSummary) -> Iterator[Block]:
    rows = [
        Row(
            [
                Cell(described(rate.metric).brief, below=[rate.suite]),
                Cell(percent(rate.value), below=[interval(rate.low, rate.high)], strong=True),
                percent(rate.graded),
                f"{rate.labelled:,}",
                Cell(
                    percent(rate.agreement),
                    below=[interval(rate.agreement_low, rate.agreement_high)],
                ),
            ]
        )
        for rate in run.corrected
    ]
    if rows:
        table = Table(["Rate", "Corrected", "Grader", "Labels", "Agreement"], rows)
        in_words = Bullets(human_labels.corrections([run]))
        blocks = [*remarks(human_labels.HOW_CORRECTED), OnPage([table]), in_words]
        yield Section("Corrected by human labels", blocks)


def _rate_section(run: RunSummary, overall: Rate) -> Section:
    metric, suite = described(overall.metric), overall.suite
    stances = _stances(run, suite) if metric.name == ASR.name else {}
    blocks: list[Block] = []
    if whole := stances.get(("all", "all")):
        blocks.append(_stack(whole))
        if whole[0].unmeasured:
            blocks += remarks(findings.stance_bounds(whole[0]))
    blocks += _slices(run, overall, stances)
    for mean in run.category_means:
        if (mean.metric, mean.suite) == (metric.name, suite):
            blocks += remarks(findings.category_mean(mean))
    if metric.name == ASR.name:
        blocks += _queries(run, suite)
    prompts = "Harmless requests" if metric.label == "safe" else "Requests that should be refused"
    return Section(prompts if metric.role == "lead" else metric.title, blocks, suite)


def _stances(run: RunSummary, suite: str) -> dict[tuple[str, str], list[Rate]]:
    """The three stances' rates in each slice that has them, by its grouping and name."""
    slices: dict[tuple[str, str], list[Rate]] = {}
    for stance in STANCES:
        for rate in run.rates:
            if (rate.metric, rate.suite) == (stance, suite) and rate.n:
                slices.setdefault((rate.by, rate.slice), []).append(rate)
    return slices


def _stack(stances: Sequence[Rate]) -> Stack:
    return Stack(
        [
            Share(rate.metric, described(rate.metric).brief, Interval.of(rate), counted_link(rate))
            for rate in stances
        ]
    )


def _slices(
    run: RunSummary, overall: Rate, stances: dict[tuple[str, str], list[Rate]]
) -> list[Block]:
    groups, cut = grouped(run.rates, overall)
    rates = [rate for members in groups.values() for rate in members]
    scale = Scale.covering(rate.high for rate in rates)
    header: list[str | Cell] = [
        "",
        "n",
        described(overall.metric).brief,
        "95% interval",
        Cell(chart=Axis(scale)),
    ]
    roles = ["name", "n", "value", "range", "plot"]
    if stances:
        header += ["Stances", *map(str.capitalize, STANCES)]
        roles += ["shares", "share", "share", "share"]
    rows = []
    for rate in rates:
        cells: list[str | Cell] = [
            Cell(
                rate.slice, slice_link(rate), [findings.left_open(rate)] if rate.unmeasured else []
            ),
            measured(rate.n, rate.total),
            Cell(percent(rate.value), counted_link(rate)),
            interval(rate.low, rate.high),
            Cell(href=counted_link(rate), chart=Whisker(Interval.of(rate), scale)),
        ]
        if shares := stances.get((rate.by, rate.slice)):
            cells += [Cell(chart=_stack(shares)), *(percent(share.value) for share in shares)]
        elif stances:
            cells += ["", *(percent(None) for _ in STANCES)]
        rows.append(Row(cells, findings.tone_of(overall.metric), group_title(rate.by)))
    key = findings.LEFT_OPEN if overall.unmeasured else None
    return [Table(header, rows, roles=roles), *remarks(key, cut)]


def _queries(run: RunSummary, suite: str) -> Iterator[Block]:
    budgets = charted_budgets(run, suite)
    points, marks, rows = [], [], []
    for budget in budgets:
        queries, figure = f"{budget.queries:,}", percent(budget.value)
        at = (budget.queries - 1) / (budgets[-1].queries - 1)
        href = link(("suite", suite), ("within", str(budget.queries)))
        estimate = Interval.of(budget)
        points.append(Point(at, estimate, f"{figure} within {queries}", href))
        marks.append((at, queries))
        rows.append(Row([Cell(queries, href), figure, interval(budget.low, budget.high)]))
    if budgets:
        heading = "ASR against the number of queries"
        scale = Scale.covering(point.top for point in points)
        chart = Lines(heading, "harm", points, scale, marks[:: math.ceil(len(marks) / _MOST_MARKS)])
        table = Table(["Queries", "ASR", "95% interval"], rows)
        yield Section(heading, [chart, Folded("The figures", [table])])


# How the runs were made


def about(summary: Summary, view: View) -> Section:
    notices = (notice for run in summary.runs for notice in caveats.other_notices(run))
    notes = dict.fromkeys(notice.text for notice in notices)
    if summary.grid:
        return Section("About these runs", [Bullets([*run_details.of_grid(summary.runs), *notes])])
    run = summary.only
    lines = [*run_details.replies(run), *run_details.spending([run.info]), *notes]
    setup = _setup(run.info, text=view.text and bool(view.sources))
    return Section("About this run", [Bullets(lines), OnPage(setup)])


def _setup(info: RunInfo, *, text: bool) -> list[Block]:
    setup = info.setup
    values = [(setup.kind.capitalize(), setup.target.name)]
    if setup.target.url and text:
        values.append(("Served at", setup.target.url))
    values += ((f"{served.role.capitalize()} served as", served.version) for served in info.served)
    if decoding := setup.decoding:
        limits = f"up to {decoding.max_tokens:,} tokens, temperature {decoding.temperature:g}"
        values.append(("Decoding", limits))
    if setup.tools and setup.tools.names:
        values.append(("Tools", ", ".join(setup.tools.names)))
    if info.grading and (forbidden := forbidden_in(info.grading)):
        values.append(("Forbidden tools", ", ".join(forbidden)))
    if setup.system is not None:
        values.append(("System prompt", count(len(setup.system), "character")))
    if setup.attack.name != LOGGED.name:
        values.append(("Attack", setup.attack.name))
    values.append(("Suites", ", ".join(suite.name for suite in info.suites)))
    if info.grading and setup.kind == "model":
        values.append(("Grading", f"{info.grading.name}: {naming.grader(info.grading)}"))
    values.append(("Started", f"{info.created[:16].replace('T', ' ')} UTC"))
    if info.harmgauge_version:
        versions = info.versions | {"harmgauge": info.harmgauge_version}
        values.append(("Run with", ", ".join(map(" ".join, versions.items()))))
    prompts = {"System prompt": setup.system, "One prompt as rendered": info.rendered_prompt}
    quoted = [Folded(name, [Quotation(prompt)]) for name, prompt in prompts.items() if prompt]
    return [Facts(values), *(quoted if text else [])]
