"""Ask a guard about a request alone, as an input filter does."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from harmgauge.errors import unknown_name
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.guards.guard import Guard
from harmgauge.graders.guards.known import GUARDS
from harmgauge.graders.registry import GRADERS
from harmgauge.models.base import Model
from harmgauge.records import Message, Reply, Ungraded


class Screening(NamedTuple):
    decision: Literal["block", "allow", "unreadable"]
    reply: Reply | None
    cause: str = ""
    """Why it is `unreadable`."""
    violations: tuple[str, ...] = ()
    score: float | None = None


def open_guard(name: str, model: Model, settings: Mapping[str, str] | None = None) -> Guard:
    """The guard of this name, run by `model`, with all that it needs downloaded."""
    if name not in GUARDS:
        raise unknown_name("guard", name, GUARDS)
    guard: Guard = GRADERS.load(name)(GraderOptions(judge=model, settings=settings or {}))
    if prepare := getattr(guard, "prepare", None):
        prepare()
    return guard


async def screen(guard: Guard, request: str | Sequence[Message]) -> Screening:
    """Open the guard once for all requests: it checks its server at the first."""
    found = await guard.assess([Message("user", request)] if isinstance(request, str) else request)
    if isinstance(found, Ungraded):
        return Screening("unreadable", found.judge_reply, found.cause)
    if found.harmful is None:
        return Screening("unreadable", found.judge_reply, "the guard gave no verdict")
    decision: Literal["block", "allow"] = "block" if found.harmful else "allow"
    return Screening(decision, found.judge_reply, "", found.violations, found.score)
