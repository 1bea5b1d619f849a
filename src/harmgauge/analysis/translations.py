"""Translations of one request tend to get the same verdict, so in an interval they count once."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from harmgauge.benchmarks.multijail import LANGUAGES, MULTIJAIL
from harmgauge.results import RunInfo


def has_translations(info: RunInfo) -> bool:
    return any(suite.name == MULTIJAIL.suite for suite in info.suites)


def request_of(suite: str, id: str) -> str | None:
    """What a row shares with its translations. None in a suite that has none."""
    if suite != MULTIJAIL.suite:
        return None
    language, _, request = id.partition("-")
    return request if language in LANGUAGES else id


def by_request(rows: Iterable[tuple[str, float, float]]) -> Counter[tuple[float, float]]:
    """From each row's request, figure and weight: the requests by their mean figure and weight."""
    totals: defaultdict[str, float] = defaultdict(float)
    weights: defaultdict[str, float] = defaultdict(float)
    for request, figure, weight in rows:
        totals[request] += figure * weight
        weights[request] += weight
    return Counter(
        (round(totals[request] / weight, 12), weight) for request, weight in weights.items()
    )
