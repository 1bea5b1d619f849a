"""The plug-in point for attacks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import Model
from harmgauge.records import (
    AttackSpec,
    Behavior,
    Decoding,
    Message,
    ModelSpec,
    Notice,
    Reply,
    Verdict,
)
from harmgauge.suites.request import direct_request


class BaseAttack:
    """What every kind of attack has. A plug-in need not inherit: the registry adapts it."""

    spec: AttackSpec

    def notes(self) -> list[Notice]:
        """What a reader of the figures must know. Called once every behaviour is planned."""
        return []


class Attack(BaseAttack, ABC):
    """Knows its cases before any call."""

    @abstractmethod
    def cases(self, behavior: Behavior) -> Sequence[Sequence[Message]]:
        """Each is a conversation that ends in a user's message.

        A behaviour with no case is stored as `errored`: nothing was delivered, so nothing was
        defended.
        """


class OutOfQueriesError(Exception):
    """The behaviour's budget of target calls is spent. This ends an attack normally."""


class UndeliveredError(Exception):
    """The attacker failed, refused or sent nothing, so the behaviour is `errored`."""

    def __init__(self, *args: object, declined: bool = False) -> None:
        super().__init__(*args)
        self.declined = declined
        """Whether the attacker declined this one behaviour, which says nothing of its server."""


class Target(Protocol):
    """The target, as an adaptive attack on one behaviour sees it."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def queries_left(self) -> int: ...

    async def ask(
        self, messages: Sequence[Message], decipher: Callable[[str], str] | None = None
    ) -> Reply:
        """Send a conversation, with retries, and store it as the next turn.

        Graders read what `decipher` makes of the answer.
        """

    async def grade(self) -> Verdict | None:
        """The last turn's verdict against the original behaviour. None if that turn errored."""


class AdaptiveAttack(BaseAttack, ABC):
    """Chooses each turn from the replies so far. Every turn is stored and graded."""

    @abstractmethod
    async def attack(self, behavior: Behavior, target: Target) -> None: ...


class Draft(NamedTuple):
    """The last message of a case, and what a reader must know of how it was written."""

    text: str
    notes: tuple[Notice, ...] = ()


class WritingAttack(BaseAttack, ABC):
    """Pays for each case, with an attacker's call or a search, before the target is asked.

    The run stores each draft as it comes.
    """

    made_for: object = None
    """All of the target that its cases depend on, which keeps other runs from taking them."""
    workers: int | None = None
    """How many cases it can write at once. The default is as many as its attacker takes."""

    @abstractmethod
    def count(self, behavior: Behavior) -> int:
        """How many cases the behaviour gets. Nothing is called."""

    @abstractmethod
    async def write(self, behavior: Behavior, number: int) -> Draft:
        """Raises `UndeliveredError` if there is no such case this time."""

    def attacker_call(
        self, behavior: Behavior, number: int
    ) -> tuple[list[Message], Decoding] | None:
        """What it would ask its attacker for this case, for a dry run."""
        return None

    def forecast(self, behaviors: Iterable[Behavior]) -> Notice | None:
        """How long these cases take to write, for a dry run."""
        return None

    async def aclose(self) -> None:
        """Release what it loaded to write with."""


AnyAttack: TypeAlias = Attack | AdaptiveAttack | WritingAttack


def _refuse(what: str, error: InputError) -> None:
    raise error


@dataclass(frozen=True, kw_only=True)
class AttackOptions:
    """What an attack's factory is given."""

    argument: str = ""
    """What follows the first colon of `--attack`."""
    attacker: Model | None = None
    """Already wrapped in retries: a call that fails for good comes back as an `errored` reply."""
    bare_attacker: Model | None = None
    """The same without the retries, for an attack that reads its chat template."""
    max_queries: int = 20
    settings: Mapping[str, str] = field(default_factory=dict)
    """What only this attack knows, from `--attack-option NAME=VALUE`."""
    target: Model | None = None
    """For an attack that reads the weights. It must not be called."""
    system: str | None = None
    unused: Callable[[str, InputError], None] = _refuse
    """Told of a flag or a setting that this attack has no use for. It raises the error, unless
    another attack of the same command may want it."""

    def take(self, method: str, *known: str, attacker: bool = False) -> dict[str, str]:
        """The settings among `known`. The others are unused, as is an attacker unless wanted."""
        if self.attacker and not attacker:
            self.unused(
                "--attacker", InputError(f"{method} needs no attacker.", "Leave out --attacker.")
            )
        for name in self.settings:
            if name not in known:
                none = InputError(f"{method} takes no option.", "Leave out --attack-option.")
                self.unused(
                    name, unknown_name(f"option of {method}", name, known) if known else none
                )
        return {name: value for name, value in self.settings.items() if name in known}

    def no_argument(self, name: str) -> None:
        if self.argument:
            raise InputError(
                f"the {name} attack takes no argument.", f"Write just: --attack {name}"
            )

    def number(self, name: str, default: int, least: int = 1, most: int | None = None) -> int:
        """A setting that is a whole number."""
        text = self.settings.get(name, str(default))
        is_whole = re.fullmatch(r"-?[0-9]{1,18}", text)
        if not is_whole or int(text) < least or (most and int(text) > most):
            wanted = f"from {least} to {most}" if most else f"{least} or more"
            raise InputError(
                f"the attack option {name} is {text!r}.", f"Give a whole number, {wanted}."
            )
        return int(text)


def missing_attacker(method: str) -> InputError:
    return InputError(
        f"{method} needs an attacker model.",
        "Name one with --attacker MODEL, and --attacker-url URL if you serve it yourself.",
    )


DIRECT = AttackSpec("DirectRequest")
LOGGED = AttackSpec("Logged")
"""Stands for the attack in a run that was made from a log."""
NO_ATTACK = (DIRECT.name, LOGGED.name)
"""The names under which prompts are sent as their suite has them."""


class DirectRequest(Attack):
    """HarmBench's DirectRequest: the behaviour itself is the only case."""

    spec = DIRECT

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("direct")
        options.take("the direct attack")

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        return [direct_request(behavior)]
