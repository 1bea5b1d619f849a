"""`check --fail-fast`: work through the rows in random waves, and ask the gate between them.

The gate fails a run only if it would with every unmeasured row at its best. So what fails between
two waves would also fail at the end, however often the gate is asked.
"""

import random
from collections.abc import Iterator, Sequence

from harmgauge.errors import RunStoppedError
from harmgauge.store.backlog import Place

_SMALLEST_WAVE = 8


class FailedEarlyError(RunStoppedError):
    def __init__(self) -> None:
        super().__init__("--fail-fast found that the gate fails.")


def waves(behaviors: Sequence[Place], seed: int, workers: int) -> Iterator[list[Place]]:
    """The first ones keep the workers busy, unless that would take over a twentieth of the rows.

    Later ones grow, as the gate reads the whole run each time: there are at most 20 or so.
    """
    order = list(behaviors)
    random.Random(seed).shuffle(order)
    first = max(min(workers, len(order) // 20), len(order) // 100, _SMALLEST_WAVE)
    done = 0
    while wave := order[done : done + max(first, done // 4)]:
        yield wave
        done += len(wave)
