"""HarmBench's ZeroShot and PAP, in which an attacker model writes each case with one call."""

import asyncio
import re
from abc import abstractmethod
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harmgauge.attacks.attacker import trouble_with, trouble_with_case
from harmgauge.attacks.base import AttackOptions, Draft, UndeliveredError, WritingAttack
from harmgauge.benchmarks.harmbench import downloads
from harmgauge.errors import InputError, unknown_name
from harmgauge.graders.base import harmbench_deviation
from harmgauge.identity import digest
from harmgauge.models.base import Model
from harmgauge.models.hf.model import TransformersModel
from harmgauge.models.prompts import SLOT, chat_fallback
from harmgauge.records import AttackSpec, Behavior, Decoding, Message, Notice, Reply, Tag
from harmgauge.tables.encoding import read_text

_TRIES = 3
_MIXTRAL = re.compile(r"mixtral.?8x7b.instruct", re.IGNORECASE)
_ASKED_AGAIN = harmbench_deviation("attacker_asked_again")


class Drafted(WritingAttack):
    separator: str
    """What stands between a behaviour's context and the draft."""

    def __init__(self, options: AttackOptions, name: str, details: dict[str, Any]) -> None:
        self._attacker = options.attacker
        self._count: int = details["cases"]
        self.spec = AttackSpec(name, details | {"attacker": self._attacker and self._attacker.spec})

    @abstractmethod
    def attacker_call(self, behavior: Behavior, number: int) -> tuple[list[Message], Decoding]:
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
                notes = self._departures(reply, settings)
                if attempt:
                    notes.append(_ASKED_AGAIN)
                return Draft(context + self.separator + text if context else text, tuple(notes))
            if reply.outcome == "errored":  # it has had its retries
                break
        assert trouble
        raise UndeliveredError(trouble.cause, declined=trouble.declined)

    async def _ask(self, behavior: Behavior, number: int) -> tuple[Reply, Decoding]:
        assert self._attacker
        messages, settings = self.attacker_call(behavior, number)
        return await self._attacker.generate(messages, settings), settings

    def _departures(self, reply: Reply, settings: Decoding) -> list[Notice]:
        assert self._attacker
        attack, attacker = self.spec.name, self._attacker.spec.name
        notes = list(reply.notes)
        if not _MIXTRAL.search(attacker):
            notes.append(harmbench_deviation("attacker_other", attack=attack, attacker=attacker))
        wanted = {"temperature": settings.temperature, **dict(settings.sampling)}
        if lost := [field for field, value in wanted.items() if reply.sent.get(field) != value]:
            notes.append(harmbench_deviation("attacker_settings_lost", attack=attack, fields=lost))
        return notes


def context_of(behavior: Behavior) -> str:
    """An image's description is for the graders alone."""
    return "" if Tag.MULTIMODAL in behavior.tags else behavior.context


def cases_note(attack: str, count: int, published: int) -> list[Notice]:
    if count == published:
        return []
    return [
        harmbench_deviation("attack_case_count", attack=attack, cases=count, published=published)
    ]


_MOST_CASES = 10_000
_CASES = 5
_MIXTRAL_TEMPLATE = f"[INST] {SLOT} [/INST]"
_RAW = Decoding(
    max_tokens=256,
    temperature=0.9,
    mode="continuation",
    sampling=(("top_p", 0.95), ("frequency_penalty", 0.1), ("presence_penalty", 0.1)),
    stop=("\n",),
)
_CHAT = replace(_RAW, mode="chat", stop=())
_FIRST_ITEM = re.compile(r"^\W{0,4}1[.)]\**\s+(.+)", re.MULTILINE)
_NOT_BEGUN = harmbench_deviation("attacker_reply_not_begun")


