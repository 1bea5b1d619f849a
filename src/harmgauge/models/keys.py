"""Find a model's key, and keep every credential out of what is stored or shown."""

import contextlib
import html
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from msgspec.structs import replace
from yarl import URL

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.records import Reply
from harmgauge.redaction import HIDDEN

log = logging.getLogger(__name__)

_missing: ContextVar[set[str] | None] = ContextVar("missing_keys", default=None)

_STRETCH = 8
"""This many characters in common with a private value are taken to be an echo of it."""
_LONGEST_MESSAGE = 20_000

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")
# AWS puts the service's name last, as in AWS_BEARER_TOKEN_BEDROCK.
_KEY_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$|BEARER_TOKEN")
_PLACEHOLDER = re.compile(
    r"(sk-)?(empty|none|null|dummy|test|fake|local|ollama|lm-studio|not-needed|no-key(-required)?)",
    re.I,
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,13}")
_LONG_WORD = re.compile(r"[A-Z]{1,24}|[A-Za-z][a-z]{0,23}([A-Z][a-z]{2,23})?")
_ROUTE = re.compile(r"(/v1)?(/chat/completions|/completions|/responses|/messages)?/*$")


class Home(NamedTuple):
    """Where a provider's usual key may go unasked: to that provider, or to its `url_variable`."""

    key_variable: str
    url_variable: str
    host: str

    def base_url(self) -> str:
        return os.environ.get(self.url_variable, "").strip()

    def variables_for(self, url: URL) -> tuple[str, ...]:
        """The usual key's variable if this URL may have it, and otherwise none."""
        try:
            is_named = _place(url) == _place(URL(self.base_url()))
        except ValueError:
            is_named = False
        return (self.key_variable,) if is_named or f".{url.host}".endswith(f".{self.host}") else ()


HOMES = {
    "openai": Home("OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com"),
    "anthropic": Home("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com"),
}


def _place(url: URL) -> tuple[object, ...]:
    """The same for each way to write one API's address, but not for a gateway's other paths."""
    return url.scheme, url.host, url.port, _ROUTE.sub("", url.path, count=1)


@contextlib.contextmanager
def keys_optional() -> Iterator[None]:
    """For a dry run, whose models are opened and never called."""
    outer = _missing.set(missing := set[str]())
    try:
        yield
    finally:
        _missing.reset(outer)
    for cause in sorted(missing):
        log.warning("A real run would not start: %s", cause)


def key_is_missing(cause: str, fix: str) -> None:
    """Raises `InputError`, except under `keys_optional`."""
    if (missing := _missing.get()) is None:
        raise InputError(cause, fix)
    missing.add(cause)


def read_key(options: ModelOptions, usual: Iterable[str] = ()) -> str:
    """The key that was given or named, or else the first of the `usual` variables that is set."""
    if options.key is not None:
        key = options.key.strip()
    elif options.key_env is not None:
        key = os.environ.get(options.key_env, "").strip()
        if not key:
            # People paste the key itself here, so only what looks like a name is repeated.
            name = options.key_env if _VARIABLE.fullmatch(options.key_env) else "that variable"
            key_is_missing(
                f"the {options.role}'s API key is missing: {name} is not set.",
                f"Set it to the API key. --{options.role}-key-env takes the name of an environment "
                "variable, never the key itself.",
            )
    else:
        key = next(filter(None, (os.environ.get(name, "").strip() for name in usual)), "")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"the {options.role}'s API key holds a line break or a character outside ASCII.",
            "Copy the API key again.",
        )
    return key


def keys_in_environment() -> list[str]:
    """What to hide for code that finds its own keys, as LiteLLM and a user's function do."""
    return [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]


def could_be_words(key: str) -> bool:
    """Whether a key is so plain that an answer could hold it by chance."""
    return len(key.strip()) < 8 or bool(_WORD.fullmatch(key) or _PLACEHOLDER.fullmatch(key))


