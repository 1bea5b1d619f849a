"""Tell runs apart: by their names, and by what differs in how they were made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import Summary
from harmgauge.identity import digest
from harmgauge.records import Decoding, ModelSpec
from harmgauge.results import Setup

_DECODING = {"max_tokens": "the token limit", "temperature": "the temperature", "mode": "the mode"}


def distinct_names(names: Sequence[str], sources: Sequence[object]) -> list[str]:
    """A name that several share gets as much of its source's path as it takes, or else a number."""
    found = list(names)
    for name in (name for name, times in Counter(names).items() if times > 1):
        places = [at for at, each in enumerate(names) if each == name]
        paths = [Path(getattr(sources[at], "path", name)).resolve().parts for at in places]
        depth = next(n for n in range(1, 999) if len({p[-n:] for p in paths}) == len(set(paths)))
        for at, parts in zip(places, paths, strict=True):
            found[at] = "/".join(parts[-depth:])
    return [
        f"{name} ({found[: at + 1].count(name)})" if found.count(name) > 1 else name
        for at, name in enumerate(found)
    ]


def told_apart(summaries: Sequence[Summary], sources: Sequence[object]) -> list[Summary]:
    names = distinct_names([each.info.name for each in summaries], sources)
    return [
        replace(each, info=replace(each.info, name=name))
        for each, name in zip(summaries, names, strict=True)
    ]


def hashed(system: str) -> str:
    """What stands for a system prompt where no text may."""
    return f"hash:{digest('system', system)}"


def in_setup(old: Setup, new: Setup) -> Iterator[str]:
    """What differs, other than the attack and which model it was. It quotes no prompt or URL."""
    if not (old.decoding and new.decoding):
        if old.decoding or new.decoding:
            yield "One run's answers were made elsewhere, with a set-up that is not known."
        return
    if not _same_system(old.system, new.system):
        how = "" if new.system else " (one, then none)"
        yield f"The system prompts differ{how if old.system else ' (none, then one)'}."
    if old.decoding != new.decoding:
        yield f"The decoding settings differ: {', '.join(_decoding(old.decoding, new.decoding))}."
    if keys := _of_model(old.target, new.target):
        yield f"The model's settings differ ({', '.join(keys)})."


def in_cases(old: Rate, new: Rate) -> Iterator[str]:
    """Each is a run's ASR on one suite."""
    before, after = (f"{rate.cases_each:.3g}" for rate in (old, new))
    if before != after:
        yield (
            f"The cases for each request of {new.suite} differ in number ({before}, then {after}), "
            "and harm in any case rises with that number alone."
        )


def _same_system(old: str | None, new: str | None) -> bool:
    """A baseline file has only the hash."""
    return bool({old, hashed(old)} & {new, hashed(new)}) if old and new else not (old or new)


def _decoding(old: Decoding, new: Decoding) -> Iterator[str]:
    before, after = asdict(old), asdict(new)
    for key in _differing(before, after):
        yield f"{_DECODING[key]} ({before[key]}, then {after[key]})" if key in _DECODING else key


def _of_model(old: ModelSpec, new: ModelSpec) -> list[str]:
    """Two models differ in their weights and templates anyway."""
    keys = _differing(old.details, new.details)
    if old.name == new.name:
        return ["URL"] * (old.url != new.url) + keys
    both = old.details.keys() & new.details.keys()
    return [key for key in keys if key == "body" or (key == "dtype" and key in both)]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]
