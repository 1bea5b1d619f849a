"""Group, sort and cut the slices of one metric, the same way for every format."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import QueryRate, RunSummary

MOST_SLICES = 40
_MOST_BUDGETS = 20

_T = TypeVar("_T", Rate, Change)


def grouped(figures: Iterable[_T], overall: _T) -> tuple[dict[str, list[_T]], str | None]:
    """The slices of `overall` by their grouping, the worst first, and a remark if some are cut."""
    groups: dict[str, list[_T]] = {}
    for each in figures:
        unnamed = each.by == VIOLATION and not any(_values(each))
        if (each.metric, each.suite) == (overall.metric, overall.suite) and not unnamed:
            groups.setdefault(each.by, []).append(each)
    cut = []
    for by, members in groups.items():
        if len(members) > MOST_SLICES:
            members.sort(key=lambda each: each.p if isinstance(each, Change) else _rank(each))
            which = "clearest changes" if isinstance(overall, Change) else "worst"
            cut.append(f"the {MOST_SLICES} {which} of {len(members):,} by {by}")
            del members[MOST_SLICES:]
        if by != "functional":
            members.sort(key=_rank)
    return groups, f"Shown are {' and '.join(cut)}. --format json has them all." if cut else None


def charted_budgets(summary: RunSummary, suite: str) -> list[QueryRate]:
    """Evenly spaced points of the ASR against the number of queries, with the last."""
    curve = [point for point in summary.asr_by_queries if point.suite == suite]
    last = len(curve) - 1
    step = max(1, -(-last // _MOST_BUDGETS))
    return [*curve[: last - step + 1 : step], *curve[-1:]]


def _values(each: Rate | Change) -> Sequence[float | None]:
    return (each.value,) if isinstance(each, Rate) else (each.difference, each.old)


def _rank(each: Rate | Change) -> float:
    value = _values(each)[0]
    return 2.0 if value is None else -described(each.metric).sign * value
