"""The report of several runs: which to choose, or which way their rates went, above one table."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Overview, Summary, Trend
from harmgauge.analysis.overview import Point as RunRate
from harmgauge.analysis.strongest import rankings
from harmgauge.analysis.summary import RunSummary
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Card,
    Document,
    Lede,
    Link,
    OnPage,
    Paragraph,
    Section,
    Status,
    View,
    alarms,
    bear_in_mind,
    remarks,
)
from harmgauge.report.charts import Interval, Lines, Mark, Point, Scale, Whisker, short_names
from harmgauge.report.documents import choice, side_by_side
from harmgauge.report.documents import summary as of_summary
from harmgauge.report.links import Pages, counted_link, link, pages_of
from harmgauge.text import count
from harmgauge.wording import caveats, findings, human_labels, naming, several_runs
from harmgauge.wording.figures import day, percent

_AXIS_LETTERS = 30
"""About how many fit between the first point and the last, on a phone."""
_LONGEST_NAME = 12
_MOST_STAGGERED = 5
_OF_THE_ORDER = ("order_in_doubt", "order_chosen", "logs_dated_by_grading")
_SAID_BY_THE_RANKING = {"other_grader": "several_graders", "other_prompts": "suites_differ"}


def overview_document(overview: Overview, view: View) -> Document:
    runs, pages = overview.runs, pages_of(overview.runs, view)
    blocks = alarms(w for run in runs for w in caveats.broken(run, f"{run.info.name}'s"))
    if overview.is_trend and overview.order_warning:
        blocks.append(Status(overview.order_warning, tone="alarm"))
    in_order = _opens_with_the_trend(overview)
    chosen = choice.finding(overview, pages, in_order=in_order)
    trend = _trend(overview, pages) if overview.is_trend else []
    first, second = (trend, chosen) if in_order else (chosen, trend)
    blocks.append(Section("", [*first, *_differences(overview)]))
    if second and (choice.is_worth_showing(overview) or not in_order):
        blocks.append(Section("Which to choose" if in_order else "Over time", second))
    blocks += [
        choice.table(overview, pages, in_order=in_order),
        _trust(runs, view),
        *side_by_side.models_by_attacks(overview),
        *side_by_side.published_tables(overview.published),
    ]
    name = count(len(runs), "run")
    return Document(blocks, "report", name, name, _facts(runs))


def targets_document(grid: Summary, view: View) -> Document:
    """Of a grid that has several targets."""
    overview, runs, pages = grid.overview, grid.runs, pages_of(grid.runs, view)
    finding = choice.finding(overview, pages, in_order=False)
    by_attack = []
    if overview.choice.any_attack:
        strongest = [findings.strongest_attack(ranking, runs) for ranking in rankings(runs)]
        finding.insert(1, Bullets(strongest[:1]))
        by_attack = side_by_side.grid_tables(grid, linked=view.linked)
    blocks = [
        *alarms(caveats.broken_among(runs)),
        Section("", [*finding, *_differences(overview)]),
        choice.table(overview, pages, in_order=False),
        _trust(runs, view, grid.strays),
        *by_attack,
        *side_by_side.published_tables(overview.published, grid.spreads),
        of_summary.about(grid, view),
    ]
    title, facts = count(len(naming.models(runs)), "target"), of_summary.facts(grid)
    return Document(of_summary.each_remark_once(blocks, []), "report", grid.name, title, facts)


def _opens_with_the_trend(overview: Overview) -> bool:
    """Several models on one day are candidates, even if it took more days to run them all."""
    days = {(day(run.info.created), run.info.model) for run in overview.runs}
    are_candidates = len(days) > len(dict(days)) and len(overview.choice.ranked) > 1
    return overview.is_trend and not (are_candidates and overview.order == "date")


def _facts(runs: Sequence[RunSummary]) -> list[str]:
    """What all the runs share. The table has the rest."""
    infos = [run.info for run in runs]
    dates = [info.created for info in infos]
    models = {info.setup.target.name for info in infos}
    graders = set(map(naming.graded, infos))
    kind = infos[0].setup.kind if any(info.setup.decoding for info in infos) else "log"
    return [
        " to ".join(dict.fromkeys(map(day, (min(dates), max(dates))))),
        models.pop() if len(models) == 1 else count(len(models), kind),
        naming.attacks(infos),
        graders.pop() if len(graders) == 1 else count(len(graders), "grader"),
    ]


def _differences(overview: Overview) -> list[Block]:
    """What, other than the model, could explain a difference."""
    passed_over = {"order_in_doubt"}
    if not overview.is_trend:
        reasons = (candidate.unranked for candidate in overview.choice.candidates)
        passed_over = {*_OF_THE_ORDER, *(_SAID_BY_THE_RANKING.get(why, "") for why in reasons)}
    blocks = bear_in_mind([notice for notice in overview.notices if notice.code not in passed_over])
    is_one_model = len(naming.models(overview.runs)) == 1
    if is_one_model and not overview.is_trend and any(len(t.points) > 1 for t in overview.trends):
        blocks += remarks(several_runs.FOR_A_TREND)
    return blocks


def _trust(runs: Sequence[RunSummary], view: View, strays: Sequence[str] = ()) -> Section:
    left_out = (notice.text for notice in caveats.left_out(runs, strays))
    notes = remarks(findings.one_sided(runs), *view.grader_caveats(runs), *left_out)
    return Section("How far to trust this", [*of_summary.standing(runs), *notes])


# The trend


def _trend(overview: Overview, pages: Pages) -> list[Block]:
    corrected = any(point.corrected for trend in overview.trends for point in trend.ends)
    reservation = [" That is before correction by human labels."] if corrected else []
    return [
        Lede([*several_runs.direction(overview), *reservation]),
        Bullets(several_runs.peaks(overview)),
        OnPage(list(_latest_rows(overview, pages))),
        *_trend_cards(overview, pages),
    ]


def _latest_rows(overview: Overview, pages: Pages) -> Iterator[Paragraph]:
    last = overview.runs[-1]
    if page := pages.get(last.info.name):
        links = {
            rate.metric: Link(
                page + link(("counted", rate.metric)), described(rate.metric).verdicts[1]
            )
            for rate in last.headlines
            if rate.value
        }
        yield Paragraph(f"See the rows of {last.info.name}:", [*links.values(), Link(page, "all")])


def _trend_cards(overview: Overview, pages: Pages) -> Iterator[Card]:
    """Those of one metric share a scale. What got worse comes first, and a lone point last."""
    tops: dict[str, list[float]] = {}
    for trend in overview.trends:
        tops.setdefault(trend.metric, []).extend(_drawn(0, point).top for point in trend.points)
    for trend in sorted(overview.trends, key=lambda t: (not t.got_worse, len(t.points) == 1)):
        first, last, metric = trend.points[0], trend.points[-1], described(trend.metric)
        subject = several_runs.trend_subject(trend, overview)
        caption, test = several_runs.trend_caption(trend.points), several_runs.test_of(trend)
        figure = percent(last.rate.value)
        chart: Whisker | Lines = Whisker(_drawn(0, last).estimate)
        if first is not last:
            chart = _lines(trend, overview, Scale.covering(tops[trend.metric]), pages)
        yield Card(
            [f"{metric.title} on {subject}: {figure} {caption}. {test}".strip()],
            metric.title,
            subject,
            findings.tone_of(trend.metric),
            figure,
            caption,
            chart=chart,
            detail=test,
            corrections=[
                f"in {point.run}, {human_labels.corrected_figure(point.corrected)}"
                for point in ([last] if first is last else [first, last])
                if point.corrected
            ],
        )


def _lines(trend: Trend, overview: Overview, scale: Scale, pages: Pages) -> Lines:
    places, names = _axis(trend, overview)
    marks = list(zip(places, names, strict=True))
    upper, lower = _spaced(marks), []
    if len(upper) < len(marks) <= _MOST_STAGGERED:
        upper, lower = _spaced(marks[::2]), _spaced(marks[1::2])
    title = (
        f"{described(trend.metric).title} on {several_runs.trend_subject(trend, overview)}, over "
        f"{count(len(places), 'run')}"
    )
    points = [
        _drawn(at, point, pages.get(point.run))
        for at, point in zip(places, trend.points, strict=True)
    ]
    return Lines(title, findings.tone_of(trend.metric), points, scale, upper, lower)


def _drawn(at: float, point: RunRate, page: str | None = None) -> Point:
    rate, corrected = point.rate, point.corrected
    title = f"{point.run}: {percent(rate.value)}"
    return Point(
        at,
        Interval.of(rate),
        f"{title}, corrected {percent(corrected.value)}" if corrected else title,
        href=page and page + counted_link(rate),
        corrected=Interval.of(corrected) if corrected else None,
        bounds=(rate.at_least, rate.at_most) if rate.unmeasured else None,
        void=point.suspect,
    )


def _axis(trend: Trend, overview: Overview) -> tuple[list[float], list[str]]:
    """Each point's place and label. Points that are bunched are spaced evenly."""
    points = trend.points
    even = [number / (len(points) - 1) for number in range(len(points))]
    if overview.order == "step":
        steps = [f"step {point.step:,}" for point in points]
        if len(set(steps)) == len(steps):
            return _to_scale([point.step or 0 for point in points]) or even, steps
    days = [day(point.created) for point in points]
    times = [datetime.fromisoformat(point.created).timestamp() for point in points]
    if overview.order == "date" and len(set(days)) == len(days):
        return _to_scale(times) or even, days
    if names := short_names([point.run for point in points], _LONGEST_NAME):
        return even, names
    numbers = {(run.info.name, run.info.created): at for at, run in enumerate(overview.runs, 1)}
    return even, [f"run {numbers[point.run, point.created]}" for point in points]


def _to_scale(times: Sequence[float]) -> list[float] | None:
    span = times[-1] - times[0]
    spread = all(b - a > span / 50 for a, b in pairwise(times))
    return [(time - times[0]) / span for time in times] if spread else None


def _spaced(marks: Sequence[Mark]) -> list[Mark]:
    """The first, and those after it that have room beside it and the last."""

    def apart(left: Mark, right: Mark) -> bool:
        return (right[0] - left[0]) * _AXIS_LETTERS >= (len(left[1]) + len(right[1])) / 2 + 1

    kept = list(marks[:1])
    for mark in marks[1:]:
        if apart(kept[-1], mark) and (mark is marks[-1] or apart(mark, marks[-1])):
            kept.append(mark)
    return kept
