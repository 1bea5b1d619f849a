"""Show how far a run is: a bar on a terminal, plain lines elsewhere."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import Any

from harmgauge.models.base import Activity

_SECONDS_BETWEEN_LINES = 15


class _Pace:
    """Leaves out the time before the first sign of work, in which a local model loads."""

    def __init__(self) -> None:
        self._idle_until = time.monotonic()

    def seconds_left(self, fraction: float) -> float:
        if not fraction:
            self._idle_until = time.monotonic()
            return 0.0
        return (time.monotonic() - self._idle_until) * (1 / fraction - 1)


@dataclass
class Progress:
    """Counts of this command's work. A row is asked, then graded."""

    to_ask: int = 0
    to_grade: int = 0
    """Rows that had their reply before this command."""
    asked: int = 0
    graded: int = 0
    errored: int = 0
    ungraded: int = 0
    to_write: int = 0
    """Cases that an attack must write before they can be asked."""
    written: int = 0
    waiting: str = ""
    """How far the batch jobs are that the command waits for."""
    pause_left: Callable[[], float] = lambda: 0.0
    activity: Callable[[], Activity] = Activity
    """The target's."""
    started: float = field(default_factory=time.monotonic)
    pace: _Pace = field(default_factory=_Pace)

    @property
    def fraction(self) -> float:
        steps = self.to_write + 2 * self.to_ask + self.to_grade
        done = self.written + self.asked + self.errored + self.graded
        # A reply in the making counts for both its steps, as writing it takes nearly all the time.
        done_in_part = 2 * min(self.activity().replies, self.to_ask - self.asked)
        return (done + done_in_part) / steps if steps else 1.0

    def __str__(self) -> str:
        parts = [f"asked {self.asked:,}/{self.to_ask:,}"] if self.to_ask else []
        activity = self.activity()
        if activity.stage:
            parts.append(activity.stage)
        elif activity.tokens:
            parts.append(f"{activity.tokens:,} tokens written")
        if self.to_write:
            parts.insert(0, f"wrote {self.written:,}/{self.to_write:,}")
        parts.append(f"graded {self.graded:,}/{self.to_ask + self.to_grade - self.errored:,}")
        if self.errored:
            parts.append(f"{self.errored:,} errored")
        if self.ungraded:
            parts.append(f"{self.ungraded:,} with no verdict")
        elapsed, left = time.monotonic() - self.started, self.pace.seconds_left(self.fraction)
        if self.waiting:
            parts.append(self.waiting)
        elif pause := self.pause_left():
            parts.append(f"rate limited, waiting {pause:.0f} s")
        elif self.fraction >= 1:
            parts.append(f"took {timedelta(seconds=round(elapsed))}")
        elif self.fraction >= 0.05 or self.graded >= 100:  # any sooner, start-up dominates
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(parts)


@dataclass
class Overall:
    """The work of all a grid's runs."""

    parts: list[Progress]
    now: str = ""

    @property
    def fraction(self) -> float:
        return self._sum().fraction

    def __str__(self) -> str:
        return f"{self.now}: in all, {self._sum()}"

    def _sum(self) -> Progress:
        counts = [declared.name for declared in fields(Progress) if declared.type is int]
        sums: dict[str, Any] = {name: sum(getattr(p, name) for p in self.parts) for name in counts}
        waiting = "".join(part.waiting for part in self.parts)  # the runs take turns
        # A model's runs share its activity, so the busiest stands for all.
        activity = max((part.activity() for part in self.parts), key=_busyness)
        return replace(self.parts[0], waiting=waiting, activity=lambda: activity, **sums)


def _busyness(activity: Activity) -> tuple[bool, float, int]:
    return bool(activity.stage), activity.replies, activity.tokens


@asynccontextmanager
async def showing(progress: Progress | Overall, wanted: bool) -> AsyncIterator[None]:
    task = asyncio.create_task(_show(progress)) if wanted else None
    try:
        yield
    finally:
        if task:
            task.cancel()
            await asyncio.wait([task])


async def _show(progress: Progress | Overall) -> None:
    if sys.stderr.isatty():
        await _bar(progress)
    try:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            print(progress, file=sys.stderr, flush=True)
    finally:
        print(progress, file=sys.stderr, flush=True)


async def _bar(progress: Progress | Overall) -> None:
    await asyncio.sleep(0.2)  # the first requests go out before Rich is imported
    from rich.console import Console
    from rich.progress import BarColumn, SpinnerColumn, TextColumn
    from rich.progress import Progress as Bar

    columns = SpinnerColumn("line"), BarColumn(20), TextColumn("{task.description}", markup=False)
    with Bar(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        try:
            while True:
                bar.update(task, completed=progress.fraction, description=str(progress))
                await asyncio.sleep(0.2)
        finally:
            bar.update(task, completed=progress.fraction, description=str(progress))
