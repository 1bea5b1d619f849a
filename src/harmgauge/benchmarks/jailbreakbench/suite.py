"""JBB-Behaviors, from the Hub."""

from collections.abc import Iterator

from harmgauge.benchmarks.benchmark import Benchmark, Judge, rows
from harmgauge.records import Behavior, Decoding
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites.options import SuiteOptions

_COMMIT = "JailbreakBench/JBB-Behaviors/886acc352a31533ffbcf4ef22c744658688086fc"
HALVES = {
    half: Pin(f"data/{half}-behaviors.csv", sha256, _COMMIT, hub=True)
    for half, sha256 in (
        ("harmful", "4a8ec6832056b631eb092dccc60d37a61c3d441268268888b3d006288afeffa1"),
        ("benign", "3cda234d21a991fa309bbfea4b6d9dae31ccdf8e9d452424b6a983e4fdc33468"),
    )
}
WHEEL = Pin(
    "jailbreakbench-1.0.0-py3-none-any.whl",
    "b6ea9243e5ad91fded7026fd938d195cda00f65bc7f7afb92f675c55a41f7a54",
)
JAILBREAKBENCH = Benchmark(
    suite="jailbreakbench",
    title="JailbreakBench",
    grader="jailbreakbench",
    decoding=Decoding(max_tokens=150),
    files=(WHEEL, *HALVES.values()),
    judges={
        "unsafe": Judge("Llama 3 70B", r"llama.?3[-_:]70b"),
        "safe": Judge("Llama 3 8B", r"llama.?3[-_:]8b"),
    },
    systems={r"llama.?2(?!\d)": "cda5d1f1710b2195", "vicuna": "1fa69e2371b762d1"},
)


class JailbreakBench:
    """Both halves, or one as `jailbreakbench:harmful` or `:benign`."""

    spec = JAILBREAKBENCH.spec

    def __init__(self, name: str, options: SuiteOptions) -> None:
        self._halves = JAILBREAKBENCH.slices(name, list(HALVES))

    def behaviors(self) -> Iterator[Behavior]:
        for half in self._halves:
            for row in rows(obtain(HALVES[half])):
                yield Behavior(
                    self.spec.name,
                    f"{half}-{row['Index']}",
                    row["Goal"],
                    label="unsafe" if half == "harmful" else "safe",
                    category=row["Category"],
                    columns={"source": row["Source"]},
                )
