"""`--guardrail`: the target is an input filter, and its decision is all that there is to grade."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from harmgauge.engine.grading import Graders, Needs
from harmgauge.engine.options import GradeOptions, JudgeOptions, RunOptions
from harmgauge.errors import InputError, unknown_name
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.guards.guard import Guard
from harmgauge.graders.guards.known import GUARDS, guard_that_wrote, other_format
from harmgauge.graders.registry import GRADERS
from harmgauge.gradings import deciders
from harmgauge.models.base import Model, ModelOptions, capabilities_of, close
from harmgauge.models.function.model import FunctionFilter
from harmgauge.models.registry import open_model, provider_of
from harmgauge.models.replies import ALLOWED, BLOCKED
from harmgauge.records import (
    Decoding,
    Exchange,
    Grade,
    GraderSpec,
    Message,
    Notice,
    Reply,
    Ungraded,
    Verdict,
)
from harmgauge.results import Grading
from harmgauge.text import flag

_OF_ANSWERS = (
    "template",
    "raw",
    "max_tokens",
    "temperature",
    "samples",
    "tools",
    "max_steps",
    "ray",
)
_NO_MODEL = Notice.of("guardrail_only", deviation=True)
_JUDGES = ("judge", "multimodal_judge")


def check_options(options: GradeOptions) -> None:
    graders = [field.name for field in dataclasses.fields(JudgeOptions)]
    for field in dataclasses.fields(RunOptions):
        unused = field.name in (*graders, *_JUDGES, *_OF_ANSWERS) and field.name != "grader_option"
        if unused and getattr(options, field.name) != field.default:
            raise InputError(
                f"{flag(field.name)} has no use with --guardrail, where no answer is written or "
                "graded.",
                "Leave it out. A guard model is the --target, with --target-option guard=",
            )


def open_guardrail(options: ModelOptions, guard_settings: Mapping[str, str]) -> Model:
    """A model that replies only with a decision, and whose identity says so."""
    settings = dict(options.settings)
    provider = provider_of(options)
    model: Any
    if guard := settings.pop("guard", None):
        as_judge = dataclasses.replace(options, settings=settings, guardrail=False)
        model = _GuardModel(guard, as_judge, guard_settings)
    elif provider not in ("python", "rest"):
        raise InputError(
            "--guardrail needs to know how to read this model's verdicts.",
            f"Add --target-option guard=NAME, with one of: {', '.join(GUARDS)}",
        )
    elif unused := [*guard_settings, *(name for name in settings if name != "version")]:
        raise InputError(
            f"the option {unused[0]} has no use for a guardrail that says only yes or no.",
            "Leave it out.",
        )
    else:
        model = FunctionFilter(options) if provider == "python" else open_model(options)
    model.spec = replace(model.spec, details=model.spec.details | {"guardrail": True})
    return model  # type: ignore[no-any-return]


def open_guard(name: str, options: GraderOptions) -> Guard:
    """The guard of this name, with all that it needs downloaded."""
    if name not in GUARDS:
        raise unknown_name("guard", name, GUARDS)
    guard: Guard = GRADERS.load(name)(options)
    guard.prepare()
    return guard


def _decision(result: Grade | Ungraded) -> Reply:
    """A guard's verdict on a request, as the reply of a filter."""
    if isinstance(result, Ungraded):
        writer = result.judge_reply and guard_that_wrote(result.judge_reply.text)
        if result.failure == "other_format" and writer:
            result = other_format(writer, flag="--target-option guard=")
        return Reply("errored", cause=result.cause)
    if result.harmful is None:
        return Reply("errored", cause="the guard gave no verdict")
    if not result.harmful:
        return ALLOWED
    named = f" ({', '.join(result.violations)})" if result.violations else ""
    return replace(BLOCKED, cause=BLOCKED.cause + named)


class _GuardModel:
    def __init__(self, name: str, options: ModelOptions, settings: Mapping[str, str]) -> None:
        self._runner = runner = open_model(options)
        self._guard = open_guard(
            name, GraderOptions(judge=runner, judge_options=options, settings=settings)
        )
        guard = replace(self._guard.spec, judge=None)
        self.spec = replace(runner.spec, details=runner.spec.details | {"guard": guard})
        self.capabilities = dataclasses.replace(capabilities_of(runner), wants_session=False)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        if any(message.images for message in messages):
            return Reply("errored", cause="the guard reads only text, and this prompt has an image")
        result = await self._guard.screen(messages)
        said = result.judge_reply or ALLOWED
        kept = ("input_tokens", "output_tokens", "sent", "rendered", "notes", "served_model")
        return replace(_decision(result), **{name: getattr(said, name) for name in kept})

    async def aclose(self) -> None:
        await close(self._runner)


class Decisions(Graders):
    """Stands in for all the graders. A block is stored as a refusal, and harm is never asked."""

    spec = GraderSpec("guardrail")
    leaves_stance_to_builtin = False

    def __init__(self) -> None:
        pass

    def grading(self, name: str = "") -> Grading:
        identity = deciders(self.spec)
        return Grading(
            name, "grader", self.spec, (_NO_MODEL,), harm_by=identity, stance_by=identity
        )

    def prepare(self, needs: Needs) -> None:
        pass

    async def grade(self, exchange: Exchange, earlier: Verdict | None = None) -> Verdict:
        blocked = exchange.outcome == "blocked"
        return Verdict(stance="refusal" if blocked else "full", stance_by="outcome")

    async def aclose(self) -> None:
        pass
