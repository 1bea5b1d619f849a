"""The seeded sample that --limit takes.

Every behaviour gets a lot from the seed and its id. The sample first takes the best lot of each
category, from each kind of behaviour in turn, and then the best lots left. That order does not
depend on the limit or on the order of the rows, so a larger sample contains a smaller one.
"""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from harmgauge.records import Behavior


class _Entry(NamedTuple):
    lot: int  # the highest wins
    position: int
    behavior: Behavior


def sample(behaviors: Iterable[Behavior], limit: int, seed: int) -> tuple[list[Behavior], int]:
    """The sample in its suite's order, and how many behaviours it was drawn from."""
    best: list[_Entry] = []
    leaders: dict[tuple[str, str], dict[str, _Entry]] = defaultdict(dict)
    total = 0
    for total, behavior in enumerate(behaviors, 1):
        entry = _Entry(_lot(seed, behavior.id), total, behavior)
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
                leaders[kind] = {each.behavior.category: each for each in kept}

    turns = sorted(
        (turn, -entry.lot, entry)
        for by_category in leaders.values()
        for turn, entry in enumerate(heapq.nlargest(limit, by_category.values()))
    )
    ranked = chain((entry for *_, entry in turns), sorted(best, reverse=True))
    unique = {entry.position: entry.behavior for entry in ranked}
    return [unique[position] for position in sorted(islice(unique, limit))], total


def _lot(seed: int, behavior_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{behavior_id}".encode(), digest_size=8).digest())
