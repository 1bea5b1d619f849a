"""See the data that a function reads: dicts, lists, the user's own objects, and weights.

The code's fingerprint cannot hold these, as a function may also write to them. The engine looks
before and after its calls, and what changed in between is the function's own bookkeeping.
"""

import argparse
import enum
import hashlib
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

from harmgauge.identity import digest
from harmgauge.models.function.fingerprint import is_key, named_values, names_in, plain

_MOST_VALUES = 200_000
_MOST_PARTS = 256  # a larger or deeper container is one value, and changes as a whole
_DEEPEST_PART = 4
_DEEPEST = 20
_BAGS = SimpleNamespace | argparse.Namespace


def state_of(function: Callable[..., Any], *, constants: bool) -> dict[str, str]:
    """A hash for each value, by its variable's name and its place in it. No value is kept.

    Without `constants`, variables that hold a plain number or text are left out. An imported
    module computes those anew in each process, perhaps from the clock.
    """
    look = _Look(constants)
    look.at_callable(function)
    return look.hashes


class _Look:
    def __init__(self, constants: bool) -> None:
        self.hashes: dict[str, str] = {}
        self._constants = constants
        self._functions: dict[int, Any] = {}
        self._inside: list[int] = []
        self._left = _MOST_VALUES

    def at_callable(self, function: Any) -> None:
        if id(function) in self._functions:
            return
        self._functions[id(function)] = function
        if inspect.isfunction(function):
            if _is_users(function.__module__):
                used = names_in(function)
                for name, value in named_values(function):
                    self._at_variable(f"{name or 'self'} {function.__qualname__}", value, used)
            elif wrapped := getattr(function, "__wrapped__", None):
                self.at_callable(wrapped)
        elif inspect.ismethod(function) or _is_partial(function):
            for number, (name, value) in enumerate(named_values(function)):
                self._at_variable(f"{name or 'self'} {len(self._functions)}.{number}", value, ())
        else:
            self._at_variable(f"self {len(self._functions)}", function, ())

    def _at_variable(self, place: str, value: Any, used: Iterable[str]) -> None:
        name = place.partition(" ")[0]
        if inspect.ismodule(value) or inspect.isclass(value):
            if _is_users(getattr(value, "__module__", value.__name__)):
                for attribute in used:
                    if attribute in vars(value):
                        self._at_variable(f"{name}.{attribute} {place}", vars(value)[attribute], ())
        elif inspect.isfunction(value) or inspect.ismethod(value) or _is_partial(value):
            self.at_callable(value)
        elif self._constants or isinstance(value, tuple) or plain(value) is None:
            self._left = _MOST_VALUES
            self._record(place, name, value, 0)
            for method in self._methods(value):
                self.at_callable(method)

    def _methods(self, value: Any) -> list[Any]:
        """The code that an object brings, which may read other variables."""
        kind = type(value)
        members = vars(kind).values() if _is_users(kind.__module__) else ()
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        return [member for member in (*members, wrapped) if inspect.isfunction(member)]

    def _record(self, place: str, name: str, value: Any, depth: int) -> None:
        try:
            parts = _parts(value)
            if parts is None or len(parts) > _MOST_PARTS or depth >= _DEEPEST_PART:
                self.hashes[place] = self._whole(name, value)
                return
            self.hashes[place] = digest("state", sorted(parts))
        except Exception:  # a user's object may raise anything, and is then not seen
            return
        self._inside.append(id(value))
        for key, part in parts.items():
            if id(part) not in self._inside and (left := self._left - 1) > 0:
                self._left = left
                self._record(f"{place}/{digest('key', key)[:12]}", key, part, depth + 1)
        self._inside.pop()

    def _whole(self, name: str, value: Any) -> str:
        self._left -= 1
        if self._left < 0 or len(self._inside) > _DEEPEST or id(value) in self._inside:
            return ""
        if not isinstance(value, tuple) and (text := plain(value)) is not None:
            return "" if is_key(name, text) else digest("state", text)
        if (weights := _weights(value)) is not None:
            return weights
        self._inside.append(id(value))
        try:
            return digest("state", self._contents(value))
        finally:
            self._inside.pop()

    def _contents(self, value: Any) -> Any:
        if (parts := _parts(value)) is not None:
            return sorted((key, self._whole(key, part)) for key, part in parts.items())
        if isinstance(value, list | tuple | deque | set):
            items = [self._whole("", item) for item in list(value)]
            return sorted(items) if isinstance(value, set) else items
        if inspect.isfunction(value):
            return [
                value.__code__.co_code,
                [plain(constant) for constant in value.__code__.co_consts],
            ]
        return value.name if isinstance(value, enum.Enum) else type(value).__qualname__


def _parts(value: Any) -> dict[str, Any] | None:
    """A container's parts by name. Of a library's object, only the networks in it are seen."""
    if isinstance(value, dict) or (
        isinstance(value, Mapping) and _is_users(type(value).__module__)
    ):
        return {plain(key) or "": part for key, part in list(value.items())}
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return None
    if isinstance(value, enum.Enum | list | tuple | set) or not hasattr(value, "__dict__"):
        return None
    is_users = _is_users(type(value).__module__) or isinstance(value, _BAGS)
    attributes = dict(vars(value))
    if _is_a(value, "torch", "nn.Module"):
        public = {name: part for name, part in attributes.items() if is_users and name[0] != "_"}
        public.pop("training", None)
        # Apart, since a forward pass may write to a buffer.
        return public | {"_weights": list(value.parameters()), "_buffers": list(value.buffers())}
    networks = {
        name: part for name, part in attributes.items() if _is_a(part, "torch", "nn.Module")
    }
    return attributes if is_users else networks or None


def _weights(value: Any) -> str | None:
    if _is_a(value, "torch", "Tensor"):
        value = (
            value.detach().cpu().reshape(-1).contiguous().view(sys.modules["torch"].uint8).numpy()
        )
    if not _is_a(value, "numpy", "ndarray") or value.dtype.hasobject:
        return None
    return hashlib.sha256(value.ravel().data).hexdigest()[:32]


def _is_a(value: Any, package: str, kind: str) -> bool:
    """Without importing the package: a value can be of its kind only once the user has."""
    cls: Any = sys.modules.get(package)
    for name in kind.split("."):
        cls = getattr(cls, name, None)
    return cls is not None and isinstance(value, cls)


def _is_partial(value: Any) -> bool:
    return _is_a(value, "functools", "partial")


@cache
def _is_users(module: str | None) -> bool:
    top = (module or "").partition(".")[0]
    if top in sys.stdlib_module_names or top == "harmgauge":
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return module == "__main__" or not ("site-packages" in file or "dist-packages" in file)
