"""The plug-in point for models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from harmgauge.records import Decoding, Message, ModelSpec, Reply


class Model(Protocol):
    """One attempt at one call. A model knows nothing of retries, storage or progress bars.

    A failure that belongs to the prompt is an `errored` reply. Any other raises `CallError`.
    The engine enforces each call's deadline by cancelling it.
    """

    @property
    def spec(self) -> ModelSpec: ...

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply: ...


class Activity(NamedTuple):
    """How far a local model is with its calls. A batch's replies all come at about one time."""

    stage: str = ""
    """What it does before its first token."""
    tokens: int = 0
    """How many it has written since it was opened."""
    replies: float = 0.0
    """The sum, over its unfinished replies, of the share of the token limit that each has."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What the engine must know of a model, which declares it as its member `capabilities`."""

    capacity: int = 0
    """For a model whose weights are in this process: how many waiting calls fill its batches."""
    wants_session: bool = False
    """Whether it keeps a conversation itself, under `Decoding.session`."""
    relies_on_session: bool = False
    """Whether that is all that it knows of earlier turns, as they are not sent again."""
    state: Callable[[], dict[str, str]] | None = None
    """Hashes the data that its replies depend on, by name. A run resumes only with the same."""
    training_step: int | None = None
    activity: Callable[[], Activity] = Activity
    takes_tools: bool = False
    """Whether it offers `Decoding.tools` to the model, and gives the calls in its replies."""
    why_no_tools: tuple[str, str] = (
        "it does not declare `takes_tools` in its capabilities",
        "Use a provider that does, such as openai:, anthropic: or litellm:",
    )
    """The cause and the fix that a run with tools is refused with otherwise."""

    @property
    def local(self) -> bool:
        """A local model's calls have no deadline and no price."""
        return self.capacity > 0


_DEFAULTS = Capabilities()


def capabilities_of(model: Model) -> Capabilities:
    """A model that declares none has the defaults."""
    return getattr(model, "capabilities", _DEFAULTS)


async def close(model: object) -> None:
    """Release a model's connections or weights, if it has an `aclose`. It may be used again."""
    if closer := getattr(model, "aclose", None):
        await closer()


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to reach one model. Factories take this, and return a `Model` without calling it."""

    model: str | Callable[..., Any]
    """`provider:name`, or a function."""
    role: str = "target"
    """`target`, `judge` or `attacker`: the start of the flags that messages should name."""
    url: str | None = field(default=None, repr=False)
    key_env: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    settings: Mapping[str, str] = field(default_factory=dict)
    """What only this provider knows, from `--ROLE-option NAME=VALUE`."""
    template: str | None = None
    """A fixed prompt with an `{instruction}` slot, sent raw in place of the chat template."""
    proxy: str | None = field(default=None, repr=False)
    ca_bundle: str | None = None
    guardrail: bool = False
    """Whether it is an input filter, whose reply is only a decision to block or to allow."""

    @property
    def name(self) -> str:
        """What follows `provider:`."""
        return str(self.model).partition(":")[2]
