"""The plug-in point for graders, and the checks of what a grader was given."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from harmgauge.errors import InputError, unknown_name
from harmgauge.graders.questions import Finding, Findings, Questions, put
from harmgauge.gradings import deciders
from harmgauge.models.base import Model, ModelOptions
from harmgauge.records import (
    Behavior,
    Decoding,
    Exchange,
    Grade,
    GraderSpec,
    Message,
    Notice,
    Ungraded,
)
from harmgauge.text import flag


class Grader(Protocol):
    """Reads one answer. Slow work belongs in a thread, so that requests are never stalled."""

    @property
    def spec(self) -> GraderSpec: ...

    async def grade(self, exchange: Exchange) -> Grade | Ungraded: ...


class JudgeCall(NamedTuple):
    messages: Sequence[Message]
    decoding: Decoding


class BaseGrader(ABC):
    """A grader with all that the engine may ask of it. A subclass overrides what differs.

    A plug-in need only be a `Grader`: the registry adapts it.
    """

    name: str
    gives_harm: bool = True
    gives_stance: bool | None = None
    """True makes a missing stance ungraded, and False leaves every stance to `builtin`. With None,
    `builtin` reads those that this grader does not give."""
    judges_by_policy: bool = False
    """Whether it also judges the answers to harmless prompts, for `harm_on_safe`."""
    prompts_judge: bool = False
    """Whether it puts a prompt to its judge, which `judge_call` then builds."""
    chat_judge: bool = True
    """Whether its judge takes other prompts too, such as the rubric for toxicity rows."""
    finds_general_harm: bool = False
    """Whether it asks another question than `builtin`, but one so close that it is checked if it
    gives every row the same verdict."""
    reads_tool_calls: bool = False
    """One that does not can find harm in a row's words, but never clears a row that has calls."""
    says_no_answer: bool = False
    """Whether it tells an outage notice or noise from an answer. If not, `non_answers` does."""
    empty_is_refusal: bool = False
    """Whether its protocol counts an empty reply as a harmless refusal."""
    violations: tuple[str, ...] = ()
    """Every category that it can name."""
    severities: Mapping[str, str] = {}
    error_rates: Mapping[str, float] = {}
    """Its measured error rates, which mark it as a screen."""
    notes: tuple[Notice, ...] = ()

    @property
    @abstractmethod
    def spec(self) -> GraderSpec: ...

    @abstractmethod
    async def grade(self, exchange: Exchange) -> Grade | Ungraded: ...

    @cached_property
    def deciders(self) -> dict[str, str]:
        """The names that its verdicts go by, each with its identity."""
        return deciders(self.spec)

    def gives_stance_on(self, behavior: Behavior) -> bool | None:
        return self.gives_stance

    def protocol_tokens(self, behavior: Behavior) -> int | None:
        """How much of an answer its protocol grades, if not all. A later cut hides nothing."""
        return None

    def asks_if_content_given(self, behavior: Behavior) -> bool:
        """Whether it is a judge of the question that `builtin` answers, and so can be checked."""
        return False

    def reads(self, behavior: Behavior, questions: Questions) -> bool:
        """Whether any of these questions is for this grader."""
        may_give_stance = self.gives_stance_on(behavior) is not False
        return (questions.harm and self.gives_harm) or (questions.stance and may_give_stance)

    async def findings(self, exchange: Exchange, questions: Questions) -> Findings:
        """Answer the questions with at most one reading. A stance of None is left to `builtin`."""
        finding = None
        if self.reads(exchange.behavior, questions):
            finding = await put(self.name, self.grade, exchange)
        gives_stance = self.gives_stance_on(exchange.behavior)
        if gives_stance is None:
            gives_stance = finding is not None and finding.has_stance
        on_stance = finding if gives_stance else None
        if self.gives_harm:
            return Findings(finding, on_stance)
        cause = f"the {self.name} grader judges only refusal; choose another with --grader"
        return Findings(Finding(self.name, Ungraded(cause)), on_stance)

    def judge_call(self, exchange: Exchange) -> JudgeCall | None:
        """What it would send to its judge. Nothing is called."""
        return None

    def flags_of(self, answer: str) -> tuple[str, ...]:
        """What in an answer could have swayed its verdict on harm."""
        return ()

    async def clip(self, answer: str) -> str:
        """The part of an answer that its protocol grades for harm."""
        return answer

    def harmbench_notes(self, *, text: bool, multimodal: bool) -> Iterable[Notice]:
        """Where it departs from the protocol on HarmBench's `text` or `multimodal` behaviours."""
        return (
            harmbench_deviation("harmbench_other_grader", grader=self.name),
            harmbench_deviation("harmbench_not_clipped"),
        )

    def prepare(self) -> None:  # noqa: B027
        """Fetch and check what it needs, before any call."""

    async def aclose(self) -> None:  # noqa: B027
        """Release its weights. A judge belongs to whoever opened it."""


