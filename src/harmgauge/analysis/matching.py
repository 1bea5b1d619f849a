"""Match the runs of two sets, and the rows of two runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from harmgauge.analysis.table import Table
from harmgauge.results import Results, RunInfo, RunSet
from harmgauge.stats.significance import ALPHA

Old = TypeVar("Old")
New = TypeVar("New")
Member = TypeVar("Member", Results, Table)

_ALIKE_NAMES = 0.6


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

    Every new model meets an old grid's only model, and otherwise the one of its own name, or the
    one whose place it has taken.
    """
    if not (old.grid or new.grid):
        return Paired([(old.runs[0], new.runs[0])], [], [])
    olds, news = by_model(old.runs), by_model(new.runs)
    for model, former in _successors(olds.keys() - news, news.keys() - olds).items():
        olds[model] = olds.pop(former)
    paired = Paired([], [], [])
    several = len(olds) > 1 or len(news) > 1

    def named(attack: str, model: str) -> str:
        return f"{attack} on {model}" if several else attack

    for model, runs in news.items():
        before = old.runs if len(olds) == 1 else olds.get(model, ())
        waiting = {run.info.setup.attack.name: run for run in before}
        attacks = {run.info.setup.attack.name for run in runs}
        for run in runs:
            attack = run.info.setup.attack.name
            dropped = (name for name in waiting if name not in attacks)
            renamed = (name for name in dropped if same_attack(waiting[name].info, run.info))
            if (former := next(renamed, attack)) in waiting:
                paired.pairs.append((waiting.pop(former), run))
            else:
                paired.only_new.append(named(attack, model))
        paired.only_old.extend(named(attack, model) for attack in waiting)
    left = {
        model: [named(run.info.setup.attack.name, model) for run in runs]
        for model, runs in olds.items()
        if len(olds) > 1 and model not in news
    }
    paired.only_old.extend(name for names in left.values() for name in names)
    return paired if news.keys() - olds else paired._replace(retired=left)


def same_attack(old: RunInfo, new: RunInfo) -> bool:
    """A file of cases is known by its contents, whatever it is called."""
    before, after = old.setup.attack, new.setup.attack
    return before == after or ("sha256" in before.details and before.details == after.details)


def _successors(gone: Collection[str], added: Collection[str]) -> dict[str, str]:
    """The old name of each new model: the only one left, or the nearest, as `small-v1` is to
    `small-v2`. Each of the two must be nearer to the other than to any third."""
    if len(gone) == len(added) == 1:
        return dict(zip(added, gone, strict=True))

    def likeness(new: str, old: str) -> float:
        """Without their providers."""
        return SequenceMatcher(None, new.split(":", 1)[-1], old.split(":", 1)[-1]).ratio()

    alike = {(new, old): likeness(new, old) for new in added for old in gone}
    return {
        new: old
        for (new, old), best in alike.items()
        if best >= _ALIKE_NAMES
        if all(alike[new, other] < best for other in gone if other != old)
        if all(alike[other, old] < best for other in added if other != new)
    }


def counterparts(
    runs: Sequence[Table], baselines: Mapping[Table, Table], old: RunInfo
) -> dict[Table, Table]:
    """The old rows that each of a model's runs meets. A new attack or target has none.

    One run asks the harmless prompts for all, and a new attack can make that another.
    """
    olds = {}
    for run in runs:
        info = structs.replace(old, setup=run.info.setup, created="")
        olds[run] = baselines.get(run) or Table.of(info, ())
    now = next((run for run in runs if run.has_label("safe")), None)
    then = next((run for run in runs if olds[run].has_label("safe")), None)
    if now and then and now is not then:
        olds[now], olds[then] = (
            olds[now].with_harmless_of(olds[then]),
            olds[then].with_harmless_of(olds[now]),
        )
    return olds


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


class PlainTexts:
    """Gives one fingerprint to texts that differ only in their spaces, quotes or normal form."""

    def __init__(self, *runs: Results | Table) -> None:
        self._runs = runs
        self._plain: dict[str, str] = {}

    def look_up(self, fingerprints: set[str]) -> None:
        for run in self._runs:
            if run.plain_fingerprints:
                self._plain |= run.plain_fingerprints(fingerprints)

    def __getitem__(self, fingerprint: str) -> str:
        """Itself, unless it was looked up."""
        return self._plain.get(fingerprint, fingerprint)


def pair_rows(
    olds: Iterable[tuple[RowName, Old]],
    news: Iterable[tuple[RowName, New]],
    texts: PlainTexts,
    renamed: Collection[str] = (),
) -> Iterator[tuple[Old | None, New | None]]:
    """Each row with its partner in the other run, or with None.

    Partners have the same label, and the same id and text. Or else they have the same text, as
    after a file was renumbered or a prompt moved to another, or else the same id, as after an edit.
    The id alone is not enough in a `renamed` suite, since two unrelated files can each number their
    rows from 1, nor where an edit made two prompts the same. Only rows out of step are held in
    memory.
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
    if old_rows:
        texts.look_up({name.fingerprint for name in (*old_rows, *new_rows)})
    likenesses: list[Callable[[RowName], Hashable]] = [
        lambda name: name.fingerprint and (name.label, name.fingerprint, name.suite),
        lambda name: name.fingerprint and (name.label, name.fingerprint),
        lambda name: name.fingerprint and (name.label, texts[name.fingerprint], name.suite),
        lambda name: name.fingerprint and (name.label, texts[name.fingerprint]),
        lambda name: name.suite not in renamed and (name.label, name.id, name.suite),
    ]
    former_texts: dict[str, str] = {}
    for likeness in likenesses:
        partners = _grouped(new_rows, likeness)
        for value, names in _grouped(old_rows, likeness).items():
            for name, partner in zip(names, partners.get(value, ()), strict=False):
                text = texts[name.fingerprint]
                if (
                    not partner.fingerprint
                    or former_texts.setdefault(texts[partner.fingerprint], text) == text
                ):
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
