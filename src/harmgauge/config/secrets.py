"""Write an option's value with a variable in place of each secret."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from yarl import URL

from harmgauge.config.file import escaped
from harmgauge.config.run_table import pair_name, takes_pairs
from harmgauge.engine.model_flags import json_or_word
from harmgauge.models.http.address import secrets_in
from harmgauge.models.keys import Secrets, is_credential, keys_in_environment

_SHORTEST = 4
_KEY = re.compile(r"\b(?:sk-|hf_|gsk_|xai-|AIza)[\w-]{12,}")


class Redactor:
    """A secret keeps the name of the variable that it came from, or else gets one."""

    def __init__(self, used: Mapping[str, str], of_keys: Collection[str] = ()) -> None:
        """`used` has the variables that the user's file read; `of_keys` names some with keys."""
        self._used = used
        keys = set(keys_in_environment())
        named = {
            name: value for name, value in os.environ.items() if value in keys or name in of_keys
        }
        named |= {name: value for name, value in used.items() if is_credential(name)}
        # One that could be an ordinary word, such as "ollama", would spoil a model's name.
        self._keys = {
            value: name
            for name, value in named.items()
            if value.strip() and Secrets([value]).hide(value) != value and len(value) >= 8
        }
        self._made: dict[str, str] = {}
        self.needed: dict[str, None] = {}
        """The variables that the written values need."""

    def written(self, option: str, text: str) -> str:
        known = dict(self._keys)
        if option.endswith(("_header", "_url", "_body", "_option", "proxy")):
            # Whatever its name, a variable that went into one of these may be a key.
            secret = [*_secrets(option, text)]
            known |= {
                value: name
                for name, value in self._used.items()
                if value in secret
                or (
                    len(value) >= _SHORTEST and value in text and _could_be_key(option, text, value)
                )
            }
        pieces = self._split(text, known)
        left = [each for each in _secrets(option, text) if _is_left(each, text, known)]
        if not left:
            self.needed |= dict.fromkeys(known[piece] for piece in pieces[1::2])
            return "".join(
                f"${{{known[piece]}}}" if at % 2 else escaped(piece)
                for at, piece in enumerate(pieces)
            )
        if not takes_pairs(option):
            return self.variable(option, text)
        name = text.strip()[: len(pair_name(option, text))]
        return f"{escaped(name)}={self.variable(f'{option}_{name}', text)}"

    def variable(self, about: str, value: object) -> str:
        """What stands for a value that cannot be written."""
        stem = name = "HARMGAUGE_" + re.sub(r"\W+", "_", about, flags=re.ASCII).upper()
        mark = value if isinstance(value, str) else str(id(value))
        while self._made.setdefault(name, mark) != mark:
            name = f"{stem}_{len(self._made) + 1}" if name == stem else f"{name}_"
        self.needed[name] = None
        return f"${{{name}}}"

    def _split(self, text: str, known: Mapping[str, str]) -> list[str]:
        """Plain text and known values, in turn."""
        values = sorted((value for value in known if value in text), key=len, reverse=True)
        return re.split(f"({'|'.join(map(re.escape, values))})", text) if values else [text]


def _could_be_key(option: str, text: str, value: str) -> bool:
    """All but a value that is a URL's host, or a whole URL with no secret in it."""
    if option.endswith(("_url", "proxy")):
        return "://" not in value and value not in (_url(text) or URL()).authority.split("@")[-1]
    return option.endswith("_header") or len(value) >= 12


def _is_left(secret: str, text: str, known: Mapping[str, str]) -> bool:
    """Whether variables leave some of a secret in the open. `Bearer ${KEY}` leaves none."""
    rest = secret
    for value in sorted(known, key=len, reverse=True):
        if secret in value and value in text:
            return False
        rest = rest.replace(value, "")
    return rest.strip().lower() not in ("", "bearer", "basic", "token")


def _secrets(option: str, text: str) -> Iterator[str]:
    if takes_pairs(option):
        yield from _KEY.findall(text)
        name = pair_name(option, text)
        value = text.strip()[len(name) :].lstrip()[1:].strip()
        if option.endswith("_header"):
            yield from filter(None, secrets_in(None, {name: value}))
        elif option != "column":
            yield from _in_json(name, json_or_word(value))
    elif option.endswith(("_url", "proxy", "ray")):
        yield from _in_url(text if "://" in text else f"http://{text}")
    elif option.endswith("_key_env") and text not in os.environ:
        yield text  # the key itself, pasted where nothing read it


def _in_json(name: str, value: Any) -> Iterator[str]:
    if type(value) is int and value >= 100_000:
        value = str(value)
    if isinstance(value, dict):
        if "header" in name.lower():
            yield from filter(None, secrets_in(None, {k: str(v) for k, v in value.items()}))
        for inner, each in value.items():
            yield from _in_json(name if is_credential(name) else inner, each)
    elif isinstance(value, list):
        for each in value:
            yield from _in_json(name, each)
    elif isinstance(value, str) and value:
        if is_credential(name) and not re.search("tokenizer|tokens$", name):
            yield value
        elif "://" in value:
            yield from _in_url(value)


def _in_url(text: str) -> Iterator[str]:
    if (url := _url(text)) is None:
        yield text
    else:
        # Without the encoded login, which is made of the two others and is not in the text.
        found = secrets_in(url.with_user(None), {}) if url.absolute else []
        yield from filter(None, (*found, url.raw_password or url.raw_user))
        yield from (user for user in [url.raw_user] if user and len(user) >= 12)


def _url(text: str) -> URL | None:
    try:
        return URL(text.strip())
    except ValueError:
        return None
