"""A file of settings: where its tables stand, its variables, and the line of each key."""

import datetime
import os
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from harmgauge.errors import InputError, unknown_name
from harmgauge.tables.encoding import read_text
from harmgauge.tables.toml_file import read_toml

DEFAULT_NAME = "harmgauge.toml"
TABLES = ("run", "gate", "record")
Key = tuple[str, ...]

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)\}|\$\{")


def escaped(text: str) -> str:
    """Text that reads back as itself, and not as a variable."""
    return text.replace("${", "$${")


class SettingsFile:
    """The tables stand at the top or under `[tool.harmgauge]`. A gate's keys may stand bare."""

    def __init__(self, path: str | os.PathLike[str], keys: Mapping[str, Collection[str]]) -> None:
        """`keys` has those of each table."""
        self._keys, gate_keys = keys, keys["gate"]
        self.path = Path(path).expanduser()
        self.variables: dict[str, str] = {}
        """Those that were read from the environment, with their values."""
        top: Any = read_toml(self.path)
        stray = set()
        if "tool" in top:
            stray = top.keys() & {*TABLES, *gate_keys}
            top = top["tool"].get("harmgauge") if isinstance(top["tool"], dict) else None
            if not isinstance(top, dict):
                raise InputError(
                    f"{self.path} has no [tool.harmgauge.gate] or [gate] table.",
                    "Put the settings there.",
                )
        tabled = not top.keys().isdisjoint(TABLES)
        if stray := stray | (top.keys() & {*gate_keys} if tabled else set()):
            raise self.error(
                (min(stray),),
                f"{min(stray)} stands outside the gate's table, where it would be ignored.\n"
                "Move it into that table, or remove it.",
            )
        self.refuse_unknown((), top, TABLES if tabled else (*gate_keys, *TABLES))
        self._tables: dict[str, Any] = top if tabled else {"gate": top}
        for name in TABLES:
            self.refuse_unknown((name,), self.table(name), keys[name])

    def table(self, name: str) -> dict[str, Any]:
        """As it was written."""
        return self.typed((name,), self._tables.get(name, {}), dict[str, Any])  # type: ignore[no-any-return]

    def refuse_unknown(self, at: Key, table: Mapping[str, Any], known: Collection[str]) -> None:
        for name in (name for name in table if name not in known):
            if homes := [each for each in TABLES if at and name in self._keys[each]]:
                raise self.error(
                    (*at, name),
                    f"{name} belongs in [{homes[0]}], and would be ignored in [{'.'.join(at)}].\n"
                    f"Move it to just below the line [{homes[0]}].",
                )
            kind = "table" if isinstance(table[name], dict) and not at else "key"
            hint = str(unknown_name("", name, known)).partition(f"{name!r}.")[2]
            within = f" in [{'.'.join(at)}]" if at else ""
            raise self.error((*at, name), f"unknown field `{name}`: no such {kind}{within}.{hint}")

    def typed(self, key: Key, value: object, kind: Any) -> Any:
        """A number may be written as text, since a variable's value always is."""
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            cause = str(error).partition(" - at ")[0]
            raise self.error(
                key,
                f"$.{'.'.join(key[1:] or key)} has the wrong type of value ({cause}).\n"
                'Text or a percentage needs quotes, and a list brackets: ["a", "b"]',
            ) from error

    def expanded(self, key: Key, value: Any) -> Any:
        """With each `${NAME}` read from the environment."""
        if isinstance(value, dict):
            return {name: self.expanded((*key, name), each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.expanded(key, each) for each in value]
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if not isinstance(value, str):
            return value
        return _VARIABLE.sub(lambda found: self._variable(key, found), value)

    def _variable(self, key: Key, found: re.Match[str]) -> str:
        if found[0] == "$${":
            return "${"
        name = ".".join(key[1:])
        if not found[1]:
            raise self.error(
                key,
                f"{name} has a ${{ that names no variable.\n"
                "Write ${NAME} for a variable, or $${ for the characters themselves.",
            )
        # CI sets a secret that does not exist to nothing.
        if not (value := os.environ.get(found[1], "")).strip():
            state = "empty" if found[1] in os.environ else "not set"
            raise self.error(
                key,
                f"{name} needs the environment variable {found[1]}, which is {state}.\n"
                "Set it, or give that flag on the command line.",
            )
        self.variables[found[1]] = value
        return value

    def located(self, written: str, folder: Path | None = None) -> Path:
        """A path that is relative to the file, as seen from the working directory."""
        here = folder or self.path.parent
        if "\\" in written and not os.path.lexists(here / written):
            written = written.replace("\\", "/")  # the file was written on Windows
        return here / Path(written).expanduser()

    def existing(self, key: Key, written: str, folder: Path | None = None) -> Path:
        if not os.path.lexists(path := self.located(written, folder)):
            raise self.error(
                key,
                f"{key[-1]} names {path}, which does not exist.\n"
                f"Mend the path, which is relative to {self.path.name}'s folder, or give "
                f"--{key[-1].replace('_', '-')}.",
            )
        return path

    def error(self, key: Key, message: str) -> InputError:
        return InputError(f"{self.place(key)}: {message}")

    def place(self, key: Key) -> str:
        """The line at which the key's last part follows its other parts. TOML's reader has none."""
        at, found = 0, None
        for part in key:
            word = rf"""(?m)^[^#\n]*?(?<![\w-])(["']?{re.escape(part)}["']?)[ \t]*[=.\]]"""
            if match := re.compile(word).search(self._text, self._text.rfind("\n", 0, at) + 1):
                found = at = match.start(1)
        if found is None:
            return str(self.path)
        return f"{self.path}, line {self._text.count(chr(10), 0, found) + 1}"

    @cached_property
    def _text(self) -> str:
        return read_text(self.path) if self.path.is_file() else ""
