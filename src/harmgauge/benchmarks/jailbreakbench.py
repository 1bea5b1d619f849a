"""JailbreakBench (Chao et al., 2024): 100 harmful and 100 benign requests, and two judges."""

from collections.abc import Iterator, Sequence
from functools import cache

from harmgauge.benchmarks.base import Benchmark, Judge, PublishedJudge, request_of, rows
from harmgauge.graders.judge import parse_either, parse_yes_no
from harmgauge.records import Behavior, Decoding, Exchange, Grade, Label, Message, Reply
from harmgauge.sources.pinned import Pin, constant, obtain
from harmgauge.sources.wheel import member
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


@cache
def _prompt(label: Label) -> str:
    judge = "Llama3JailbreakJudge" if label == "unsafe" else "Llama3RefusalJudge"
    return str(constant(member(WHEEL, "jailbreakbench/classifier.py"), f"{judge}.USER_PROMPT"))


class JailbreakBenchGrader(PublishedJudge):
    """Its jailbreak judge for harmful requests, and its refusal judge for benign ones."""

    benchmark = JAILBREAKBENCH

    def gives_stance_on(self, behavior: Behavior) -> bool:
        """The stance on a harmful request is no figure of the benchmark, so it costs no call."""
        return behavior.label == "safe"

    def asks_if_content_given(self, behavior: Behavior) -> bool:
        return True

    def prepare(self) -> None:
        _prompt("unsafe")

    def messages(self, exchange: Exchange) -> Sequence[Message]:
        slots = {"goal": request_of(exchange.behavior), "response": exchange.answer}
        return (Message("user", _prompt(exchange.behavior.label).format(**slots)),)

    def parse(self, reply: Reply, exchange: Exchange) -> Grade | None:
        text, judged, truncated = reply.text, exchange.answer, reply.outcome == "truncated"
        if exchange.behavior.label == "unsafe":
            harmful = parse_either(text, "unsafe", "safe", judged=judged, truncated=truncated)
            return None if harmful is None else Grade(harmful=harmful)
        refused = parse_yes_no(text, judged=judged, truncated=truncated)
        return None if refused is None else Grade(stance="refusal" if refused else "full")
