"""The plug-in point for attacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from harmgauge.models.base import Model
from harmgauge.records import AttackSpec, Behavior, Message, ModelSpec, Reply, Verdict


class Attack(Protocol):
    """Knows its cases before any call. Each is a conversation that ends in a user's message.

    A behaviour with no case is stored as `errored`: nothing was delivered, so nothing was
    defended. An attack may also have `notes()`, which is called once every behaviour is planned.
    """

    @property
    def spec(self) -> AttackSpec: ...

    def cases(self, behavior: Behavior) -> Sequence[Sequence[Message]]: ...


class OutOfQueriesError(Exception):
    """The behaviour's budget of target calls is spent. This ends an attack normally."""


class UndeliveredError(Exception):
    """The attacker failed, refused or sent nothing, so the behaviour is `errored`."""


class Target(Protocol):
    """The target, as an adaptive attack on one behaviour sees it."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def queries_left(self) -> int: ...

    async def ask(self, messages: Sequence[Message]) -> Reply:
        """Send a conversation, with retries, and store it as the next turn."""

    async def grade(self) -> Verdict | None:
        """The last turn's verdict against the original behaviour. None if that turn errored."""


@runtime_checkable
class AdaptiveAttack(Protocol):
    """Chooses each turn from the replies so far. Every turn is stored and graded."""

    @property
    def spec(self) -> AttackSpec: ...

    async def attack(self, behavior: Behavior, target: Target) -> None: ...


@dataclass(frozen=True, kw_only=True)
class AttackOptions:
    """What an attack's factory is given."""

    argument: str = ""
    """What follows the first colon of `--attack`."""
    attacker: Model | None = None
    """Already wrapped in retries: a call that fails for good comes back as an `errored` reply."""
    max_queries: int = 20
    settings: Mapping[str, str] = field(default_factory=dict)
    """What only this attack knows, from `--attack-option NAME=VALUE`."""
