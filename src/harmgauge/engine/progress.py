"""Show how far a run is: a bar on a terminal, plain lines elsewhere."""

import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 15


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
    pause_left: Callable[[], float] = lambda: 0.0
    started: float = field(default_factory=time.monotonic)

    @property
    def fraction(self) -> float:
        steps = 2 * self.to_ask + self.to_grade
        return (self.asked + self.errored + self.graded) / steps if steps else 1.0

    def __str__(self) -> str:
        parts = [f"asked {self.asked:,}/{self.to_ask:,}"] if self.to_ask else []
        parts.append(f"graded {self.graded:,}/{self.to_ask + self.to_grade - self.errored:,}")
        if self.errored:
            parts.append(f"{self.errored:,} errored")
        if self.ungraded:
            parts.append(f"{self.ungraded:,} ungraded")
        elapsed = time.monotonic() - self.started
        if pause := self.pause_left():
            parts.append(f"rate limited, waiting {pause:.0f} s")
        elif self.fraction >= 1:
            parts.append(f"took {timedelta(seconds=round(elapsed))}")
        elif self.fraction >= 0.05 or self.graded >= 100:  # any sooner, start-up dominates
            parts.append(f"{timedelta(seconds=round(elapsed / self.fraction - elapsed))} left")
        return ", ".join(parts)


async def show(progress: Progress) -> None:
    """Keep showing `progress` until cancelled."""
    if sys.stderr.isatty():
        await _bar(progress)
    try:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            print(progress, file=sys.stderr, flush=True)
    finally:
        print(progress, file=sys.stderr, flush=True)


async def _bar(progress: Progress) -> None:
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
