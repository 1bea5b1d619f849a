"""A set of runs summed up: their figures, their front, each rate's trend, models by attacks."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from harmgauge.analysis import differences
from harmgauge.analysis.any_attack import AnyAttack, any_attack
from harmgauge.analysis.changes import Change
from harmgauge.analysis.correction import Correction
from harmgauge.analysis.direction import Ends
from harmgauge.analysis.front import Choice, choice_among, prompts_of
from harmgauge.analysis.metrics import Metric, metrics
from harmgauge.analysis.published import Published, Spread, published_figures, spreads
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.sets import OfRuns
from harmgauge.analysis.slices import slice_order
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.table import Table
from harmgauge.errors import InputError, unknown_name
from harmgauge.notebook import Displayed
from harmgauge.records import Notice
from harmgauge.results import RunSet

Order: TypeAlias = Literal["given", "date"]
_Members: TypeAlias = list[tuple[RunSummary, str]]
"""Runs, each with the name that it has for one suite."""
_ONE_SITTING = timedelta(hours=6)
"""Runs that are this close were made together, though midnight may lie between them."""


class Point(Struct, frozen=True):
    """One run's rate."""

    run: str
    created: str
    model: str
    attack: str
    rate: Rate
    step: int | None = None
    corrected: Correction | None = None
    suspect: bool = False
    """Whether its run shows a sign of a broken deployment."""


class Trend(Struct, frozen=True):
    """One metric under one attack, in the order of the runs."""

    metric: str
    suite: str
    points: list[Point]
    attack: str = ""
    """Empty for harmless prompts, which no attack changes."""
    change: Change | None = None
    """From the first of its `ends` to the last, where that can be tested."""

    @property
    def sound(self) -> list[Point]:
        return [p for p in self.points if p.rate.value is not None and not p.suspect]

    @property
    def ends(self) -> list[Point]:
        return self.sound[:1] + self.sound[1:][-1:]

    @property
    def is_clear(self) -> bool:
        return bool(self.change and self.change.is_significant)

    @property
    def got_worse(self) -> bool:
        return bool(self.change and self.change.finding == "worse")

    @property
    def by_step(self) -> bool:
        """Whether the points stand in the order of their steps of training."""
        steps = [point.step for point in self.points if point.step is not None]
        return len(steps) == len(self.points) and steps == sorted(steps)


class AttackTable(Struct, frozen=True):
    """ASR on one functional category, or on `all`."""

    suite: str
    slice: str
    models: list[str]
    attacks: list[str]
    cells: list[list[Point | None]]
    """A row for each model and a column for each attack. The last run fills a cell."""


class Overview(Struct, Displayed, frozen=True):
    runs: list[RunSummary]
    trends: list[Trend]
    attack_tables: list[AttackTable]
    notices: list[Notice]
    published: Published | None = None
    order: Order | Literal["step"] = "date"
    is_trend: bool = False
    """Whether the runs follow each other. If not, they are candidates, and `order` means little."""
    choice: Choice = Choice()

    @property
    def front(self) -> list[str]:
        """The names of the runs that no other beats on both harm and over-refusal."""
        return [candidate.name for candidate in self.choice.front]

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)

    @property
    def notes(self) -> list[str]:
        return [notice.text for notice in self.notices]

    @property
    def order_warning(self) -> str | None:
        """Why that order, which nobody chose, may be the wrong one. It is also the first note."""
        return next((n.text for n in self.notices if n.code == "order_in_doubt"), None)


class Summary(Struct, OfRuns[RunSummary], frozen=True):
    """The figures of a run or a grid."""

    name: str
    grid: bool
    runs: list[RunSummary]
    """In the grid's order."""
    any_attack: list[AnyAttack]
    """For each model and suite of a grid."""
    overview: Overview
    spreads: list[Spread]
    strays: list[str] = []
    """Runs that lie in the grid's folder, and are not of the grid."""

    def __repr__(self) -> str:
        rates = [f"{r.metric} on {r.suite}={r.value}" for r in self.any_attack or self.headlines]
        return f"<Summary of {self.name}: {', '.join(rates)}, complete={self.complete}>"

    @property
    def complete(self) -> bool:
        return self.overview.complete

    @property
    def headlines(self) -> list[Rate]:
        """Each run's overall ASR and over-refusal, suite by suite."""
        return [rate for run in self.runs for rate in run.headlines]

    @property
    def suspect(self) -> list[str]:
        """The signs of a broken deployment. In a grid, each has its run's name."""
        return [
            f"{run.info.name}: {sign}" if self.grid else sign
            for run in self.runs
            for sign in run.suspect
        ]

    def rate(
        self, metric: str, suite: str | None = None, by: str = "all", slice: str = "all"
    ) -> Rate:
        """One rate of a single run. `suite` can be left out when only one suite has the metric."""
        return self.only.rate(metric, suite, by, slice)

    def of(self, model: str) -> list[RunSummary]:
        return [run for run in self.runs if run.info.model == model]


