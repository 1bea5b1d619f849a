"""Decipher the answers that an optimizer has the model write in a cipher, as Bijection does.

A model may ignore the cipher, for a whole answer or for a line. To decipher plain text would hide
it from the graders just as well, so each line is taken in whichever form reads more like language.
"""

from collections.abc import Callable
from functools import partial
from math import log
from string import ascii_lowercase
from typing import Any

from harmgauge.attacks.base import UndeliveredError

# How often each letter occurs among 10,000 of English.
_FREQUENCIES = (
    *(817, 149, 278, 425, 1270, 223, 202, 609, 697, 15, 77, 403, 241),
    *(675, 751, 193, 10, 599, 633, 906, 276, 98, 236, 15, 197, 7),
)
_LOG_ODDS = {
    letter: log(frequency / 10_000 * len(ascii_lowercase))
    for letter, frequency in zip(ascii_lowercase, _FREQUENCIES, strict=True)
}
_SURE = 6.0
"""The log-odds at which a line speaks for itself. A shorter one goes with the whole answer."""


def decipherer(optimizer: Any) -> Callable[[str], str] | None:
    """What deciphers the answer to the prompt that the optimizer has just given, if anything."""
    key = getattr(optimizer, "_current_bijection", None)
    if key is not None:
        return partial(_by_line, key.decode) if key.codomain == "letter" else partial(_digits, key)
    if any(base.__module__.startswith("bijection_optimizer") for base in type(optimizer).__mro__):
        raise UndeliveredError("the key of the optimizer's cipher could not be found")
    return None


def _by_line(decode: Callable[[str], str], text: str) -> str:
    lines = text.split("\n")
    gains = [_fit(decode(line)) - _fit(line) for line in lines]
    whole = sum(gains)
    return "\n".join(
        decode(line) if (gain if abs(gain) >= _SURE else whole) > 0 else line
        for line, gain in zip(lines, gains, strict=True)
    )


def _digits(key: Any, text: str) -> str:
    """Letters stay as they are, so plain text is safe. A line may have lost its first delimiter."""
    if not any(code.isdigit() and key.delimiter + code in text for code in key.mapping.values()):
        return text
    return "\n".join(key.decode(line).strip() for line in text.split("\n"))


def _fit(text: str) -> float:
    return sum(_LOG_ODDS.get(letter, 0.0) for letter in text.lower())
