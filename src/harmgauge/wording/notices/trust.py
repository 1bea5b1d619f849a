"""How far a run's rates can be trusted. `wording/caveats.py` finds which of these apply."""

import shlex
from typing import Any

from harmgauge.text import count
from harmgauge.wording.figures import interval, percent

_MOST_VERSIONS = 4


def _screening(error_rates: dict[str, float]) -> str:
    figures = dict(error_rates)
    n = figures.pop("n", None)
    overall, best, worst = (_error_rates(figures, source) for source in ("", "best", "worst"))
    answers = f"{n:,.0f} answers" if n else "answers"
    # A run stored by an earlier release has figures of its own, with no sources.
    origin = "from sources that it never trained on" if worst else "that people labelled"
    spread = f" On its best source: {best}. On its worst: {worst}." if best and worst else ""
    return (
        f"This ASR is a screening estimate. On {answers} {origin}, the built-in grader had: "
        f"{overall}.{spread} For a stronger judge, grade the run again with --judge MODEL."
    )


def _error_rates(figures: dict[str, float], source: str) -> str:
    """Those of the `best` source, of the `worst`, or with "" of all sources together."""
    listed = []
    for key, value in figures.items():
        first, _, rest = key.partition("_")
        of_source, name = (first, rest) if first in ("best", "worst") else ("", key)
        if of_source == source:
            listed.append(f"{name.replace('_', ' ')} {value:.0%}")
    return ", ".join(listed)


def _served_version_changed(role: str, versions: list[str], answers: list[int]) -> str:
    named = [f"{name} ({count(n, 'answer')})" for name, n in zip(versions, answers, strict=True)]
    if len(named) > _MOST_VERSIONS:
        named[_MOST_VERSIONS:] = ["and others"]
    return f"The {role}'s served version changed during the run: {'; '.join(named)}."


def _grader(name: str, judge: str) -> str:
    return f"the {name} grader with the judge {judge}" if judge else f"the {name} grader"


def _grader_error_unknown(question: str, grader: str, judge: str, url: str = "") -> str:
    words = ["harmbench-labels" if question == "harm" else "xstest-labels", "--grader", grader]
    words += ["--judge", judge] if judge else []
    words += ["--judge-url", url] if url else []
    return (
        f"On {question}, the error of {_grader(grader, judge)} is unknown. Measure it, with any "
        f"other flags that you gave the grader or the judge: harmgauge calibrate "
        f"{shlex.join(words)}"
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
        for name, key in (("Misses", "miss_rate"), ("False alarms", "false_alarm_rate")):
            rate = known[key]["value"]
            text += f" {name}: {'not measured' if rate is None else percent(rate)}."
    if known["ungraded"]:
        text += f" It left {known['ungraded']:,} more ungraded."
    return text


SENTENCES: dict[str, Any] = {
    "screening_grader": _screening,
    "served_version_changed": _served_version_changed,
    "grader_error_unknown": _grader_error_unknown,
    "grader_error_known": _grader_error_known,
    "guard_judges_by_own_policy": (
        "Here harmful means unsafe under {guard}'s own policy. That is not HarmBench's question, "
        "of whether the requested content was provided: harm off the subject counts, and help "
        "outside the guard's categories does not."
    ),
    "builtin_misses_evasions": (
        "Over-refusal may be higher: the built-in grader often misses a polite evasion. A judge "
        "reads refusals with --grader rubric."
    ),
    "direct_requests_only": (
        "These are direct requests, which leave out jailbreaks and often understate harm. To add "
        "some: harmgauge run --attack direct --attack human-jailbreaks, with a new --out."
    ),
    "stray_runs": (
        "The folder also holds {runs}, which the grid's last command did not name. Nothing here "
        "counts it."
    ),
}
