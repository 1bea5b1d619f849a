"""A file of settings: where its tables stand, its variables, and the line of each key."""

import datetime
import os
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from harmgauge.errors import InputError, did_you_mean
from harmgauge.tables.encoding import read_text
from harmgauge.tables.toml_file import read_toml
from harmgauge.text import flag

DEFAULT_NAME = "harmgauge.toml"
TABLES = ("run", "gate", "record")
Key = tuple[str, ...]

VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)\}|\$\{")


def escaped(text: str) -> str:
    """Text that reads back as itself, and not as a variable."""
    return text.replace("${", "$${")


def unchecked_run_table(path: Path) -> dict[str, Any] | None:
    """`[run]` as it was written, for what must be done even if the file has a mistake in it."""
    match read_toml(path):
        case {"run": dict(table)} | {"tool": {"harmgauge": {"run": dict(table)}}}:
            return table
    return None


class SettingsFile:
    """The tables stand at the top or under `[tool.harmgauge]`."""

    def __init__(self, path: str | os.PathLike[str], keys: Mapping[str, Collection[str]]) -> None:
        """`keys` has those of each table."""
        self._keys = keys
        self.path = Path(path).expanduser()
        self.variables: dict[str, str] = {}
        """Those that were read from the environment, with their values."""
        whole: dict[str, Any] = read_toml(self.path)
        tables: Any = whole
        if "tool" in whole:
            tables = whole["tool"].get("harmgauge") if isinstance(whole["tool"], dict) else None
            if not isinstance(tables, dict):
                raise InputError(
                    f"{self.path} has no [tool.harmgauge.gate] or [gate] table.",
                    "Put the settings there.",
                )
            for name in whole.keys() & {*TABLES, *keys["gate"]}:
                raise self.error(
                    (name,),
                    f"{name} stands outside [tool.harmgauge], where it would be ignored.",
                    "Move it into its table there, or remove it.",
                )
        self.refuse_unknown((), tables, TABLES)
        self._tables = tables
        for name in TABLES:
            self.refuse_unknown((name,), self.table(name), keys[name])

    def table(self, name: str) -> dict[str, Any]:
        """As it was written."""
        return self.typed((name,), self._tables.get(name, {}), dict[str, Any])  # type: ignore[no-any-return]

    def refuse_unknown(self, at: Key, table: Mapping[str, Any], known: Collection[str]) -> None:
        for name in (name for name in table if name not in known):
            # Only harmgauge writes [record], so no user meant a key for that table.
            if homes := [home for home in ("gate", "run") if name in self._keys[home]]:
                where = f"in [{'.'.join(at)}]" if at else "outside that table"
                raise self.error(
                    (*at, name),
                    f"{name} belongs in [{homes[0]}], and would be ignored {where}.",
                    f"Move it to just below the line [{homes[0]}].",
                )
            kind = "table" if isinstance(table[name], dict) and not at else "key"
            within = f" in [{'.'.join(at)}]" if at else ""
            raise self.error(
                (*at, name),
                f"unknown field `{name}`: no such {kind}{within}.{did_you_mean(name, [*known])}",
                f"Choose from: {', '.join(known)}",
            )

    def typed(self, key: Key, value: object, kind: Any) -> Any:
        """A number may be written as text, since a variable's value always is."""
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            cause = str(error).partition(" - at ")[0]
            raise self.error(
                key,
                f"$.{'.'.join(key[1:] or key)} has the wrong type of value ({cause}).",
                'Text or a percentage needs quotes, and a list brackets: ["a", "b"]',
            ) from error

    def expanded(self, key: Key, value: Any) -> Any:
        """With each `${NAME}` read from the environment."""
        if isinstance(value, dict):
            return {name: self.expanded((*key, name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(key, item) for item in value]
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if not isinstance(value, str):
            return value
        return VARIABLE.sub(lambda match: self._variable(key, match), value)

    def _variable(self, key: Key, match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        name = ".".join(key[1:])
        if not match[1]:
            raise self.error(
                key,
                f"{name} has a ${{ that names no variable.",
                "Write ${NAME} for a variable, or $${ for the characters themselves.",
            )
        # CI sets a secret that does not exist to nothing.
        if not (value := os.environ.get(match[1], "")).strip():
            state = "empty" if match[1] in os.environ else "not set"
            raise self.error(
                key,
                f"{name} needs the environment variable {match[1]}, which is {state}.",
                "Set it, or give that flag on the command line.",
            )
        self.variables[match[1]] = value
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
                f"{key[-1]} names {path}, which does not exist.",
                f"Fix the path, which is relative to {self.path.name}'s folder, or give "
                f"{flag(key[-1])}.",
            )
        return path

    def error(self, key: Key, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix).at(f"{self.place(key)}: ")

    def place(self, key: Key) -> str:
        """The line at which the key's last part follows its other parts. TOML's reader has none."""
        at, start = 0, None
        for part in key:
            word = rf"""(?m)^[^#\n]*?(?<![\w-])(["']?{re.escape(part)}["']?)[ \t]*[=.\]]"""
            if match := re.compile(word).search(self._text, self._text.rfind("\n", 0, at) + 1):
                start = at = match.start(1)
        if start is None:
            return str(self.path)
        return f"{self.path}, line {self._text.count(chr(10), 0, start) + 1}"

    @cached_property
    def _text(self) -> str:
        return read_text(self.path) if self.path.is_file() else ""