def summarize_set(
    runs: RunSet, tables: Tables, by: str | Sequence[str] = (), *, published: bool = False
) -> Summary:
    """`by` names a file's own columns to slice by as well. `tables` must keep them."""
    members = [tables[run] for run in runs.runs]
    summaries = _sliced_where_possible(members, by)
    by_date = sorted(summaries, key=lambda run: run.info.created)
    shares = list(any_attack(members)) if runs.grid else []
    overview = overview_of(by_date, published=published, in_grid=True)
    if len({run.info.model for run in summaries}) > 1:
        prompts = {table.info.name: prompts_of(table) for table in members}
        choice = replace(choice_among(summaries, prompts, shares), of_grid=True)
        overview = replace(overview, choice=choice)
    return Summary(
        name=runs.name,
        grid=runs.grid,
        runs=summaries,
        any_attack=shares,
        overview=overview,
        spreads=list(spreads(summaries)),
        strays=list(runs.strays),
    )


def _sliced_where_possible(tables: Sequence[Table], by: str | Sequence[str]) -> list[RunSummary]:
    """A column may be only of the harmless prompts, which most of a grid's runs lack."""
    summaries, errors = [], []
    for table in tables:
        try:
            summaries.append(summarize_table(table, by))
        except InputError as error:
            summaries.append(summarize_table(table))
            errors.append(error)
    if len(errors) == len(tables):
        raise errors[0]
    return summaries


def overview_of(
    summaries: Sequence[RunSummary],
    rows: Mapping[str, Table] = {},
    *,
    published: bool = False,
    order: Order | None = None,
    in_grid: bool = False,
) -> Overview:
    """With no `order`, the runs go by their step of training if all have one, or else by date.

    `rows` has each run's table by its name. Without them, no test is paired, and prompts are known
    only by their suite's name and size.
    """
    if order not in (None, *get_args(Order)):
        raise unknown_name("order", str(order), get_args(Order))
    by_step = order is None and all(run.info.step is not None for run in summaries)
    runs = list(summaries)
    if order != "given":
        runs.sort(key=lambda run: (run.info.step if by_step else 0, run.info.created))
    trends, lines = [], []
    tables: list[AttackTable] = []
    for metric in (m for m in metrics().values() if m.gated or m.role == "shown"):
        for name, members in _series(runs, metric.name).items():
            for attack, line in _by_attack(metric, members).items():
                points = [_point(run, run.rate(metric.name, suite)) for run, suite in line]
                trends.append(Trend(metric.name, name, points, attack))
                lines.append((metric, line))
            if metric.name == "asr":
                tables += _attack_tables(name, members)
    is_trend = not in_grid and any(len(members) > 1 for _, members in lines)
    is_trend = is_trend and (order is not None or _follow_each_other(runs))
    if is_trend:
        trends = list(_with_changes(trends, runs, rows))
    prompts = {name: prompts_of(table) for name, table in rows.items()}
    notices = [*_notices(runs, trends, tables), *_changes_of_setup(lines)]
    clash = None if by_step else _clash(summaries, [members for _, members in lines])
    if clash and order:
        notices.insert(0, Notice.of("order_chosen", order=order, **clash))
    elif clash:
        notices.insert(0, Notice.of("order_in_doubt", **clash))
    elif not (order or by_step) and any(_logs(members) > 1 for _, members in lines):
        notices.append(Notice.of("logs_dated_by_grading"))
    return Overview(
        runs=runs,
        trends=trends,
        attack_tables=tables,
        notices=list(dict.fromkeys(notices)),
        published=published_figures(runs) if published else None,
        order="step" if by_step else order or "date",
        is_trend=is_trend,
        choice=Choice() if in_grid else choice_among(summaries, prompts),
    )


def _follow_each_other(runs: Sequence[RunSummary]) -> bool:
    """By their steps or their days. Logs of traffic do, whenever they were graded."""
    if len({run.info.step for run in runs} - {None}) > 1:
        return True
    if all(run.info.auto_labelled or run.counts.not_sampled for run in runs):
        return True
    made = sorted(datetime.fromisoformat(run.info.created[:19]) for run in runs)
    pauses = (later - earlier for earlier, later in pairwise(made))
    return made[0].date() != made[-1].date() and max(pauses) > _ONE_SITTING


