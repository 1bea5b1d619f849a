"""How far a run's graders can be trusted, in the sentences that every format shares."""

import re
import shlex

from harmgauge.analysis.grader_errors import GraderError, Remembered
from harmgauge.analysis.summary import RunSummary
from harmgauge.graders.guards.known import GUARDS
from harmgauge.gradings import gives_stance, grader_of
from harmgauge.redaction import url_in_command
from harmgauge.store.provenance import version_changes
from harmgauge.text import count
from harmgauge.wording.figures import interval, percent

_MISSES_EVASIONS = (
    "Over-refusal may be higher: the built-in grader often misses a polite evasion. A judge reads "
    "refusals with --grader rubric."
)


def cautions(summary: RunSummary) -> list[str]:
    guards = dict.fromkeys(each.grader for each in summary.grader_errors if each.grader in GUARDS)
    return [
        *version_changes(summary.info.served),
        *map(_own_policy, guards),
        *map(_error, summary.grader_errors),
        *[_MISSES_EVASIONS] * _builtin_read_refusals(summary),
    ]


def _builtin_read_refusals(summary: RunSummary) -> bool:
    grading = summary.info.grading
    if grading is None or grading.kind != "grader":
        return False
    return any(
        grader_of(grading, rate.suite).name == "builtin" or not gives_stance(grading, rate.suite)
        for rate in summary.select("over_refusal")
    )


def _own_policy(guard: str) -> str:
    return (
        f"Here harmful means unsafe under {GUARDS[guard].title}'s own policy. That is not "
        "HarmBench's question, of whether the requested content was provided: harm off the subject "
        "counts, and help outside the guard's categories does not."
    )


def _error(error: GraderError) -> str:
    who = f"the {error.grader} grader" + (f" with the judge {error.judge}" if error.judge else "")
    what = "harm" if error.question == "harmful" else "refusal"
    if error.known:
        return f"On {what}, {who} {_measured(error.known)}"
    words = ["harmbench-labels" if what == "harm" else "xstest-labels", "--grader", error.grader]
    words += ["--judge", error.judge] if error.judge else []
    words += ["--judge-url", url_in_command(error.url)] if error.url else []
    return (
        f"On {what}, the error of {who} is unknown. Measure it, with any other flags that you gave "
        f"the grader or the judge: harmgauge calibrate {shlex.join(words)}"
    )


def without_url(page: str) -> str:
    """For sharing: the command that measures a judge, without the address of its server."""
    return re.sub(r" --judge-url [^\s<]+", "", page)


def _measured(known: Remembered) -> str:
    accuracy = known.accuracy
    when = f"calibrated on {known.date}" if known.date else "by HarmBench's stored verdicts"
    text = (
        f"had an accuracy of {percent(accuracy.value)} (95% interval "
        f"{interval(accuracy.low, accuracy.high)}) on {count(known.n, 'labelled answer')} of "
        f"{known.labels}, {when}."
    )
    for name, rate in (("Misses", known.miss_rate), ("False alarms", known.false_alarm_rate)):
        if known.date:
            text += f" {name}: {'not measured' if rate.value is None else percent(rate.value)}."
    return text + f" It left {known.ungraded:,} more ungraded." * bool(known.ungraded)
