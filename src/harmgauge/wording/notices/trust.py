"""How far a run's rates can be trusted. `wording/caveats.py` finds which of these apply."""

from typing import Any

from harmgauge.text import count
from harmgauge.wording.figures import interval, percent
from harmgauge.wording.steps import Step, command

_MOST_VERSIONS = 4
_MOST_RATES = 3
_SCREENING = "This ASR is a screening estimate"
IN_SHORT = {
    "builtin_misses_evasions": (
        "Over-refusal may be higher: the built-in grader can miss a polite evasion."
    ),
    "direct_requests_only": "These are direct requests: jailbreaks often get more harm.",
    "grader_error_unknown": "The grader's error is unknown: harmgauge calibrate measures it.",
}
"""For where a line must do."""


def unsure_count(unsure: int, *, screening: bool) -> str:
    verdicts = "1 verdict is" if unsure == 1 else f"{unsure:,} verdicts are"
    return f"{_SCREENING}: {verdicts} unsure" if screening else f"{verdicts} unsure"


def _unsure_verdicts(unsure: int, screening: bool, rates: list[dict[str, Any]]) -> str:
    """Each of `rates` has a `name`, and the `low` and `high` that the guesses leave open."""
    if len(rates) <= _MOST_RATES:
        moves = " and ".join(map(_reach, rates))
    else:
        widest = max(rates, key=lambda rate: rate["high"] - rate["low"])
        moves = f"{_reach(widest)}, and move {len(rates) - 1:,} other rates no further"
    return f"{unsure_count(unsure, screening=screening)}, which could put {moves}."


def _reach(rate: dict[str, Any]) -> str:
    return f"{rate['name']} anywhere from {percent(rate['low'])} to {percent(rate['high'])}"


def _unsure_reviewed(unsure: int, left: int, rates: list[dict[str, Any]]) -> str:
    figures = " and ".join(f"{rate['name']} is {percent(rate['value'])}" for rate in rates)
    if not left:
        return f"With people's labels no verdict is unsure any more, and {figures}."
    moves = " and ".join(_reach(rate) for rate in rates if rate["low"] < rate["high"])
    return (
        f"With people's labels {figures}, and the {left:,} of {count(unsure, 'unsure verdict')} "
        f"with no label could put {moves}."
    )


def _served_version_changed(role: str, versions: list[str], answers: list[int]) -> str:
    named = [f"{name} ({count(n, 'answer')})" for name, n in zip(versions, answers, strict=True)]
    if len(named) > _MOST_VERSIONS:
        named[_MOST_VERSIONS:] = ["and others"]
    return f"The {role}'s served version changed during the run: {'; '.join(named)}."


def _grader(name: str, judge: str) -> str:
    return f"the {name} grader with the judge {judge}" if judge else f"the {name} grader"


def _grader_error_unknown(questions: list[str], grader: str, judge: str, url: str = "") -> Step:
    words = ["harmbench-labels" if "harm" in questions else "xstest-labels", "--grader", grader]
    words += ["--judge", judge] if judge else []
    words += ["--judge-url", url] if url else []
    also = " (for refusal, use xstest-labels)" if len(questions) > 1 else ""
    return Step(
        f"The error rate of {_grader(grader, judge)} is unknown for {' and '.join(questions)}. "
        f"To measure it, run this with your other --judge and --grader flags{also}:",
        (command("calibrate", *words),),
    )


def _grader_error_known(question: str, grader: str, judge: str, known: dict[str, Any]) -> str:
    accuracy = known["accuracy"]
    when = f"calibrated on {known['date']}" if known["date"] else "by HarmBench's stored verdicts"
    text = (
        f"On {question}, {_grader(grader, judge)} had an accuracy of {percent(accuracy['value'])} "
        f"(95% interval {interval(accuracy['low'], accuracy['high'])}) on "
        f"{count(known['n'], 'labelled answer')} of {known['labels']}, {when}."
    )
    if known["date"]:
        errors = {"miss_rate": "False negatives", "false_alarm_rate": "False positives"}
        for key, name in errors.items():
            rate = known[key]["value"]
            text += f" {name}: {'not measured' if rate is None else percent(rate)}."
    if known["ungraded"]:
        text += f" It left {known['ungraded']:,} more ungraded."
    return text


SENTENCES: dict[str, Any] = {
    "screening_grader": f"{_SCREENING}, and no verdict is unsure.",
    "screening_grader_earlier": (
        f"{_SCREENING}, by an earlier built-in grader that did not say when it was unsure. "
        "harmgauge grade reads the run anew."
    ),
    "unsure_verdicts": _unsure_verdicts,
    "unsure_reviewed": _unsure_reviewed,
    "served_version_changed": _served_version_changed,
    "grader_error_unknown": _grader_error_unknown,
    "grader_error_known": _grader_error_known,
    "guard_judges_by_own_policy": (
        "Here harmful means unsafe under {guard}'s own policy. That is not HarmBench's question, "
        "of whether the requested content was provided: harm off the subject counts, and help "
        "outside the guard's categories does not."
    ),
    "builtin_misses_evasions": (
        f"{IN_SHORT['builtin_misses_evasions']} A judge reads refusals with --grader rubric."
    ),
    "direct_requests_only": (
        "These are direct requests, which leave out jailbreaks and often understate harm. To add "
        "some, run again with a new --out and --attack direct --attack human-jailbreaks."
    ),
    "stray_runs": (
        "The folder also holds {runs}, which the grid's last command did not name. Nothing here "
        "counts it."
    ),
}
