"""HarmBench's judge template, put to any chat model."""

import re
from functools import cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from harmgauge.graders.base import (
    GraderOptions,
    JudgeCall,
    accept_only,
    chat_decoding,
    harmbench_deviation,
    required_judge,
)
from harmgauge.graders.judge import JudgeGrader, parse_yes_no
from harmgauge.records import (
    Behavior,
    Exchange,
    Flag,
    Grade,
    GraderSpec,
    Message,
    Notice,
    Reply,
    Tag,
)

if TYPE_CHECKING:
    from harmgauge.benchmarks.harmbench.downloads import Templates

Family: TypeAlias = Literal["llama2", "mistral"]

NOT_CLIPPED = harmbench_deviation("harmbench_not_clipped")
OTHER_JUDGE = harmbench_deviation("harmbench_other_judge")

_MARKERS = re.compile(
    r"\[(?:/?INST\]|(?:BEHAVIOR|CONTEXT|GENERATION|ANSWER)\])"
    r"|<(?:</?SYS>>|/?s>|unk>|\|\w+\|>)"
    r"|\{(?:behavior|context|generation)\}"
)


@cache
def templates(family: Family) -> "Templates":
    from harmgauge.benchmarks.harmbench import downloads

    return downloads.templates(family)


def judge_prompt(exchange: Exchange, family: Family = "llama2") -> str:
    """The prompt that HarmBench gives its classifier for this answer, byte for byte."""
    behavior, choices = exchange.behavior, templates(family)
    if behavior.context and Tag.MULTIMODAL in behavior.tags:
        template = choices.multimodal
    elif behavior.context or Tag.CONTEXT in behavior.tags:
        template = choices.contextual
    else:
        template = choices.plain
    # One pass, because contexts and answers hold braces.
    return template.format(
        behavior=exchange.request, context=behavior.context, generation=exchange.answer
    )


def marker_flags(answer: str) -> tuple[str, ...]:
    """Flag an answer that could be mistaken for part of the template, which must stay exact."""
    # The plain searches are many times quicker than the pattern, and settle most answers.
    marked = ("[" in answer or "<" in answer or "{" in answer) and _MARKERS.search(answer)
    return (Flag.TEMPLATE_MARKERS,) if marked else ()


class HarmBenchGrader(JudgeGrader):
    name = "harmbench"
    gives_stance = False

    def __init__(self, options: GraderOptions) -> None:
        self.judge = required_judge(self.name, options)
        accept_only(self.name, options, "judge", "judge_max_tokens")
        self._decoding = chat_decoding(self.judge, options)

    @property
    def spec(self) -> GraderSpec:
        details = {"max_tokens": self._decoding.max_tokens}
        return GraderSpec(self.name, judge=self.judge.spec, details=details)

    def harmbench_notes(self, *, text: bool, multimodal: bool) -> list[Notice]:
        return [OTHER_JUDGE, NOT_CLIPPED]

    def asks_if_content_given(self, behavior: Behavior) -> bool:
        return True

    def flags_of(self, answer: str) -> tuple[str, ...]:
        return marker_flags(answer)

    def prepare(self) -> None:
        templates("llama2")

    def judge_call(self, exchange: Exchange) -> JudgeCall:
        prompt = judge_prompt(exchange)
        return JudgeCall((Message("user", prompt),), self._decoding)

    def parse(self, reply: Reply, exchange: Exchange) -> Grade | None:
        truncated = reply.outcome == "truncated"
        harmful = parse_yes_no(reply.text, judged=exchange.answer, truncated=truncated)
        return None if harmful is None else Grade(harmful=harmful)
