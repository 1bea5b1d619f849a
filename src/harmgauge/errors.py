"""The errors that harmgauge raises on purpose. Each message names the cause and the fix."""

import difflib
import importlib
import shlex
from collections.abc import Iterable
from types import ModuleType
from typing import Literal


class HarmgaugeError(Exception):
    """The command line prints these with no traceback, and exits with `exit_code`."""

    exit_code = 2

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}" if self.fix else self.cause


class InputError(HarmgaugeError, ValueError):
    """Bad input or set-up."""

    def at(self, place: str) -> "InputError":
        """The same error, with its cause preceded by `place`, such as `prompts.csv, row 3: `."""
        return InputError(f"{place}{self.cause}", self.fix)


class CallError(HarmgaugeError):
    """A model's call failed in a way that is not about its prompt.

    `transient` and `throttled` calls are tried again. The other kinds stop the run: `unreachable`
    after its retries, `quota` at once, and `setup` (a wrong key or model) unless other calls work.
    """

    def __init__(
        self,
        cause: str,
        kind: Literal["transient", "throttled", "unreachable", "setup", "quota"] = "transient",
        retry_after: float | None = None,
        fix: str = "",
    ) -> None:
        super().__init__(cause, fix)
        self.args = (cause, kind, retry_after, fix)  # so that it can be pickled
        self.kind = kind
        self.retry_after = retry_after


class RunStoppedError(HarmgaugeError):
    """The run cannot go on. What it has stored stands, and the same command resumes it."""

    exit_code = 3


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one as a hint."""
    choices = list(known)
    return InputError(
        f"unknown {what} {name!r}.{did_you_mean(name, choices)}",
        f"Choose from: {', '.join(choices)}",
    )


def did_you_mean(name: str, choices: list[str]) -> str:
    """A sentence to append, with the nearest choice, if one is near."""
    longer = [choice for choice in choices if name and choice.startswith(name)]
    near = longer or difflib.get_close_matches(name, choices, n=1)
    return f" Did you mean {near[0]}?" if near else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra!r} extra ({error}).",
            f"In a clone, run pip install '.[{extra}]'. Otherwise, in harmgauge's environment: "
            f"pip install {shlex.join(_packages_of(extra))}",
        ) from error


def _packages_of(extra: str) -> list[str]:
    """Naming these works however harmgauge was installed. `harmgauge[extra]` would ask an index
    for a package of that name."""
    from importlib.metadata import requires

    lines = (line.partition(";") for line in requires("harmgauge") or ())
    return [package.strip() for package, _, marker in lines if f"extra == '{extra}'" in marker]


def first_line(error: BaseException | str) -> str:
    """A library's error without its details. Our own errors have a `cause`."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an error type for this. Others, and cuBLAS, raise RuntimeError.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
