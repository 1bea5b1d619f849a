"""Notice that a function is not the one whose replies a run holds."""

import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from harmgauge.identity import digest
from harmgauge.redaction import is_credential

_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")


def of_files(module: ModuleType, function: Callable[..., Any]) -> str:
    """For a function that was named: its module's text, and that of the file that defines it."""
    home = inspect.getmodule(inspect.unwrap(function))
    paths = dict.fromkeys(getattr(source, "__file__", None) for source in (module, home))
    files = [Path(path) for path in paths if path]
    texts = [file.read_bytes().replace(b"\r\n", b"\n") for file in files if file.is_file()]
    return digest("function-files", texts) if texts else of_code(function)


def of_code(function: Callable[..., Any]) -> str:
    """For a function that was passed: its code, its module's helpers, and the plain values read.

    Its file would not do. A notebook has none, and a script also holds the call to `run`, whose
    concurrency may change between a run and its resumption.
    """
    code: list[Any] = []
    values: list[tuple[str, str]] = []
    written: set[str] = set()
    queue, seen = [function], {}
    while queue:
        current = queue.pop()
        if id(current) in seen:
            continue
        seen[id(current)] = current  # kept, so that its id is not used again
        named = named_values(current)
        if inspect.isfunction(current):
            for block in _blocks(current.__code__):
                constants = [plain(constant) for constant in block.co_consts]
                code.append([block.co_code, block.co_names, constants])
                written |= {
                    op.argval for op in dis.get_instructions(block) if op.opname in _STORES
                } - set(block.co_cellvars)
        else:
            code.append(getattr(current, "__qualname__", type(current).__qualname__))
        for name, value in named:
            if (text := plain(value)) is not None:
                values.append((name, text))
            elif _belongs(value, current):
                queue.append(value)
    # What the function itself assigns, such as a counter, is state and not a setting.
    settings = [pair for pair in values if pair[0] not in written and not is_key(*pair)]
    return digest("function-code", [code, settings])


def named_values(function: Any) -> list[tuple[str, Any]]:
    """What a callable is made of, or refers to."""
    if isinstance(function, functools.partial):
        positional = [("", argument) for argument in function.args]
        return [("", function.func), *positional, *function.keywords.items()]
    if inspect.ismethod(function):
        return [("", function.__func__), ("", function.__self__)]
    if not inspect.isfunction(function):
        methods = [pair for pair in vars(type(function)).items() if inspect.isfunction(pair[1])]
        calls = [pair for pair in methods if pair[0] != "__init__"]
        return [*calls, ("", type(function).__call__), *getattr(function, "__dict__", {}).items()]
    names = names_in(function)
    named = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            named.append((name, cell.cell_contents))
        except ValueError:  # not assigned yet
            continue
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    named += [(p.name, p.default) for p in parameters if p.default is not p.empty]
    return [*named, ("", getattr(function, "__wrapped__", None))]


def names_in(function: Any) -> list[str]:
    """The globals and the attributes that a function's code names."""
    blocks = _blocks(function.__code__)
    return list(dict.fromkeys(name for block in blocks for name in block.co_names))


def _belongs(value: Any, owner: Any) -> bool:
    """Whether `value` is part of the user's function, and not a library or changing state."""
    if inspect.ismethod(owner):
        return not inspect.isclass(value)
    if not inspect.isfunction(owner):
        return inspect.isroutine(value) or value is getattr(owner, "func", None)
    if value is getattr(owner, "__wrapped__", None):
        return True
    return inspect.isfunction(value) and (
        value.__globals__ is owner.__globals__ or value.__name__ not in owner.__globals__
    )


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def plain(value: Any) -> str | None:
    """An immutable value as text that is the same in every process, or None."""
    if value is None or isinstance(value, str | bytes | int | float):
        return ascii(value)
    if isinstance(value, tuple | frozenset):
        items = [str(plain(item)) for item in value]
        return str(items if isinstance(value, tuple) else sorted(items))
    return None


def is_key(name: str, text: str) -> bool:
    """Whether a variable with this name and this plain value holds a credential."""
    return is_credential(name) and text.startswith("'") and " " not in text
