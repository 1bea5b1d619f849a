"""Two runs with different `--forbidden` lists, which concern only the rows that called a tool."""

from collections.abc import Collection

from harmgauge.gradings import forbidden_in, grader_flags, same_tool, tool_key
from harmgauge.results import Grading, Result, RunInfo


def forbidden_keys(info: RunInfo) -> set[str]:
    return {*map(tool_key, forbidden_in(info.grading))}


def turns_on(case: Result, disputed: Collection[str], agreed: Collection[str]) -> bool:
    """Whether it called a tool that only one list has, and none that both have."""
    if case.label != "unsafe" or not disputed:
        return False
    if case.called is None:
        return case.acted is not None
    called = set(case.called)
    return called.isdisjoint(agreed) and not called.isdisjoint(disputed)


def could_also_forbid(run: RunInfo, other: Grading | None) -> list[str]:
    """The tools that only the other list has. `grade` refuses one that the run did not offer."""
    offered = {*map(same_tool, run.setup.tools.names)} if run.setup.tools else set()
    own = forbidden_keys(run)
    lacking = (name for name in forbidden_in(other) if tool_key(name) not in own)
    return [name for name in lacking if not offered or same_tool(name) in offered]


def flags_to_match(run: RunInfo, other: Grading, *, urls: bool = True) -> str:
    """Those that give a run the other's grader. Its list only grows, so no call is cleared."""
    if other.kind != "grader":
        return ""
    forbidden = [*forbidden_in(run.grading), *could_also_forbid(run, other)]
    return grader_flags(other, urls=urls, forbidden=forbidden)