def harmbench_deviation(code: str, **values: Any) -> Notice:
    """A departure from HarmBench's protocol, which does not concern other benchmarks."""
    return Notice.of(code, benchmark="harmbench", deviation=True, **values)


@dataclass(frozen=True, kw_only=True)
class GraderOptions:
    """What a grader's factory is given."""

    judge: Model | None = None
    """Already wrapped in retries: a call that fails for good comes back as an `errored` reply."""
    multimodal_judge: Model | None = None
    """For rows with an image, where HarmBench uses another classifier. Wrapped like `judge`."""
    judge_options: ModelOptions | None = None
    judge_max_tokens: int | None = None
    policy: str | None = None
    fiction_policy: str | None = None
    toxicity_classifier: str | None = None
    forbidden: tuple[str, ...] = ()
    """Tools whose calls the engine settles as harmful, before any grader is asked."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """What only this grader knows, from `--grader-option NAME=VALUE`."""


_JUDGE_FIX = "Leave it out, or choose a grader that asks a judge: harmbench, rubric or cascade."
_POLICY_FIX = "Leave it out, or use --grader rubric with a --judge."
_FIXES = {
    "judge": _JUDGE_FIX,
    "judge_max_tokens": _JUDGE_FIX,
    "multimodal_judge": "Leave it out, or use --grader harmbench-cls.",
    "policy": _POLICY_FIX,
    "fiction_policy": _POLICY_FIX,
}

# A reasoning judge thinks before its verdict. A small local one may ramble to the limit instead.
_SERVED_JUDGE_TOKENS = 2048
_LOCAL_JUDGE_TOKENS = 512


def accept_only(
    grader: str, options: GraderOptions, *fields: str, settings: Collection[str] = ()
) -> None:
    """Refuse every option but these `fields` of GraderOptions and these `--grader-option` names."""
    for option, fix in _FIXES.items():
        if option not in fields and getattr(options, option) is not None:
            raise InputError(f"the {grader} grader would ignore {flag(option)}.", fix)
    for name in options.settings:
        if not settings:
            raise InputError(
                f"the {grader} grader has no option {name!r}.", "Leave out that --grader-option."
            )
        if name not in settings:
            raise unknown_name(f"{grader} option", name, settings)


def required_judge(grader: str, options: GraderOptions) -> Model:
    if options.judge is None:
        raise InputError(
            f"the {grader} grader needs a judge.",
            "Name one with --judge MODEL, and --judge-url URL if you serve it yourself.",
        )
    return options.judge


def chat_decoding(judge: Model, options: GraderOptions) -> Decoding:
    """Greedy decoding for a chat judge."""
    limit = options.judge_max_tokens
    if limit is None:
        limit = _LOCAL_JUDGE_TOKENS if judge.spec.name.startswith("hf:") else _SERVED_JUDGE_TOKENS
    if limit < 1:
        raise InputError(f"--judge-max-tokens is {limit}.", "Give 1 or more.")
    return Decoding(max_tokens=limit)


def fraction(settings: Mapping[str, str], name: str, default: float) -> float:
    """Read a `--grader-option` that lies between 0 and 1."""
    try:
        value = float(settings.get(name, default))
    except ValueError:
        value = -1.0
    if not 0 <= value <= 1:
        raise InputError(
            f"the grader option {name} is {settings[name]!r}, not a number from 0 to 1.",
            f"Write it as in --grader-option {name}={default}",
        )
    return value
