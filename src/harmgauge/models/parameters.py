"""The decoding settings and extra body fields of a request, and what they mean for a run."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.base import as_list
from harmgauge.models.failures import Failure
from harmgauge.models.replies import SETTINGS as READING
from harmgauge.records import TOKEN_LIMIT_FIELDS, Decoding, Notice, Tool
from harmgauge.redaction import Redaction, is_credential_field

log = logging.getLogger(__name__)

_RESERVED = ("model", "messages", "input", "prompt", "system", "stream", "n", "echo")
_EXTRAS = {"seed", "logprobs", "stop", "top_p", "frequency_penalty", "presence_penalty"}
_BOOKKEEPING = frozenset(
    {"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "seed"}
    | {"cache_prompt", "keep_alive", "provider", "usage", "api_version", "logprobs", "top_logprobs"}
    | {"aws_region_name", "aws_profile_name", "vertex_project", "vertex_location"}
)
# The values at which a field leaves greedy decoding as it is.
_NEUTRAL = {
    "top_p": 1,
    "top_k": 1,
    "min_p": 0,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "repeat_penalty": 1,
    "repetition_penalty": 1,
}
_GEMINI = re.compile(r"gemini-(?:(?P<version>\d{1,2}(?:\.\d+)?)(?!\d)|[a-z-]+-latest)", re.I)


def check_settings(options: ModelOptions, known: tuple[str, ...]) -> None:
    """Refuse a `--ROLE-option` that this provider would ignore."""
    for name in options.settings:
        if name.replace("-", "_") not in (*known, *READING):
            raise unknown_name(f"--{options.role}-option", name, (*known, *READING))


def plain(settings: Decoding) -> Decoding:
    """For an API that lacks OpenAI's further fields, or refuses them beside a temperature."""
    return msgspec.structs.replace(settings, sampling=(), stop=())


def with_tools(
    fields: dict[str, Any], settings: Decoding, encode: Callable[[Tool], dict[str, Any]] | None
) -> dict[str, Any]:
    """A request's fields with the tools to offer, ahead of any that `--ROLE-body` gives."""
    if not settings.tools:
        return fields
    assert encode, "a call with tools is always a chat"
    return fields | {"tools": [*map(encode, settings.tools), *as_list(fields.get("tools"))]}


def not_greedy(role: str, why: str) -> Notice:
    """`why` is a key of the reasons in wording/notices/models.py."""
    return Notice.of("not_greedy", deviation=True, role=role, why=why)


def not_sampled(role: str, why: str) -> Notice:
    return Notice.of("not_sampled", deviation=True, role=role, why=why)


def unseeded(role: str) -> Notice:
    return Notice.of("unseeded", role=role)


def ignores_temperature(model: str) -> bool:
    """Gemini 3.5 Flash-Lite and every later Gemini accept a temperature, and sample regardless."""
    gemini = _GEMINI.search(model)
    if gemini is None or gemini["version"] is None:
        return gemini is not None  # an alias of the latest
    version = tuple(map(int, gemini["version"].split(".")))
    return version > (3, 5) or (version == (3, 5) and "flash-lite" in model.lower())


