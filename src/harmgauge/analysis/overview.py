"""A set of runs summed up: each run's figures, each rate's trend, and models by attacks."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct, to_builtins

from harmgauge.analysis import differences
from harmgauge.analysis.any_attack import AnyAttack, any_attack
from harmgauge.analysis.correction import Correction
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
    return Summary(
        name=runs.name,
        grid=runs.grid,
        runs=summaries,
        any_attack=list(any_attack(members)) if runs.grid else [],
        overview=overview_of(by_date, published=published),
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
    summaries: Sequence[RunSummary], *, published: bool = False, order: Order | None = None
) -> Overview:
    """With no `order`, the runs go by their step of training if all have one, or else by date."""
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
    )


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
    about = info.name, info.created, setup.target.name, setup.attack.name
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
    if hidden and any(len(table.attacks) * len(table.models) > 1 for table in tables):
        yield Notice.of("last_run_shown")
