"""A user's TOML file of settings."""

import os
import re
import tomllib
from typing import Any

from harmgauge.errors import InputError
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DEPTH, nested_too_deep

MAX_TOML_BYTES = 1_000_000

# tomllib's memory grows with the square of a dotted key's length, so these are refused unparsed.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_DEPTH}}}")
_PASTED = {
    r"(?m)^```": "a Markdown fence",
    r"(?m)^[^\"'#\n]*\xa0": "a no-break space",
    r"(?m)^[^\"'#\n]*[\u2018-\u201e]": "curly quotes",
}


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    text = read_text(path, limit=MAX_TOML_BYTES)
    try:
        if not _LONG_KEY.search(text) and not nested_too_deep(table := tomllib.loads(text)):
            return table
    except RecursionError:
        pass
    except ValueError as error:
        for marks, what in _PASTED.items():
            if re.search(marks, text):
                raise InputError(
                    f"{path} is not valid TOML: {error}.",
                    f"It holds {what}, as pasted text may. Type that line again.",
                ) from error
        raise InputError(
            f"{path} is not valid TOML: {error}.",
            'Text or a percentage needs quotes, as in margin = "2%", and a Windows path needs '
            "single ones, as in 'C:\\runs'.",
        ) from error
    raise InputError(
        f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.", "Flatten it."
    )