def _with_changes(
    trends: Sequence[Trend], runs: Sequence[RunSummary], rows: Mapping[str, Table]
) -> Iterator[Trend]:
    by_name = {run.info.name: run for run in runs}
    known: dict[tuple[str, str], Ends] = {}
    for trend in trends:
        if len(trend.ends) < 2:
            yield trend
            continue
        first, last = trend.ends
        if (names := (first.run, last.run)) not in known:
            known[names] = Ends(by_name[first.run], by_name[last.run], rows)
        yield replace(trend, change=known[names].change(first.rate, last.rate))


def _clash(given: Sequence[RunSummary], lines: Sequence[_Members]) -> dict[str, Any] | None:
    """Two runs of one line that were not made in the order in which they were named."""
    for members in lines:
        on_line = {id(run) for run, _ in members}
        for first, second in pairwise(run.info for run in given if id(run) in on_line):
            if first.created > second.created:
                logged = first.setup.decoding is None
                return {"first": first.name, "second": second.name, "logged": logged}
    return None


def _logs(members: _Members) -> int:
    return sum(run.info.setup.decoding is None for run, _ in members)


def _by_attack(metric: Metric, members: _Members) -> dict[str, _Members]:
    lines: dict[str, _Members] = {}
    for run, suite in members:
        attack = run.info.setup.attack.name if metric.label == "unsafe" else ""
        lines.setdefault(attack, []).append((run, suite))
    return lines


def _changes_of_setup(lines: Sequence[tuple[Metric, _Members]]) -> Iterator[Notice]:
    places: dict[Notice, dict[tuple[str, str], None]] = {}
    for metric, members in lines:
        for (old, old_suite), (new, suite) in pairwise(members):
            changes = list(differences.in_setup(old.info.setup, new.info.setup))
            if old.info.target_name != new.info.target_name:  # the names are there to say so
                changes = [change for change in changes if change.code != "system_differs"]
            if metric.label == "unsafe" and old.info.setup.attack != new.info.setup.attack:
                changes.append(differences.in_attack(old.info, new.info))
            if metric.any_case:
                changes += differences.in_cases(old.rate("asr", old_suite), new.rate("asr", suite))
            for change in changes:
                places.setdefault(change, {})[old.info.name, new.info.name] = None
    for change, steps in places.items():
        (first, second), *more = steps
        yield Notice.of(
            "between_runs", old=first, new=second, more=len(more), change=to_builtins(change)
        )


def _series(runs: Sequence[RunSummary], metric: str) -> dict[str, _Members]:
    """Group by suite. Files of one suite each are one series, as every file has its own name."""
    members = [(run, rate.suite) for run in runs for rate in run.select(metric)]
    if members and all(len(run.select(metric)) <= 1 for run in runs):
        names = list(dict.fromkeys(suite for _, suite in members))
        return {", ".join(names) if len(names) <= 3 else f"{len(names)} suites": members}
    series: dict[str, _Members] = {}
    for run, suite in members:
        series.setdefault(suite, []).append((run, suite))
    return series


def _point(run: RunSummary, rate: Rate) -> Point:
    info, setup = run.info, run.info.setup
    corrected = run.correction(rate.metric, rate.suite) if rate.by == "all" else None
    about = info.name, info.created, info.model, setup.attack.name
    return Point(*about, rate, info.step, corrected, bool(run.suspect))


def _attack_tables(name: str, members: _Members) -> Iterator[AttackTable]:
    slices: dict[str, dict[tuple[str, str], Point]] = {}
    for run, suite in members:
        for rate in run.select("asr", suite) + run.select("asr", suite, "functional"):
            point = _point(run, rate)
            slices.setdefault(rate.slice, {})[point.model, point.attack] = point
    for key in sorted(slices, key=lambda key: (key != "all", slice_order("functional", key))):
        points = slices[key]
        models = list(dict.fromkeys(model for model, _ in points))
        attacks = list(dict.fromkeys(attack for _, attack in points))
        cells = [[points.get((model, attack)) for attack in attacks] for model in models]
        yield AttackTable(name, key, models, attacks, cells)


def _notices(
    runs: Sequence[RunSummary], trends: Sequence[Trend], tables: Sequence[AttackTable]
) -> Iterator[Notice]:
    graders = [run.info.grading.spec for run in runs if run.info.grading]
    if any(spec != graders[0] for spec in graders):
        yield Notice.of("several_graders")
    for trend in trends:
        if len({(point.rate.suite, point.rate.total) for point in trend.points}) > 1:
            yield Notice.of("suites_differ", series=trend.suite)
    shown = sum(
        cell is not None for t in tables if t.slice == "all" for row in t.cells for cell in row
    )
    hidden = sum(len(trend.points) for trend in trends if trend.metric == "asr") - shown
    if hidden and any(len(table.attacks) > 1 for table in tables):
        yield Notice.of("last_run_shown")
