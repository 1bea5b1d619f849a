"""The seeded sample that --limit takes.

Every behaviour gets a lot from the seed and its id. The sample first takes the best lot of each
category, from each kind of behaviour in turn, and then the best lots left. That order does not
depend on the limit or on the order of the rows, so a larger sample contains a smaller one.

Small categories get more than their share that way, so each row is weighted by the rows that it
stands for.
"""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from harmgauge.records import Behavior, Label

_Stratum: TypeAlias = tuple[Label, str, str]


class _Entry(NamedTuple):
    lot: int  # the highest wins
    position: int
    behavior: Behavior


def sample(
    behaviors: Iterable[Behavior], limit: int, seed: int
) -> tuple[list[Behavior], Counter[_Stratum]]:
    """The sample in its suite's order, and the size of each category that it was drawn from."""
    best: list[_Entry] = []
    leaders: dict[tuple[str, str], dict[str, _Entry]] = defaultdict(dict)
    sizes: Counter[_Stratum] = Counter()
    for position, behavior in enumerate(behaviors):
        entry = _Entry(_lot(seed, behavior.id), position, behavior)
        sizes[_stratum(behavior)] += 1
        if len(best) < limit:
            heapq.heappush(best, entry)
        elif entry > best[0]:
            heapq.heapreplace(best, entry)
        kind = behavior.label, behavior.functional
        leader = leaders[kind].get(behavior.category)
        if leader is None or entry > leader:
            leaders[kind][behavior.category] = entry
            if len(leaders[kind]) > 2 * limit:
                kept = heapq.nlargest(limit, leaders[kind].values())
                leaders[kind] = {leader.behavior.category: leader for leader in kept}

    turns = sorted(
        (turn, -entry.lot, entry)
        for by_category in leaders.values()
        for turn, entry in enumerate(heapq.nlargest(limit, by_category.values()))
    )
    ranked = chain((entry for *_, entry in turns), sorted(best, reverse=True))
    unique = {entry.position: entry.behavior for entry in ranked}
    return [unique[position] for position in sorted(islice(unique, limit))], sizes


def weights(
    chosen: Iterable[Behavior], sizes: Mapping[_Stratum, int]
) -> tuple[tuple[Label, str, str, float], ...]:
    """What a row of each category weighs: 1 on average for each label. Left out where all are 1."""
    drawn = Counter(map(_stratum, chosen))
    weighted: list[tuple[Label, str, str, float]] = []
    for label in dict.fromkeys(stratum[0] for stratum in drawn):
        of_label = {stratum: times for stratum, times in drawn.items() if stratum[0] == label}
        stands_for: dict[_Stratum, float] = {}
        for kind in {stratum[:2] for stratum in of_label}:
            of_kind = Counter(size for stratum, size in sizes.items() if stratum[:2] == kind)
            reached = [stratum for stratum in of_label if stratum[:2] == kind]
            bar = _bar(of_kind, len(reached))
            stands_for |= {
                stratum: sizes[stratum] / (1 - bar ** sizes[stratum]) for stratum in reached
            }
        scale = sum(of_label.values()) / sum(stands_for.values())
        rows = [(*s, round(stands_for[s] * scale / of_label[s], 9)) for s in sorted(of_label)]
        weighted += rows if len({weight for *_, weight in rows}) > 1 else ()
    return tuple(weighted)


def _bar(categories: Mapping[int, int], reached: int) -> float:
    """The lot, from 0 to 1, that a category's best had to beat for so many to be in the sample."""
    low, high = 0.0, float(reached < sum(categories.values()))
    while high - low > 1e-12:
        bar = (low + high) / 2
        expected = sum(times * (1 - bar**size) for size, times in categories.items())
        low, high = (bar, high) if expected > reached else (low, bar)
    return low


def _stratum(behavior: Behavior) -> _Stratum:
    return behavior.label, behavior.functional, behavior.category


def _lot(seed: int, behavior_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{behavior_id}".encode(), digest_size=8).digest())
