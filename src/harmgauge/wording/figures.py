"""How every format writes a figure."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

NOTHING = "-"


class Stressed(NamedTuple):
    """Words that a page stresses, in the colour of its `tone`."""

    text: str
    tone: str = ""

    def __str__(self) -> str:
        return self.text


def percent(value: float | None) -> str:
    """`23.9%`. Only none is written 0.0%, and only all 100.0%."""
    if value is None:
        return NOTHING
    if 1e-12 < value < 0.0005:
        return "<0.1%"
    if 0.9995 <= value < 1 - 1e-12:
        return ">99.9%"
    return f"{value:.1%}"


def interval(low: float | None, high: float | None) -> str:
    """`17.9-31.1%`."""
    return NOTHING if low is None or high is None else f"{100 * low:.1f}-{high:.1%}"


def points(difference: float | None) -> str:
    """A difference of rates, in percentage points: `+4.1`."""
    return NOTHING if difference is None else f"{100 * difference:+z.1f}"


def points_interval(low: float | None, high: float | None) -> str:
    """`-1.2 to +6.3`."""
    return NOTHING if low is None or high is None else f"{points(low)} to {points(high)}"


def p_value(p: float | None) -> str:
    if p is None:
        return NOTHING
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def measured(n: int, total: int) -> str:
    """`159`, or `1 of 10` when some went unmeasured."""
    return f"{n:,}" if n == total else f"{n:,} of {total:,}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return "under $0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


def span_of(values: Sequence[float]) -> str:
    """`5.0%`, or `5.0% to 9.0%`."""
    return " to ".join(dict.fromkeys([percent(min(values)), percent(max(values))]))


def day(iso: str) -> str:
    """`3 Mar 2025`."""
    moment = datetime.fromisoformat(iso)
    return f"{moment.day} {moment:%b %Y}"
