"""Say, setting by setting, how two set-ups differ."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

_WORDS = {
    "target.name": "model",
    "target.url": "URL",
    "decoding.max_tokens": "token limit (--max-tokens)",
    "decoding.temperature": "temperature (--temperature)",
    "attack.name": "attack",
}
_UNSET = object()  # not None, which as a body field means "leave it out"


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """Of two `Setup`s as they read back from JSON."""
    if old == new:
        return []
    old, new = (asdict(each) if isinstance(each, Struct) else each for each in (old, new))
    if all(isinstance(each, dict) or each is _UNSET for each in (old, new)):
        old, new = ({} if each is _UNSET else each for each in (old, new))
        return [
            change
            for name in {**old, **new}
            for change in differences(
                old.get(name, _UNSET), new.get(name, _UNSET), f"{path}.{name}"
            )
        ]
    path = path.removeprefix(".")
    if path == "system":
        return ["the system prompt differs"]
    if path == "target.details.code":
        return ["the function's code differs (a run with --target-option version=LABEL skips this)"]
    if path == "decoding":
        return ["one was run here, and the other's answers were produced elsewhere"]
    old, new = ("the default" if each is _UNSET else repr(each) for each in (old, new))
    return [f"{_WORDS.get(path, path.replace('.details', ''))}: was {old}, now {new}"]
