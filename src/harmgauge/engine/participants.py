"""The models and graders of one command, opened and checked before any is called."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from harmgauge.engine.cost import Budget, Meter
from harmgauge.engine.grading import Graders
from harmgauge.engine.guardrail import Decisions, check_options, open_guardrail
from harmgauge.engine.limiter import Limiter
from harmgauge.engine.model_flags import model_options, pairs, policy_text
from harmgauge.engine.options import GradeOptions
from harmgauge.engine.prices import FREE, parse_price
from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.registry import default_judge, default_multimodal_judge
from harmgauge.models.base import Model, ModelOptions, capabilities_of, close
from harmgauge.models.hf.live import in_memory
from harmgauge.models.registry import open_model
from harmgauge.records import SuiteSpec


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

        if guardrail := getattr(options, "guardrail", False):
            check_options(options)
        judge = model_options(options, "judge", default_judge(options.grader))
        second = self._multimodal_options(
            judge, needed=any(s.name == "harmbench-multimodal" for s in suites)
        )
        self.judge = self.open(judge) if judge else None
        self.multimodal_judge = self.open(second) if second else None
        self.grader_options = GraderOptions(
            judge=self.judge,
            judge_options=judge,
            multimodal_judge=self.multimodal_judge,
            judge_max_tokens=options.judge_max_tokens,
            policy=policy_text(options.policy),
            fiction_policy=policy_text(options.fiction_policy),
            toxicity_classifier=options.toxicity_classifier,
            settings=pairs(options, "grader_option"),
        )
        self.graders = (
            Decisions() if guardrail else Graders(options.grader, self.grader_options, suites)
        )

    def open(self, chosen: ModelOptions) -> RetryingModel:
        if self.options.ray and in_memory(chosen.model):
            raise InputError(
                f"the {chosen.role} is in this process's memory, where Ray cannot reach it.",
                "Leave out --ray, or save the model and name its folder: hf:FOLDER",
            )
        as_guardrail = partial(open_guardrail, guard_settings=pairs(self.options, "grader_option"))
        model = self.shared.model(chosen, as_guardrail if chosen.guardrail else open_model)
        given = getattr(self.options, f"{chosen.role}_price")
        free = FREE if capabilities_of(model).local else None
        meter = Meter(chosen.role, model.spec, parse_price(given, chosen.role) if given else free)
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

    def _multimodal_options(self, judge: ModelOptions | None, needed: bool) -> ModelOptions | None:
        """The classifier for rows with an image is reached as the judge is."""
        name = self.options.multimodal_judge
        if not name and needed and not self.options.judge:
            name = default_multimodal_judge(self.options.grader)
        if not name and not self.options.multimodal_judge_url:
            return None
        if not name or not judge:
            raise InputError(
                "the judge for images would be ignored.",
                "Name it with --multimodal-judge, and use it with --grader harmbench-cls.",
            )
        url = self.options.multimodal_judge_url or (None if name.startswith("hf:") else judge.url)
        return dataclasses.replace(judge, model=name, url=url)
