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
# Hashes, and texts that are too long to quote.
_UNQUOTED = {
    "system": "the system prompt differs",
    "decoding": "one was run here, and the other's answers were produced elsewhere",
    "target.details.code": (
        "the function's code differs (a run with --target-option version=LABEL skips this)"
    ),
    "target.details.routing": "the headers (--target-header) or the URL's query differ",
    "target.details.request": "the rest: file's url, headers or body differ",
    "target.details.paths": "the rest: file reads the reply in another way",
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
    if path in _UNQUOTED:
        return [_UNQUOTED[path]]
    old, new = ("the default" if each is _UNSET else repr(each) for each in (old, new))
    return [f"{_WORDS.get(path, path.replace('.details', ''))}: was {old}, now {new}"]
