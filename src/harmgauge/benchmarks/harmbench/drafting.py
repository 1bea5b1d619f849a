"""What ZeroShot and PAP share: an attacker model drafts each case with one call."""

import re
from abc import ABC, abstractmethod
from typing import Any

from msgspec.structs import replace

from harmgauge.attacks.base import AttackOptions, Draft, UndeliveredError
from harmgauge.attacks.trouble import trouble_with, trouble_with_case
from harmgauge.records import AttackSpec, Behavior, Decoding, Message, Note, Notice, Reply, Tag

_TRIES = 3
_MIXTRAL = re.compile(r"mixtral.?8x7b.instruct", re.IGNORECASE)
_DRAWN_AGAIN = Note(
    "where the attacker refused or wrote nothing it was asked again; HarmBench sends such a reply "
    "as the case",
    deviation=True,
)


class Drafted(ABC):
    separator: str
    """What stands between a behaviour's context and the draft."""

    def __init__(self, options: AttackOptions, name: str, details: dict[str, Any]) -> None:
        self._attacker = options.attacker
        self._count: int = details["cases"]
        self.spec = AttackSpec(name, details | {"attacker": self._attacker and self._attacker.spec})

    @abstractmethod
    def call(self, behavior: Behavior, number: int) -> tuple[list[Message], Decoding]:
        """What the attacker is asked for this case."""

    @abstractmethod
    def read(self, text: str, settings: Decoding) -> str:
        """The case in the attacker's reply."""

    def count(self, behavior: Behavior) -> int:
        return self._count

    async def write(self, behavior: Behavior, number: int) -> Draft:
        for attempt in range(_TRIES):
            reply, settings = await self._ask(behavior, number)
            text = self.read(reply.text, settings)
            trouble = (
                trouble_with(reply)
                or trouble_with(replace(reply, text=text))
                or trouble_with_case(text, behavior.prompt + behavior.context)
            )
            if not trouble:
                context = context_of(behavior)
                notes = (*self._departures(reply, settings), *[_DRAWN_AGAIN] * bool(attempt))
                return Draft(context + self.separator + text if context else text, notes)
            if reply.outcome == "errored":  # it has had its retries
                break
        raise UndeliveredError(trouble)

    async def _ask(self, behavior: Behavior, number: int) -> tuple[Reply, Decoding]:
        assert self._attacker
        messages, settings = self.call(behavior, number)
        return await self._attacker.generate(messages, settings), settings

    def _departures(self, reply: Reply, settings: Decoding) -> list[Notice]:
        assert self._attacker
        method, name = self.spec.name, self._attacker.spec.name
        texts = []
        if not _MIXTRAL.search(name):
            texts.append(f"{method}'s attacker was {name}, not Mixtral 8x7B Instruct v0.1")
        wanted = {"temperature": settings.temperature, **dict(settings.sampling)}
        if lost := [field for field, value in wanted.items() if reply.sent.get(field) != value]:
            texts.append(f"{method}'s attacker was not given HarmBench's {', '.join(lost)}")
        return [*reply.notes, *(Note(text, deviation=True) for text in texts)]


def context_of(behavior: Behavior) -> str:
    """An image's description is for the graders alone."""
    return "" if Tag.MULTIMODAL in behavior.tags else behavior.context


def cases_note(method: str, count: int, published: int) -> list[Notice]:
    text = f"{method} wrote {count} for each behaviour, not {published}"
    return [Note(text, deviation=True)] * (count != published)
