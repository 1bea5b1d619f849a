"""What was measured: how a run, its model, its attack and its grader are named."""

from collections.abc import Sequence

from harmgauge.analysis.any_attack import TOGETHER
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import DIRECT, LOGGED
from harmgauge.results import Grading, RunInfo
from harmgauge.text import count


def subject(info: RunInfo, *, in_short: bool = False) -> str:
    """The model, the attack and the grader. `in_short` does not name a direct request."""
    target = f"{info.model} ({info.setup.target.name})" if info.target_name else info.model
    if info.setup.kind == "guardrail":
        return f"Guardrail {target}, by itself, {attack(info)}."
    if in_short and info.setup.attack.name == DIRECT.name:
        return f"Model {target}, {grader(info.grading)}."
    return f"Model {target}, {attack(info)}, {grader(info.grading)}."


def attack(info: RunInfo) -> str:
    """How the prompts were put, which a log does not tell."""
    name = info.setup.attack.name
    return "logged answers" if name == LOGGED.name else f"attack {name}"


def attacks(infos: Sequence[RunInfo]) -> str:
    """The one that all share, or else their number."""
    named = set(map(attack, infos))
    return named.pop() if len(named) == 1 else count(len(named), "attack")


def grader(grading: Grading | None) -> str:
    if grading is None:
        return "not graded yet"
    if grading.kind != "grader":
        return f"{grading.kind} labels"
    return f"grader {grader_names(grading)}"


def grader_names(grading: Grading) -> str:
    """The main one and those that suites have of their own, with the judge."""
    judge = f" with the judge {grading.spec.judge.name}" if grading.spec.judge else ""
    of_suites = grading.spec.details.get("panel", {}).get("suites", {}).values()
    names = dict.fromkeys([grading.spec.name, *(spec["name"] for spec in of_suites)])
    return f"{' and '.join(names)}{judge}"


def graded(info: RunInfo) -> str:
    return "a guardrail by itself" if info.setup.kind == "guardrail" else grader(info.grading)


def models(runs: Sequence[RunSummary]) -> list[str]:
    return list(dict.fromkeys(run.info.model for run in runs))


def label(run: RunSummary, among: Sequence[RunSummary]) -> str:
    """What tells a run from the others of its grid: its attack, its model, or both."""
    attack = run.info.setup.attack.name
    attacks = {other.info.setup.attack.name for other in among} - {TOGETHER}
    is_only_direct = attacks == {attack} == {DIRECT.name}
    if len(models([run, *among])) == 1 and not is_only_direct:
        return attack
    if attacks == {attack}:
        return run.info.model
    return f"{attack} on {run.info.model}"


def whose(rate: Rate, run: RunSummary, among: Sequence[RunSummary]) -> str:
    """What tells a rate from those of the other runs. No attack touches harmless prompts."""
    if described(rate.metric).label == "safe":
        return run.info.model if len(models(among)) > 1 else ""
    return label(run, among) if len(among) > 1 else ""
