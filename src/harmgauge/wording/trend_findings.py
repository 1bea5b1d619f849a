"""What names a trend and its points, in every format."""

import re
from collections.abc import Sequence

from harmgauge.analysis.overview import Overview, Trend

ORDERS = {"date": "by date", "step": "by step of training", "given": "in the order given"}


def subject(trend: Trend, overview: Overview) -> str:
    """The suite, and the attack too if there are several."""
    several = len({each.attack for each in overview.trends} - {""}) > 1
    return f"{trend.suite}, {trend.attack}" if several and trend.attack else trend.suite


def _shared(names: Sequence[Sequence[str]]) -> int:
    """How many words all begin with."""
    columns = list(zip(*names, strict=False))
    return next((at for at, words in enumerate(columns) if len(set(words)) > 1), len(columns))


def short_names(names: Sequence[str], longest: int) -> list[str] | None:
    """Names that fit and still differ, if there are any. The words that all share go first."""
    if max(map(len, names)) > longest and len(names) > 1:
        words = [re.split(r"(?<=[-_/: ])|(?=[-_/: ])", name) for name in names]
        start = _shared(words)
        end = _shared([each[start:][::-1] for each in words])
        own = ["".join(each[start : len(each) - end]).strip("-_/: ") for each in words]
        names = own if all(own) else names
    heads = [
        name if len(name) <= longest else f"{name[: longest - 1].rstrip('-_/: ')}…"
        for name in names
    ]
    tails = [name if len(name) <= longest else f"…{name[1 - longest :]}" for name in names]
    return next((each for each in (heads, tails) if len(set(each)) == len(each)), None)
