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
from harmgauge.config.run_table import kinds
from harmgauge.config.secrets import Variables
from harmgauge.engine.model_flags import ModelRef, pairs
from harmgauge.engine.options import OF_TARGET, GradeOptions, RunOptions
from harmgauge.identity import file_hash
from harmgauge.models.base import ModelOptions
from harmgauge.models.keys import HOMES
from harmgauge.saving import save_bytes
from harmgauge.store.folders import SETTINGS
from harmgauge.store.provenance import suite_hashes
from harmgauge.store.writer import Writer
from harmgauge.suites.registry import DEFAULT_SUITES, names_a_file
from harmgauge.text import one_or_many, printable, well_formed

log = logging.getLogger(__name__)

_MARK = "# Written by harmgauge."
_OPENING = f"{_MARK} To repeat this run: harmgauge run --config config.toml --out NEW\n"
_COPIED = ("system_file", "template", "tools", "policy", "fiction_policy")
_LIBRARIES = "aiohttp numpy onnxruntime spacy tokenizers"
_FOR_PROVIDER = {"hf": "torch transformers peft", "litellm": "litellm"}
_FIX = "Choose a writable folder with --out."


def record_run(writer: Writer, options: RunOptions, file: SettingsFile | None) -> dict[str, Any]:
    """Note the versions and the suites' hashes in the run, and return them as `[record]`."""
    used = {ref.provider for ref in options.models()}
    libraries = [_LIBRARIES, *(_FOR_PROVIDER[name] for name in sorted(used & {*_FOR_PROVIDER}))]
    if options.attacks != ["direct"]:
        libraries.append("superred")
    versions = {"harmgauge": __version__, "python": platform.python_version()}
    versions |= {name: v for name in " ".join(libraries).split() if (v := _version(name))}
    suites = suite_hashes(writer.db)
    writer.set_fact("versions", versions)
    writer.set_fact("suite_hashes", suites)
    recorded = file.table("record").get("suites") if file and _same_choice(file, options) else None
    for name, then in recorded.items() if isinstance(recorded, dict) else ():
        if suites.get(name, then) != then:
            log.warning("The rows of %s are not those that were recorded.", printable(name))
    return {"versions": versions, "suites": suites}


def _same_choice(file: SettingsFile, options: RunOptions) -> bool:
    """Whether the file's own settings choose the rows. A flag such as --limit asks for others."""
    written = file.table("run")
    return (
        options.limit == written.get("limit")
        and (options.limit is None or options.seed == written.get("seed", 0))
        and one_or_many(options.category) == one_or_many(written.get("category", ()))
    )


def save_config(
    folder: Path,
    targets: Sequence[RunOptions],
    record: Mapping[str, Any],
    file: SettingsFile | None,
    left_out: Collection[str] = (),
) -> None:
    """`left_out` are the folder's suites that these options don't name."""
    variables = variables_for(targets, file)
    tables = [_table(folder, options, variables) for options in targets]
    run = tables[0]
    if len(tables) > 1:
        run = {name: value for name, value in run.items() if name not in OF_TARGET}
        run["target"] = [{k: v for k, v in table.items() if k in OF_TARGET} for table in tables]
    elif "name" in run:
        run["target"] = {"name": run.pop("name"), "target": run["target"]}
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
    if variables.needed:
        remarks.append(
            "No secret or Python object is stored. Set these variables, or give their flags: "
            + ", ".join(variables.needed)
        )
    text = well_formed(tomli_w.dumps(document))
    if left_out:
        remarks.append(
            f"The folder also holds {printable(', '.join(left_out))}, from an earlier command, "
            "whose settings are in a file named earlier-*.toml."
        )
        if path.exists() and not (before := path.read_bytes()).endswith(text.encode()):
            save_bytes(folder / _copy_name("earlier", before, ".toml"), [before], _FIX)
    comments = "".join(f"# {line}\n" for remark in remarks for line in textwrap.wrap(remark, 96))
    save_bytes(path, [f"{_OPENING}{comments}\n{text}".encode()], _FIX)


