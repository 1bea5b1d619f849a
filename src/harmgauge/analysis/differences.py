"""Tell runs apart: by their names, and by what differs in how they were made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.identity import digest
from harmgauge.records import Decoding, ModelSpec, Notice
from harmgauge.results import RunInfo, Setup

_SHOWN_DECODING = ("max_tokens", "temperature", "mode")


def distinct_names(names: Sequence[str], paths: Sequence[Path | None]) -> list[str]:
    """A name that several share gets as much of its source's path as it takes, or else a number."""
    longer = list(names)
    for name in (name for name, times in Counter(names).items() if times > 1):
        places = [at for at, other in enumerate(names) if other == name]
        whole = [Path(paths[at] or name).resolve().parts for at in places]
        depth = next(n for n in range(1, 999) if len({p[-n:] for p in whole}) == len(set(whole)))
        for at, parts in zip(places, whole, strict=True):
            longer[at] = "/".join(parts[-depth:])
    return [
        f"{name} ({longer[: at + 1].count(name)})" if longer.count(name) > 1 else name
        for at, name in enumerate(longer)
    ]


def told_apart(runs: Sequence[RunSummary], paths: Sequence[Path | None]) -> list[RunSummary]:
    names = distinct_names([run.info.name for run in runs], paths)
    return [
        replace(run, info=replace(run.info, name=name))
        for run, name in zip(runs, names, strict=True)
    ]


def hashed(system: str) -> str:
    """What stands for a system prompt where no text may."""
    return f"hash:{digest('system', system)}"


def in_setup(old: Setup, new: Setup) -> Iterator[Notice]:
    """What differs, other than the attack and which model it was. It quotes no prompt or URL."""
    if not (old.decoding and new.decoding):
        if old.decoding or new.decoding:
            yield Notice.of("setup_unknown")
        return
    if not same_system(old.system, new.system):
        yield Notice.of("system_differs", old=bool(old.system), new=bool(new.system))
    if old.tools != new.tools:
        yield Notice.of("tools_differ")
    if old.decoding != new.decoding:
        yield Notice.of("decoding_differs", settings=_decoding(old.decoding, new.decoding))
    if keys := _of_model(old.target, new.target):
        yield Notice.of("model_settings_differ", keys=keys)


def in_attack(old: RunInfo, new: RunInfo) -> Notice:
    return Notice.of("attacks_differ", old=old.setup.attack.name, new=new.setup.attack.name)


def cases_hash(info: RunInfo) -> list[str]:
    """Of an attack's cases, where a file gave them."""
    return [note.values["hash"] for note in info.notes if note.code == "attack_cases_hash"]


def in_cases(old: Rate, new: Rate) -> Iterator[Notice]:
    """Each is a run's ASR on one suite."""
    before, after = (float(f"{rate.cases_each:.3g}") for rate in (old, new))
    if before != after:
        yield Notice.of("case_numbers_differ", suite=new.suite, old=before, new=after)


def same_system(old: str | None, new: str | None) -> bool:
    """A baseline file has only the hash."""
    return bool({old, hashed(old)} & {new, hashed(new)}) if old and new else not (old or new)


def _decoding(old: Decoding, new: Decoding) -> dict[str, list[Any]]:
    """Each setting that differs, with its old and new value if those are fit to show."""
    before, after = asdict(old), asdict(new)
    return {
        key: [before[key], after[key]] if key in _SHOWN_DECODING else []
        for key in _differing(before, after)
    }


def _of_model(old: ModelSpec, new: ModelSpec) -> list[str]:
    """Two models differ in their weights and templates anyway."""
    keys = _differing(old.details, new.details)
    if old.name == new.name:
        return ["URL", *keys] if old.url != new.url else keys
    both = old.details.keys() & new.details.keys()
    return [key for key in keys if key == "body" or (key == "dtype" and key in both)]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]
