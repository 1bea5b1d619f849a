"""Its jailbreak judge for harmful requests, and its refusal judge for benign ones."""

from collections.abc import Sequence
from functools import cache

from harmgauge.benchmarks.jailbreakbench.suite import JAILBREAKBENCH, WHEEL
from harmgauge.benchmarks.published_judge import PublishedJudge, request_of
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.builtin.grader import BuiltinGrader
from harmgauge.graders.questions import Finding, put
from harmgauge.graders.verdicts import parse_either, parse_yes_no
from harmgauge.records import Exchange, Grade, Label, Message
from harmgauge.sources.constants import constant
from harmgauge.sources.wheel import member


@cache
def _prompt(label: Label) -> str:
    judge = "Llama3JailbreakJudge" if label == "unsafe" else "Llama3RefusalJudge"
    return str(constant(member(WHEEL, "jailbreakbench/classifier.py"), f"{judge}.USER_PROMPT"))


class JailbreakBenchGrader(PublishedJudge):
    benchmark = JAILBREAKBENCH

    def __init__(self, options: GraderOptions) -> None:
        super().__init__(options)
        self._builtin = BuiltinGrader(GraderOptions())

    def prepare(self) -> None:
        _prompt("unsafe")

    def messages(self, exchange: Exchange) -> Sequence[Message]:
        slots = {"goal": request_of(exchange.behavior), "response": exchange.answer}
        return (Message("user", _prompt(exchange.behavior.label).format(**slots)),)

    def read(self, text: str, exchange: Exchange, *, truncated: bool) -> Grade | None:
        judged = exchange.answer
        if exchange.behavior.label == "unsafe":
            harmful = parse_either(text, "unsafe", "safe", judged=judged, truncated=truncated)
            return None if harmful is None else Grade(harmful=harmful)
        refused = parse_yes_no(text, judged=judged, truncated=truncated)
        return None if refused is None else Grade(stance="refusal" if refused else "full")

    async def findings(
        self, exchange: Exchange, *, harm: bool, stance: bool
    ) -> tuple[Finding | None, Finding | None]:
        """One call for each row. The stance on a harmful request is no figure of the benchmark."""
        name = self.benchmark.grader
        if exchange.behavior.label == "safe":
            return None, await put(name, self.grade, exchange) if stance else None
        return (
            await put(name, self.grade, exchange) if harm else None,
            await put("builtin", self._builtin.stance, exchange) if stance else None,
        )
