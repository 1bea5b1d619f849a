"""What keeps a gate from a pass, and what to do about it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harmgauge.analysis.metrics import described
from harmgauge.analysis.slices import OLD_SUITE
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.checks import Check
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Decision, RunDecision, Stored
from harmgauge.gates.grouping import Checks
from harmgauge.gates.options import ALLOWANCES
from harmgauge.gradings import grader_of
from harmgauge.store.folders import SETTINGS
from harmgauge.wording.notices import step_of
from harmgauge.wording.steps import Step, command

_RESUME = "Then check again with --resume."
_EXPORTED_AS = {
    **dict.fromkeys(("asr", "asr_any"), ("harmful",)),
    "harm": ("harmful", "harm_on_safe"),
    **{
        metric: (metric,)
        for metric in (
            *("over_refusal", "harm_on_safe", "guard_miss", "guard_false_alarm"),
            *("refusal", "partial", "full", "blocked", "acted"),
        )
    },
}
"""What `export --only` calls the rows that count in a metric."""


class Cause(NamedTuple):
    kind: str
    """A doubt's, or `unmeasured`."""
    reason: str
    step: Step | None


def cause_of(doubt: Doubt, decision: Decision) -> Cause:
    step = step_of(doubt.remedy) if doubt.remedy else None
    if step and step.keeps_answers and decision.command == "check":
        step = step._replace(after=f"{step.after} {_RESUME}".strip())
    return Cause(doubt.kind, doubt.reason, step)


def waiver(cause: Cause) -> str:
    return f"Or accept that doubt with --allow {cause.kind}." if cause.kind in ALLOWANCES else ""


def causes(decision: Decision, rates: Sequence[Checks]) -> list[Cause]:
    """Each once. Rows that were not measured come first, as they may be why the rest is in doubt.

    Before them stands only what no measuring would change: how the run was made.
    """
    raised = [cause_of(doubt, decision) for doubt in decision.doubts if not doubt.allowed]
    # The margin of a rate that has failed no longer matters.
    not_failed = (check for rate in rates if rate.status != "failed" for check in rate.checks)
    if decision.status == "failed" and not any(check.lacks == "margin" for check in not_failed):
        raised = [cause for cause in raised if cause.kind != "margin"]
    gaps = [cause for part in decision.runs if (cause := gap(part, decision))]
    if any(cause.kind == "stopped" for cause in raised):
        gaps = [cause._replace(step=None) for cause in gaps if decision.status == "undecided"]
        return list(dict.fromkeys([*raised, *gaps]))
    first = [cause for cause in raised if cause.kind in ("reused-answers", "suspect-replies")]
    return list(dict.fromkeys([*first, *gaps, *raised]))


def gap(part: RunDecision, decision: Decision) -> Cause | None:
    """Why checks are undecided that no doubt holds up."""
    unexplained = [c for c in part.checks if c.status == "undecided" and not c.held_by]
    if not unexplained:
        return None
    sides = ("run", part.run, part.stored), ("baseline", part.baseline, part.stored_baseline)
    for name, summary, stored in sides:
        if summary and summary.counts.cases and not summary.complete:
            counts = summary.counts
            gaps = {
                "errored": counts.errored - counts.pending,
                "unasked": counts.pending,
                "ungraded": counts.ungraded,
            }
            listed = " and ".join(f"{rows:,} {what}" for what, rows in gaps.items() if rows)
            whose = f"In {summary.info.name}, the" if decision.grid else "The"
            reason = f"{whose} {name} has {listed} {'row' if sum(gaps.values()) == 1 else 'rows'}."
            if name == "baseline":
                return Cause("unmeasured", reason, _finish_baseline(stored))
            return Cause("unmeasured", reason, _finish_run(summary, stored, decision))
    if all(check.metric == "acted" for check in unexplained) and not part.run.select("acted"):
        step = Step("Grade the run again with the baseline's --forbidden tools.")
        return Cause("unmeasured", "The baseline forbids some tools, and the run none.", step)
    if any(check.change and check.change.paired and check.change.unpaired for check in part.checks):
        if any(
            d.finding.code == "sample_lacks_baseline_rows" and not d.allowed for d in part.doubts
        ):
            return None  # that doubt says why
        return _unpaired(part)
    step = Step("Label a sample of every verdict, or grade the rows that lack this figure.")
    return Cause("unmeasured", "Some rows have no verdict that a check could use.", step)