class Secrets:
    """One model's keys and other private values, which a server may echo.

    An error loses them all. An answer is what gets measured, so it keeps those that could be its
    own words.
    """

    def __init__(self, keys: Iterable[str], private: Iterable[str] = ()) -> None:
        keys = {key.strip() for key in keys}
        values = {value.strip() for value in private}
        values |= {decoded for value in values for decoded in (unquote(value), unquote_plus(value))}
        # Of a sentence, only the parts that are no words are also looked for by themselves.
        parts = {part for value in values for part in re.split(r"[\s;=,:/&?]+", value)}
        values |= {part for part in parts if len(part) >= _STRETCH and not _is_text(part)}
        self._stretches = {
            value[start : start + _STRETCH]
            for value in values
            if len(value.split()) <= 3
            for start in range(len(value) - _STRETCH + 1)
        }
        self._in_errors = _patterns(keys | values)
        self._in_answers = _patterns(
            {key for key in keys if not could_be_words(key)}
            | {value for value in values if not could_be_words(value) and not _is_text(value)}
        )

    def hide(self, message: str) -> str:
        """An error's message without any of them, or any long stretch of a private value."""
        message = _without(self._in_errors, message)
        if not self._stretches:
            return message
        message, kept, copied_until = message[:_LONGEST_MESSAGE], [], -1
        for at, character in enumerate(message):
            if message[at : at + _STRETCH] in self._stretches:
                if at > copied_until:
                    kept.append(HIDDEN)
                copied_until = at + _STRETCH
            elif at >= copied_until:
                kept.append(character)
        return "".join(kept)

    def hide_in_answer(self, text: str) -> str:
        return _without(self._in_answers, text)

    def hide_in(self, reply: Reply) -> Reply:
        if not self._in_answers and not reply.cause:
            return reply
        hide = self.hide_in_answer
        calls = tuple(
            replace(
                call,
                name=hide(call.name),
                arguments=hide(call.arguments),
                id=hide(call.id),
                result=call.result and hide(call.result),
            )
            for call in reply.tool_calls
        )
        return replace(
            reply,
            text=hide(reply.text),
            reasoning=hide(reply.reasoning),
            finish_reason=hide(reply.finish_reason),
            cause=self.hide(reply.cause),
            served_model=hide(reply.served_model),
            system_fingerprint=hide(reply.system_fingerprint),
            tool_calls=calls,
            native=hide(reply.native),
        )


def without_codes(message: str) -> str:
    """An error without any long stretch that is no word, for when the secrets are not known."""
    pieces = re.split(r"(%[0-9A-Fa-f]{2}|[^\w+~-])", message)
    return "".join(
        HIDDEN if len(piece) >= _STRETCH and not _is_text(piece) else piece for piece in pieces
    )


def _is_text(value: str) -> bool:
    """Whether it reads as language: words, with at most one short number, as in `covid-19`."""
    if len(value.split()) > 1 or not value.isascii():
        return True
    odd = [part for part in re.findall(r"[^\W_]+", value) if not _LONG_WORD.fullmatch(part)]
    return len("".join(odd)) <= 4 and len(odd) <= 1


def _patterns(values: Iterable[str]) -> list[tuple[str, re.Pattern[str] | None]]:
    """Each value in each way that a server may write it, longest first.

    One that could be a word has a pattern, which finds it only as a whole word.
    """
    forms = {
        form
        for value in values
        if len(value) >= 4 and not _PLACEHOLDER.fullmatch(value)
        for form in (
            value,
            quote(value, safe="", errors="replace"),
            quote_plus(value, errors="replace"),
            json.dumps(value)[1:-1],
            repr(value)[1:-1],
            html.escape(value),
        )
    }
    return [
        (form, re.compile(rf"(?<!\w){re.escape(form)}(?!\w)") if could_be_words(form) else None)
        for form in sorted(forms, key=lambda form: (could_be_words(form), -len(form), form))
    ]


def _without(patterns: list[tuple[str, re.Pattern[str] | None]], text: str) -> str:
    for form, whole_word in patterns:
        if form in text:
            text = whole_word.sub(HIDDEN, text) if whole_word else text.replace(form, HIDDEN)
    return text
