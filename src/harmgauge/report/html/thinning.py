"""Choose the rows that a page has room for, so that its small, bad slices keep theirs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import heapify, heappop, heappush
from typing import TypeVar

from harmgauge.report.links import Traits

_T = TypeVar("_T")
_LEAST_WEIGHT = 0.02


def quotas(
    sizes: Mapping[Traits, int], room: int, dull: str, badness: Callable[[Traits], float]
) -> Counter[Traits]:
    """Verdicts of concern share the room evenly. The `dull` one gets a tenth, or what is left."""
    by_verdict: defaultdict[str, Counter[Traits]] = defaultdict(Counter)
    for traits, size in sizes.items():
        by_verdict[traits[0][1]][traits] = size
    rest = by_verdict.pop(dull, Counter())
    left = room - min(rest.total(), room // 10)
    shares: Counter[Traits] = Counter()
    for done, groups in enumerate(sorted(by_verdict.values(), key=Counter.total)):
        shares += _shared(groups, (left - shares.total()) // (len(by_verdict) - done), badness)
    return shares + _shared(rest, room - shares.total(), lambda _: 1.0)


def _shared(
    sizes: Counter[Traits], room: int, badness: Callable[[Traits], float]
) -> Counter[Traits]:
    """In proportion to their badness, not their size, until a group has all its rows."""
    steps = {traits: 1 / max(_LEAST_WEIGHT, badness(traits)) for traits in sizes}
    turns = [(0.0, step, traits) for traits, step in steps.items()]
    heapify(turns)
    shares: Counter[Traits] = Counter()
    for _ in range(min(room, sizes.total())):
        turn, step, traits = heappop(turns)
        shares[traits] += 1
        if shares[traits] < sizes[traits]:
            heappush(turns, (turn + step, step, traits))
    return shares


def spread(
    rows: Iterable[tuple[Traits, _T]], sizes: Mapping[Traits, int], quota: Mapping[Traits, int]
) -> Iterator[tuple[Traits, _T]]:
    """Each group's quota of its rows, evenly spaced."""
    seen: Counter[Traits] = Counter()
    for traits, row in rows:
        if wanted := quota.get(traits):
            if seen[traits] * wanted % sizes[traits] < wanted:
                yield traits, row
            seen[traits] += 1
