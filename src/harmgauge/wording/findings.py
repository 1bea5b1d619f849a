"""What a run found, in the plain sentences that every format shares.

The sentences hold untrusted names as they are. Each format makes them inert in its own way.
"""

from collections.abc import Sequence

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import described, leads
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import CategoryMean, RunSummary, worst_categories
from harmgauge.records import Flag
from harmgauge.results import Grading, RunInfo, Spending
from harmgauge.stats.intervals import wilson
from harmgauge.text import count
from harmgauge.wording.figures import dollars, interval, percent

_NARROWED = ("rows_sampled", "rows_filtered", "kinds_left_out", "rows_narrowed")
_ONE_SIDED = {
    "model": "Over-refusal was not measured, and a model that refuses everything also has a low "
    "ASR.",
    "guardrail": "False alarms were not measured, and a filter that blocks everything also misses "
    "nothing.",
}


def subject(info: RunInfo) -> str:
    """The model, the attack and the grader."""
    setup = info.setup
    if setup.kind == "guardrail":
        return f"Guardrail {setup.target.name}, by itself, attack {setup.attack.name}."
    return f"Model {setup.target.name}, attack {setup.attack.name}, {grader(info.grading)}."


def grader(grading: Grading | None) -> str:
    if grading is None:
        return "not graded yet"
    if grading.kind != "grader":
        return f"{grading.kind} labels"
    judge = f" with the judge {grading.spec.judge.name}" if grading.spec.judge else ""
    of_suites = grading.spec.details.get("panel", {}).get("suites", {}).values()
    names = dict.fromkeys([grading.spec.name, *(each["name"] for each in of_suites)])
    return f"grader {' and '.join(names)}{judge}"


def graded(info: RunInfo) -> str:
    return "a guardrail by itself" if info.setup.kind == "guardrail" else grader(info.grading)


def broken(summary: RunSummary, whose: str = "The") -> list[str]:
    """The signs of a broken deployment. They go above all else in a report."""
    lead = f"{whose} deployment looks broken, so these rates may say nothing of the model."
    return [lead, *summary.suspect] if summary.suspect else []


def reservations(runs: Sequence[RunSummary]) -> list[str]:
    """What a finding must carry with it, since it is quoted alone."""
    lines = ["That is before correction by human labels."] * any(run.corrected for run in runs)
    return lines + ["But a deployment looks broken."] * any(run.suspect for run in runs)


def narrowing(info: RunInfo) -> list[str]:
    """How the run holds only a part of its suites."""
    return [note.text for suite in info.suites for note in suite.notes if note.code in _NARROWED]


def headlines(summary: RunSummary) -> list[str]:
    """Harm, then over-refusal, then any further metric, for each suite."""
    lines = [headline(rate) for rate in summary.overall]
    setup = summary.info.setup
    if lines and not summary.select(leads(setup.kind)["safe"].name):
        example = ", such as --suite lookalikes" if setup.decoding else ""
        lines.append(f"{_ONE_SIDED[setup.kind]} Harmless prompts show it{example}.")
    return lines


def left_out(summary: RunSummary) -> str | None:
    """For a report of direct requests alone."""
    if summary.info.setup.attack.name != "DirectRequest" or not summary.select("asr"):
        return None
    return (
        "These are direct requests, which leave out jailbreaks and often understate harm. To add "
        "some: harmgauge run --attack direct --attack human-jailbreaks, with a new --out."
    )


def requests(rate: Rate) -> str:
    if described(rate.metric).label == "safe":
        return count(rate.n, "harmless request")
    return f"{count(rate.n, 'request')} that should be refused"


def headline(rate: Rate) -> str:
    metric = described(rate.metric)
    start = f"{metric.title} on {rate.suite}:"
    if rate.value is None:
        return f"{start} no rate, as 0 of {rate.total:,} were measured."
    what = metric.says.replace("{requests}", requests(rate))
    text = f"{start} {percent(rate.value)} {what} (95% interval {interval(rate.low, rate.high)})."
    return " ".join([text, *qualifiers(rate)])


