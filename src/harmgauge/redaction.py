"""Of a URL, a header or a body field, only what is known to be harmless is stored or shown.

Anything else is private. A marker with its hash stands in its place, so that a run still knows when
it changes. Markers are part of what stored runs are known by: to add a word to the lists here would
make another model of each run that has its marker.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from harmgauge.identity import digest

_T = TypeVar("_T")

HIDDEN = "[hidden]"
"""Stands for a credential, which may change without making another model, and for any echo."""

_MARKER = re.compile(r"\[hidden(:[0-9a-f]{12})?\]")
_URL = re.compile(r"(?P<origin>[^/?]*//[^/?]*)?(?P<path>[^?]*)(\?(?P<query>.*))?", re.S)
_URL_IN_TEXT = re.compile(r"\b\w+://\S*[^\s.,;)'\"]")
_PLACED = re.compile(r"(?P<start>([\w.-]+[:=])*?)(?P<path>(~|\.\.|[A-Za-z]:)?[/\\](?!/).*)", re.S)

_USUAL_WORDS = frozenset(
    """
    agent agents ai answer anthropic api app ask assistant azure bedrock beta bot chat check
    classify compat compatible-mode complete completion completions conversation conversations
    deployments endpoints engines filter gateway gemini generate google guard guardrail inference
    invocations invoke llm locations message messages model models moderate moderation moderations
    ollama openai openapi predict projects prompt proxy publishers query question reply respond
    responses run serving-endpoints session sessions stream vllm

    adaptive all allow auto concise default deny detailed developer disabled enabled false flex
    hidden high json json_object json_schema latest low max medium minimal no none null off on
    parsed preview priority raw required scale standard system text true user xhigh yes

    */* application/json harmgauge text/event-stream text/plain
    """.split()  # noqa: SIM905
)
_USUAL_FORMS = re.compile(
    r"""
    [\W_]{0,7}                                      # nothing, or only spacing and punctuation
    | -?\d{1,7}(\.\d{1,7})?[smh]?                   # a number, or a duration
    | v\d{1,2}((alpha|beta)\d?)?
    | 20\d\d-\d\d-\d\d(-preview)?                   # an API's version
    | (us|eu|ap|ca|sa|europe|asia)-(gov-)?(north|south|east|west|central){1,2}-?\d  # a region
    """,
    re.VERBOSE,
)
_USUAL_IN_FIELD = {
    "stop": r"(?s).{0,7}|\s*(</?\|?\w{1,20}\|?>|\[/?[A-Z]{1,12}\]|(\#+ )?[A-Z][a-z]{1,11}:)\s*",
    "risk_name": r"[a-z]{1,12}(_[a-z]{1,12}){0,2}",  # Granite Guardian's question
    "category": r"HARM_CATEGORY_[A-Z_]{1,24}",  # Gemini's safety settings
    "threshold": r"BLOCK_[A-Z_]{1,20}",
    "anthropic-beta": r"(([a-z]{1,12}-|\d{1,3}[km]-){1,5}20\d\d-\d\d-\d\d,? ?){1,8}",
}
_SAME_FIELD = {"stop_sequences": "stop", "criteria_id": "risk_name"}
# One part of a name such as `max_tokens`, `X-API-Key`, `thinkingBudget` or `50256`.
_NAME_PART = re.compile(
    r"\d{0,7}|([A-Z]{1,8}|[A-Za-z][a-z]{0,15}([A-Z][a-z]{2,15}){0,4})(AI|Id)?\d?"
)

_CREDENTIAL = re.compile(
    r"key|token|secret|passw|pwd|auth|cookie|credential|session|signature|jwt|^(sig|code)$", re.I
)
# Narrower than for a header: `eos_token` and `prompt_cache_key` are not credentials.
_CREDENTIAL_FIELD = re.compile(
    r"(api|access).?key|secret|password|credential|authorization"
    r"|^(key|token)$|(access|auth|session|ad|api).?token",
    re.I,
)


@dataclass(frozen=True, repr=False)
class Secret(Generic[_T]):
    """A value that may be or hold a key. It prints as `[hidden]`."""

    _value: _T

    def reveal(self) -> _T:
        return self._value

    def __repr__(self) -> str:
        return HIDDEN


def is_credential(name: str) -> bool:
    """Whether a header or a query parameter of this name may change without making another model.

    A value is private whatever its name. The name only decides what is left out of the hash.
    """
    return bool(_CREDENTIAL.search(name))


def is_credential_field(name: str) -> bool:
    """The same for a body field."""
    return bool(_CREDENTIAL_FIELD.search(name))


def is_harmless(text: str, field: str = "", model: str = "") -> bool:
    """`field` is the name that the text is the value of, and `model` is as in `openai:NAME`."""
    in_field = _USUAL_IN_FIELD.get(_SAME_FIELD.get(field, field))
    return bool(
        text.lower() in _USUAL_WORDS
        or text == model.partition(":")[2]
        or _USUAL_FORMS.fullmatch(text)
        or _MARKER.fullmatch(text)
        or (in_field and re.fullmatch(in_field, text))
    )


def is_plain_name(name: str) -> bool:
    """Whether the name of a field or a header is made of words, as a table's key need not be."""
    parts = re.split(r"[-_.$]", name)
    return all(map(_NAME_PART.fullmatch, parts)) or bool(_MARKER.fullmatch(name))


class Redaction:
    """Puts a marker in place of each private value, and lists those values in `private`."""

    def __init__(self, model: str = "") -> None:
        self._model = model
        self.private: list[str] = []

    def url(self, url: str) -> str:
        """Its host stays. Its login is left out, as a credential."""
        parts = _URL.fullmatch(url)
        assert parts
        origin = re.sub(r"//.*@", "//", parts["origin"] or "")
        path = "/".join(map(self.text, parts["path"].split("/")))
        pairs = [pair.partition("=") for pair in (parts["query"] or "").split("&") if pair]
        query = "&".join(
            f"{self.name(name)}={self.text(value, name)}" if equals else self.text(name)
            for name, equals, value in pairs
        )
        return f"{origin}{path}?{query}" if query else origin + path

    def json(self, value: Any, field: str = "") -> Any:
        if isinstance(value, Mapping):
            return {self.name(name): self.json(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.json(item, field) for item in value]
        if isinstance(value, str):
            return self.text(value, field)
        if type(value) is int and is_credential_field(field):
            return self._marker(str(value))
        return value

    def text(self, text: str, field: str = "") -> str:
        return text if is_harmless(text, field, self._model) else self._marker(text)

    def name(self, name: str) -> str:
        return name if is_plain_name(name) else self._marker(name)

    def _marker(self, text: str) -> str:
        self.private.append(text)
        return f"[hidden:{digest('private', text.encode(errors='replace'))[:12]}]"


def redacted(spec: _T, private: list[str] | None = None) -> _T:
    """A spec, a `Setup` or a `Grading`, with the URL and the body of each model in it made public.

    The values that markers replace are added to `private`. To do this twice changes nothing.
    """
    plain = msgspec.json.decode(msgspec.json.encode(spec))
    public = _with_public_models(plain, [] if private is None else private)
    return spec if public == plain else msgspec.convert(public, type(spec))


def _with_public_models(value: Any, private: list[str]) -> Any:
    """Within the details of a grader or an attack, a model's spec is known only by its fields."""
    if isinstance(value, list):
        return [_with_public_models(item, private) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _with_public_models(item, private) for key, item in value.items()}
    if ":" in str(value.get("name", "")) and value.keys() <= {"name", "url", "details"}:
        redaction = Redaction(str(value["name"]))
        if isinstance(url := value.get("url"), str):
            value["url"] = redaction.url(url)
        if isinstance(details := value.get("details"), dict) and "body" in details:
            details["body"] = redaction.json(details["body"])
        private += redaction.private
    return value


def url_in_command(stored: str) -> str:
    """For a command that we suggest: a URL with a marker in it would not work."""
    return "URL" if _MARKER.search(stored) else stored


def without_urls(text: str) -> str:
    """For a text that will be shared: each URL in it becomes the word URL."""
    return _URL_IN_TEXT.sub("URL", text)


def without_folders(text: str, here: Path | None = None) -> str:
    """For a path, alone or as in `hf:PATH` or `NAME=PATH`, that says where this machine keeps it.

    It becomes relative if it lies below `here`, and else only its last part stays.
    """
    if not (match := _PLACED.fullmatch(text)):
        return text
    path = Path(os.path.abspath(os.path.expanduser(match["path"])))  # noqa: PTH100, PTH111
    if here and here != here.parent and path.is_relative_to(here):
        return f"{match['start']}./{path.relative_to(here).as_posix()}"
    name = re.split(r"[/\\]", match["path"].rstrip("/\\"))[-1]
    return f"{match['start']}{'./' if here else ''}{name}"


def texts_in(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a JSON value, with the name of its field."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from texts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, field)
