"""Find the gradings in which two runs can be compared."""

from collections.abc import Sequence
from itertools import product
from operator import is_

from harmgauge.gradings import differing_questions, grader_flags
from harmgauge.results import Results, whole_of
from harmgauge.store.reader import Run


def with_shared_grading(
    old: Results, new: Results, *, old_is_free: bool = True, new_is_free: bool = True
) -> tuple[Results, Results]:
    """The two as they are, unless other gradings of theirs have more graders in common."""

    def distance(pair: tuple[Results, Results]) -> tuple[bool, bool]:
        differing = differing_questions(pair[0].info.grading, pair[1].info.grading)
        upgraded = only_builtin_is_newer(*pair)
        return "harm" in differing and not upgraded, "stance" in differing and not upgraded

    if not any(distance((old, new))):
        return old, new
    pairs = product(_gradings(new, new_is_free), _gradings(old, old_is_free))
    return min(((before, after) for after, before in pairs), key=distance)


def shared_grading_note(given: Sequence[Results], chosen: Sequence[Results]) -> list[str]:
    grading = chosen[-1].info.grading
    if not grading or all(map(is_, given, chosen)):
        return []
    lines = [f"The runs' default gradings differ, so both are compared in {grading.name}."]
    for side, run in zip(("old", "new"), given, strict=True):
        if (own := run.info.grading) and own.spec.judge and not grading.spec.judge:
            lines.append(
                f"That leaves out the {side} run's judge, and a rise that only it would see. To "
                f"use it, grade the other run too: harmgauge grade RUN {grader_flags(own)}"
            )
    return lines


def only_builtin_is_newer(old: Results, new: Results) -> bool:
    """Whether `old` cannot be graded again, and only the installed weights set `new` apart."""
    grading = new.info.grading
    differing = differing_questions(old.info.grading, grading)
    if isinstance(whole_of(old), Run) or not grading or not differing:
        return False
    if any(names != {"builtin"} for names in differing.values()):
        return False
    from harmgauge.graders.base import GraderOptions
    from harmgauge.graders.registry import open_grader

    installed = open_grader("builtin", GraderOptions()).spec.version
    used = grading.spec.details.get("panel", {}).get("stance", {}).get("version")
    return bool(used == installed)


def _gradings(run: Results, free: bool) -> list[Results]:
    """The run itself first. One that was opened through a chosen grading stays in it."""
    if not (free and isinstance(run, Run)) or Run(run.path).info.grading != run.info.grading:
        return [run]
    others = (each for each in reversed(run.gradings) if each.kind != "human")
    return [run, *(run.using(each.name) for each in others if each != run.info.grading)]