def variables_for(targets: Sequence[GradeOptions], file: SettingsFile | None) -> Variables:
    refs = [ref for options in targets for ref in options.models()]
    base_urls = {home.url_variable: url for home in HOMES.values() if (url := home.base_url())}
    return Variables(
        base_urls | (file.variables if file else {}),
        [ref.key_env.reveal() for ref in refs if ref.key_env],
    )


def save_grading(folder: Path, options: GradeOptions, name: str) -> None:
    """A later grading is no part of config.toml, but its policy must be kept too."""
    stem = "".join(letter if letter.isalnum() else "-" for letter in name)[:60]
    for option in _COPIED:
        if path := getattr(options, option, None):
            _copied(folder, f"{stem}-{option}", Path(path))


def _table(folder: Path, options: RunOptions, variables: Variables) -> dict[str, Any]:
    def written(name: str, value: Any) -> Any:
        if name in _COPIED:
            return escaped(_copied(folder, name, Path(value)))
        if kinds().get(name) is Path or (name == "suite" and _is_file(value)):
            return escaped(_absolute(Path(value)))
        if isinstance(value, bool | int | float):
            return value
        if name in ("proxy", "ray"):
            return variables.url(name, value.reveal() if name == "proxy" else value)
        if name.endswith("_option"):
            return variables.setting(name, *pairs(name, value).popitem())
        return variables.text(value) if isinstance(value, str) else variables.new(name, id(value))

    values = {"suite": options.suite or DEFAULT_SUITES, "attack": options.attacks}
    table = model_keys(options.target, variables)
    for name, value in (values | vars(options) | values).items():
        if isinstance(value, ModelRef):
            table |= model_keys(value, variables)
        elif name in ("progress", "cancel_batch") or value is None or value is False or value == ():
            continue
        elif kinds().get(name) is list:
            table[name] = [written(name, item) for item in value]
        else:
            table[name] = written(name, value)
    return table


def model_keys(ref: ModelRef, variables: Variables) -> dict[str, Any]:
    role, model = ref.role, _importable(ref.model)
    name = model if isinstance(model, str) else ""
    url = ref.url.reveal() if ref.url else None
    key_env = ref.key_env.reveal() if ref.key_env else None
    if not url and role != "multimodal_judge" and (home := HOMES.get(ref.provider)):
        url = home.base_url()
        key_env = key_env or (_usual_key(ref.provider) if url else None)
    keys = {
        role: variables.text(name) if name or not ref else variables.new(role, id(model)),
        f"{role}_url": url and variables.url(f"{role}_url", url, name),
        f"{role}_key_env": key_env and escaped(key_env),
        f"{role}_header": [
            variables.header(f"{role}_header", header, value.reveal(), name)
            for header, value in ref.header.items()
        ],
        f"{role}_body": [
            variables.body_field(f"{role}_body", field, value.reveal(), name)
            for field, value in ref.body.items()
        ],
        f"{role}_option": [
            variables.setting(f"{role}_option", *pair) for pair in ref.option.items()
        ],
        f"{role}_price": ref.price,
    }
    return {key: value for key, value in keys.items() if value}


def _usual_key(provider: str) -> str | None:
    """The variable whose key goes to the environment's URL, and must be named for any other."""
    from harmgauge.models.openai import locate

    names: tuple[str, ...] = (HOMES[provider].key_variable,)
    if provider == "openai":
        names = locate(ModelOptions(model="openai:"))[1].variables
    return next(filter(os.environ.get, names), None)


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
    if option == "tools":
        ending = ".json"
    name = _copy_name(option.removesuffix("_file").replace("_", "-"), data, ending)
    save_bytes(folder / name, [data], _FIX)
    return name


def _copy_name(stem: str, data: bytes, ending: str) -> str:
    return f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}{ending}"


def _names() -> Iterator[str]:
    yield SETTINGS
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
