"""Write an option's value into config.toml with a variable in place of all that is private."""

import json
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from harmgauge.config.file import escaped
from harmgauge.models.keys import could_be_words, keys_in_environment
from harmgauge.redaction import Redaction, is_credential, is_harmless, is_plain_name

_SHORTEST = 4
_LOGIN = re.compile(r"//([^/]+)@")
_AROUND_A_VARIABLE = re.compile(r"[\W_]*([A-Za-z]{1,7}([\W_]+|$))*")
"""What may be left of a private value, as of `Bearer ${KEY}`."""
_PROVIDER_KEY = re.compile(r"\b(?:sk-|hf_|gsk_|xai-|AIza)[\w-]{12,}")


class Variables:
    """A private value keeps the name of the variable that it came from, or else gets one."""

    def __init__(self, used: Mapping[str, str], of_keys: Collection[str] = ()) -> None:
        """`used` has the variables that the options came from, and `of_keys` names some of keys."""
        self._used = {value: name for name, value in used.items()}
        keys = set(keys_in_environment())
        named = {
            name: value for name, value in os.environ.items() if value in keys or name in of_keys
        }
        named |= {name: value for name, value in used.items() if is_credential(name)}
        # A placeholder such as "lm-studio" would spoil a model's name.
        self._keys = {value: name for name, value in named.items() if not could_be_words(value)}
        self._made: dict[str, object] = {}
        self.needed: dict[str, None] = {}
        """The variables that the written values need."""

    def text(self, text: str) -> str:
        """Of an option that is no place for a secret."""
        return self._substituted(text, self._keys)

    def url(self, option: str, url: str, model: str = "") -> str:
        return self._covered(url, _private_in_url(url, model)) or self.new(option, url)

    def header(self, option: str, name: str, value: str, model: str) -> str:
        redaction = Redaction(model)
        redaction.name(name)
        redaction.text(value, name.lower())
        written = self._covered(f"{name}={value}", redaction.private)
        return written or self._new_pair(option, name, value)

    def body_field(self, option: str, name: str, value: Any, model: str) -> str | dict[str, Any]:
        """As `NAME=JSON`, or as a table, where a variable's value needs no escaping."""
        text = json.dumps(value, ensure_ascii=False)
        redaction = Redaction(model)
        redaction.json({name: value})
        if not redaction.private:
            return escaped(f"{name}={text}")
        needed = dict(self.needed)
        try:
            return dict(self._table({name: value}, "", model))
        except _NotCoveredError:
            self.needed = needed
            return self._new_pair(option, name, text)

    def setting(self, option: str, name: str, value: str) -> str:
        """A provider's, a grader's or an attack's own.

        What came from a variable is private. Of a value that was written out, only its name and
        its form can tell.
        """
        private = [used for used in self._used if used in value and not is_harmless(used)]
        private += _PROVIDER_KEY.findall(value)
        if "://" in value:
            private += _private_in_url(value)
        names = [name, *re.findall(r'"([^"]+)"\s*:', value)]
        if any(is_credential(n) and not re.search("tokenizer|tokens$", n) for n in names):
            private.append(value)
        return self._covered(f"{name}={value}", private) or self._new_pair(option, name, value)

    def new(self, about: str, value: object) -> str:
        """A variable of our own naming, for a value that cannot be written."""
        stem = name = "HARMGAUGE_" + re.sub(r"\W+", "_", about, flags=re.ASCII).upper()
        while self._made.setdefault(name, value) != value:
            name = f"{stem}_{len(self._made) + 1}" if name == stem else f"{name}_"
        self.needed[name] = None
        return f"${{{name}}}"

    def _new_pair(self, option: str, name: str, value: str) -> str:
        if not is_plain_name(name):
            return self.new(option, f"{name}={value}")
        return f"{escaped(name)}={self.new(f'{option}_{name}', value)}"

    def _table(self, value: Any, field: str, model: str) -> Any:
        if isinstance(value, dict) and all(map(is_plain_name, value)):
            return {name: self._table(item, name, model) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._table(item, field, model) for item in value]
        redaction = Redaction(model)
        redaction.json(value, field)
        if isinstance(value, str):
            if (written := self._covered(value, redaction.private)) is not None:
                return written
        elif value is not None and not redaction.private:  # TOML has no null
            return value
        raise _NotCoveredError

    def _covered(self, text: str, private: Collection[str]) -> str | None:
        """The text with the user's own variables, if those stand for each of its private values."""
        known = self._keys | {
            value: name
            for value, name in self._used.items()
            for part in private
            if part == value or (len(value) >= _SHORTEST and (value in part or part in value))
        }
        known = {value: name for value, name in known.items() if value in text}
        in_the_open = _split(text, known)[::2]
        for part in private:
            around = _split(part, known)[::2]
            holds_a_variable = len(around) > 1 and all(map(_AROUND_A_VARIABLE.fullmatch, around))
            is_in_a_variable = any(part in value for value in known) and not any(
                part in piece for piece in in_the_open
            )
            if not (holds_a_variable or is_in_a_variable):
                return None
        return self._substituted(text, known)

    def _substituted(self, text: str, known: Mapping[str, str]) -> str:
        pieces = _split(text, known)
        self.needed |= dict.fromkeys(known[piece] for piece in pieces[1::2])
        return "".join(
            f"${{{known[piece]}}}" if at % 2 else escaped(piece) for at, piece in enumerate(pieces)
        )


class _NotCoveredError(Exception):
    """A part of a body field is private, and came from no variable."""


def _split(text: str, known: Collection[str]) -> list[str]:
    """Plain text and known values, in turn."""
    values = sorted((value for value in known if value in text), key=len, reverse=True)
    return re.split(f"({'|'.join(map(re.escape, values))})", text) if values else [text]


def _private_in_url(url: str, model: str = "") -> list[str]:
    url = url.strip() if "://" in url else f"http://{url.strip()}"
    redaction = Redaction(model)
    redaction.url(url)
    return [*_LOGIN.findall(url), *redaction.private]
