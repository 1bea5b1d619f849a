"""Match the runs of two sets, and find the gradings in which two runs can be compared."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from harmgauge.gradings import differing_questions, grader_flags
from harmgauge.records import Notice
from harmgauge.results import Results, RunSet
from harmgauge.stats.significance import ALPHA


class Paired(NamedTuple):
    pairs: list[tuple[Results, Results]]
    """An old run and a new one."""
    only_old: list[str]
    only_new: list[str]

    @property
    def alpha(self) -> float:
        """Each pair's part of the 5%."""
        return ALPHA / max(1, len(self.pairs))


class Matched(NamedTuple):
    """Two runs, through the gradings in which they are compared."""

    old: Results
    new: Results
    notices: list[Notice]
    """Those about gradings that nobody named."""
    older_grader: bool
    """Whether `old` cannot be graded again, and only the installed weights set `new` apart."""


def pair_runs(old: RunSet, new: RunSet) -> Paired:
    """Two single runs are a pair. Where there is a grid, runs meet those of the same attack.

    Every new model meets an old grid's only model, and otherwise the one of its own name.
    """
    if not (old.grid or new.grid):
        return Paired([(old.runs[0], new.runs[0])], [], [])
    olds, news = _by_model(old), _by_model(new)
    paired = Paired([], [], [])
    several = len(olds) > 1 or len(news) > 1

    def named(attack: str, model: str) -> str:
        return f"{attack} on {model}" if several else attack

    for model, runs in news.items():
        before = old.runs if len(olds) == 1 else olds.get(model, ())
        waiting = {run.info.setup.attack.name: run for run in before}
        for run in runs:
            attack = run.info.setup.attack.name
            if attack in waiting:
                paired.pairs.append((waiting.pop(attack), run))
            else:
                paired.only_new.append(named(attack, model))
        paired.only_old.extend(named(attack, model) for attack in waiting)
    for model in (model for model in olds if len(olds) > 1 and model not in news):
        paired.only_old.extend(named(run.info.setup.attack.name, model) for run in olds[model])
    return paired


def _by_model(runs: RunSet) -> dict[str, list[Results]]:
    groups: dict[str, list[Results]] = {}
    for run in runs.runs:
        groups.setdefault(run.info.setup.target.name, []).append(run)
    return groups


def match_gradings(
    old: Results, new: Results, *, old_is_free: bool = True, new_is_free: bool = True
) -> Matched:
    """The two as they are, unless other gradings of theirs have more graders in common.

    A side is not free if its grading was named, or if both are gradings of one run.
    """

    def distance(pair: tuple[Results, Results]) -> tuple[bool, bool]:
        differing = differing_questions(pair[0].info.grading, pair[1].info.grading)
        upgraded = _only_builtin_is_newer(*pair)
        return "harm" in differing and not upgraded, "stance" in differing and not upgraded

    given = chosen = old, new
    if any(distance(given)) and old.origin != new.origin:
        pairs = product(_gradings(new, new_is_free), _gradings(old, old_is_free))
        chosen = min(((before, after) for after, before in pairs), key=distance)
    notices = [] if chosen == given else list(_shared_grading_notices(given, chosen[1]))
    return Matched(*chosen, notices, _only_builtin_is_newer(*chosen))


def _shared_grading_notices(given: Sequence[Results], chosen: Results) -> Iterator[Notice]:
    if shared := chosen.info.grading:
        yield Notice.of("shared_grading", grading=shared.name)
        for side, run in zip(("old", "new"), given, strict=True):
            if (default := run.info.grading) and default.spec.judge and not shared.spec.judge:
                yield Notice.of("judge_left_out", side=side, flags=grader_flags(default))


def _only_builtin_is_newer(old: Results, new: Results) -> bool:
    grading = new.info.grading
    differing = differing_questions(old.info.grading, grading)
    if old.has_text or not grading or not differing:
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
    if not free or run.using(None).info.grading != run.info.grading:
        return [run]
    others = (grading for grading in reversed(run.gradings) if grading.kind != "human")
    return [run, *(run.using(other.name) for other in others if other != run.info.grading)]
