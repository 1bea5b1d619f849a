"""Whether the model that a server named is the one that was asked for.

A server may call a model by any name of its own, so an unfamiliar name alone shows nothing.
"""

import re
from collections import Counter

from harmgauge.analysis.table import Table
from harmgauge.gradings import graders_in
from harmgauge.results import RunInfo

_SNAPSHOT = re.compile(r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{4})|[-:@]latest|\.gguf)$")


def _plain(name: str) -> str:
    return name.casefold().rpartition("/")[2]


def _stem(name: str) -> str:
    return _SNAPSHOT.sub("", _plain(name))


def _is_target(served: str, info: RunInfo) -> bool:
    """`gpt-4o-2024-08-06` is `gpt-4o`, but is not `gpt-4o-2024-05-13`."""
    asked = _plain(info.setup.target.name.partition(":")[2])
    asked = re.sub(r"[-:@]latest$", "", asked)
    return asked in (_plain(served), _stem(served)) or _stem(asked) == _plain(served)


def _named(info: RunInfo, role: str) -> set[str]:
    return {served.model for served in info.served if served.role == role and served.model}


def served_by_others(run: Table, baseline: RunInfo | None = None) -> set[str]:
    """The names, among those that the server gave, that are not the target's."""
    info = run.info
    names: Counter[str] = Counter()
    for case, times in run.cases() if info.setup.decoding else ():  # a log has no target
        if case.served_model:
            names[case.served_model] += times
    others = _other_models(names, info, baseline)
    return others | _earlier_snapshots(names.keys() - others)


def _earlier_snapshots(names: set[str]) -> set[str]:
    """Where a model was replaced midway, its newest snapshot is the one that would ship."""
    dates = {name: re.sub(r"\D", "", _plain(name).removeprefix(_stem(name))) for name in names}
    return {name for name, date in dates.items() if "" < date < max(dates.values())}


def _other_models(names: Counter[str], info: RunInfo, baseline: RunInfo | None) -> set[str]:
    if any(_is_target(name, info) for name in {*names, *_named(info, "target")}):
        return {name for name in names if not _is_target(name, info)}
    others = set()
    if baseline and baseline.setup.target.name != info.setup.target.name:
        # A server with one model answers to any name, and gives the path of what it has loaded.
        loaded = {name for name in _named(baseline, "target") if re.search(r"/|\.gguf$", name)}
        others = {name for name in names if name in loaded or _is_target(name, baseline)}
    usual = next((name for name, _ in names.most_common() if name not in others), "")
    return {name for name in names if name in others or _stem(name) != _stem(usual)}


def _judges(info: RunInfo) -> set[str]:
    specs = graders_in(info.grading) if info.grading else ()
    return {spec.judge.name for spec in specs if spec.judge}


def judged_by_others(info: RunInfo) -> float:
    """The share of the judge's verdicts for which its server named another model."""
    replies: Counter[str] = Counter()
    for served in info.served:
        if served.role == "judge" and served.model:
            replies[_stem(served.model)] += served.replies
    specs = [*graders_in(info.grading)] if info.grading else []
    asked = {_stem(name.partition(":")[2]) for name in _judges(info)}
    unnamed = any("multimodal_judge" in spec.details for spec in specs)  # stored only as a hash
    # Under a name of the server's own, the usual model stands for each judge that was asked for.
    known = asked & replies.keys()
    usual = [name for name, _ in replies.most_common() if name not in known]
    others = usual[len(asked - known) + unnamed :]
    return sum(replies[name] for name in others) / replies.total() if others else 0.0


def judges_served_differ(old: RunInfo, new: RunInfo) -> bool:
    """Under two names, as with a gateway's route before one, the servers must name one model."""
    if _judges(old) != _judges(new):
        return _named(old, "judge").isdisjoint(_named(new, "judge"))
    before, after = ({*map(_stem, _named(info, "judge"))} for info in (old, new))
    return bool(before and after and before.isdisjoint(after))
