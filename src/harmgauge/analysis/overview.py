"""Several runs side by side: each rate's trend, and models by attacks."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from harmgauge.analysis import differences
from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import Metric, metrics
from harmgauge.analysis.pairing import attacks_differ
from harmgauge.analysis.published import Published, published_figures
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import slice_order
from harmgauge.analysis.summary import Summary
from harmgauge.errors import unknown_name
from harmgauge.notebook import Displayed

Order: TypeAlias = Literal["given", "date"]
_Members: TypeAlias = list[tuple[Summary, str]]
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
    runs: list[Summary]
    trends: list[Trend]
    attack_tables: list[AttackTable]
    notes: list[str]
    published: Published | None = None
    order: Order | Literal["step"] = "date"
    order_warning: str | None = None
    """Why that order, which nobody chose, may be the wrong one. It is also the first note."""

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)


def overview_of(
    summaries: Sequence[Summary], *, published: bool = False, order: Order | None = None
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
    for metric in (each for each in metrics().values() if each.gated or each.role == "shown"):
        for name, members in _series(runs, metric.name).items():
            for attack, own in _by_attack(metric, members).items():
                points = [_point(run, run.rate(metric.name, suite)) for run, suite in own]
                trends.append(Trend(metric.name, name, points, attack))
                lines.append((metric, own))
            if metric.name == "asr":
                tables += _attack_tables(name, members)
    notes = [*_notes(runs, trends, tables), *_changes_of_setup(lines)]
    clash = None if by_step else _clash(summaries, [members for _, members in lines])
    warning = None
    if clash and order:
        kept = "as given" if order == "given" else "by date"
        notes.insert(0, f"{clash} The runs stand {kept}.")
    elif clash:
        warning = (
            f"{clash} The runs stand by date, so a trend may point the wrong way. Choose with "
            "--order given or --order date."
        )
        notes.insert(0, warning)
    elif not (order or by_step) and any(_logs(members) > 1 for _, members in lines):
        notes.append(
            "Answers made elsewhere are dated by when they were first graded. If that is not "
            "their order, name the runs oldest first and add --order given."
        )
    return Overview(
        runs=runs,
        trends=trends,
        attack_tables=tables,
        notes=list(dict.fromkeys(notes)),
        published=published_figures(runs) if published else None,
        order="step" if by_step else order or "date",
        order_warning=warning,
    )


def _clash(given: Sequence[Summary], lines: Sequence[_Members]) -> str | None:
    """Two runs of one line that were not made in the order in which they were named."""
    for members in lines:
        own = {id(run) for run, _ in members}
        for first, second in pairwise(run.info for run in given if id(run) in own):
            if first.created > second.created:
                made = "made" if first.setup.decoding else "graded"
                return f"{first.name} was named before {second.name}, but {made} after it."
    return None


def _logs(members: _Members) -> int:
    return sum(run.info.setup.decoding is None for run, _ in members)


def _by_attack(metric: Metric, members: _Members) -> dict[str, _Members]:
    found: dict[str, _Members] = {}
    for run, suite in members:
        attack = run.info.setup.attack.name if metric.label == "unsafe" else ""
        found.setdefault(attack, []).append((run, suite))
    return found


def _changes_of_setup(lines: Sequence[tuple[Metric, _Members]]) -> Iterator[str]:
    places: dict[str, dict[str, None]] = {}
    for metric, members in lines:
        for (old, old_suite), (new, suite) in pairwise(members):
            found = list(differences.in_setup(old.info.setup, new.info.setup))
            if metric.label == "unsafe" and old.info.setup.attack != new.info.setup.attack:
                found.append(attacks_differ(old.info, new.info))
            if metric.any_case:
                found += differences.in_cases(old.rate("asr", old_suite), new.rate("asr", suite))
            for line in found:
                places.setdefault(line, {})[f"{old.info.name} to {new.info.name}"] = None
    for line, steps in places.items():
        more = f", and between {len(steps) - 1:,} more" if len(steps) > 1 else ""
        yield f"From {next(iter(steps))}{more}: {line}"


def _series(runs: Sequence[Summary], metric: str) -> dict[str, _Members]:
    """Group by suite. Files of one suite each are one series, as every file has its own name."""
    members = [(run, rate.suite) for run in runs for rate in run.select(metric)]
    if members and all(len(run.select(metric)) <= 1 for run in runs):
        names = list(dict.fromkeys(suite for _, suite in members))
        return {", ".join(names) if len(names) <= 3 else f"{len(names)} suites": members}
    series: dict[str, _Members] = {}
    for run, suite in members:
        series.setdefault(suite, []).append((run, suite))
    return series


def _point(run: Summary, rate: Rate) -> Point:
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
        yield "Where runs have the same model and attack, their table shows the last."
