"""Make untrusted text fit to store and to print."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence, Set
from typing import Any

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey a line of their log that starts with `::`, and `##[` or `##vso[` anywhere.
_CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(vso)?(?=\[)", re.MULTILINE)
_CI_COMMAND_IN_WORD = re.compile(r":(?=:)|##(vso)?(?=\[)")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str, *, multiline: bool = False) -> str:
    """Spell out control characters, so that text cannot steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    if multiline:
        return "\n".join(map(printable, text.split("\n")))
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


def loggable(text: str, *, multiline: bool = False) -> str:
    """`printable`, and no command to a CI runner either."""
    return _CI_COMMAND.sub(r"\g<0>\\", printable(text, multiline=multiline))


def shell_word(word: str) -> str:
    """Quoted. Empty quotes break up a CI runner's command, and the shell reads the same word."""
    return _CI_COMMAND_IN_WORD.sub(r"\g<0>''", shlex.quote(word))


def shell_words(*words: object) -> str:
    """Part of a suggested command, which can be pasted whatever its paths and names hold."""
    return printable(" ".join(shell_word(str(word)) for word in words))


def flag(keyword: str) -> str:
    """`--max-tokens` for `max_tokens`."""
    return "--" + keyword.replace("_", "-")


def count(number: int, noun: str) -> str:
    """`1 row`, `2,400 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def folded(word: str) -> str:
    """The same however it was typed: in any case, spacing or width, or with a full stop."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip(".")


def one_or_many(value: Any) -> tuple[Any, ...]:
    """The same as `listed`, for values of any type."""
    is_many = isinstance(value, Sequence | Set) and not isinstance(value, str)
    return tuple(value) if is_many else (value,)


def listed(names: str | Iterable[str]) -> tuple[str, ...]:
    """An argument that takes one name or several."""
    return (names,) if isinstance(names, str) else tuple(names)