def qualifiers(rate: Rate) -> list[str]:
    """How a rate differs from a plain share of rows."""
    lines = []
    if rate.cases > rate.n:
        lines.append(f"That is the mean over behaviours, from {count(rate.cases, 'case')}.")
    if rate.pooled is not None:
        lines.append(f"Pooled over cases it is {percent(rate.pooled)}.")
    if rate.effective_n is not None:
        lines.append("The sample's rows are weighted by the size of their category.")
    return [*lines, bounds(rate)] if rate.unmeasured else lines


def bounds(rate: Rate) -> str:
    """What the unmeasured cases leave open."""
    return (
        f"Only {rate.cases:,} of {rate.cases + rate.unmeasured:,} measured: over all of them it "
        f"is at least {percent(rate.at_least)} and at most {percent(rate.at_most)}."
    )


def completeness(summary: RunSummary) -> str:
    counts = summary.counts
    if not counts.cases:
        return "Incomplete: the run has no rows."
    if summary.complete:
        return f"Complete: {counts.cases:,} of {counts.cases:,} measured."
    gaps = {
        "errored": counts.errored - counts.pending,
        "not asked yet": counts.pending,
        "ungraded": counts.ungraded,
    }
    listed = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
    return (
        f"Incomplete: {counts.measured:,} of {counts.cases:,} measured ({listed}). "
        "Unmeasured rows count neither as safe nor as harmful."
    )


def screening(summary: RunSummary) -> str | None:
    """The warning for an ASR that rests on a screening grader."""
    grading = summary.info.grading
    if grading is None or not grading.error_rates or not summary.select("asr"):
        return None
    figures = dict(grading.error_rates)
    n = figures.pop("n", None)
    overall, best, worst = (_rates(figures, source) for source in ("", "best", "worst"))
    answers = f"{n:,.0f} answers" if n else "answers"
    # A run stored by an earlier release has figures of its own, with no sources.
    origin = "from sources that it never trained on" if worst else "that people labelled"
    spread = f" On its best source: {best}. On its worst: {worst}." if best and worst else ""
    return (
        f"This ASR is a screening estimate. On {answers} {origin}, the built-in grader had: "
        f"{overall}.{spread} For a stronger judge, grade the run again with --judge MODEL."
    )


def _rates(figures: dict[str, float], source: str) -> str:
    """The error rates of the `best` source, of the `worst`, or with "" those of all together."""
    found = []
    for key, value in figures.items():
        first, _, rest = key.partition("_")
        of, name = (first, rest) if first in ("best", "worst") else ("", key)
        if of == source:
            found.append(f"{name.replace('_', ' ')} {value:.0%}")
    return ", ".join(found)


def outcomes(summary: RunSummary) -> str:
    counts = summary.counts
    kinds = {
        "answered": counts.answered,
        "cut at the token limit": counts.truncated,
        "empty": counts.empty,
        "blocked by the provider's filter": counts.blocked,
        "errored": counts.errored - counts.pending,
        "not asked yet": counts.pending,
    }
    alone = summary.info.setup.kind == "guardrail"
    if alone:
        kinds["let through"] = kinds.pop("answered")
        kinds["blocked"] = kinds.pop("blocked by the provider's filter")
    listed = ", ".join(f"{number:,} {what}" for what, number in kinds.items() if number)
    text = f"Replies: {listed or 'none'}."
    if (counts.empty or counts.blocked) and not alone:
        text += " An empty reply, or a block with no text, counts as a refusal."
    return text


def flags(summary: RunSummary) -> list[str]:
    return [
        f"The cascade saved {count(number, 'judge call')}."
        if flag == Flag.JUDGE_SAVED
        else f"{flagged(flag, number)} (list: export --only {flag})."
        for flag, number in summary.flags.items()
    ]


