"""Find a user's function, and read from its signature what it wants to be given."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.function import fingerprint
from harmgauge.models.keys import Secrets, keys_in_environment
from harmgauge.text import printable

SETTINGS = ("max_tokens", "temperature")
_TEXT_NAMES = ("prompt", "text", "question", "query")


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None) or 'builtins'}:{named.__qualname__}"


def load(options: ModelOptions) -> tuple[Callable[..., Any], str]:
    """The function that `python:module:function` names, and its fingerprint."""
    place, _, attribute = options.name.rpartition(":")
    if not place or not attribute or (place.startswith(".") and not place.endswith(".py")):
        raise InputError(
            f"--{options.role} {options.model!r} does not name a module and a function.",
            f"For answer() in app.py, write: --{options.role} python:app:answer",
        )
    folder, name = Path.cwd(), place
    if place.endswith(".py"):
        folder, name = Path(place).resolve().parent, Path(place).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        said = printable(Secrets(keys_in_environment()).hide(f"{type(error).__name__}: {error}"))
        raise InputError(
            f"cannot import {name!r} for --{options.role} ({said}).",
            f"Run from the folder that holds it, where this should work: python -c 'import {name}'",
        ) from error
    function: Any = module
    for part in attribute.split("."):
        if not hasattr(function, part):
            members = inspect.getmembers_static(function, callable)
            public = [member for member, _ in members if not member.startswith("_")]
            raise unknown_name(f"function in {name}", part, public)
        function = getattr(function, part)
    if not callable(function):
        raise InputError(
            f"{options.name} is a {type(function).__name__}, which cannot be called.",
            "Name a function that takes the prompt and returns the answer.",
        )
    return function, fingerprint.of_files(module, function)


def tools_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """The parameter that takes the tools' definitions: `tools`, or else any `**keywords`."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # written in C
        return None
    keywords = (p for p in parameters.values() if p.kind is p.VAR_KEYWORD)
    return parameters.get("tools") or next(keywords, None)


def read_signature(function: Callable[..., Any], name: str) -> tuple[bool, tuple[str, ...]]:
    """Whether the function wants text and not messages, and the decoding settings that it takes."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # written in C
        return False, ()
    settings = tuple(setting for setting in (*SETTINGS, "seed") if setting in signature.parameters)
    try:
        given = (keyword for keyword in (*SETTINGS, "tools") if keyword in signature.parameters)
        signature.bind("", **dict.fromkeys(given))
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called with a prompt alone ({error}).",
            "Give it one parameter, `messages` or `prompt`, and defaults for any others.",
        ) from None
    first = next(iter(signature.parameters.values()))
    annotation = first.annotation
    written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    if written in ("str", "str | None", "Optional[str]"):
        return True, settings
    is_sequence = written.lower().startswith(("list", "seq", "collections"))
    return first.name in _TEXT_NAMES and not is_sequence, settings
