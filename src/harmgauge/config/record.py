"""Write into a run's folder what it takes to repeat it: config.toml, and copies of its texts."""

import hashlib
import inspect
import logging
import os
import platform
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from harmgauge import __version__
from harmgauge.config.file import SettingsFile, escaped
from harmgauge.config.run_table import kinds, takes_model
from harmgauge.config.secrets import Redactor
from harmgauge.engine.options import OF_TARGET, GradeOptions, RunOptions
from harmgauge.identity import file_hash
from harmgauge.saving import save_bytes
from harmgauge.store.provenance import suite_hashes
from harmgauge.store.writer import Writer
from harmgauge.suites.registry import DEFAULT_SUITES, names_a_file
from harmgauge.text import printable, well_formed

log = logging.getLogger(__name__)

NAME = "config.toml"
_MARK = "# Written by harmgauge."
_OPENING = f"{_MARK} To repeat this run: harmgauge run --config config.toml --out NEW\n"
_COPIED = ("system_file", "template", "policy", "fiction_policy")
_LIBRARIES = "aiohttp numpy onnxruntime spacy tokenizers"
_FOR_PROVIDER = {"hf": "torch transformers peft", "litellm": "litellm"}
_FIX = "Choose a writable folder with --out."


def record_run(writer: Writer, options: RunOptions, file: SettingsFile | None) -> dict[str, Any]:
    """Note the versions and the suites' hashes in the run, and return them as `[record]`."""
    names = [getattr(options, name) for name in kinds() if takes_model(name)]
    used = {name.partition(":")[0] for name in names if isinstance(name, str)}
    libraries = [_LIBRARIES, *(_FOR_PROVIDER[name] for name in sorted(used & {*_FOR_PROVIDER}))]
    libraries += ["superred"] * (options.attacks != ["direct"])
    versions = {"harmgauge": __version__, "python": platform.python_version()}
    versions |= {name: v for name in " ".join(libraries).split() if (v := _version(name))}
    suites = suite_hashes(writer.db)
    writer.set_fact("versions", versions)
    writer.set_fact("suite_hashes", suites)
    recorded = file.table("record").get("suites") if file else None
    for name, then in recorded.items() if isinstance(recorded, dict) else ():
        if suites.get(name, then) != then:
            log.warning("The rows of %s are not those that were recorded.", printable(name))
    return {"versions": versions, "suites": suites}


def save_config(
    folder: Path,
    targets: Sequence[RunOptions],
    record: Mapping[str, Any],
    file: SettingsFile | None,
    left_out: Collection[str] = (),
) -> None:
    """`left_out` are the folder's suites that these options don't name."""
    concealer = Redactor(
        file.variables if file else {},
        [getattr(each, name) for each in targets for name in kinds() if name.endswith("_key_env")],
    )
    tables = [_table(folder, options, concealer) for options in targets]
    run = tables[0]
    if len(tables) > 1:
        run = {name: value for name, value in run.items() if name not in OF_TARGET}
        run["target"] = [{k: v for k, v in table.items() if k in OF_TARGET} for table in tables]
    files = {Path(s).name: _sha256(Path(s)) for s in targets[0].suite if _is_file(s)}
    facts = {"working_folder": _absolute(Path.cwd()), **record}
    # The record goes first, where no setting that someone adds at the end can fall into it.
    document: dict[str, Any] = {"record": facts | ({"sha256": files} if files else {}), "run": run}
    if file and (gate := file.table("gate")):
        document["gate"] = dict(gate)
        if isinstance(baseline := gate.get("baseline"), str) and "${" not in baseline:
            document["gate"]["baseline"] = escaped(_absolute(file.located(baseline)))

    path = next(p for p in map(folder.joinpath, _names()) if not p.exists() or _is_ours(p))
    remarks = []
    if concealer.needed:
        remarks.append(
            "No secret or Python object is stored. Set these variables, or give their flags: "
            + ", ".join(concealer.needed)
        )
    text = well_formed(tomli_w.dumps(document))
    if left_out:
        remarks.append(
            f"The folder also holds {printable(', '.join(left_out))}, from an earlier command, "
            "whose settings are in a file named earlier-*.toml."
        )
        if path.exists() and not (before := path.read_bytes()).endswith(text.encode()):
            save_bytes(folder / _copy_name("earlier", before, ".toml"), [before], _FIX)
    comments = "".join(f"# {line}\n" for each in remarks for line in textwrap.wrap(each, 96))
    save_bytes(path, [f"{_OPENING}{comments}\n{text}".encode()], _FIX)


def save_grading(folder: Path, options: GradeOptions, name: str) -> None:
    """A later grading is no part of config.toml, but its policy must be kept too."""
    stem = "".join(letter if letter.isalnum() else "-" for letter in name)[:60]
    for option in _COPIED:
        if path := getattr(options, option, None):
            _copied(folder, f"{stem}-{option}", Path(path))


def _table(folder: Path, options: RunOptions, concealer: Redactor) -> dict[str, Any]:
    values = {name: getattr(options, name, None) for name in kinds() if name != "progress"}
    values |= {"suite": options.suite or DEFAULT_SUITES, "attack": options.attacks}
    for role in filter(takes_model, kinds()):
        provider = str(values[role]).partition(":")[0]
        if provider in ("openai", "anthropic") and not values.get(f"{role}_url", True):
            values[f"{role}_url"] = os.environ.get(f"{provider.upper()}_BASE_URL") or None

    def written(name: str, value: Any) -> Any:
        if name in _COPIED:
            return escaped(_copied(folder, name, Path(value)))
        if kinds()[name] is Path or (name == "suite" and _is_file(value)):
            return escaped(_absolute(Path(value)))
        if isinstance(value, bool | int | float):
            return value
        value = _importable(value)
        if isinstance(value, str):
            return concealer.written(name, value)
        return concealer.variable(name, value)

    first = ("target", "target_url", "suite", "attack")
    return {
        name: [written(name, each) for each in value]
        if kinds()[name] is list
        else written(name, value)
        for name in dict.fromkeys((*first, *values))
        if (value := values[name]) is not None and value is not False and value != ()
    }


def _importable(value: Any) -> Any:
    if inspect.isfunction(value) and value.__module__ != "__main__":
        name = f"python:{value.__module__}:{value.__qualname__}"
        return value if "<" in name else name
    return value


def _copied(folder: Path, option: str, path: Path) -> str:
    """Named for its content, so that it replaces neither an earlier copy nor a user's file."""
    path = path.expanduser()
    if not path.is_file():
        return str(path)  # a pipe cannot be read twice
    data = path.read_bytes()
    ending = ".toml" if ".toml" in path.name.lower() else ".txt"
    name = _copy_name(option.removesuffix("_file").replace("_", "-"), data, ending)
    save_bytes(folder / name, [data], _FIX)
    return name


def _copy_name(stem: str, data: bytes, ending: str) -> str:
    return f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}{ending}"


def _names() -> Iterator[str]:
    yield NAME
    yield from (f"config-{number}.toml" for number in count(2))


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(100)


def _is_file(suite: Any) -> bool:
    return isinstance(suite, os.PathLike) or (isinstance(suite, str) and names_a_file(suite))


def _absolute(path: Path) -> str:
    """A link keeps its name, since a suite is named for its file."""
    return well_formed(os.path.abspath(path.expanduser()))  # noqa: PTH100


def _sha256(path: Path) -> str:
    return file_hash(path) if (path := path.expanduser()).is_file() else ""


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
