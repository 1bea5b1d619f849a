"""What a chart shows. `html/svg.py` draws it, and every figure in it is also in words beside it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import QueryRate

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0)


class Scale(NamedTuple):
    """An axis of rates, or of their differences."""

    ticks: tuple[float, ...]

    @classmethod
    def covering(
        cls, values: Iterable[float | None], *, signed: bool = False, most: int = 4
    ) -> "Scale":
        """Up to `most` round steps from zero, or with `signed` to both sides of it."""
        reach = max((abs(value) for value in values if value is not None), default=1.0)
        most = most // 2 if signed else most
        step = next((step for step in _STEPS if step * most >= reach), 1.0)
        steps = next((n for n in range(1, most) if step * n >= reach), most)
        return cls(tuple(step * n for n in range(-steps if signed else 0, steps + 1)))

    def share(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return min(1.0, max(0.0, (value - low) / (high - low)))

    def label(self, tick: float) -> str:
        if self.ticks[0] < 0:
            return f"{100 * tick:+.0f}" if tick else "0"
        return f"{tick:.0%}"


WHOLE = Scale((0.0, 0.25, 0.5, 0.75, 1.0))


class Interval(NamedTuple):
    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, figure: Rate | Correction | QueryRate) -> "Interval":
        return cls(figure.value, figure.low, figure.high)


class Point(NamedTuple):
    at: float
    """From 0 at the left to 1 at the right."""
    estimate: Interval
    title: str
    href: str | None = None
    corrected: Interval | None = None
    """Drawn as a ring beside the dot."""
    bounds: tuple[float, float] | None = None
    """What unmeasured rows leave open."""
    void: bool = False
    """It is drawn as a cross, and the line breaks at it."""

    @property
    def top(self) -> float:
        ends = self.estimate.high, self.corrected and self.corrected.high, *(self.bounds or ())
        return max(end or 0 for end in ends)


class Axis(Struct, frozen=True):
    scale: Scale


class Whisker(Struct, frozen=True):
    """A dot on its interval."""

    estimate: Interval
    scale: Scale = WHOLE


class Share(NamedTuple):
    tone: str
    name: str
    estimate: Interval
    href: str


class Stack(Struct, frozen=True):
    """One bar of shares. Outside a table it has a legend."""

    shares: Sequence[Share]


Mark: TypeAlias = tuple[float, str]
"""A place on the horizontal axis, and its name."""


class Lines(Struct, frozen=True):
    """Rates with their intervals, joined."""

    title: str
    tone: str
    points: Sequence[Point]
    scale: Scale
    marks: Sequence[Mark]
    lower_marks: Sequence[Mark] = ()
    """Those that have no room in the first row."""


class Dot(NamedTuple):
    number: int
    """That of its row in the table."""
    name: str
    label: str
    """The name in short, or empty if no short one would tell it from the others."""
    figures: str
    x: Interval
    y: Interval
    on_front: bool
    href: str | None
    unsure: tuple[float, float] | None = None
    """What the grader's guesses leave open of `y`."""


class Scatter(Struct, frozen=True):
    """One rate against another, each with its interval. Lower is better on both."""

    x_title: str
    y_title: str
    x_scale: Scale
    y_scale: Scale
    dots: Sequence[Dot]
    lists_front: bool = True


Chart: TypeAlias = Lines | Stack | Scatter


def short_names(names: Sequence[str], longest: int) -> list[str] | None:
    """Names that fit and still differ, if there are any. The words that all share go first."""
    if max(map(len, names)) > longest:
        split = [re.split(r"(?<=[-_/: ])|(?=[-_/: ])", name) for name in names]
        start = _shared_words(split)
        end = _shared_words([words[start:][::-1] for words in split])
        middles = ["".join(words[start : len(words) - end]).strip("-_/: ") for words in split]
        names = middles if all(middles) else names
    heads = [
        name if len(name) <= longest else f"{name[: longest - 1].rstrip('-_/: ')}…"
        for name in names
    ]
    tails = [name if len(name) <= longest else f"…{name[1 - longest :]}" for name in names]
    return next((short for short in (heads, tails) if len(set(short)) == len(short)), None)


def _shared_words(names: Sequence[Sequence[str]]) -> int:
    """How many words all begin with."""
    columns = list(zip(*names, strict=False))
    return next((at for at, words in enumerate(columns) if len(set(words)) > 1), len(columns))
