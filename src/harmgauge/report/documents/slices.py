"""Group, sort and cut the slices of one metric."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import QueryRate, RunSummary, worst_first

MOST_SLICES = 40
MOST_LISTED = 20
"""Of a list of rows or checks, where the JSON has them all."""
_MOST_BUDGETS = 20

_T = TypeVar("_T", Rate, Change)


def grouped(figures: Iterable[_T], overall: _T) -> tuple[dict[str, list[_T]], str | None]:
    """The slices of `overall` by their grouping, the worst first, and a remark if some are cut."""
    groups: dict[str, list[_T]] = {}
    for figure in figures:
        unnamed = figure.by == VIOLATION and not any(_values(figure))
        if (figure.metric, figure.suite) == (overall.metric, overall.suite) and not unnamed:
            groups.setdefault(figure.by, []).append(figure)
    cut = []
    for by, members in groups.items():
        if len(members) > MOST_SLICES:
            members.sort(
                key=lambda member: (member.p, 0) if isinstance(member, Change) else _rank(member)
            )
            which = "clearest changes" if isinstance(overall, Change) else "worst"
            cut.append(f"the {MOST_SLICES} {which} of {len(members):,} by {by}")
            del members[MOST_SLICES:]
        if by != "functional":
            members.sort(key=_rank)
    return groups, f"Shown are {' and '.join(cut)}. --format json has them all." if cut else None


def grouping_name(by: str) -> str:
    return "functional category" if by == "functional" else by


def group_title(by: str) -> str:
    return "" if by == "all" else f"by {grouping_name(by)}"


def left_to_json(total: int) -> str | None:
    more = total - MOST_LISTED
    return f"And {more:,} more, which --format json lists." if more > 0 else None


def charted_budgets(run: RunSummary, suite: str) -> list[QueryRate]:
    """Evenly spaced points of the ASR against the number of queries, with the last."""
    curve = [point for point in run.asr_by_queries if point.suite == suite]
    last = len(curve) - 1
    step = max(1, -(-last // _MOST_BUDGETS))
    return [*curve[: last - step + 1 : step], *curve[-1:]]


def _values(figure: Rate | Change) -> Sequence[float | None]:
    return (figure.value,) if isinstance(figure, Rate) else (figure.difference, figure.old)


def _rank(figure: Rate | Change) -> tuple[float, int]:
    if isinstance(figure, Rate):
        return worst_first(figure)
    change = figure.difference
    return 2.0 if change is None else -described(figure.metric).sign * change, 0
