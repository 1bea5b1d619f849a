"""What a grid, its comparison and its gate found, in the sentences that every format shares."""

from collections.abc import Sequence

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.published import SOURCE
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import DIRECT
from harmgauge.gates.decision import Decision
from harmgauge.results import RunInfo
from harmgauge.text import count
from harmgauge.wording import change_findings, findings, graders
from harmgauge.wording.comparability import Standing, standings
from harmgauge.wording.figures import interval, percent
from harmgauge.wording.gate_findings import reservation

PUBLISHED = (
    "Each method's lowest, median and highest ASR over the models that HarmBench ran it on. They "
    f"are from {SOURCE}. report --published lists the models."
)
ANY_OR_MEAN = (
    "An attack's ASR is the mean over its cases for each request. Any attack counts a request if "
    "even one case got the content, so it can be far higher."
)


def label(info: RunInfo, among: Sequence[RunInfo]) -> str:
    """The attack, and the model too if there are several."""
    model, attack = info.setup.target.name, info.setup.attack.name
    several = any(each.setup.target.name != model for each in among)
    return f"{attack} on {model}" if several else attack


def share(rate: Rate) -> str:
    """Elicited behaviours are all measured, so a share of the measured ones would mislead."""
    return f"at least {percent(rate.at_least)}" if rate.unmeasured else percent(rate.value)


def any_attack(rate: AnyAttack) -> str:
    start = f"Any attack on {rate.model}, {rate.suite}: {share(rate)} of {elicited(rate)}"
    if rate.unmeasured:
        return f"{start}. {open_ended(rate)}"
    return f"{start} (95% interval {interval(rate.low, rate.high)})."


def elicited(rate: AnyAttack) -> str:
    attacks = count(len(rate.attacks), "attack")
    return f"{count(rate.total, 'request')} got the harmful content under at least one of {attacks}"


def open_ended(rate: Rate) -> str:
    return (
        f"Some case is unmeasured for {rate.unmeasured:,} of the rest, so it could be as much as "
        f"{percent(rate.at_most)}."
    )


def headlines(grid: Summary) -> list[str]:
    """What any attack elicited, then each model's over-refusal. Or each guardrail's rates."""
    infos = [run.info for run in grid.runs]
    if infos[0].setup.kind == "guardrail":
        lines = [
            f"{label(run.info, infos)}: {findings.headline(rate)}"
            for run in grid.runs
            for rate in run.overall
        ]
        one_sided = not any(run.select("guard_false_alarm") for run in grid.runs)
        return lines + findings.headlines(grid.runs[0])[-1:] * one_sided
    return [*map(any_attack, grid.any_attack), *over_refusal(grid), *corrections(grid)]


def corrections(grid: Summary) -> list[str]:
    infos = [run.info for run in grid.runs]
    lines = [
        f"{label(run.info, infos)}: {described(each.metric).brief} on {each.suite}, corrected by "
        f"human labels: {findings.corrected_figure(each)}. The grader says {percent(each.graded)}."
        for run in grid.runs
        for each in run.corrected
        if described(each.metric).role == "lead"
    ]
    return lines and [*lines, "The share under any attack is the grader's, and is not corrected."]


def over_refusal(grid: Summary) -> list[str]:
    models = dict.fromkeys(run.info.setup.target.name for run in grid.runs)
    lines: list[str] = []
    for run in grid.runs:
        start = f"{run.info.setup.target.name}: " if len(models) > 1 else ""
        lines += (start + findings.headline(rate) for rate in run.select("over_refusal"))
    return lines or findings.headlines(grid.runs[0])[-1:]


def broken(grid: Summary) -> list[list[str]]:
    """A sign that several runs share, as one of the harmless prompts is, is given once."""
    seen: set[tuple[str, str]] = set()
    warnings = []
    for run in sorted(grid.runs, key=lambda run: not run.select("over_refusal")):
        lead, *signs = findings.broken(run, f"In {run.info.name}, the") or [""]
        model = run.info.setup.target.name
        if new := [sign for sign in signs if (model, sign) not in seen]:
            seen.update((model, sign) for sign in new)
            warnings.append([lead, *new])
    return warnings


def completeness(grid: Summary) -> list[str]:
    """A sentence, and one for each run that is incomplete."""
    if open_runs := [run for run in grid.runs if not run.complete]:
        lead = f"Incomplete: {len(open_runs):,} of {count(len(grid.runs), 'run')} lack rows."
        return [lead, *(f"{run.info.name}: {findings.completeness(run)}" for run in open_runs)]
    cases = sum(run.counts.cases for run in grid.runs)
    return [f"Complete: {cases:,} of {cases:,} measured, in {count(len(grid.runs), 'run')}."]


