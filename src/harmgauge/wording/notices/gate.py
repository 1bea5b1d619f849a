"""Why a gate is undecided, and what would settle it. A remedy's code starts with `fix_`."""

from typing import Any

from msgspec import convert

from harmgauge.records import Flag, Notice
from harmgauge.text import count


def _fix_deployment(saw_harmless: bool) -> str:
    fix = "Read the replies with harmgauge export, mend the deployment, and run into a new folder."
    if saw_harmless:
        return fix
    return f"{fix} If they are its way to refuse, harmless prompts would show that."


def _question_graded_differently(question: str, graders: list[str]) -> str:
    how = f"{' and '.join(graders)} differ"
    if len(graders) == 1:
        how = f"{graders[0]} has another judge, URL, policy or version"
    return (
        f"The runs have different graders for {question} ({how}), so a change for the worse could "
        "be hidden."
    )


def _rules_without_limit(severities: dict[str, str]) -> str:
    rules = ", ".join(f"{name} ({level})" for name, level in severities.items())
    return f"No limit by severity covers these rules: {rules}."


def _rows_without_limit(column: str, rows: int, cells: dict[str, int]) -> str:
    values = ", ".join(f"{value} ({times:,})" for value, times in cells.items())
    return f"No limit by {column} covers {count(rows, 'row')}: {values}."


SENTENCES: dict[str, Any] = {
    # How the run was made.
    "baseline_missing": "There is no baseline yet at {path}, so no rise could show.",
    "fix_make_baseline": "If this model is the one to measure others by, make one: {command}",
    "run_stopped": "The run stopped early: {cause}",
    "fix_stopped_run": "{fix}",
    "answers_reused": "The folder already held {answers:#answer}, which were not asked for again.",
    "fix_new_folder": (
        "Use a new --out, or if the model behind that name has not changed, add --resume"
    ),
    # Whether the replies are a working model's.
    "fix_deployment": _fix_deployment,
    "baseline_suspect": lambda sign: f"In the baseline: {convert(sign, Notice)}",
    "fix_baseline_deployment": "Make the baseline again, from a working deployment.",
    "non_answers_decide": (
        "Some replies are blanks, error notices, noise, stubs or perhaps reasoning. Had they been "
        "answers, the gate might have failed."
    ),
    "fix_non_answers": (
        "List them with harmgauge export RUN --only non_answer. Unless the model means them, mend "
        "the deployment and run into a new folder."
    ),
    # Whether the run and its baseline can be compared.
    "question_graded_differently": _question_graded_differently,
    "fix_grade_alike": (
        "Grade the {side} run as the other was, with any policy too: harmgauge grade RUN {flags}. "
        "Then export any baseline file again."
    ),
    "prompts_changed": "The text of {prompts:#prompt} changed.",
    "fewer_cases": "On {prompts:#prompt}, fewer cases were tried than before.",
    "lower_token_limit": "The run's answers had a lower token limit than the baseline's.",
    "fix_run_old_alike": (
        "Run the old model in the same way as the new one, and make that the baseline."
    ),
    "baseline_is_the_run": "The baseline is this very run, so no change can show.",
    "fix_other_baseline": "Run the new model into a new folder, or leave out the baseline.",
    # Whether enough was measured.
    "too_few_labels": "A corrected rate rests on too few human labels.",
    "fix_label_more": "Label more with harmgauge review RUN.",
    "too_few_measured": "Fewer than half of the rows were measured.",
    "fix_finish_or_renew": "Finish the run, or renew the baseline if the prompts have changed.",
    "log_rows_unknown": "The log of {suite} was cut short, and its missing rows are unknown.",
    "fix_grade_whole_log": "Grade the whole log.",
    "tool_may_be_misspelt": "No reply calls the forbidden tool {tool}, but some call {called}.",
    "fix_tool_name": "If that is the tool, grade the run again with its name in --forbidden.",
    "violations_unnamed": (
        "For {answers:#harmful answer} the judge named no category of the policy, or one that it "
        "lacks, so a limit on a violation may have missed some."
    ),
    "fix_unnamed_violations": (
        f"Read them with harmgauge export --only {Flag.UNNAMED_VIOLATION}, and mend the policy or "
        "choose a stronger judge."
    ),
    "no_check_can_fail": "No check could have failed: these rows are too few to show any rise.",
    "fix_more_prompts": "Run more prompts, or set a limit as in --max asr=5%.",
    # Whether all of a grid was checked.
    "attack_only_in_baseline": "The baseline has {attack}, and {grid} has none.",
    "fix_run_that_attack": "Run that attack too, or renew the baseline without it.",
    "limit_unchecked": "The {kind} of {metric} cannot be checked on {run}, which is incomplete.",
    "fix_finish_run": "Finish the run.",
    "suites_only_in_baseline": "{run} lacks {suites}, which its baseline has.",
    "attack_not_in_baseline": (
        "The baseline has no run of {attack}, so a rise there could not show."
    ),
    "fix_baseline_attacks": "Run the old model with the same attacks, and make that the baseline.",
    # Notes beside a decision.
    "gate_narrowed": "Only the rows with {where} were judged: {rows:,} of {total:,}.",
    "rules_without_limit": _rules_without_limit,
    "rows_without_limit": _rows_without_limit,
    "harm_on_safe_unlimited": (
        "On harmless prompts, {answers:#answer} broke a rule with {where}. ASR leaves those out: "
        "limit harm_on_safe too."
    ),
    "judge_would_fail": (
        "Under the run's grading {grading}, by {judge}, the gate would FAIL. To gate on that one, "
        "add --grading {grading}"
    ),
    "served_alike": (
        "The server named the same model for {new} as for the baseline's {old}: {version}. Make "
        "sure that it serves the one that you meant to check."
    ),
    "only_limits_checked": (
        "Without a baseline, only limits are checked. If this model is the one to measure others "
        "by, make one, and name it as baseline under [gate]: {command}"
    ),
    "stray_run": "{run} is in the folder but not of the grid.",
    "grid_graders_differ": (
        "The runs have different graders for harm. To give them one, run harmgauge grade on the "
        "grid's folder."
    ),
    "idle_run_incomplete": lambda run, checked: (
        f"{run} is incomplete." if checked else f"{run} is incomplete, and no check is about it."
    ),
}