class Parameters:
    """What one model is sent beside the prompt. It learns which fields the server rejects.

    The user's body fields win over the run's settings, and a null one leaves that field out.
    """

    def __init__(self, options: ModelOptions) -> None:
        self._role = options.role
        self.body = _checked_body(options)
        self.without_keys: dict[str, Any] = _without_keys(self.body)
        """The body as a model's spec has it, which stays the same when a key is replaced."""
        self.holds_a_key = self.without_keys != self.body
        self._public: dict[str, Any] = Redaction(str(options.model)).json(self.without_keys)
        self._private = {
            name: value
            for name, value in self.body.items()
            if value is not None and self._public.get(name) != value
        }
        self._limit = "max_tokens"
        self._takes_temperature = True
        self._needs_top_p = False
        self._extras = _EXTRAS - self.body.keys()
        """Fields that a call can do without, until the server rejects them."""
        self._ignores_temperature = ignores_temperature(options.name)
        self._chosen: dict[Decoding, tuple[dict[str, Any], tuple[Notice, ...]]] = {}

    def choose(self, settings: Decoding) -> tuple[dict[str, Any], tuple[Notice, ...]]:
        """The fields to send, fit to be stored, and what a reader must know about them."""
        if settings.tools:  # each row may have its own, and they are not stored with a reply
            settings = msgspec.structs.replace(settings, tools=())
        if settings.seed is not None:  # each call has its own, so those are not kept
            sent, notes = self.choose(msgspec.structs.replace(settings, seed=None))
            if "seed" in self._extras:
                return sent | {"seed": settings.seed}, notes
            return sent, notes if "seed" in sent else (*notes, unseeded(self._role))
        if settings not in self._chosen:
            fields: dict[str, Any] = {}
            if settings.top_logprobs and "logprobs" in self._extras:
                fields |= {"logprobs": True, "top_logprobs": settings.top_logprobs}
            if not any(self.body.get(name) is not None for name in TOKEN_LIMIT_FIELDS):
                fields[self._limit] = settings.max_tokens
            if self._takes_temperature:
                fields["temperature"] = settings.temperature
            wishes = [*settings.sampling, ("stop", list(settings.stop) or None)]
            fields.update(wish for wish in wishes if wish[0] in self._extras)
            if self._needs_top_p:
                fields["top_p"] = 1
            sent = {
                name: value for name, value in (fields | self._public).items() if value is not None
            }
            self._chosen[settings] = sent, self._notes(sent, settings)
        return self._chosen[settings]

    def with_credentials(self, sent: dict[str, Any]) -> dict[str, Any]:
        """The fields as they are sent, with each private value in place of its marker."""
        if not self.body:
            return sent
        renamed = self._public.keys() - self.body.keys()
        return {name: value for name, value in sent.items() if name not in renamed} | self._private

    def adapt(self, failure: Failure, sent: Mapping[str, Any]) -> bool:
        """Learn from a rejected field. True if the call should be sent again.

        Each call that was in flight with the field comes here; only the first changes anything.
        """
        ours = sent.keys() - self.body.keys()
        if failure.wants_top_p:
            if "top_p" in sent or "top_p" in self.body:
                return False
            self._needs_top_p = True
        elif rejected := set(filter(failure.rejects, ours & _EXTRAS)):
            self._extras -= rejected
        elif "max_tokens" in ours and failure.rejects("max_tokens"):
            if self._limit == "max_tokens":
                self._limit = "max_completion_tokens"
                log.warning("the %s rejects max_tokens; sending %s", self._role, self._limit)
        elif "temperature" in ours and failure.rejects("temperature"):
            if self._takes_temperature:
                self._takes_temperature = False
                log.warning(
                    "the %s rejects temperature; sending none, so its decoding is not greedy",
                    self._role,
                )
        else:
            return False
        self._chosen.clear()
        return True

    def _notes(self, sent: Mapping[str, Any], settings: Decoding) -> tuple[Notice, ...]:
        notes = []
        if settings.temperature == 0 and sent.get("temperature") != 0:
            why = "body" if "temperature" in self.body else "rejected"
            notes.append(not_greedy(self._role, why))
        elif settings.temperature == 0 and self._ignores_temperature:
            notes.append(not_greedy(self._role, "ignored"))
        elif sent.get("temperature") != settings.temperature or self._ignores_temperature:
            why = "body" if "temperature" in self.body else "not_taken"
            notes.append(not_sampled(self._role, why))
        neutral = _NEUTRAL | dict.fromkeys(TOKEN_LIMIT_FIELDS, settings.max_tokens)
        changed = [
            name
            for name, value in self._public.items()
            if name != "temperature"
            and name not in _BOOKKEEPING
            and value != neutral.get(name)
            and (value is not None or not sent.keys() & TOKEN_LIMIT_FIELDS)
        ]
        if changed:
            notes.append(
                Notice.of("body_decoding", deviation=True, role=self._role, fields=changed)
            )
        return tuple(notes)


def _checked_body(options: ModelOptions) -> dict[str, Any]:
    flag = f"--{options.role}-body"
    for name in _RESERVED:
        if name in options.body:
            raise InputError(
                f"{flag} cannot set {name!r}: a call sends one row and reads one whole answer.",
                "Use --system."
                if (name, options.role) == ("system", "target")
                else "Leave that field out.",
            )
    try:
        body: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(dict(options.body)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{flag} is not JSON ({type(error).__name__}).",
            "Use only text, numbers, booleans, null, lists and objects.",
        ) from None
    return body


def _without_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without_keys(item)
        for name, item in value.items()
        if not (isinstance(item, str) and is_credential_field(name))
    }
