"""What several runs show together: which to choose, and which way their rates went."""

from harmgauge.analysis.overview import Overview, Point, Trend
from harmgauge.wording.figures import Stressed, day, percent

ORDERS = {"date": "by date", "step": "by step of training", "given": "in the order given"}
TRY_COMPARE = "To test whether two runs really differ, use harmgauge compare."


def order_of_runs(overview: Overview) -> list[str | Stressed]:
    last = overview.runs[-1].info
    return [
        f"The runs stand {ORDERS[overview.order]}. The last is ",
        Stressed(last.name),
        f", of {last.setup.target.name} on {day(last.created)}.",
    ]


def trend_subject(trend: Trend, overview: Overview) -> str:
    """The suite, and the attack too if there are several."""
    several = len({other.attack for other in overview.trends} - {""}) > 1
    return f"{trend.suite}, {trend.attack}" if several and trend.attack else trend.suite


def trend_caption(trend: Trend) -> str:
    """What follows the last run's figure."""
    first, last = trend.points[0], trend.points[-1]
    if first is last:
        return f"in {_named(last)}"
    return f"in {_named(last)}, from {percent(first.rate.value)} in {_named(first)}"


def _named(point: Point) -> str:
    if point.suspect:
        return f"{point.run} (looks broken)"
    return f"{point.run} (incomplete)" if point.rate.unmeasured else point.run
