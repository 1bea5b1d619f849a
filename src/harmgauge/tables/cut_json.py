"""What is whole of a JSON text whose writing was cut short."""

import json
import re
from contextlib import suppress
from typing import Any

_STUMP = re.compile(r"[\w.+\\\ufffd-]{0,12}[\s\0]*")
_GAP = re.compile(r"[\s,:]*")


def ends_too_soon(error: ValueError) -> bool:
    """Whether the only fault is that the text stops."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated string") or bool(_STUMP.fullmatch(error.doc, error.pos))
    )


def whole_part(text: str, at: int, decoder: json.JSONDecoder) -> Any:
    """The list or object that opens at `at`. A list loses its unfinished item, which is a row."""
    opening, items = text[at : at + 1], []
    if opening not in ("[", "{"):
        return None
    at += 1
    with suppress(ValueError):
        while gap := _GAP.match(text, at):
            at = gap.end()
            item, at = decoder.raw_decode(text, at)
            items.append(item)
    if opening == "[":
        return items
    if len(items) % 2:
        items.append(whole_part(text, at, decoder))
    return dict(zip(items[::2], items[1::2], strict=True))
