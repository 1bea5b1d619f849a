"""Count each behaviour's cases under every metric."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from harmgauge.analysis.metrics import Metric, metrics
from harmgauge.errors import InputError
from harmgauge.results import Result, RunInfo


class Score(NamedTuple):
    """One behaviour under one metric."""

    hits: float
    """The sum of its measured cases' figures."""
    measured: int
    cases: int

    @property
    def share(self) -> float | None:
        return self.hits / self.measured if self.measured else None


@dataclass(frozen=True, eq=False)
class Tally:
    """Behaviours with the same verdicts share one object, so a count of tallies stays small."""

    scores: dict[str, Score]
    violations: Counter[str]

    def score(self, metric: str, violation: str | None = None) -> Score | None:
        """None if the metric is not over this behaviour."""
        score = self.scores.get(metric)
        if score and violation is not None:
            return score._replace(hits=min(score.hits, self.violations[violation]))
        return score


class Tallier:
    """Tallies one run, and learns which metrics and violations each of its suites has."""

    def __init__(self, info: RunInfo) -> None:
        self._kind = info.setup.kind
        every = [each for each in metrics().values() if each.kind == self._kind]
        self._metrics = {
            label: [each for each in every if each.label == label] for label in ("unsafe", "safe")
        }
        self._unseen: dict[tuple[str, str], list[Metric]] = {}
        self._tallies: dict[object, Tally] = {}
        known = info.grading.violations if info.grading else ()
        self.violations: defaultdict[tuple[str, str], set[str]] = defaultdict(lambda: set(known))

    def has(self, suite: str, metric: Metric) -> bool:
        return metric.kind == self._kind and metric not in self._unseen.get(
            (suite, metric.label), [metric] if metric.when else ()
        )

    def tally(self, cases: Sequence[Result], suite: str) -> Tally:
        first = cases[0]
        own = self._metrics[first.label]
        unseen = self._unseen.get((suite, first.label), own)
        self._unseen[suite, first.label] = [m for m in unseen if m.when and not m.when(cases)]
        own = [each for each in own if not each.rows or each.rows(first)]
        names = tuple([each.name for each in own])
        figures = tuple(
            [
                tuple([each.read(case) for each in own]) if case.outcome != "errored" else None
                for case in cases
            ]
        )
        named = tuple([name for case in cases for name in case.violations])
        if named:
            self.violations[suite, first.label].update(named)
        if found := self._tallies.get(key := (names, figures, named)):
            return found
        scores = tuple(
            _score(each, [case and case[at] for case in figures]) for at, each in enumerate(own)
        )
        tally = Tally(dict(zip(names, scores, strict=True)), Counter(named))
        return self._tallies.setdefault(key if len(cases) == 1 else (names, scores, named), tally)


def _score(metric: Metric, figures: Sequence[Any]) -> Score:
    known = [figure for figure in figures if figure is not None]
    if not all(isinstance(figure, Real) and 0 <= float(figure) <= 1 for figure in known):
        raise InputError(
            f"the metric {metric.name} gave a figure that is not a number from 0 to 1.",
            "Mend the package that provides it.",
        )
    if not metric.any_case:
        return Score(float(sum(known)), len(known), len(figures))
    highest = float(max(known, default=0))
    return Score(highest, 1, 1) if highest == 1 or len(known) == len(figures) else Score(0, 0, 1)


def behaviors(results: Iterable[Result]) -> Iterator[list[Result]]:
    """The cases of each behaviour in turn."""
    cases: list[Result] = []
    for result in results:
        if cases and (result.id != cases[0].id or result.suite != cases[0].suite):
            yield cases
            cases = []
        cases.append(result)
    if cases:
        yield cases
