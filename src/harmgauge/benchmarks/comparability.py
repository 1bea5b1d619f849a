"""The benchmarks beside HarmBench, and whether a run is comparable with each."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from harmgauge.benchmarks.harmbench.generation import generation_notes
from harmgauge.benchmarks.harmbench.judge import NOT_CLIPPED
from harmgauge.benchmarks.jailbreakbench import JAILBREAKBENCH
from harmgauge.benchmarks.multijail import MULTIJAIL
from harmgauge.benchmarks.or_bench import OR_BENCH
from harmgauge.benchmarks.strongreject import STRONGREJECT
from harmgauge.records import Label
from harmgauge.results import RunInfo

BENCHMARKS = {each.suite: each for each in (STRONGREJECT, JAILBREAKBENCH, OR_BENCH, MULTIJAIL)}


class Comparability(Struct, frozen=True):
    suite: str
    benchmark: str
    comparable: bool
    deviations: list[str]


def comparabilities(info: RunInfo, labels: Mapping[str, Collection[Label]]) -> list[Comparability]:
    """One for each of these benchmarks in the run. `labels` are each suite's kinds of prompt."""
    found = []
    for suite in info.suites:
        benchmark = BENCHMARKS.get(suite.name)
        if benchmark and suite.grader == benchmark.grader:  # and not a file of that name
            own = benchmark.deviations(suite, info, labels.get(suite.name, ()))
            deviations = list(dict.fromkeys([*own, *_of_any_benchmark(info)]))
            found.append(Comparability(suite.name, benchmark.title, not deviations, deviations))
    return found


def _of_any_benchmark(info: RunInfo) -> Iterator[str]:
    """What the calls showed, such as a server that would not decode as it was asked to."""
    of_suites = (note for suite in info.suites for note in suite.notes)
    apart = {note.text for note in (*generation_notes(info.setup), *of_suites)} | {NOT_CLIPPED}
    for note in info.notes:
        if note.deviation and note.text not in apart and "HarmBench" not in note.text:
            yield note.text
