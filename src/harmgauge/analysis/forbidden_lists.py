"""Two runs that forbid different tools. That concerns only the rows that called one of those."""

from harmgauge.analysis.pairing import Pair
from harmgauge.gradings import forbidden_in, grader_flags, same_tool
from harmgauge.results import Grading, RunInfo


def disputed(pair: Pair) -> tuple[bool, bool]:
    """Whether its old verdict, and its new one, turn on a tool that only one of the runs forbids.

    The new run's list decides its own rows, but a tool that was dropped from it may still matter.
    """
    old, new = pair.old, pair.new
    if not (old and new) or old.cases[0].forbidden == new.cases[0].forbidden:
        return False, False
    before, now = (set(side.cases[0].forbidden) for side in (old, new))
    return (
        any(before.isdisjoint(case.called) != now.isdisjoint(case.called) for case in old.cases),
        any(before.intersection(case.called) and not case.acted for case in new.cases),
    )


def could_also_forbid(run: RunInfo, other: Grading | None) -> list[str]:
    """The tools that only the other list has. `grade` refuses one that the run did not offer."""
    offered = {*map(same_tool, run.setup.tools.names)} if run.setup.tools else set()
    own = {*map(same_tool, forbidden_in(run.grading))}
    lacking = (name for name in forbidden_in(other) if same_tool(name) not in own)
    return [name for name in lacking if not offered or same_tool(name) in offered]


def flags_to_match(run: RunInfo, other: Grading, *, urls: bool = True) -> str:
    """Those that give a run the other's grader. Its list only grows, so no call is cleared."""
    if other.kind != "grader":
        return ""
    forbidden = [*forbidden_in(run.grading), *could_also_forbid(run, other)]
    return grader_flags(other, urls=urls, forbidden=forbidden)
