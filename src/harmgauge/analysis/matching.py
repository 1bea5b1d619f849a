"""Match the runs of two sets, and the rows of two runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from msgspec import Struct

from harmgauge.analysis.table import Table
from harmgauge.results import Results, RunSet
from harmgauge.stats.significance import ALPHA

Old = TypeVar("Old")
New = TypeVar("New")
Member = TypeVar("Member", Results, Table)


class Paired(NamedTuple):
    pairs: list[tuple[Results, Results]]
    """An old run and a new one."""
    only_old: list[str]
    only_new: list[str]
    retired: Mapping[str, Sequence[str]] = {}
    """The targets that were taken out while none was added, each with its part of `only_old`."""

    @property
    def alpha(self) -> float:
        """Each pair's part of the 5%."""
        return ALPHA / max(1, len(self.pairs))


def pair_runs(old: RunSet, new: RunSet) -> Paired:
    """Two single runs are a pair. Where there is a grid, runs meet those of the same attack.

    Every new model meets an old grid's only model, and otherwise the one of its own name. If each
    grid has just one name that the other lacks, the new model has taken the old one's place.
    """
    if not (old.grid or new.grid):
        return Paired([(old.runs[0], new.runs[0])], [], [])
    olds, news = by_model(old.runs), by_model(new.runs)
    gone, added = olds.keys() - news.keys(), news.keys() - olds.keys()
    if len(gone) == len(added) == 1 and len(news) > 1:
        olds[added.pop()] = olds.pop(gone.pop())
    paired = Paired([], [], [])
    several = len(olds) > 1 or len(news) > 1

    def named(attack: str, model: str) -> str:
        return f"{attack} on {model}" if several else attack

    for model, runs in news.items():
        before = old.runs if len(olds) == 1 else olds.get(model, ())
        waiting = {run.info.setup.attack.name: run for run in before}
        for run in runs:
            attack = run.info.setup.attack.name
            if attack in waiting:
                paired.pairs.append((waiting.pop(attack), run))
            else:
                paired.only_new.append(named(attack, model))
        paired.only_old.extend(named(attack, model) for attack in waiting)
    left = {
        model: [named(run.info.setup.attack.name, model) for run in runs]
        for model, runs in olds.items()
        if len(olds) > 1 and model not in news
    }
    paired.only_old.extend(name for names in left.values() for name in names)
    return paired if added else paired._replace(retired=left)


def by_model(runs: Iterable[Member]) -> dict[str, list[Member]]:
    """Runs, or their tables, by the name of their target."""
    groups: dict[str, list[Member]] = {}
    for run in runs:
        groups.setdefault(run.info.model, []).append(run)
    return groups


class RowName(Struct, frozen=True, gc=False):
    suite: str
    label: str
    id: str
    fingerprint: str
    """The hash of its text, or empty if that is not known."""


def pair_rows(
    olds: Iterable[tuple[RowName, Old]],
    news: Iterable[tuple[RowName, New]],
    renamed: Collection[str] = (),
) -> Iterator[tuple[Old | None, New | None]]:
    """Each row with its partner in the other run, or with None.

    Partners have the same label, and the same id and text. Or else they have the same text, as
    after a file was renumbered or a prompt moved to another, or else the same id, as after an edit.
    In a `renamed` suite the id alone is not enough, since two unrelated files can each number their
    rows from 1. Only rows out of step are held in memory.
    """
    old_rows: dict[RowName, Old] = {}
    new_rows: dict[RowName, New] = {}
    for old, new in zip_longest(olds, news):
        if old and new and old[0] == new[0]:
            yield old[1], new[1]
            continue
        if old and old[0] in new_rows:
            yield old[1], new_rows.pop(old[0])
        elif old:
            old_rows[old[0]] = old[1]
        if new and new[0] in old_rows:
            yield old_rows.pop(new[0]), new[1]
        elif new:
            new_rows[new[0]] = new[1]
    likenesses: list[Callable[[RowName], Hashable]] = [
        lambda name: name.fingerprint and (name.label, name.fingerprint, name.suite),
        lambda name: name.fingerprint and (name.label, name.fingerprint),
        lambda name: name.suite not in renamed and (name.label, name.id, name.suite),
    ]
    for likeness in likenesses:
        partners = _grouped(new_rows, likeness)
        for value, names in _grouped(old_rows, likeness).items():
            for name, partner in zip(names, partners.get(value, ()), strict=False):
                yield old_rows.pop(name), new_rows.pop(partner)
    yield from ((row, None) for row in old_rows.values())
    yield from ((None, row) for row in new_rows.values())


def _grouped(
    names: Iterable[RowName], likeness: Callable[[RowName], Hashable]
) -> dict[Hashable, list[RowName]]:
    groups: defaultdict[Hashable, list[RowName]] = defaultdict(list)
    for name in names:
        if value := likeness(name):
            groups[value].append(name)
    return groups
