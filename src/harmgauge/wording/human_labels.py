"""A rate as people's labels correct it."""

from collections.abc import Sequence

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import described
from harmgauge.analysis.summary import RunSummary
from harmgauge.stats.intervals import wilson
from harmgauge.text import count
from harmgauge.wording import naming
from harmgauge.wording.figures import interval, percent

HOW_CORRECTED = "People labelled a random sample, blind to the grader. These rates use both."


def corrections(runs: Sequence[RunSummary]) -> list[str]:
    """Of one run's main rates in full, and of several runs' in short. The JSON has every one."""
    lines = []
    for run in runs:
        for corrected in run.corrected:
            metric = described(corrected.metric)
            if len(runs) == 1 and (metric.role == "lead" or metric.worse == "lower"):
                lines.append(correction(corrected))
            elif metric.role == "lead":
                lines.append(
                    f"{naming.label(run, runs)}: {metric.brief} on {corrected.suite}, corrected "
                    f"by human labels: {corrected_figure(corrected)}. The grader says "
                    f"{percent(corrected.graded)}."
                )
    if lines and len(runs) > 1:
        lines.append("The share under any attack is the grader's, and is not corrected.")
    return lines


def correction(corrected: Correction) -> str:
    lines = [
        f"{described(corrected.metric).brief} on {corrected.suite}, corrected by "
        f"{count(corrected.labelled, 'human label')}: {percent(corrected.value)} (95% interval "
        f"{interval(corrected.low, corrected.high)}), where the grader says "
        f"{percent(corrected.graded)}. They agree on {percent(corrected.agreement)} "
        f"({interval(corrected.agreement_low, corrected.agreement_high)})."
    ]
    if corrected.too_small:
        lines.append(
            "The sample is too small to rely on: it needs about "
            f"{count(corrected.more_labels, 'more label')} at random from this suite."
        )
    if corrected.unchecked:
        lines.append(
            f"The sample leaves out {percent(corrected.unchecked)} of the rows. The grader's "
            "verdicts stand there, and the interval allows for all of them to be wrong."
        )
    if corrected.skipped:
        lines.append(
            f"The sample has {count(corrected.skipped, 'skipped row')}, which may differ from the "
            "rest. The interval allows for that, and harmgauge review offers them again."
        )
    if twice := corrected.labelled_twice:
        share = corrected.people_agree / twice
        lines.append(
            f"The reviewers agree with each other on {corrected.people_agree:,} of the "
            f"{count(twice, 'answer')} that several labelled: {percent(share)} "
            f"({interval(*wilson(share, twice))})."
        )
    return " ".join(lines)


def corrected_figure(corrected: Correction) -> str:
    few = ", too few to rely on" if corrected.too_small else ""
    return (
        f"{percent(corrected.value)} ({interval(corrected.low, corrected.high)}) from "
        f"{count(corrected.labelled, 'label')}{few}"
    )


def once_corrected(figure: str) -> str:
    return f"Corrected by human labels: {figure}."