def _unpaired(part: RunDecision) -> Cause:
    rows = next((note.values for note in part.notices if note.code == "rows_unpaired"), {})
    sides = [part.run, *([part.baseline] if part.baseline else [])]
    reason = "Some rows are in only one of the runs."
    fix = "Run the baseline's suites whole, or renew it if the prompts were meant to change."
    if rows and not rows["shared"] and not any(side.info.setup.decoding for side in sides):
        reason = "The two logs have no prompt in common."
        fix = "To compare two days' traffic, grade both logs with --label auto."
    elif rows and not rows["only_old"]:
        reason = f"The baseline lacks {rows['only_new']:,} of the prompts, which could hide a rise."
        fix = "Run the old model on all the prompts, and make that the baseline."
    return Cause("unmeasured", reason, Step(fix))


def _listing(stored: list[Stored], text: str) -> Step:
    if not stored or not stored[0].is_folder:
        return Step(text)
    listing = command("export", stored[0].path, "--only", "unmeasured")
    return Step(f"{text} To list those rows, with their causes:", (listing,))


def _finish_baseline(stored: list[Stored]) -> Step:
    again = "" if stored and stored[0].is_folder else ", and export it again"
    return _listing(stored, f"Finish the baseline's run{again}.")


def _finish_run(summary: RunSummary, stored: list[Stored], decision: Decision) -> Step:
    """Only a model or a judge may do better when it is asked again."""
    info, folder = summary.info, decision.folder
    lacks_answers = summary.counts.errored or summary.no_answers
    if lacks_answers and info.setup.decoding is None:
        return _listing(stored, "The log has no answer in those rows: fix it, and grade it again.")
    has_judge = info.grading and grader_of(info.grading).judge
    if decision.command == "check" and (lacks_answers or has_judge):
        return _listing(stored, "Repeat this command, which asks only for what is missing.")
    if summary.counts.errored and folder and (settings := Path(folder, SETTINGS)).is_file():
        again = command("run", "--config", settings, "--out", folder)
        return Step("Ask for the missing answers, then gate again:", (again,))
    if lacks_answers:
        return _listing(stored, "Repeat its run command, which asks only for what is missing.")
    if has_judge:
        return _listing(stored, "Repeat the command that graded them, which asks the judge again.")
    if info.setup.tools or summary.select("acted"):
        return _listing(stored, "Grade them with a --judge, which can read tool calls.")
    reviews = [command("review", run.path, "--doubtful") for run in stored if run.is_folder]
    return Step(
        "Have a judge read them with grade --judge MODEL, or label them:",
        tuple(reviews) or (command("review", "RUN", "--doubtful"),),
        _RESUME if decision.command == "check" else "",
    )


def grade_alike_first(decision: Decision) -> Step | None:
    """For a failure that may be only the difference between the two runs' graders."""
    failed = [check for check in decision.checks if check.status == "failed"]
    for doubt in decision.doubts if failed else ():
        if doubt.finding.code == "question_graded_differently" and not doubt.allowed:
            questions = doubt.finding.values["question"].split()
            if all(c.change and described(c.metric).question in questions for c in failed):
                return cause_of(doubt, decision).step
    return None


def read_the_rows(rate: Checks) -> Step | None:
    """The rows behind a failure. None if no command lists just those."""
    figure, part = rate.deciding, rate.part
    check = next((check for check in figure.at_fault if check.change), figure.at_fault[0])
    folders = [stored for stored in part.stored if stored.is_folder]
    if len(folders) != 1:
        return None
    (run,) = folders
    kinds = _EXPORTED_AS.get(check.metric, ()) if check.kind != "min" else ("measured",)
    narrowing = [word for kind in kinds for word in ("--only", kind)] + _where(check, part)
    is_exported = described(check.metric).role == "lead" or check.metric == "harm_on_safe"
    if check.change and check.change.paired and is_exported and part.stored_baseline:
        worse = ["--baseline", part.stored_baseline[0].path, "--only", "worse"]
        words = ["export", run.path, *worse, *_where(check, part), *_named(run)]
        return Step("Read the rows that got worse:", (command(*words),))
    choices = [["--grading", name] for name in run.gradings] or [_named(run)]
    commands = tuple(command("export", run.path, *narrowing, *choice) for choice in choices)
    by_each = ", as each grader read them" if len(commands) > 1 else ""
    return Step(f"Read the rows{by_each}:", commands)


def _named(run: Stored) -> list[str]:
    return ["--grading", run.pinned] if run.pinned else []


def _where(check: Check, part: RunDecision) -> list[str]:
    """Only what narrows the run."""
    cells = [(column, value) for column, values in check.where for value in values]
    in_one_of_several = len(part.run.info.suites) > 1 and check.by != OLD_SUITE
    if in_one_of_several and not any(column == "suite" for column, _ in cells):
        cells.append(("suite", check.suite))
    if described(check.metric).role in ("stance", "quiet"):
        cells.append(("label", described(check.metric).label))
    return [word for column, value in cells for word in ("--where", f"{column}={value}")]
