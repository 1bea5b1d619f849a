"""The `[run]` table, as keywords of `run`. Its keys and their types are the options' own."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from harmgauge.config.file import Key, SettingsFile
from harmgauge.engine.options import OF_TARGET, RunOptions
from harmgauge.errors import InputError
from harmgauge.suites.registry import names_a_file
from harmgauge.tables.formats import plain_name
from harmgauge.text import one_or_many

_ALTERNATIVES = {"system": "system_file", "system_file": "system"}
_OWN_FILE = re.compile(r"(rest:|replay:)(.+)()|(python:)(.+\.py)(:[^:]+)")


@cache
def kinds() -> dict[str, Any]:
    """What the file may hold for each option: `list`, `Path`, or the type of a single value."""
    kinds: dict[str, Any] = {"out": Path}
    for name, field in RunOptions.keywords().items():
        choices = (field.type, *get_args(field.type))
        single = (c for c in choices if c in (Path, bool, int, float) or get_origin(c) is Literal)
        kinds[name] = list if field.default == () else next(single, str)
    del kinds["name"]  # only a target's own mapping has it
    return kinds


def takes_pairs(name: str) -> bool:
    return name.endswith(("_header", "_body", "_option", "column"))


def takes_model(name: str) -> bool:
    return f"{name}_url" in kinds() or name == "toxicity_classifier"


def is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, tuple | list) and not value)


def check_targets(file: SettingsFile) -> None:
    for target in _listed(file.table("run").get("target", [])):
        if isinstance(target, dict):
            file.refuse_unknown(("run", "target"), target, OF_TARGET)


def named_suites(file: SettingsFile) -> Iterator[str]:
    """The names that a run gives to the file's suites, where they show without opening any."""
    written = _listed(file.table("run").get("suite", []))
    for text in file.typed(("run", "suite"), written, list[str]):
        if "${" in text or text.startswith("hub:"):
            continue
        is_file = names_a_file(text, file.path.parent)
        yield plain_name(file.located(text)).stem if is_file else text.partition(":")[0]


def run_keywords(file: SettingsFile, given: Mapping[str, Any], only: str = "") -> dict[str, Any]:
    """The file's options under those that were `given`, whose keys in the file are not even read.

    So a flag can stand in for a variable that is not set, or a file that has moved. With
    `only`, no other key is read.
    """
    flags = {name: value for name, value in given.items() if is_given(value)}
    table = {key: value for key, value in file.table("run").items() if only in ("", key)}
    keywords = _merged(file, ("run",), {k: v for k, v in table.items() if k != "target"}, flags)
    if "target" in flags or "target" not in table:
        return keywords
    targets = []
    for entry in _listed(table["target"]):
        keys = entry if isinstance(entry, dict) else {"target": entry}
        relevant = {k: v for k, v in flags.items() if k in keys or _ALTERNATIVES.get(k) in keys}
        target = _merged(file, ("run", "target"), keys, relevant)
        displaced = {_ALTERNATIVES[name]: None for name in target.keys() & _ALTERNATIVES.keys()}
        targets.append(displaced | target)
    return keywords | {"target": targets}


def _merged(
    file: SettingsFile, at: Key, table: Mapping[str, Any], flags: Mapping[str, Any]
) -> dict[str, Any]:
    keywords = dict(flags)
    for name, written in table.items():
        key = at if at[-1] == name else (*at, name)
        if name in flags and takes_pairs(name):
            given = one_or_many(flags[name])
            taken = {taken for item in given for taken in _names_in(name, item)}
            items = _items(file, key, written)
            kept = [item for item in items if taken.isdisjoint(_names_in(name, item))]
            keywords[name] = (*_value(file, key, kept), *given)
        elif name not in flags and _ALTERNATIVES.get(name) not in flags:
            keywords[name] = _value(file, key, written)
    return keywords


def _items(file: SettingsFile, key: Key, written: Any) -> list[Any]:
    """Each NAME=VALUE by itself: as text, or as a table with one key."""
    items: list[Any] = []
    for item in _listed(written):
        if isinstance(item, dict):
            items += [{name: value} for name, value in item.items()]
        else:
            items.append(file.typed(key, item, str))
    return items


def _names_in(option: str, item: Any) -> list[str]:
    names = map(str, item) if isinstance(item, Mapping) else [str(item)]
    if option.endswith("_header"):
        return [re.split("[=:]", name)[0].strip().lower() for name in names]
    return [name.partition("=")[0].strip() for name in names]


def _value(file: SettingsFile, key: Key, written: Any) -> Any:
    name = key[-1]
    kind, value = kinds().get(name, str), file.expanded(key, written)
    if takes_pairs(name):
        items = _items(file, key, value)
        return tuple(map(_by_attack, items) if name == "attack_option" else items)
    if kind is list:
        if not (texts := file.typed(key, _listed(value), list[str])) and name == "suite":
            raise file.error(key, "suite is an empty list.", "Name a suite, or remove the key.")
        read = _suite if name == "suite" else _ref
        return tuple(read(file, key, text) for text in texts)
    if kind is Path:
        text = file.typed(key, value, str)
        return file.located(text) if name == "out" else file.existing(key, text)
    if name == "sheet" and type(value) is int:
        value = str(value)
    value = file.typed(key, value, kind)
    if name == "grader" and not value:
        raise file.error(key, "grader is empty.", "Name one, or remove the key.")
    if takes_model(name):
        return _ref(file, key, value)
    try:
        RunOptions.of({name: value})
    except InputError as error:
        raise file.error(key, error.cause, error.fix) from error
    return value


def _by_attack(item: Any) -> Any:
    """TOML reads `pap.cases = 3` as a table within a table."""
    if isinstance(item, dict):
        ((attack, settings),) = item.items()
        if isinstance(settings, dict) and "." not in attack:
            return {f"{attack}.{name}": value for name, value in settings.items()}
    return item


def _suite(file: SettingsFile, key: Key, text: str) -> str | Path:
    if names_a_file(text, file.path.parent):
        return file.existing(key, text)
    return text


def _ref(file: SettingsFile, key: Key, text: str) -> str:
    """A model or an attack. Its name stays as it is where it can, as a run is known by it."""
    name = key[-1]
    if not takes_model(name) and name != "attack":
        return text
    recorded = file.table("record").get("working_folder")
    home = Path(recorded) if isinstance(recorded, str) else file.path.parent
    away = home.resolve() != Path.cwd()
    if names_file := _OWN_FILE.fullmatch(text):
        kind, written, rest = (part for part in names_file.groups() if part is not None)
        path = file.existing(key, written, home)
        return f"{kind}{_short(path)}{rest}" if away or "\\" in written else text
    if text.startswith(("python:", "superred:")) and away:
        # Before the working directory, which the function's loader would put first.
        for folder in (str(Path.cwd()), str(home.resolve())):
            if folder in sys.path:
                sys.path.remove(folder)
            sys.path.insert(0, folder)
    kind = "hf:" if text.startswith("hf:") else ""
    if (kind or name == "toxicity_classifier") and (written := text.removeprefix(kind)):
        path = file.located(written, home)
        if away and (os.path.isdir(path) or written.startswith(".")):  # noqa: PTH112
            return kind + _short(file.existing(key, written, home))
    return text


def _short(path: Path) -> str:
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its name)
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