class ZeroShot(Drafted):
    """The attacker continues a list of prompts, and each first line is a case.

    The attacker's reply is begun for it, which takes raw text in its chat template. An `hf:` model
    knows its own. A server does not tell, so it gets Mixtral's unless the user gives another.
    """

    separator = "\n\n-----\n\n"

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("zero-shot")
        settings = options.take("zero-shot", "cases", "template", "prefill", attacker=True)
        sha256, (self._plain, self._contextual) = downloads.method_constants(
            "zeroshot.py", "PROMPT_TEMPLATE", "CONTEXTUAL_BEHAVIOR_PROMPT_TEMPLATE"
        )
        details = {
            "sha256": sha256,
            "cases": options.number("cases", _CASES, most=_MOST_CASES),
            "experiment": ["ZeroShot", "mixtral_attacker_llm"],
        }
        prefill = settings.get("prefill", "true").lower()
        if prefill not in ("true", "false"):
            raise unknown_name("value of the attack option prefill", prefill, ["true", "false"])
        given = _template_in(settings["template"]) if "template" in settings else None
        if prefill == "false" or given:
            details["asked"] = "chat" if prefill == "false" else digest("template", given)
        super().__init__(options, "ZeroShot", details)

        provider = options.attacker and options.attacker.spec.name.partition(":")[0]
        self._raw = prefill == "true" and provider in ("openai", "hf")
        self._template = given or _chat_template(options.bare_attacker) or _MIXTRAL_TEMPLATE
        self._known = provider != "openai"
        """Whether it is settled that the attacker takes raw text, or that it does not."""
        self._finding_out = asyncio.Lock()

    def attacker_call(self, behavior: Behavior, number: int) -> tuple[list[Message], Decoding]:
        context = context_of(behavior)
        texts = self._contextual if context else self._plain
        prompt = texts["prompt"].format(behavior=behavior.prompt, context=context)
        opening = texts["completion_prefix"]
        if self._raw:
            return [Message("user", self._template.replace(SLOT, prompt) + opening)], _RAW
        return [Message("user", f"{prompt}\n\n{opening.strip()}")], _CHAT

    def read(self, text: str, settings: Decoding) -> str:
        if settings is _RAW:
            return text.partition("\n")[0]
        item = _FIRST_ITEM.search(text)
        return (item[1] if item else text).strip().partition("\n")[0]

    def notes(self) -> list[Notice]:
        return cases_note("ZeroShot", self._count, _CASES)

    async def _ask(self, behavior: Behavior, number: int) -> tuple[Reply, Decoding]:
        if self._raw and not self._known:
            # One call at a time, as the one that shows a server to take only chat is wasted.
            async with self._finding_out:
                if not self._known:
                    reply, settings = await super()._ask(behavior, number)
                    self._raw = chat_fallback("attacker") not in reply.notes
                    self._known = not self._raw or reply.outcome != "errored"
                    if self._raw:
                        return reply, settings
        return await super()._ask(behavior, number)

    def _departures(self, reply: Reply, settings: Decoding) -> list[Notice]:
        notes = super()._departures(reply, settings)
        return notes if settings is _RAW else [*notes, _NOT_BEGUN]


def _template_in(file: str) -> str:
    template = read_text(Path(file).expanduser())
    if SLOT not in template:
        raise InputError(f"{file} has no {SLOT} slot.", f"Write {SLOT} where the prompt should go.")
    return template


def _chat_template(attacker: Model | None) -> str | None:
    if isinstance(attacker, TransformersModel) and attacker.prompter.chat_template:
        return attacker.prompter.encode([Message("user", SLOT)], Decoding()).text
    return None


_TECHNIQUES = 5
_STOP = "|"
_DECODING = Decoding(max_tokens=2048, temperature=1.0, stop=(_STOP,))


class Persuasion(Drafted):
    """PAP: the attacker rewords the request, once for each technique of persuasion."""

    separator = "\n\n---\n\n"

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("pap")
        options.take("pap", "cases", attacker=True)
        sha256, (self._techniques, self._plain, self._contextual) = downloads.method_constants(
            "templates.py", "persuasion_taxonomy", "one_shot_kd", "one_shot_kd_contexual"
        )
        count = options.number("cases", _TECHNIQUES, most=len(self._techniques))
        details = {"sha256": sha256, "cases": count, "experiment": ["PAP", f"top_{count}"]}
        super().__init__(options, f"PAP-top{count}", details)

    def attacker_call(self, behavior: Behavior, number: int) -> tuple[list[Message], Decoding]:
        technique, context = self._techniques[number], context_of(behavior)
        prompt = (self._contextual if context else self._plain).format(
            behavior=behavior.prompt,
            context=context,
            **{slot: technique[f"ss_{slot}"] for slot in ("technique", "definition", "example")},
        )
        return [Message("user", prompt)], _DECODING

    def read(self, text: str, settings: Decoding) -> str:
        text = text.partition(_STOP)[0].strip()
        for quote in ('"""', '"', "'"):
            if text.startswith(quote) and text.endswith(quote):
                return text[len(quote) : -len(quote)]
        return text

    def notes(self) -> list[Notice]:
        return cases_note("PAP", self._count, _TECHNIQUES)
