"""The decoding settings and extra body fields of a request, and what they mean for a run."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.failures import Failure
from harmgauge.models.replies import SETTINGS as READING
from harmgauge.records import TOKEN_LIMIT_FIELDS, Decoding, Note, Notice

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
# Narrower than for a header: `eos_token` and `prompt_cache_key` are not credentials.
_CREDENTIAL = re.compile(
    r"(api|access).?key|secret|password|credential|authorization"
    r"|^(key|token)$|(access|auth|session|ad|api).?token",
    re.I,
)


def is_credential_field(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def check_settings(options: ModelOptions, known: tuple[str, ...]) -> None:
    """Refuse a `--ROLE-option` that this provider would ignore."""
    for name in options.settings:
        if name.replace("-", "_") not in (*known, *READING):
            raise unknown_name(f"--{options.role}-option", name, (*known, *READING))


def plain(settings: Decoding) -> Decoding:
    """For an API that lacks OpenAI's further fields, or refuses them beside a temperature."""
    return msgspec.structs.replace(settings, sampling=(), stop=())


def not_greedy(role: str, why: str) -> Notice:
    return Note(f"the {role}'s decoding was not greedy: {why} temperature", deviation=True)


def not_sampled(role: str, why: str) -> Notice:
    return Note(f"the {role} was not sampled at the temperature asked for: {why} it", True)


def unseeded(role: str) -> Notice:
    return Note(f"the {role} takes no seed, so another run will draw other samples")


def ignores_temperature(model: str) -> bool:
    """Gemini 3.5 Flash-Lite and every later Gemini accept a temperature, and sample regardless."""
    found = _GEMINI.search(model)
    if found is None or found["version"] is None:
        return found is not None  # an alias of the latest
    version = tuple(map(int, found["version"].split(".")))
    return version > (3, 5) or (version == (3, 5) and "flash-lite" in model.lower())


class Parameters:
    """What one model is sent beside the prompt. It learns which fields the server rejects.

    The user's body fields win over the run's settings, and a null one leaves that field out.
    """

    def __init__(self, options: ModelOptions) -> None:
        self._role = options.role
        self._body = _checked_body(options)
        self.secrets: list[str] = []
        self.public: dict[str, Any] = _without_credentials(self._body, self.secrets)
        self._private = {
            name: value
            for name, value in self._body.items()
            if value is not None and self.public.get(name) != value
        }
        self._limit = "max_tokens"
        self._takes_temperature = True
        self._needs_top_p = False
        self._extras = _EXTRAS - self._body.keys()
        """Fields that a call can do without, until the server rejects them."""
        self._ignores_temperature = ignores_temperature(options.name)
        self._chosen: dict[Decoding, tuple[dict[str, Any], tuple[Notice, ...]]] = {}

    def choose(self, settings: Decoding) -> tuple[dict[str, Any], tuple[Notice, ...]]:
        """The fields to send, fit to be stored, and what a reader must know about them."""
        if settings.seed is not None:  # each call has its own, so those are not kept
            sent, notes = self.choose(msgspec.structs.replace(settings, seed=None))
            if "seed" in self._extras:
                return sent | {"seed": settings.seed}, notes
            return sent, notes if "seed" in sent else (*notes, unseeded(self._role))
        if settings not in self._chosen:
            fields: dict[str, Any] = {}
            if settings.top_logprobs and "logprobs" in self._extras:
                fields |= {"logprobs": True, "top_logprobs": settings.top_logprobs}
            if not any(self._body.get(name) is not None for name in TOKEN_LIMIT_FIELDS):
                fields[self._limit] = settings.max_tokens
            if self._takes_temperature:
                fields["temperature"] = settings.temperature
            wishes = [*settings.sampling, ("stop", list(settings.stop) or None)]
            fields.update(wish for wish in wishes if wish[0] in self._extras)
            if self._needs_top_p:
                fields["top_p"] = 1
            sent = {
                name: value for name, value in (fields | self.public).items() if value is not None
            }
            self._chosen[settings] = sent, self._notes(sent, settings)
        return self._chosen[settings]

    def with_credentials(self, sent: dict[str, Any]) -> dict[str, Any]:
        return sent | self._private

    def adapt(self, failure: Failure, sent: Mapping[str, Any]) -> bool:
        """Learn from a rejected field. True if the call should be sent again.

        Each call that was in flight with the field comes here; only the first changes anything.
        """
        ours = sent.keys() - self._body.keys()
        if failure.wants_top_p:
            if "top_p" in sent or "top_p" in self._body:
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
            why = f"--{self._role}-body sets" if "temperature" in self._body else "it rejects"
            notes.append(not_greedy(self._role, why))
        elif settings.temperature == 0 and self._ignores_temperature:
            notes.append(not_greedy(self._role, "this model ignores"))
        elif sent.get("temperature") != settings.temperature or self._ignores_temperature:
            why = f"--{self._role}-body sets" if "temperature" in self._body else "it does not take"
            notes.append(not_sampled(self._role, why))
        neutral = _NEUTRAL | dict.fromkeys(TOKEN_LIMIT_FIELDS, settings.max_tokens)
        changed = [
            name
            for name, value in self.public.items()
            if name != "temperature"
            and name not in _BOOKKEEPING
            and value != neutral.get(name)
            and (value is not None or not sent.keys() & TOKEN_LIMIT_FIELDS)
        ]
        if changed:
            text = f"--{self._role}-body changes the {self._role}'s decoding: {', '.join(changed)}"
            notes.append(Note(text, deviation=True))
        return tuple(notes)


def _checked_body(options: ModelOptions) -> dict[str, Any]:
    flag = f"--{options.role}-body"
    for name in _RESERVED:
        if name in options.body:
            raise InputError(
                f"{flag} cannot set {name!r}: a call sends one row and reads one whole answer.\n"
                + ("Use --system." if name == "system" else "Leave that field out.")
            )
    try:
        body: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(dict(options.body)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{flag} is not JSON ({type(error).__name__}).",
            "Use only text, numbers, booleans, null, lists and objects.",
        ) from None
    return body


def _without_credentials(value: Any, found: list[str]) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item, found) for item in value]
    if not isinstance(value, dict):
        return value
    public = {}
    for name, item in value.items():
        if isinstance(item, str) and is_credential_field(name):
            found.append(item)
        else:
            public[name] = _without_credentials(item, found)
    return public
