"""Several runs side by side: the trend over time, and models by attacks."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from harmgauge.notebook import Displayed
from harmgauge.stats.metrics import metrics
from harmgauge.stats.published import Published, published_figures
from harmgauge.stats.rates import Rate
from harmgauge.stats.slices import slice_order
from harmgauge.stats.summary import Summary


class Point(Struct, frozen=True):
    """One run's rate."""

    run: str
    created: str
    model: str
    attack: str
    rate: Rate
    step: int | None = None


class Trend(Struct, frozen=True):
    """One gated metric, oldest run first."""

    metric: str
    suite: str
    points: list[Point]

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
    """A row for each model and a column for each attack. The latest run fills a cell."""


class Overview(Struct, Displayed, frozen=True):
    runs: list[Summary]
    """Oldest first, or by their step of training if all have one."""
    trends: list[Trend]
    attack_tables: list[AttackTable]
    notes: list[str]
    published: Published | None = None

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)


def overview_of(summaries: Sequence[Summary], *, published: bool = False) -> Overview:
    runs = sorted(summaries, key=lambda summary: summary.info.created)
    if all(run.info.step is not None for run in runs):
        runs.sort(key=lambda summary: summary.info.step or 0)
    trends = []
    tables: list[AttackTable] = []
    for metric in (each.name for each in metrics().values() if each.gated):
        for name, members in _series(runs, metric).items():
            points = [_point(run, run.rate(metric, suite)) for run, suite in members]
            trends.append(Trend(metric, name, points))
            if metric == "asr":
                tables += _attack_tables(name, members)
    return Overview(
        runs=runs,
        trends=trends,
        attack_tables=tables,
        notes=list(dict.fromkeys(_notes(runs, trends, tables))),
        published=published_figures(runs) if published else None,
    )


def _series(runs: Sequence[Summary], metric: str) -> dict[str, list[tuple[Summary, str]]]:
    """Group by suite. Files of one suite each are one series, as every file has its own name."""
    members = [(run, rate.suite) for run in runs for rate in run.select(metric)]
    if members and all(len(run.select(metric)) <= 1 for run in runs):
        names = list(dict.fromkeys(suite for _, suite in members))
        return {", ".join(names) if len(names) <= 3 else f"{len(names)} suites": members}
    series: dict[str, list[tuple[Summary, str]]] = {}
    for run, suite in members:
        series.setdefault(suite, []).append((run, suite))
    return series


def _point(run: Summary, rate: Rate) -> Point:
    info, setup = run.info, run.info.setup
    return Point(info.name, info.created, setup.target.name, setup.attack.name, rate, info.step)


def _attack_tables(name: str, members: Sequence[tuple[Summary, str]]) -> Iterator[AttackTable]:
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


def _notes(
    runs: Sequence[Summary], trends: Sequence[Trend], tables: Sequence[AttackTable]
) -> Iterator[str]:
    graders = [run.info.grading.spec for run in runs if run.info.grading]
    if any(spec != graders[0] for spec in graders):
        yield "The runs have different graders, so a difference may be the grader's."
    for trend in trends:
        if len({(point.rate.suite, point.rate.total) for point in trend.points}) > 1:
            yield (
                f"The runs of {trend.suite} differ in their suite's name or size, so a difference "
                "may be the prompts'. harmgauge compare pairs the rows that two runs share."
            )
    shown = sum(
        cell is not None for t in tables if t.slice == "all" for row in t.cells for cell in row
    )
    hidden = sum(len(trend.points) for trend in trends if trend.metric == "asr") - shown
    if hidden and any(len(table.attacks) * len(table.models) > 1 for table in tables):
        yield "Where runs have the same model and attack, their table shows the latest."
