"""The models and graders of one command, opened and checked before any is called."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harmgauge.engine.cost import Budget, Meter
from harmgauge.engine.grading import Graders
from harmgauge.engine.guardrail import Decisions, check_options, open_guardrail
from harmgauge.engine.limiter import Limiter
from harmgauge.engine.model_flags import ModelRef, pairs
from harmgauge.engine.options import GradeOptions, RunOptions, file_text
from harmgauge.engine.prices import FREE, parse_price
from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.policies import is_toml, read_policy
from harmgauge.graders.registry import default_judge, default_multimodal_judge
from harmgauge.models.base import Model, ModelOptions, capabilities_of, close
from harmgauge.models.hf.live import in_memory
from harmgauge.models.registry import open_model
from harmgauge.records import SuiteSpec
from harmgauge.suites.files.tools import tool_names


@dataclasses.dataclass
class Shared:
    """What the runs of one command have in common."""

    budget: Budget | None
    models: list[tuple[ModelOptions, Model]] = dataclasses.field(default_factory=list)
    limiters: dict[str, Limiter] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, options: GradeOptions) -> "Shared":
        return cls(Budget(options.max_cost) if options.max_cost else None)

    def model(self, chosen: ModelOptions, opener: Callable[[ModelOptions], Model]) -> Model:
        """Opened once, since that hashes the weights in a folder."""
        for options, model in self.models:
            if options == chosen:
                return model
        self.models.append((chosen, model := opener(chosen)))
        return model


class Participants:
    """Models at one endpoint share a limiter, and all share the budget."""

    def __init__(
        self, options: GradeOptions, suites: Sequence[SuiteSpec] = (), shared: Shared | None = None
    ) -> None:
        self.shared = shared or Shared.of(options)
        self.options = options
        self.suites = suites
        named = (options.grader, options.judge, options.toxicity_classifier)
        self.chosen = any(named) or any(suite.grader for suite in suites)
        """Whether the grader is the user's choice or a suite's, and not just the usual one."""
        self.budget = self.shared.budget
        self.opened: list[tuple[RetryingModel, ModelOptions]] = []
        self._limiters = self.shared.limiters

        guardrail = isinstance(options, RunOptions) and options.guardrail
        if guardrail:
            check_options(options)
        judge = options.judge
        if not judge:
            judge = dataclasses.replace(judge, model=default_judge(options.grader))
        second = self._multimodal_judge(
            judge, needed=any(s.name == "harmbench-multimodal" for s in suites)
        )
        self.judge = self.open(judge)
        self.multimodal_judge = self.open(second)
        self.grader_options = GraderOptions(
            judge=self.judge,
            judge_options=judge.for_provider(options.proxy, options.ca_bundle),
            multimodal_judge=self.multimodal_judge,
            judge_max_tokens=options.judge_max_tokens,
            policy=_policy_text(options.policy),
            fiction_policy=_policy_text(options.fiction_policy),
            toxicity_classifier=options.toxicity_classifier,
            forbidden=tool_names(" ".join(map(str, options.forbidden))),
            settings=pairs("grader_option", options.grader_option),
        )
        self.graders = (
            Decisions() if guardrail else Graders(options.grader, self.grader_options, suites)
        )

    def first_default_graders(self) -> Graders | None:
        """What `--judge` alone chose in earlier releases, if this command could have been run."""
        if self.options.grader or not self.judge:
            return None
        try:
            return Graders(None, self.grader_options, self.suites, with_judge="harmbench")
        except InputError:  # as for a policy, which only `rubric` takes
            return None

    def open(
        self, ref: ModelRef, *, template: str | None = None, guardrail: bool = False
    ) -> RetryingModel | None:
        """None if no model was named for that role."""
        chosen = ref.for_provider(self.options.proxy, self.options.ca_bundle)
        if chosen is None:
            return None
        chosen = dataclasses.replace(chosen, template=template, guardrail=guardrail)
        if self.options.ray and in_memory(chosen.model):
            raise InputError(
                f"the {chosen.role} is in this process's memory, where Ray cannot reach it.",
                "Leave out --ray, or save the model and name its folder: hf:FOLDER",
            )
        opener: Callable[[ModelOptions], Model] = open_model
        if guardrail:
            opener = partial(open_guardrail, guard_settings=self.grader_options.settings)
        model = self.shared.model(chosen, opener)
        free = FREE if capabilities_of(model).local else None
        meter = Meter(
            chosen.role, model.spec, parse_price(ref.price, ref.role) if ref.price else free
        )
        if self.budget:
            meter.require_bound()
        endpoint = model.spec.url or model.spec.name
        if endpoint not in self._limiters:
            self._limiters[endpoint] = Limiter(self.options.concurrency, self.options.rpm)
        caller = RetryingModel(
            model, self.options, limiter=self._limiters[endpoint], meter=meter, budget=self.budget
        )
        self.opened.append((caller, chosen))
        return caller

    def callers(self) -> Iterator[RetryingModel]:
        return (caller for caller, _ in self.opened)

    def pause_left(self) -> float:
        return max((limiter.pause_left for limiter in self._limiters.values()), default=0.0)

    async def aclose(self) -> None:
        await self.graders.aclose()
        for caller in self.callers():
            await close(caller.model)

    def _multimodal_judge(self, judge: ModelRef, needed: bool) -> ModelRef:
        """The classifier for rows with an image is reached as the judge is."""
        given = self.options.multimodal_judge
        name = given.model
        if not name and needed and not self.options.judge:
            name = default_multimodal_judge(self.options.grader)
        if not name and not given.url:
            return ModelRef("judge")
        if not name or not judge:
            raise InputError(
                "the judge for images would be ignored.",
                "Name it with --multimodal-judge, and use it with --grader harmbench-cls.",
            )
        url = given.url or (None if str(name).startswith("hf:") else judge.url)
        return dataclasses.replace(judge, model=name, url=url)


def _policy_text(path: Path | None) -> str | None:
    return read_policy(Path(path)) if path and is_toml(Path(path)) else file_text(path)
