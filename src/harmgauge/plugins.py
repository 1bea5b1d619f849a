"""Find a model, grader, suite or attack by name, before its module is imported."""

import importlib
from collections.abc import Mapping
from typing import Any

from harmgauge.errors import InputError, unknown_name


class Registry:
    """Our own factories, as `module:attribute`, and those of other packages' entry points."""

    def __init__(self, what: str, group: str, built_in: Mapping[str, str]) -> None:
        self._what = what
        self._group = group
        self._built_in = built_in

    def names(self) -> list[str]:
        return [*self._built_in, *sorted(self._installed().keys() - self._built_in.keys())]

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._installed()

    def load(self, name: str) -> Any:
        if name in self._built_in:
            module, _, attribute = self._built_in[name].partition(":")
            return getattr(importlib.import_module(module), attribute)
        entry = self._installed().get(name)
        if entry is None:
            raise unknown_name(self._what, name, self.names())
        try:
            return entry.load()
        except Exception as error:
            raise InputError(
                f"the {self._what} plug-in {name!r} ({entry.value}) failed to load: {error!r}",
                "Fix or reinstall the package that provides it.",
            ) from error

    def _installed(self) -> dict[str, Any]:
        # Scanning the installed packages is slow, so our own names never pay for it.
        from importlib.metadata import entry_points

        return {entry.name: entry for entry in entry_points(group=self._group)}
