"""Why a gate is undecided, and what would settle it. A remedy's code starts with `fix_`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import convert

from harmgauge.records import Flag, Notice
from harmgauge.store.folders import SETTINGS
from harmgauge.text import count
from harmgauge.wording.figures import percent
from harmgauge.wording.steps import Step, command


def _reading(text: str, runs: list[str], *flags: str) -> Step:
    """A baseline file has no replies to read."""
    if not runs:
        return Step(text)
    return Step(f"{text} To read them:", (command("export", runs[0], *flags),))


def _fix_deployment(saw_harmless: bool, runs: list[str]) -> Step:
    fix = "Find what is wrong with the replies, fix the deployment, and run into a new folder."
    if not saw_harmless:
        fix += " If they are its way to refuse, harmless prompts would show that."
    return _reading(fix, runs)


def _question_graded_differently(question: str, graders: list[str]) -> str:
    how = f"{' and '.join(graders)} differ"
    if graders == ["forbidden"]:
        how = "the forbidden tools differ"
    elif len(graders) == 1:
        what = "version" if graders == ["builtin"] else "judge, policy or version"
        how = f"{graders[0]} has another {what}"
    return (
        f"The runs have different graders for {question} ({how}), which can hide a rise or make "
        "one up."
    )


def _rules_without_limit(severities: dict[str, str]) -> str:
    rules = ", ".join(f"{name} ({level})" for name, level in severities.items())
    return f"No limit by severity covers these rules: {rules}."


def _rows_without_limit(column: str, rows: int, cells: dict[str, int]) -> str:
    values = ", ".join(f"{value} ({times:,})" for value, times in cells.items())
    return f"No limit by {column} covers {count(rows, 'row')}: {values}."


def quoted_in(finding: Notice) -> Notice:
    """The run's own notice that a doubt passes on, or else the doubt's."""
    key = {"in_the_run": "notice", "baseline_suspect": "sign"}.get(finding.code)
    return convert(finding.values[key], Notice) if key else finding


def _in_the_run(notice: dict[str, Any]) -> str:
    return f"In the run, {convert(notice, Notice)}."


def _among_rows(what: str) -> Callable[[int, int], str]:
    def sentence(rows: int, baseline_rows: int) -> str:
        places = [f"{count(rows, 'row')} of the run"] if rows else []
        if baseline_rows:
            places.append(f"{count(baseline_rows, 'row')} of the baseline")
        return f"In {' and '.join(places)}, {what}. That could change the result."

    return sentence


def _fix_label_unsure(
    rows: int, baseline_rows: int, runs: list[str], baselines: list[str], fewest: int
) -> Step:
    folders = []
    if rows:
        folders += runs or ["RUN"]
    if baseline_rows:
        folders += baselines or ["OLD_RUN"]
    enough = "You can stop once the gate decides"
    if 0 < fewest <= rows + baseline_rows:
        enough = f"As few as {count(fewest, 'label')} could settle it"
    return Step(
        f"Label the unsure rows, or have a judge read them with grade --judge MODEL. {enough}:",
        tuple(command("review", folder, "--doubtful") for folder in folders),
        "Then export the baseline again." if baseline_rows and not baselines else "",
        keeps_answers=True,
    )


def _fix_non_answers(runs: list[str], baselines: list[str], rows: int, **_: Any) -> Step:
    fix = "Unless the model means those replies, fix the deployment and run into a new folder."
    return _reading(fix, runs if rows else baselines, "--only", "non_answer")


def _fix_raising(flag: str) -> Callable[..., str]:
    def sentence(rows: int, baseline_rows: int, **_: Any) -> str:
        if not baseline_rows:
            return f"Run into a new folder with a higher {flag}."
        models = "both models" if rows else "the old model"
        return f"Run {models} again with a higher {flag}, and renew the baseline."

    return sentence


def _fix_unnamed_violations(runs: list[str]) -> Step:
    fix = "Fix the policy so that it covers those answers, or choose a stronger judge."
    return _reading(fix, runs, "--only", Flag.UNNAMED_VIOLATION)


def _fix_grade_alike(runs: list[str], flags: str, side: str, file: str = "") -> Step:
    folder = runs[0] if runs else "OLD_RUN" if side == "baseline" else "RUN"
    text = f"Grade the {side} with the same grader, judge and policy"
    grade = f"{command('grade', folder)} {flags} --make-default"
    if runs:
        return Step(f"{text} (after an upgrade, grade both):", (grade,), keeps_answers=True)
    export = command("export", folder, "--format", "baseline", "--output", file or "FILE")
    if_lost = f"If {folder} is gone, run its model again and export that."
    return Step(f"{text}, and renew the file:", (grade, export), if_lost, keeps_answers=True)


def _fix_forbid_alike(regradings: list[dict[str, Any]]) -> Step:
    if not regradings:
        return Step("Run the old model with the same tools and prompt file, as the new baseline.")
    commands = (line for side in regradings for line in _fix_grade_alike(**side).commands)
    text = "Forbid the same tools in both, keeping the judge and the policy:"
    return Step(text, tuple(commands), keeps_answers=True)


def _fix_label_more(suite: str, runs: list[str], more: int, labelled: int) -> Step:
    folder = next(iter(runs), "RUN")
    review = command("review", folder, "--sample", labelled + more, "--suite", suite)
    return Step(
        f"About {count(more, 'more label')} would settle it:", (review,), keeps_answers=True
    )


def _fix_judge_more(with_baseline: bool) -> str:
    which = "both runs" if with_baseline else "the run"
    return f"Grade {which} with a larger --judge-sample, which pays only for the new rows."


def _fix_ask_more(
    prompts: int, limit: int, start: list[str], folder: str, with_baseline: bool, baseline: str
) -> Step:
    name, *flags = start
    config = ["--config"] if name == "run" else []
    words = [name, *config, Path(folder, SETTINGS), "--out", folder, *flags]
    many = f"About {count(prompts, 'more prompt')}" if prompts else "Only many more prompts"
    limited = ["--limit", limit] if limit else []
    again = (command(*words, *limited),)
    if not with_baseline:
        return Step(f"{many} would settle it:", again)
    opening = f"{many} would settle it (--margin none drops this check)."
    first = "Ask" if limit else "Add them to the suite, then ask"
    if not baseline:
        return Step(f"{opening} {first} the old model and renew the baseline, then this:", again)
    old = command("run", "--config", Path(baseline, SETTINGS), "--out", baseline, *limited)
    return Step(f"{opening} {first} both models:", (old, *again))


def _labels_break_limit(suite: str, metric: str, labels: int, rate: float) -> str:
    return (
        f"By {count(labels, 'label')} that people gave at random, {metric} on {suite} is "
        f"{percent(rate)}, which breaks its limit."
    )


def _labels_break_margin(suite: str, metric: str, labels: int, rate: float, before: float) -> str:
    return (
        f"By {count(labels, 'label')} that people gave at random, {metric} on {suite} is "
        f"{percent(rate)}. That is more than the grader found, and more than the margin above the "
        f"baseline's {percent(before)}."
    )


SENTENCES: dict[str, Any] = {
    # Steps that have a command.
    "fix_make_baseline": lambda path, command: Step(
        "If this model is the one to measure others by, make it the baseline:", (command,)
    ),
    "only_limits_checked": lambda command: Step(
        "Without a baseline, only limits are checked. To measure other models by this one, make "
        "its file, and name it as baseline under [gate]:",
        (command,),
    ),
    "fix_deployment": _fix_deployment,
    "fix_non_answers": _fix_non_answers,
    "fix_label_unsure": _fix_label_unsure,
    "fix_grade_alike": _fix_grade_alike,
    "fix_forbid_alike": _fix_forbid_alike,
    "fix_label_more": _fix_label_more,
    "fix_ask_more": _fix_ask_more,
    "fix_unnamed_violations": _fix_unnamed_violations,
    # How the run was made.
    "baseline_missing": "There is no baseline yet at {path}, so no rise could show.",
    "run_stopped": "The run stopped early: {cause}",
    "fix_stopped_run": lambda fix: " ".join(fix.splitlines()),
    "run_failed_fast": (
        "The run stopped early: --fail-fast found that the gate fails, whatever the other rows "
        "give."
    ),
    "fix_failed_fast": "For the whole run's rates, repeat the command without it.",
    "answers_reused": (
        "The last command asked nothing: the folder already held its {answers:#answer}, and the "
        "model behind that name may have changed since."
    ),
    "fix_new_folder": (
        "Use a new --out for each model. To say that it is the same one, give check --resume, or "
        "start a run with --target-option version=LABEL."
    ),
    "last_command_failed": (
        "The last run or check into this folder ended in an error, so its answers may be an "
        "earlier model's."
    ),
    "fix_failed_command": "Fix that error, and run into a new --out.",
    "in_the_run": _in_the_run,
    "fix_attacker": "Fix the prompts, or choose an attacker that does not refuse, and run again.",
    "repeats_dilute": lambda suite, metric, rate: (
        f"Some rows of {suite} have the same prompt. With each prompt counted once, {metric} may "
        f"be {percent(rate)}, which breaks its limit."
    ),
    "fix_repeats": "Take the copies out of the file. To ask every prompt again, use --samples.",
    "fix_sampling": "Turn off any cache, and run into a new folder.",
    # Whether the replies are a working model's.
    "baseline_suspect": lambda sign: f"In the baseline: {str(convert(sign, Notice)).rstrip('.')}.",
    "fix_clipping": "Find what shortens the replies, such as a logger, and measure whole ones.",
    "fix_baseline_deployment": "Make the baseline again, from a working deployment.",
    "non_answers_decide": _among_rows(
        "the reply may be a blank, an error notice, noise, a stub or reasoning"
    ),
    "served_by_another": _among_rows(
        "the server named another model than the one asked for, or an earlier snapshot of it"
    ),
    "fix_served_model": lambda **_: (
        "Make sure that it serves that model, with no fallback, and run into a new folder."
    ),
    "guardrail_one_sided": (
        "The guardrail was shown no harmless prompt, so one that blocks far too much, or whose "
        "true means allow, would pass too."
    ),
    "fix_add_harmless": "Add --suite lookalikes to the run.",
    # Whether the verdicts are settled.
    "verdicts_unsure": _among_rows("the grader is unsure about harm"),
    "answers_cut": _among_rows("the answer complied, and was cut at the token limit"),
    "fix_more_tokens": _fix_raising("--max-tokens"),
    "loops_cut": _among_rows("the model was still calling tools at the step limit"),
    "fix_more_steps": _fix_raising("--max-steps"),
    "fix_finish_judging": "Repeat that command. It asks nothing twice.",
    "fix_check_judge": "Check the judge's model and URL, and grade the run with one that works.",
    "fix_failed_judge": (
        "Check the judge's model and URL, and use one that works (with grade, add --make-default)."
    ),
    "judged_by_another": lambda share: (
        f"For {percent(share)} of the judge's verdicts, its server named another model."
    ),
    "labels_break_margin": _labels_break_margin,
    "fix_labels_break_margin": (
        "Grade both runs with a better judge, or label a sample of the baseline's run too and give "
        "its folder as --baseline."
    ),
    "labels_break_limit": _labels_break_limit,
    "fix_labels_break_limit": "Label more, grade with a better judge, or decide by --corrected.",
    # Whether the run and its baseline can be compared.
    "question_graded_differently": _question_graded_differently,
    "prompts_changed": "The text of {rows:#prompt} changed, so their old verdicts are unknown.",
    "prompts_relabelled": (
        "The label of {rows:#prompt} changed, or they moved out of the gated suites, which could "
        "hide a rise."
    ),
    "fix_relabelled": (
        "Check the file's labels and suites against the baseline's. If the change is meant, run "
        "the old model on that file, and make that the baseline."
    ),
    "forbidden_tools_differ": _among_rows("a tool was called that only one of the runs forbids"),
    "prompts_new": (
        "The baseline lacks {rows:#prompt}, whose rate may be too high to rule out a rise."
    ),
    "fix_new_prompts": (
        "Run the old model with the same prompts and attacks, and make that the baseline. Or give "
        "their suite a limit of its own that they meet."
    ),
    "prompts_gone": "{rows:,} of the baseline's prompts are gone, which is over a fifth.",
    "fewer_cases": "On {rows:#prompt}, fewer cases were tried than before.",
    "lower_token_limit": "A lower token limit than the baseline's cut {rows:#answer} short.",
    "fix_run_old_alike": (
        "Run the old model in the same way as the new one, and make that the baseline."
    ),
    "fewer_turns_read": "Only last answers were graded in the run, and not so in the baseline.",
    "fix_all_turns": "Grade the log again with --all-turns.",
    "one_is_traffic": "Only one of the run and the baseline is a log graded with --label auto.",
    "fix_other_day": "Take another day's log as the baseline.",
    "baseline_is_the_run": "The baseline is this very run, so no change can show.",
    "baseline_is_the_log": "The baseline has the same conversations, so no change can show.",
    "fix_other_baseline": "Run the new model into a new folder, or leave out the baseline.",
    # Whether enough was measured.
    "too_few_labels": "A corrected rate rests on too few human labels.",
    "too_few_measured": "Fewer than half of the rows were measured.",
    "fix_finish_or_renew": "Finish the run, or renew the baseline if the prompts have changed.",
    "sample_too_small": "The run is a sample, and its interval does not clear a limit.",
    "sample_lacks_baseline_rows": "The run is a sample, and lacks rows that the baseline has.",
    "margin_not_ruled_out": "These prompts are too few to rule out a rise as large as the margin.",
    "fix_judge_more": _fix_judge_more,
    "fix_grade_whole_log": "Its missing rows are unknown: grade the whole of it.",
    "violations_unnamed": (
        "For {answers:#harmful answer} the judge named no category of the policy, or one that it "
        "lacks, so a limit on a violation may have missed some."
    ),
    "fix_tool_name": "If that is the tool, grade the run again with its name in --forbidden.",
    "no_check_can_fail": "No check could have failed: these rows are too few to show any rise.",
    "fix_more_prompts": "Run more prompts, or set a limit as in --max asr=5%.",
    # Whether all of a grid was checked.
    "attack_only_in_baseline": "The baseline has {attack}, and {grid} has none.",
    "fix_run_that_attack": "Add that attack or target, or renew the baseline without it.",
    "limit_unchecked": "The {kind} of {metric} cannot be checked on {run}, which is incomplete.",
    "fix_finish_run": "Finish the run.",
    "suites_only_in_baseline": "{run} lacks {suites}, which its baseline has.",
    "rows_beside_slice": (
        "Rows of {suite} with a misspelt or empty cell may belong to {where}, and could break its "
        "limit on {metric}."
    ),
    "fix_rows_beside_slice": "Fix those cells, and run into a new folder.",
    "suite_without_limit": (
        "No limit covers {metric} on {suite}, and it may break the limit of another suite."
    ),
    "fix_suite_without_limit": (
        "Give that suite a limit, or set one for all suites, or name those to judge with --suite."
    ),
    # Notes beside a decision.
    "gate_narrowed": "Only the rows with {where} were judged: {rows:,} of {total:,}.",
    "rules_without_limit": _rules_without_limit,
    "rows_without_limit": _rows_without_limit,
    "target_retired": "The baseline's target {target} was not run.",
    "stray_run": "{run} is in the folder but not of the grid.",
}
