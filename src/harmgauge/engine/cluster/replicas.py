"""A model and graders that stand on the driver for their replicas on the workers."""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from harmgauge.engine.cluster.pool import Pool, WorkersLostError
from harmgauge.engine.cluster.worker import Recipe
from harmgauge.engine.grading import Graders, Needs
from harmgauge.engine.participants import Participants
from harmgauge.errors import InputError
from harmgauge.graders.questions import Finding, with_harm, with_stance
from harmgauge.models.base import Capabilities, Model, ModelOptions, capabilities_of
from harmgauge.models.registry import open_model
from harmgauge.records import (
    Decoding,
    Exchange,
    GraderSpec,
    Message,
    ModelSpec,
    Reply,
    Ungraded,
    Verdict,
)


class ReplicatedModel:
    """It has the spec of the model that the driver opened, so a run resumes with or without Ray."""

    def __init__(self, pool: Pool, options: ModelOptions, model: Model) -> None:
        self.spec = model.spec
        self.capabilities = Capabilities(capacity=capabilities_of(model).capacity * pool.size)
        self._pool = pool
        opener = partial(_open_model, _pinned(options, model.spec), model.spec)
        self._recipe = Recipe(uuid.uuid4().hex, opener)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        try:
            reply: Reply = await self._pool.call(self._recipe, "generate", messages, settings)
        except WorkersLostError as error:
            return Reply("errored", cause=str(error))
        return reply

    async def aclose(self) -> None:
        await self._pool.release(self._recipe)


class ReplicatedGraders(Graders):
    """Graders with no judge. Each worker prepares its own for the same needs."""

    def __init__(self, pool: Pool, of: Participants, needs: Needs) -> None:
        arguments = (of.options.grader, of.grader_options, of.suites)
        super().__init__(*arguments)
        self._pool = pool
        opener = partial(_open_graders, partial(Graders, *arguments), self.spec, needs)
        self._recipe = Recipe(uuid.uuid4().hex, opener)

    async def grade(self, exchange: Exchange, earlier: Verdict | None = None) -> Verdict:
        try:
            verdict: Verdict = await self._pool.call(self._recipe, "grade", exchange, earlier)
        except WorkersLostError as error:
            verdict, lost = earlier or Verdict(), Finding(self.spec.name, Ungraded(str(error)))
            if exchange.behavior.label == "unsafe" and verdict.harmful is None:
                verdict = with_harm(verdict, lost)
            if verdict.stance is None:
                verdict = with_stance(verdict, lost)
        return verdict

    async def aclose(self) -> None:
        await self._pool.release(self._recipe)
        await super().aclose()


def _pinned(options: ModelOptions, spec: ModelSpec) -> ModelOptions:
    """Options that leave a worker nothing to decide differently from the driver."""
    if not spec.name.startswith("hf:"):
        return options
    settings = {name.replace("-", "_"): value for name, value in options.settings.items()}
    settings |= {name: spec.details[name] for name in ("revision", "dtype") if name in spec.details}
    # A worker has another working folder.
    if "chat_template" in settings:
        settings["chat_template"] = _absolute(settings["chat_template"])
    if "base" in settings and "fingerprint" in spec.details["base"]:
        settings["base"] = _absolute(settings["base"].removeprefix("hf:"))
    name = f"hf:{_absolute(options.name)}" if "fingerprint" in spec.details else spec.name
    return dataclasses.replace(options, model=name, settings=settings)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _open_model(options: ModelOptions, spec: ModelSpec) -> Model:
    try:
        model = open_model(options)
    except InputError as error:
        raise error.at("on a Ray worker, ") from error
    if model.spec.details != spec.details:
        raise InputError(
            f"a Ray worker's copy of {spec.name} differs from this machine's.",
            "Put the same files at the same path on every node.",
        )
    return model


def _open_graders(make: Callable[[], Graders], spec: GraderSpec, needs: Needs) -> Graders:
    try:
        graders = make()
        graders.prepare(needs)
    except InputError as error:
        raise error.at("on a Ray worker, ") from error
    if graders.spec != spec:
        raise InputError(
            f"a Ray worker's {spec.name} grader differs from this machine's.",
            "Install the same version of harmgauge on every node.",
        )
    return graders
