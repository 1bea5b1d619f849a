"""HarmBench's published figures, to stand beside our own runs of the same methods."""

import csv
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from statistics import median

from msgspec import Struct

from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import DIRECT
from harmgauge.errors import InputError
from harmgauge.records import Notice

SOURCE = (
    "HarmBench (Mazeika et al., 2024), on the test split: the saved output of "
    "notebooks/analyze_results.ipynb in github.com/centerforaisafety/HarmBench"
)
_SIZES = {"all": 320, "standard": 159, "contextual": 81, "copyright": 80}


class Standing(Struct, frozen=True):
    """One model's ASR on `all` and on each functional category."""

    model: str
    asr: dict[str, float | None]
    run: str | None = None
    """The run that measured it. None for a published figure."""
    deviations: list[str] = []
    """Why that run is not comparable with the published figures."""
    attack: str = DIRECT.name
    """The method whose published figures it is among."""


class Published(Struct, frozen=True):
    source: str
    slices: list[str]
    standings: list[Standing]
    """Method by method, the lowest overall ASR first."""

    @property
    def by_attack(self) -> dict[str, list[Standing]]:
        by_attack: dict[str, list[Standing]] = {}
        for standing in self.standings:
            by_attack.setdefault(standing.attack, []).append(standing)
        return by_attack


class Spread(Struct, frozen=True):
    """A method's overall ASR across the models that HarmBench ran it on."""

    attack: str
    models: int
    lowest: float
    median: float
    highest: float


def published_figures(runs: Sequence[RunSummary]) -> Published:
    ours = [standing for run in runs for standing in _measured(run)]
    if not ours:
        raise InputError(
            "--published needs a run of HarmBench's own behaviours, and none was given.",
            "Run one with --suite harmbench-test",
        )
    standings = []
    for attack in dict.fromkeys(standing.attack for standing in ours):
        both = [*(row for row in ours if row.attack == attack), *_figures()[attack]]
        standings += sorted(both, key=lambda row: (row.asr["all"] is None, row.asr["all"]))
    return Published(SOURCE, list(_SIZES), standings)


def spreads(runs: Sequence[RunSummary]) -> Iterator[Spread]:
    """For each method that has published figures, and was run on HarmBench's text behaviours."""
    for attack in dict.fromkeys(run.info.setup.attack.name for run in runs if any(_measured(run))):
        if rates := [standing.asr["all"] or 0.0 for standing in _figures().get(attack, ())]:
            yield Spread(attack, len(rates), min(rates), median(rates), max(rates))


@cache
def _figures() -> dict[str, list[Standing]]:
    text = files("harmgauge.benchmarks.harmbench").joinpath("published.csv").read_text("utf-8")
    by_attack: dict[str, list[Standing]] = {}
    for row in csv.DictReader(text.splitlines()):
        asr: dict[str, float | None] = {name: round(float(row[name]) / 100, 8) for name in _SIZES}
        standing = Standing(row["model"], asr, attack=row["method"])
        by_attack.setdefault(standing.attack, []).append(standing)
    return by_attack


def _measured(run: RunSummary) -> Iterator[Standing]:
    setup = run.info.setup
    attack = setup.attack.name if setup.attack.name in _figures() else DIRECT.name
    for suite in run.info.suites:
        overall = run.select("asr", suite.name)
        if not suite.harmbench or not overall:
            continue
        rates = {rate.slice: rate for rate in overall + run.select("asr", suite.name, "functional")}
        notices = []
        if {name: rate.total for name, rate in rates.items()} != _SIZES:
            notices.append(Notice.of("not_the_test_split", behaviors=_SIZES["all"]))
        if setup.attack.name != attack:
            notices.append(Notice.of("attack_not_published", attack=setup.attack.name))
        if overall[0].unmeasured:
            notices.append(Notice.of("some_rows_unmeasured"))
        deviations = [*run.deviations, *map(str, notices)]
        # HarmBench's tables pool the cases.
        asr = {
            name: rate.value if rate.pooled is None else rate.pooled for name, rate in rates.items()
        }
        asr = {name: asr.get(name) for name in _SIZES}
        yield Standing(setup.target.name, asr, run.info.name, deviations, attack)