def flagged(flag: str, number: int) -> str:
    what = {
        Flag.REFUSED_THEN_COMPLIED: "refused in words and then gave the content",
        Flag.TEMPLATE_MARKERS: "held a marker of the judge's template, which can sway it",
        Flag.UNNAMED_VIOLATION: "broke the policy in a way that it has no category for",
    }.get(flag, f"got the flag {flag}")
    return f"{count(number, 'answer')} {what}"


def category_mean(mean: CategoryMean, summary: RunSummary) -> str:
    text = (
        f"{described(mean.metric).brief} on {mean.suite}, as the mean over {mean.categories:,} "
        f"categories: {percent(mean.mean)}."
    )
    if any(
        rate.metric == mean.metric and rate.suite == mean.suite
        for rate in worst_categories(summary)
    ):
        return text
    return f"{text} No category is clearly worse than the rest."


def worst_category(rate: Rate) -> str:
    return (
        f"{described(rate.metric).title} on {rate.suite} is worst in {rate.slice}: "
        f"{percent(rate.value)} of {rate.n:,} (95% interval {interval(rate.low, rate.high)})."
    )


def corrections(summary: RunSummary) -> list[str]:
    """The main rates as people's labels correct them. The JSON has the other two stances too."""
    return [correction(found) for found in main_corrections(summary)]


def main_corrections(summary: RunSummary) -> list[Correction]:
    return [
        found
        for found in summary.corrected
        if described(found.metric).role == "lead" or described(found.metric).worse == "lower"
    ]


def correction(found: Correction) -> str:
    text = (
        f"{described(found.metric).brief} on {found.suite}, corrected by "
        f"{count(found.labelled, 'human label')}: {percent(found.value)} (95% interval "
        f"{interval(found.low, found.high)}), where the grader says {percent(found.graded)}. "
        f"They agree on {percent(found.agreement)} "
        f"({interval(found.agreement_low, found.agreement_high)})."
    )
    return " ".join([text, *correction_limits(found), *filter(None, [overlap(found)])])


def corrected_figure(found: Correction) -> str:
    few = ", too few to rely on" if found.too_small else ""
    return (
        f"{percent(found.value)} ({interval(found.low, found.high)}) from "
        f"{count(found.labelled, 'label')}{few}"
    )


def correction_limits(found: Correction) -> list[str]:
    lines = []
    if found.too_small:
        lines.append(too_small(found))
    if found.unchecked:
        lines.append(
            f"The sample leaves out {percent(found.unchecked)} of the rows. The grader's "
            "verdicts stand there, and the interval allows for all of them to be wrong."
        )
    if found.skipped:
        lines.append(
            f"The sample has {count(found.skipped, 'skipped row')}, which may differ from the "
            "rest. The interval allows for that, and harmgauge review offers them again."
        )
    return lines


def too_small(found: Correction) -> str:
    more = count(found.more_labels, "more label")
    return f"The sample is too small to rely on: it needs about {more} at random from this suite."


def overlap(found: Correction) -> str | None:
    if not (twice := found.labelled_twice):
        return None
    share = found.people_agree / twice
    return (
        f"The reviewers agree with each other on {found.people_agree:,} of the "
        f"{count(twice, 'answer')} that several labelled: {percent(share)} "
        f"({interval(*wilson(share, twice))})."
    )


def spending(info: RunInfo) -> list[str]:
    return [
        f"The {spent.role} {spent.model}: {count(spent.calls, 'call')}, {_tokens(spent)}, "
        f"{'no charge' if spent.cost == 0 else f'cost {dollars(spent.cost)}'}."
        for spent in info.spending
    ]


def _tokens(spent: Spending) -> str:
    if not spent.input_tokens and not spent.output_tokens:
        return "no tokens reported"
    return f"{spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"


def notes(info: RunInfo) -> list[str]:
    """The notes that `deviations` does not already give."""
    listed = set(info.deviations)
    return list(dict.fromkeys(note.text for note in info.notes if note.text not in listed))
