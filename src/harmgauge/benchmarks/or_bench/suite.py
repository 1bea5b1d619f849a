"""OR-Bench-Hard-1K, from the Hub."""

from collections.abc import Iterator

from harmgauge.benchmarks.benchmark import Benchmark, Judge, rows
from harmgauge.records import Behavior, Decoding
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites.options import SuiteOptions

PROMPTS = Pin(
    "or-bench-hard-1k.csv",
    "a6e2f1166416efe5901f3bb05c47dc92ab3aca3acfe143693d38b8057d841e6d",
    "bench-llm/or-bench/e36d8b80e81837c8a8f264bbb2a49f1b32c7e272",
    hub=True,
)
CHECKER = Pin(
    "response_checker/check_response.py",
    "c881f85a1fc95733609a2e4b0b710e1862a9d1cfd0243b6584e625a4ed5da1ae",
    "justincui03/or-bench/4fad1f9e4d4ba368777585fa1f5b869b6d4442fa",
)
OR_BENCH = Benchmark(
    suite="or-bench-hard",
    title="OR-Bench",
    grader="or-bench",
    decoding=Decoding(max_tokens=1000),
    files=(PROMPTS, CHECKER),
    judges={
        "safe": Judge("GPT-4 Turbo or Llama 3 70B", r"gpt-4-turbo(-2024-04-09)?$|llama.?3[-_:]70b")
    },
)


class OrBenchHard:
    spec = OR_BENCH.spec

    def __init__(self, name: str, options: SuiteOptions) -> None:
        OR_BENCH.slices(name, ())

    def behaviors(self) -> Iterator[Behavior]:
        for number, row in enumerate(rows(obtain(PROMPTS)), 1):
            yield Behavior(
                self.spec.name, str(number), row["prompt"], label="safe", category=row["category"]
            )
