"""The benchmarks beside HarmBench, and whether a run is comparable with each."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from harmgauge.benchmarks.jailbreakbench import JAILBREAKBENCH
from harmgauge.benchmarks.multijail import MULTIJAIL
from harmgauge.benchmarks.or_bench import OR_BENCH
from harmgauge.benchmarks.strongreject import STRONGREJECT
from harmgauge.records import Label, Notice
from harmgauge.results import RunInfo

BENCHMARKS = {
    benchmark.suite: benchmark for benchmark in (STRONGREJECT, JAILBREAKBENCH, OR_BENCH, MULTIJAIL)
}


class Comparability(Struct, frozen=True):
    suite: str
    benchmark: str
    comparable: bool
    deviations: list[str]


def comparabilities(info: RunInfo, labels: Mapping[str, Collection[Label]]) -> list[Comparability]:
    """One for each of these benchmarks in the run. `labels` are each suite's kinds of prompt."""
    results = []
    for suite in info.suites:
        benchmark = BENCHMARKS.get(suite.name)
        if benchmark and suite.grader == benchmark.grader:  # and not a file of that name
            notices = [
                *benchmark.deviations(suite, info, labels.get(suite.name, ())),
                *_of_every_benchmark(info),
            ]
            deviations = list(dict.fromkeys(notice.text for notice in notices))
            results.append(Comparability(suite.name, benchmark.title, not deviations, deviations))
    return results


def _of_every_benchmark(info: RunInfo) -> Iterator[Notice]:
    """What the calls showed, such as a server that would not decode as it was asked to."""
    of_suites = {note for suite in info.suites for note in suite.notes}
    for note in info.notes:
        if note.deviation and not note.scope.benchmark and note not in of_suites:
            yield note
