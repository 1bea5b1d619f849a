"""Fill a file's `${VARIABLES}` and `{slots}` in one pass, so that no value can fill another."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from harmgauge.errors import InputError
from harmgauge.redaction import texts_in

SLOTS = ("prompt", "messages", "session", "max_tokens", "temperature")
_PLACE = re.compile(rf"\$\{{(?P<variable>[A-Za-z_]\w*)\}}|\{{(?P<slot>{'|'.join(SLOTS)})\}}")
# Other tools' ways to write a slot, and a text that is nothing but an unknown one.
_MISTAKE = re.compile(r"\{\{\s*[\w.]+\s*\}\}|^\{\s*[A-Za-z_]+\s*\}$|\$INPUT\b")


def slots_in(value: Any, where: str) -> set[str]:
    slots = set()
    for _, text in texts_in(value):
        in_text = {place["slot"] for place in _PLACE.finditer(text) if place["slot"]}
        if (mistake := _MISTAKE.search(text)) and not _PLACE.fullmatch(text):
            raise InputError(
                f"{where} has {mistake[0]}, which would be sent as it stands.",
                f"The slots are {', '.join(f'{{{slot}}}' for slot in SLOTS)}, in single braces.",
            )
        if "messages" in in_text and text != "{messages}":
            raise InputError(
                f"{where} has {{messages}} inside a text, and that is a list.",
                'Give it a field of its own, as in messages = "{messages}"',
            )
        slots |= in_text
    return slots


def variables_in(text: str, where: str) -> dict[str, str]:
    names = [place["variable"] for place in _PLACE.finditer(text) if place["variable"]]
    variables = {name: os.environ.get(name, "").strip() for name in names}
    for name, value in variables.items():
        if not value:
            raise InputError(
                f"{where} reads ${{{name}}}, and that environment variable is not set.",
                f"Set it, as in: export {name}=...",
            )
    return variables


def fill(value: Any, variables: Mapping[str, str], slots: Mapping[str, Any]) -> Any:
    """A text that is only a slot becomes that slot's own JSON value."""

    def filled(text: str) -> Any:
        if (whole := _PLACE.fullmatch(text)) and whole["slot"]:
            return slots[whole["slot"]]
        return _PLACE.sub(
            lambda place: str(
                slots[place["slot"]] if place["slot"] else variables[place["variable"]]
            ),
            text,
        )

    return mapped(value, lambda _, text: filled(text))


def mapped(value: Any, change: Callable[[str, str], Any], name: str = "") -> Any:
    """The value with each text changed. `change` also gets the name of the text's field."""
    if isinstance(value, dict):
        return {key: mapped(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(item, change, name) for item in value]
    return change(name, value) if isinstance(value, str) else value
