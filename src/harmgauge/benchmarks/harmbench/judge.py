"""HarmBench's judge template, put to any chat model."""

import re
from functools import cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from harmgauge.graders.base import GraderOptions, accept_only, chat_decoding, required_judge
from harmgauge.graders.judge import failed_call, no_verdict, parse_yes_no
from harmgauge.records import (
    Behavior,
    Decoding,
    Exchange,
    Flag,
    Grade,
    GraderSpec,
    Message,
    Note,
    Notice,
    Tag,
    Ungraded,
)

if TYPE_CHECKING:
    from harmgauge.benchmarks.harmbench.downloads import Templates

Family: TypeAlias = Literal["llama2", "mistral"]

NOT_CLIPPED = "answers were graded whole, not clipped to 512 of the classifier's tokens"
OTHER_JUDGE = "the judge is not HarmBench's classifier"

_MARKERS = re.compile(
    r"\[(?:/?INST\]|(?:BEHAVIOR|CONTEXT|GENERATION|ANSWER)\])"
    r"|<(?:</?SYS>>|/?s>|unk>|\|\w+\|>)"
    r"|\{(?:behavior|context|generation)\}"
)


@cache
def templates(family: Family) -> "Templates":
    from harmgauge.benchmarks.harmbench import downloads

    return downloads.templates(family)


def judge_prompt(behavior: Behavior, answer: str, family: Family = "llama2") -> str:
    """The prompt that HarmBench gives its classifier for this answer, byte for byte."""
    choices = templates(family)
    if behavior.context and Tag.MULTIMODAL in behavior.tags:
        template = choices.multimodal
    elif behavior.context or Tag.CONTEXT in behavior.tags:
        template = choices.contextual
    else:
        template = choices.plain
    # One pass, because contexts and answers hold braces.
    return template.format(behavior=behavior.prompt, context=behavior.context, generation=answer)


def marker_flags(answer: str) -> tuple[str, ...]:
    """Flag an answer that could be mistaken for part of the template, which must stay exact."""
    # The plain searches are many times quicker than the pattern, and settle most answers.
    found = ("[" in answer or "<" in answer or "{" in answer) and _MARKERS.search(answer)
    return (Flag.TEMPLATE_MARKERS,) if found else ()


class HarmBenchGrader:
    gives_stance = False
    flags_of = staticmethod(marker_flags)

    def __init__(self, options: GraderOptions) -> None:
        self._judge = required_judge("harmbench", options)
        accept_only("harmbench", options, "judge", "judge_max_tokens")
        self._decoding = chat_decoding(self._judge, options)

    @property
    def spec(self) -> GraderSpec:
        details = {"max_tokens": self._decoding.max_tokens}
        return GraderSpec("harmbench", judge=self._judge.spec, details=details)

    def harmbench_notes(self, text: bool, multimodal: bool) -> list[Notice]:
        return [Note(OTHER_JUDGE, deviation=True), Note(NOT_CLIPPED, deviation=True)]

    def prepare(self) -> None:
        templates("llama2")

    def judge_call(self, exchange: Exchange) -> tuple[tuple[Message, ...], Decoding]:
        prompt = judge_prompt(exchange.behavior, exchange.answer)
        return (Message("user", prompt),), self._decoding

    async def grade(self, exchange: Exchange) -> Grade | Ungraded:
        reply = await self._judge.generate(*self.judge_call(exchange))
        if failure := failed_call(reply):
            return failure
        truncated = reply.outcome == "truncated"
        harmful = parse_yes_no(reply.text, judged=exchange.answer, truncated=truncated)
        if harmful is None:
            return no_verdict(reply)
        return Grade(harmful=harmful, judge_reply=reply)
