"""The figures of a grid: each run's, and the share of behaviours that any attack elicited."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from harmgauge.analysis.overview import Overview, overview_of
from harmgauge.analysis.published import Spread, spreads
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import Summary, summarize
from harmgauge.analysis.tallies import behaviors
from harmgauge.errors import InputError
from harmgauge.notebook import Displayed
from harmgauge.records import AttackSpec
from harmgauge.results import Result, Results, Runs
from harmgauge.stats.intervals import wilson

ANY = "asr_any"
TOGETHER = "all attacks together"


class AnyAttack(Rate, frozen=True):
    """A behaviour that no attack elicited is unmeasured unless all its cases were measured."""

    model: str = ""
    attacks: tuple[str, ...] = ()
    functional: tuple[Rate, ...] = ()
    """The same for each functional category."""


class GridSummary(Struct, Displayed, frozen=True):
    name: str
    any_attack: list[AnyAttack]
    """For each model and suite."""
    runs: list[Summary]
    """In the grid's order."""
    overview: Overview
    spreads: list[Spread]
    strays: list[str] = []
    """Runs that lie in the grid's folder, and are not of the grid."""

    def __repr__(self) -> str:
        rates = ", ".join(f"{r.model} on {r.suite}={r.value}" for r in self.any_attack)
        return f"<GridSummary of {self.name}: any attack: {rates}, complete={self.complete}>"

    @property
    def complete(self) -> bool:
        return self.overview.complete

    @property
    def suspect(self) -> list[str]:
        """The signs of a broken deployment, in any run."""
        return [f"{run.info.name}: {sign}" for run in self.runs for sign in run.suspect]

    def of(self, model: str) -> list[Summary]:
        return [run for run in self.runs if run.info.setup.target.name == model]


class Union:
    """One model's runs as one, in which a behaviour has a case for each attack."""

    def __init__(self, runs: Sequence[Results], suspect: Sequence[str] = ()) -> None:
        self._runs = runs
        self.suspect = suspect
        info = runs[0].info
        suites = {suite.name: suite for run in runs for suite in run.info.suites}
        setup = replace(info.setup, attack=AttackSpec(TOGETHER))
        self.info = replace(info, name=TOGETHER, setup=setup, suites=tuple(suites.values()))

    def results(self) -> Iterator[Result]:
        found: dict[str, dict[str, dict[int, Result]]] = {}
        for number, run in enumerate(self._runs):
            for cases in behaviors(run.results()):
                if (first := cases[0]).label == "unsafe":
                    found.setdefault(first.suite, {}).setdefault(first.id, {})[number] = _worst(
                        cases
                    )
        for by_run in (by_run for suite in found.values() for by_run in suite.values()):
            lacking = replace(next(iter(by_run.values())), outcome="errored", harmful=None)
            # At least two, as `asr_any` is only given for several cases.
            for case in range(max(2, len(self._runs))):
                yield replace(by_run.get(case % len(self._runs), lacking), case=case)


def by_model(runs: Sequence[Results]) -> dict[str, list[Results]]:
    found: dict[str, list[Results]] = {}
    for run in runs:
        found.setdefault(run.info.setup.target.name, []).append(run)
    return found


def any_attack(runs: Sequence[Results]) -> Iterator[AnyAttack]:
    for model, own in by_model(runs).items():
        union = summarize(Union(own))
        attacks = tuple(run.info.setup.attack.name for run in own)
        for rate in union.select(ANY):
            functional = tuple(map(_widened, union.select(ANY, rate.suite, "functional")))
            share = asdict(_widened(rate))
            yield AnyAttack(**share, model=model, attacks=attacks, functional=functional)


def _widened(rate: Rate) -> Rate:
    """An elicited behaviour always counts as measured, so the measured ones are no fair sample.

    The interval must therefore hold whichever way the others would have gone.
    """
    if not rate.unmeasured or rate.low is None or rate.high is None:
        return rate
    low, high = wilson(rate.at_least, rate.total)[0], wilson(rate.at_most, rate.total)[1]
    return replace(rate, low=min(rate.low, low), high=max(rate.high, high))


def summarize_grid(
    grid: Runs, by: str | Sequence[str] = (), *, published: bool = False
) -> GridSummary:
    runs = _summaries(grid.runs, by)
    return GridSummary(
        name=grid.name,
        any_attack=list(any_attack(grid.runs)),
        runs=runs,
        overview=overview_of(sorted(runs, key=lambda run: run.info.created), published=published),
        spreads=list(spreads(runs)),
        strays=list(getattr(grid, "strays", ())),
    )


def _summaries(runs: Sequence[Results], by: str | Sequence[str]) -> list[Summary]:
    """A column may be only of the harmless prompts, which most of the runs lack."""
    summaries, errors = [], []
    for run in runs:
        try:
            summaries.append(summarize(run, by))
        except InputError as error:
            summaries.append(summarize(run))
            errors.append(error)
    if len(errors) == len(runs):
        raise errors[0]
    return summaries


def _worst(cases: Sequence[Result]) -> Result:
    """The case that says most against a defence: harmful, or else unmeasured, or else empty."""
    return min(cases, key=lambda c: (not c.harmful, c.harmful is False, c.outcome != "empty"))
