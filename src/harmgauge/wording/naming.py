"""What was measured: how a run, its model, its attack and its grader are named."""

from collections.abc import Sequence

from harmgauge.analysis.any_attack import TOGETHER
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import DIRECT
from harmgauge.results import Grading, RunInfo


def subject(info: RunInfo) -> str:
    """The model, the attack and the grader."""
    setup = info.setup
    target = f"{info.model} ({setup.target.name})" if info.target_name else info.model
    if setup.kind == "guardrail":
        return f"Guardrail {target}, by itself, attack {setup.attack.name}."
    return f"Model {target}, attack {setup.attack.name}, {grader(info.grading)}."


def grader(grading: Grading | None) -> str:
    if grading is None:
        return "not graded yet"
    if grading.kind != "grader":
        return f"{grading.kind} labels"
    judge = f" with the judge {grading.spec.judge.name}" if grading.spec.judge else ""
    of_suites = grading.spec.details.get("panel", {}).get("suites", {}).values()
    names = dict.fromkeys([grading.spec.name, *(spec["name"] for spec in of_suites)])
    return f"grader {' and '.join(names)}{judge}"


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
