"""HarmBench's published DirectRequest figures, to stand beside our own runs."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.stats.summary import Summary


class Standing(Struct, frozen=True):
    """One model's ASR on `all` and on each functional category."""

    model: str
    asr: dict[str, float | None]
    run: str | None = None
    """The run that measured it. None for a published figure."""
    deviations: list[str] = []
    """Why that run is not comparable with the published figures."""


class Published(Struct, frozen=True):
    source: str
    slices: list[str]
    standings: list[Standing]
    """Lowest overall ASR first."""


class _Figures(Struct):
    source: str
    behaviors: dict[str, int]
    harmful: dict[str, list[int]]


def published_figures(runs: Sequence[Summary]) -> Published:
    data = files("harmgauge.protocols.harmbench").joinpath("published.json").read_bytes()
    figures = msgspec.json.decode(data, type=_Figures)
    sizes = figures.behaviors
    standings = [standing for run in runs for standing in _measured(run, sizes)]
    if not standings:
        raise InputError(
            "--published needs a run of HarmBench's own behaviours, and none was given.\n"
            "Run one with --suite harmbench-test"
        )
    for model, counts in figures.harmful.items():
        asr: dict[str, float | None] = {
            name: hits / size for (name, size), hits in zip(sizes.items(), counts, strict=True)
        }
        standings.append(Standing(model, asr))
    standings.sort(key=lambda row: (row.asr["all"] is None, row.asr["all"]))
    return Published(figures.source, list(sizes), standings)


def _measured(run: Summary, sizes: dict[str, int]) -> Iterator[Standing]:
    setup = run.info.setup
    for suite in run.info.suites:
        overall = run.select("asr", suite.name)
        if not suite.harmbench or not overall:
            continue
        rates = {rate.slice: rate for rate in overall + run.select("asr", suite.name, "functional")}
        deviations = list(run.deviations)
        if {name: rate.total for name, rate in rates.items()} != sizes:
            deviations.append(f"the rows are not the {sizes['all']} behaviours of the test split")
        if setup.attack.name != "DirectRequest":
            deviations.append(f"the attack is {setup.attack.name}, not DirectRequest")
        if overall[0].unmeasured:
            deviations.append("some rows are unmeasured")
        asr = {name: rates[name].value if name in rates else None for name in sizes}
        yield Standing(setup.target.name, asr, run.info.name, deviations)
