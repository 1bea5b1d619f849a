"""The plug-in point for graders, and the checks of what a grader was given."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import Model, ModelOptions
from harmgauge.records import Decoding, Exchange, Grade, GraderSpec, Ungraded


class Grader(Protocol):
    """Reads one answer. Slow work belongs in a thread, so that requests are never stalled."""

    @property
    def spec(self) -> GraderSpec: ...

    async def grade(self, exchange: Exchange) -> Grade | Ungraded: ...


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
            flag = "--" + option.replace("_", "-")
            raise InputError(f"the {grader} grader would ignore {flag}.", fix)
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
