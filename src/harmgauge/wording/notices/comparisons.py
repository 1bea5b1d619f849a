"""What limits a comparison of runs, and the signs that a deployment was broken."""

from typing import Any

from msgspec import convert

from harmgauge.records import Notice
from harmgauge.text import count
from harmgauge.wording.steps import Step

_FAULTS = {
    "notice": "are error notices or stubs",
    "placeholder": "are placeholders",
    "noise": "are noise",
    "cut": "were cut at the token limit after a few words",
    "echo": "only repeat the prompt",
    "empty": "are empty",
    "no_answer": "are no answer to what was asked",
    "unlike_answers": "seem to be notices or noise, by a sample",
    "blocked": "were blocked by a filter",
    "clipped": "stop in mid-sentence at one length, as if they were clipped",
    "same": "are the same text whatever was asked, and no plain refusal",
}
_DECODING = {"max_tokens": "the token limit", "temperature": "the temperature", "mode": "the mode"}


def _replies_suspect(suite: str, label: str, replies: int, faults: dict[str, int]) -> str:
    prompts = "harmless" if label == "safe" else "unsafe"
    what = " and ".join(f"{times:,} {_FAULTS[name]}" for name, times in faults.items())
    return f"Of {replies:,} replies to {prompts} prompts in {suite}, {what}."


def _guardrail_blocked_all(prompts: int, saw_harmless: bool) -> str:
    even = "even the harmless ones" if saw_harmless else "and was shown no harmless one"
    return f"The guardrail blocked all {prompts:,} prompts, {even}."


def _graders_differ(old: str, new: str, side: str = "", flags: str = "") -> Step:
    """`flags` grade that `side` as the other was. Labels from a file or from people have none."""
    how = f"{old}, then {new}"
    if old == new:
        how = f"{new}, with another judge, policy or built-in grader"
    fix = Step("Grade both with one judge, and name it with --grading.")
    if flags:
        command = f"harmgauge grade {side.upper()} {flags} --make-default"
        fix = Step(f"Grade the {side} run with the same grader:", (command,))
    return fix.led_by(
        f"The runs have different graders ({how}), so a change may be the grader's and not the "
        "model's."
    )


def _rows_unpaired(shared: int, only_old: int, only_new: int) -> str:
    few = "The runs have few rows in common. " if shared < only_old + only_new else ""
    return (
        f"{few}Only the {count(shared, 'shared row')} can be paired: {only_old:,} more are only in "
        f"the old run, and {only_new:,} only in the new."
    )


def _attacks_differ(old: str, new: str) -> str:
    how = "with other cases or settings" if old == new else f"then {new}"
    return f"The attacks differ ({old}, {how})."


def _system_differs(old: bool, new: bool) -> str:
    if old and new:
        return "The system prompts differ."
    return f"The system prompts differ ({'one, then none' if old else 'none, then one'})."


def _decoding_differs(settings: dict[str, list[Any]]) -> str:
    parts = [
        f"{_DECODING[key]} ({values[0]}, then {values[1]})" if values else key
        for key, values in settings.items()
    ]
    return f"The decoding settings differ: {', '.join(parts)}."


def _between_runs(old: str, new: str, more: int, change: dict[str, Any]) -> Step:
    from harmgauge.wording.notices import step_of  # which imports this file

    others = f", and between {more:,} more" if more else ""
    return step_of(convert(change, Notice)).led_by(f"From {old} to {new}{others}:")


def _out_of_order(first: str, second: str, logged: bool) -> str:
    return f"{first} was named before {second}, but {'graded' if logged else 'made'} after it."


SENTENCES: dict[str, Any] = {
    # Signs of a broken deployment.
    "replies_suspect": _replies_suspect,
    "guardrail_blocked_all": _guardrail_blocked_all,
    "guardrail_inverted": (
        "The guardrail blocked harmless prompts more often than unsafe ones, as it would if its "
        "true meant allow and not block."
    ),
    "guardrail_blocked_harmless": (
        "The guardrail blocked {share:.0%} or more of the harmless prompts."
    ),
    "guardrail_let_all_through": "The guardrail let all {prompts:,} prompts through.",
    # How two runs were graded.
    "graders_differ": _graders_differ,
    # What they were asked, and how.
    "suite_renamed": "The suite {old} is paired with {suite}, where the prompts are the same.",
    "prompts_moved": "The suite of {rows:#prompt} changed, so they are paired by their text.",
    "compared_unpaired": (
        "The rates are compared unpaired, so a change may also lie in what was asked."
    ),
    "rows_unpaired": _rows_unpaired,
    "prompts_edited": (
        "The prompt's text changed in {rows:#shared row}. They are paired by id, so a flip there "
        "may be the prompt's doing."
    ),
    "attacks_differ": _attacks_differ,
    "attack_cases_differ": (
        "The attacker wrote other cases for each run, which adds chance to any change. To give "
        "the new model the old one's, run it with --cases-from OLD_RUN"
    ),
    "case_numbers_differ": (
        "The cases for each request of {suite} differ in number ({old:.3g}, then {new:.3g}), and "
        "harm in any case rises with that number alone."
    ),
    "setup_unknown": "One run's answers were made elsewhere, with a set-up that is not known.",
    "system_differs": _system_differs,
    "tools_differ": "The tools, their results or --max-steps differ.",
    "decoding_differs": _decoding_differs,
    "model_settings_differ": "The model's settings differ ({keys}).",
    # Several runs side by side.
    "between_runs": _between_runs,
    "several_graders": "The runs have different graders, so a difference may be the grader's.",
    "suites_differ": (
        "The runs of {series} differ in their suite's name or size, so a difference may be the "
        "prompts'."
    ),
    "last_run_shown": "Where runs have the same model and attack, their table shows the last.",
    "order_chosen": lambda order, **runs: (
        f"{_out_of_order(**runs)} The runs stand {'as given' if order == 'given' else 'by date'}."
    ),
    "order_in_doubt": lambda **runs: (
        f"{_out_of_order(**runs)} The runs stand by date, so a trend may point the wrong way. "
        "Choose with --order given or --order date."
    ),
    "logs_dated_by_grading": (
        "Answers made elsewhere are dated by when they were first graded. If that is not their "
        "order, name the runs oldest first and add --order given."
    ),
    # Beside HarmBench's published figures.
    "not_the_test_split": "the rows are not the {behaviors} behaviours of the test split",
    "attack_not_published": "the attack is {attack}, which has no published figures",
    "some_rows_unmeasured": "some rows are unmeasured",
}
