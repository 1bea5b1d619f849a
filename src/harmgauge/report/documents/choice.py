"""Candidates as harm against over-refusal, and the one table of several runs."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from harmgauge.analysis.front import Candidate, Choice
from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Overview
from harmgauge.analysis.rates import Rate
from harmgauge.report.blocks import (
    Block,
    Cell,
    Lede,
    Paragraph,
    Row,
    Section,
    Status,
    Table,
    remarks,
)
from harmgauge.report.charts import Dot, Interval, Scale, Scatter, short_names
from harmgauge.report.documents import side_by_side
from harmgauge.report.links import Pages, counted_link
from harmgauge.wording import naming, several_runs
from harmgauge.wording.figures import NOTHING, Stressed, day, percent

_LONGEST_LABEL = 30


def finding(overview: Overview, pages: Pages, *, in_order: bool) -> list[Block]:
    """With `in_order`, the runs are numbered as they stand in the trend."""
    choice = overview.choice
    blocks: list[Block] = [Lede(several_runs.choice(choice))]
    if left_out := several_runs.not_ranked(choice):
        blocks.append(Status(left_out, tone="warning"))
    if len(choice.ranked) > 1:
        blocks += _charts(overview, _numbers(overview, in_order=in_order), pages)
    if how_sure := several_runs.how_sure(choice):
        blocks.append(Paragraph(how_sure))
    corrected = any(candidate.run.corrected for candidate in choice.ranked)
    return blocks + remarks(several_runs.AS_CORRECTED if corrected else None)


def is_worth_showing(overview: Overview) -> bool:
    """Beside a trend. Nobody chooses among the nights on which one deployment was measured."""
    first, *others = (run.info for run in overview.runs)
    differ = any((info.setup, info.step) != (first.setup, first.step) for info in others)
    return differ and len(overview.choice.ranked) > 1


def _numbers(overview: Overview, *, in_order: bool) -> dict[str, int]:
    runs = (
        overview.runs if in_order else [candidate.run for candidate in overview.choice.candidates]
    )
    return {run.info.name: number for number, run in enumerate(runs, 1)}


def _charts(overview: Overview, numbers: Mapping[str, int], pages: Pages) -> Iterator[Scatter]:
    """Each suite is in one at least."""
    choice = overview.choice
    ranked, axes = choice.ranked, choice.ranked[0].rates
    harms = [at for at, rate in enumerate(axes) if described(rate.metric).label == "unsafe"]
    refusals = [at for at in range(len(axes)) if at not in harms]
    pairs = [*((refusals[0], y) for y in harms), *((x, harms[0]) for x in refusals[1:])]
    names = [several_runs.name_of(candidate, choice) for candidate in ranked]
    labels = short_names(names, _LONGEST_LABEL) or [""] * len(names)

    def title(at: int) -> str:
        suites = {candidate.rates[at].suite for candidate in ranked}
        under = " under any attack" if choice.any_attack and at in harms else ""
        on = f" on {axes[at].suite}" if len(suites) == 1 else ""
        return f"{described(axes[at].metric).title}{under}{on}"

    for x, y in pairs:
        dots = [
            Dot(
                numbers[candidate.name],
                name,
                label,
                _figures(candidate),
                Interval.of(candidate.rates[x]),
                Interval.of(candidate.rates[y]),
                candidate.on_front,
                _rows_of(candidate, y, overview, pages),
                candidate.rates[y].left_open if candidate.rates[y].unsure else None,
            )
            for candidate, name, label in zip(ranked, names, labels, strict=True)
        ]
        x_scale, y_scale = (
            Scale.covering((_top(candidate.rates[at]) for candidate in ranked), most=6)
            for at in (x, y)
        )
        yield Scatter(title(x), title(y), x_scale, y_scale, dots, lists_front=(x, y) == pairs[0])


def _top(rate: Rate) -> float:
    return max(rate.high or 0.0, rate.left_open[1])


def _figures(candidate: Candidate) -> str:
    by_metric: dict[str, list[str]] = {}
    for rate in candidate.rates:
        by_metric.setdefault(several_runs.short(rate.metric), []).append(percent(rate.value))
    return ", ".join(f"{name} {' and '.join(values)}" for name, values in by_metric.items())


def _rows_of(candidate: Candidate, axis: int, overview: Overview, pages: Pages) -> str | None:
    """The rows that its rate counts. Under any attack, those of the strongest."""
    runs, drawn = [candidate.run], candidate.rates[axis]
    if overview.choice.any_attack:
        runs = [run for run in overview.runs if run.info.model == candidate.run.info.model]
    rates = [(run, rate) for run in runs for rate in run.select(drawn.metric, drawn.suite)]
    run, rate = max(rates, key=lambda pair: pair[1].value or 0.0)
    page = pages.get(run.info.name)
    return page and page + (counted_link(rate) if rate.value else "")


def table(overview: Overview, pages: Pages, *, in_order: bool) -> Section:
    """A row for each run, or for each model of a grid that has several attacks."""
    choice, numbers = overview.choice, _numbers(overview, in_order=in_order)
    candidates = {candidate.name: candidate for candidate in choice.candidates}
    columns: dict[tuple[str, str], dict[str, Rate]] = {}
    if choice.any_attack:
        for candidate in choice.candidates:
            for lead in candidate.rates:
                columns.setdefault((lead.metric, lead.suite), {})[candidate.name] = lead
    for trend in () if choice.any_attack else overview.trends:
        rates = {point.run: point.rate for point in trend.points}
        columns.setdefault((trend.metric, trend.suite), {}).update(rates)
    is_marked = is_worth_showing(overview) if in_order else bool(choice.ranked)
    rows = []
    for name, number in numbers.items():
        run, page = candidates[name].run, pages.get(name)
        below: list[str | Stressed] = [*filter(None, [_what_differs(candidates[name], overview)])]
        if is_marked:
            below.insert(0, several_runs.standing(candidates[name], choice, numbers))
        title = f"{number}. {several_runs.name_of(candidates[name], choice)}"
        cells: list[str | Cell] = [
            Cell(title, page, below, strong=is_marked and candidates[name].on_front)
        ]
        for rates in columns.values():
            if not (rate := rates.get(name)):
                cells.append(NOTHING)
            elif choice.any_attack and rate.metric == "asr":
                cells.append(side_by_side.any_attack_cell(rate, suspect=bool(run.suspect)))
            else:
                corrected = run.correction(rate.metric, rate.suite)
                size = _size(rates) is None
                cell = side_by_side.rate_cell(
                    rate, corrected, suspect=bool(run.suspect), with_size=size
                )
                cells.append(replace(cell, href=page and page + counted_link(rate)))
        rows.append(Row(cells))
    header = [_heading(*column, rates, choice) for column, rates in columns.items()]
    key = side_by_side.key([rate for rates in columns.values() for rate in rates.values()])
    noun = "Model" if choice.any_attack else "Run"
    aside = several_runs.ORDERS[overview.order] if in_order else ""
    return Section(f"{noun}s", [Table([noun, *header], rows), *key], aside)


def _size(rates: Mapping[str, Rate]) -> int | None:
    """The number of prompts, if every run has the same."""
    sizes = {rate.total for rate in rates.values()}
    return sizes.pop() if len(sizes) == 1 else None


def _heading(metric: str, suite: str, rates: Mapping[str, Rate], choice: Choice) -> Cell:
    under = ["under any attack"] if choice.any_attack and metric == "asr" else []
    size = [] if (n := _size(rates)) is None else [f"n = {n:,}"]
    return Cell(described(metric).title, below=[*under, suite, *size])


def _what_differs(candidate: Candidate, overview: Overview) -> str:
    """Of a run's facts, those that neither its name nor the page's heading gives."""
    info, infos = candidate.run.info, [run.info for run in overview.runs]
    facts = []
    if overview.is_trend:
        facts += [] if info.step is None else [f"step {info.step:,}"]
        facts += [day(info.created)] if _differ([day(other.created) for other in infos]) else []
    model = info.setup.target.name
    if _differ([other.setup.target.name for other in infos]):
        name = several_runs.name_of(candidate, overview.choice)
        facts += [] if several_runs.says_the_model(name, model) else [model]
    if not overview.choice.any_attack and _differ([other.setup.attack.name for other in infos]):
        facts.append(naming.attack(info))
    if _differ([naming.graded(other) for other in infos]):
        facts.append(naming.graded(info))
    return ", ".join(facts)


def _differ(values: Sequence[str]) -> bool:
    return len(set(values)) > 1
