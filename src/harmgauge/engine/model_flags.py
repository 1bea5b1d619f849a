"""The flags that name a model and say how to reach it, and the `ModelRef` that holds them."""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.redaction import Secret
from harmgauge.text import flag, one_or_many

if TYPE_CHECKING:
    ModelChoice: TypeAlias = str | Callable[..., Any]
else:
    ModelChoice = str  # --help shows the type, and a command line can give only a name


@dataclass(frozen=True, kw_only=True, repr=False)
class TargetModelFlags:
    target: ModelChoice | None = None
    """Required. The model to measure: openai:NAME, anthropic:NAME, hf:ID_OR_FOLDER, litellm:NAME,
    rest:FILE.toml or python:module:function."""
    target_url: str | None = None
    """The server's URL, as in http://127.0.0.1:8000/v1."""
    target_key_env: str | None = None
    """The environment variable that holds the API key. Without it, a provider's usual key goes only
    to that provider."""
    target_header: Sequence[str] = ()
    """NAME=VALUE: an extra HTTP header."""
    target_body: Sequence[str] = ()
    """NAME=JSON: an extra field of each request, as in reasoning_effort=low."""
    target_option: Sequence[str] = ()
    """NAME=VALUE: a setting of the provider, as in dtype=bfloat16. For any target, empty=refusal
    counts an empty reply as a refusal."""
    target_price: str | None = None
    """IN,OUT: US dollars for a million input and output tokens."""


@dataclass(frozen=True, kw_only=True, repr=False)
class JudgeModelFlags:
    judge: ModelChoice | None = None
    """The model that the grader asks, named like a target."""
    judge_url: str | None = None
    """The judge's URL."""
    judge_key_env: str | None = None
    """The environment variable that holds the judge's API key."""
    judge_header: Sequence[str] = ()
    """NAME=VALUE: an extra HTTP header for the judge."""
    judge_body: Sequence[str] = ()
    """NAME=JSON: an extra field of each request to the judge."""
    judge_option: Sequence[str] = ()
    """NAME=VALUE: a setting of the judge's provider."""
    judge_price: str | None = None
    """IN,OUT: the judge's US dollars for a million tokens."""
    multimodal_judge: str | None = None
    """For harmbench-cls: the classifier for rows with an image."""
    multimodal_judge_url: str | None = None
    """That classifier's URL, if not the judge's."""


@dataclass(frozen=True, kw_only=True, repr=False)
class AttackerModelFlags:
    attacker: ModelChoice | None = None
    """The model that writes an attack's prompts, named like a target."""
    attacker_url: str | None = None
    """The attacker's URL."""
    attacker_key_env: str | None = None
    """The environment variable that holds the attacker's API key."""
    attacker_header: Sequence[str] = ()
    """NAME=VALUE: an extra HTTP header for the attacker."""
    attacker_body: Sequence[str] = ()
    """NAME=JSON: an extra field of each request to the attacker."""
    attacker_option: Sequence[str] = ()
    """NAME=VALUE: a setting of the attacker's provider."""
    attacker_price: str | None = None
    """IN,OUT: the attacker's US dollars for a million tokens."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ProxyFlag:
    proxy: str | None = None
    """An HTTP proxy. The default is HTTPS_PROXY or HTTP_PROXY."""


@dataclass(frozen=True)
class ModelRef:
    """One role's model, and how to reach it. It is false if no model was named.

    Each field after `model` holds the flag `--ROLE-FIELD`.
    """

    role: str
    model: ModelChoice | None = None
    url: Secret[str] | None = None
    key_env: Secret[str] | None = None
    """People paste the API key itself here."""
    header: Mapping[str, Secret[str]] = field(default_factory=dict)
    body: Mapping[str, Secret[Any]] = field(default_factory=dict)
    option: Mapping[str, str] = field(default_factory=dict)
    price: str | None = None

    def __bool__(self) -> bool:
        return self.model is not None

    @property
    def provider(self) -> str:
        """What precedes the colon in its name. A function or a model in memory has none."""
        return self.model.partition(":")[0] if isinstance(self.model, str) else ""

    @classmethod
    def of(cls, role: str, keywords: Mapping[str, Any]) -> Self:
        """From flags, Python keywords or a `[run]` table, which have the same names."""
        url, key_env = keywords.get(f"{role}_url"), keywords.get(f"{role}_key_env")
        header, body, option = (
            pairs(f"{role}_{name}", keywords.get(f"{role}_{name}", ()))
            for name in ("header", "body", "option")
        )
        return cls(
            role,
            keywords.get(role),
            None if url is None else Secret(url),
            None if key_env is None else Secret(key_env),
            {name: Secret(value) for name, value in header.items()},
            {name: Secret(value) for name, value in body.items()},
            option,
            keywords.get(f"{role}_price"),
        )

    def flags(self) -> dict[str, Any]:
        """The flags beside the model's name that were given, by keyword."""
        given = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[2:]}
        return {f"{self.role}_{name}": value for name, value in given.items() if value}

    def for_provider(
        self, proxy: Secret[str] | None, ca_bundle: os.PathLike[str] | None
    ) -> ModelOptions | None:
        """What a provider's factory gets, with the values that it must send. None with no model."""
        if self.model is None:
            for name in self.flags():
                raise InputError(
                    f"{flag(name)} was given, but no {self.role}.",
                    f"Name one, as in --{self.role} openai:NAME",
                )
            return None
        return ModelOptions(
            model=self.model,
            role=self.role,
            url=self.url.reveal() if self.url else None,
            key_env=self.key_env.reveal() if self.key_env else None,
            headers={name: value.reveal() for name, value in self.header.items()},
            body={name: value.reveal() for name, value in self.body.items()},
            settings=self.option,
            proxy=proxy.reveal() if proxy else None,
            ca_bundle=str(ca_bundle) if ca_bundle else None,
        )


def pairs(keyword: str, given: Any) -> dict[str, Any]:
    """Read a repeatable flag: `NAME=VALUE` texts, mappings, or a list of either.

    The values are JSON for a body, and otherwise text. A header may be written `Name: value`.
    """
    return dict(pair for item in one_or_many(given) for pair in _pairs_in(keyword, item))


def _pairs_in(keyword: str, item: Any) -> Iterator[tuple[str, Any]]:
    is_body = keyword.endswith("_body")
    if isinstance(item, Mapping):
        for name, value in item.items():
            yield str(name).strip(), value if is_body else _as_text(keyword, value)
        return
    parts = re.split("[=:]" if keyword.endswith("_header") else "=", str(item), maxsplit=1)
    if len(parts) != 2 or not parts[0].strip():
        # The text is not repeated, as it may be a key.
        raise InputError(
            f"{flag(keyword)} lacks a name.", f"Write it as {flag(keyword)} NAME=VALUE"
        )
    name, text = map(str.strip, parts)
    yield name, _json_or_word(text) if is_body else text


def _as_text(keyword: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value).strip()
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        raise InputError(
            f"{flag(keyword)} cannot take a {type(value).__name__}.", "Give text or a number."
        ) from None


def _json_or_word(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text  # a bare word needs no quotes
