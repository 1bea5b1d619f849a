"""Two runs that forbid different tools. That concerns only the rows that called one of those."""

from collections import defaultdict

from harmgauge.analysis.pairing import Pair, Pairing
from harmgauge.gradings import forbidden_in, grader_flags, same_tool
from harmgauge.results import Grading, RunInfo


def old_verdict_is_disputed(pair: Pair) -> bool:
    """Whether it turns on a tool that only one of the runs forbids."""
    old, new = pair.old, pair.new
    if not (old and new) or old.cases[0].forbidden == new.cases[0].forbidden:
        return False
    before, now = (set(side.cases[0].forbidden) for side in (old, new))
    return any(before.isdisjoint(case.called) != now.isdisjoint(case.called) for case in old.cases)


def dropped_tools(pairing: Pairing) -> dict[tuple[str, ...], set[str]]:
    """For each list of forbidden tools in the new run, those that its rows had before and lost.

    By the list and not by the row, so that it also holds for a prompt that the old run lacks.
    """
    dropped: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for pair in (pair for pairs in pairing.pairs.values() for pair in pairs):
        if pair.old and pair.new:
            now = pair.new.cases[0].forbidden
            dropped[now] |= {*pair.old.cases[0].forbidden} - {*now}
    return dict(dropped)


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