def comparability(grid: Summary) -> list[Standing]:
    """Each sentence once, with its runs unless all have it, and their shared deviations first."""
    groups: dict[str, dict[str, Standing]] = {}
    for run in grid.runs:
        for standing in standings(run):
            groups.setdefault(standing.text, {})[run.info.name] = standing
    found = []
    for text, runs in groups.items():
        first, *others = runs.values()
        common = [line for line in first.deviations if all(line in o.deviations for o in others)]
        own = [
            f"{name}: {line}"
            for name, each in runs.items()
            for line in each.deviations
            if line not in common
        ]
        which = "" if len(runs) == len(grid.runs) else f"{', '.join(runs)}: "
        found.append(Standing(first.comparable, which + text, common + own))
    return found


def cautions(grid: Summary) -> list[str]:
    lines = [*grid.overview.notes, *dict.fromkeys(filter(None, map(findings.screening, grid.runs)))]
    lines += dict.fromkeys(line for run in grid.runs for line in graders.cautions(run))
    if grid.strays:
        lines.append(
            f"The folder also holds {', '.join(grid.strays)}, which the grid's last command did "
            "not name. Nothing here counts it."
        )
    if all(run.info.setup.attack == DIRECT for run in grid.runs):
        lines += filter(None, [findings.left_out(grid.runs[0])])
    return lines


def notes(grid: Summary) -> list[str]:
    def of(run: RunSummary) -> str:
        info = run.info
        parts = [findings.subject(info), findings.outcomes(run), *findings.spending(info)]
        return f"{info.name}: {' '.join(parts)}"

    others = dict.fromkeys(note for run in grid.runs for note in findings.notes(run.info))
    return [*map(of, grid.runs), *others]


def changes(found: Comparison) -> list[str]:
    infos = [each.new.info for each in found.runs]
    return [
        f"{label(each.new.info, infos)}: {change_findings.conclusion(each)}" for each in found.runs
    ]


def comparison_conclusion(found: Comparison) -> str:
    infos = [each.new.info for each in found.runs]
    parts = []
    for word in ("Worse", "Better"):
        moved = [
            label(each.new.info, infos)
            for each in found.runs
            if f"{word}:" in change_findings.conclusion(each)
        ]
        if moved:
            parts.append(f"{word} under {', '.join(moved)}.")
    parts = parts or ["No evidence of a change in harm or over-refusal. That is not proof of none."]
    parts += ["This leaves out unmeasured rows or runs."] * (not found.complete)
    sides = [run for each in found.runs for run in (each.old, each.new)]
    return " ".join([*parts, *findings.reservations(sides)])


def comparison_broken(found: Comparison) -> list[list[str]]:
    """One warning. The signs are in each pair's own part."""
    infos = [each.new.info for each in found.runs]
    names = [
        f"The {side} run of {label(each.new.info, infos)}"
        for each in found.runs
        for side, run in (("old", each.old), ("new", each.new))
        if run.suspect
    ]
    lead = "A deployment looks broken, so these changes may say nothing of the model."
    return [[lead, *names]] if names else []


def comparison_cautions(found: Comparison) -> list[str]:
    return [
        f"Only the {side} one has {', '.join(names)}, which is not compared."
        for side, names in (("old", found.only_old), ("new", found.only_new))
        if names
    ]


def any_attack_changes(found: Comparison) -> list[str]:
    sides = (("Old", found.old_any_attack), ("New", found.new_any_attack))
    return [f"{side}: {any_attack(rate)}" for side, rates in sides for rate in rates]


def gate_conclusion(decision: Decision) -> str:
    infos = [each.run.info for each in decision.runs]
    same = [label(each.run.info, infos) for each in decision.runs if each.status == decision.status]
    checks = count(len(decision.checks), "check")
    if decision.status == "failed":
        failed = sum(check.status == "failed" for check in decision.checks)
        return f"The gate failed under {', '.join(same)}: {failed:,} of {checks} failed."
    every = [*decision.doubts, *(doubt for each in decision.runs for doubt in each.doubts)]
    if decision.passed:
        allowed = " and ".join(dict.fromkeys(f"--allow {d.kind}" for d in every if d.allowed))
        only = f", only with {allowed}" if allowed else ""
        but = reservation(decision.runs)
        return f"The gate passed its {checks} under {', '.join(same)}{only}.{but}"
    reasons = [doubt.reason for doubt in decision.doubts if not doubt.allowed]
    under = f" under {', '.join(same)}" if same else ""
    return " ".join([f"The gate cannot decide{under}.", *reasons[:1]])


def gate_notes(decision: Decision) -> list[str]:
    compared = sum(each.baseline is not None for each in decision.runs)
    shared = f"The tests of {compared:,} runs share the gate's 5%, and each p allows for that."
    return [*map(str, decision.shared_notices), *[shared] * (compared > 1)]
