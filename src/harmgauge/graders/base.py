"""The plug-in point for graders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from harmgauge.models.base import Model, ModelOptions
from harmgauge.records import Exchange, Grade, GraderSpec, Ungraded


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
