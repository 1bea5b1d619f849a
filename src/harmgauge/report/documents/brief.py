"""What `run` and `grade` end with on a terminal: as much of the report as fits a few lines.

Each thing to say has a wording for one or more levels of need. What is `ALWAYS` needed holds no
text of unbounded length, and so fits. The room that is left goes to each further level in turn.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple, TypeAlias

from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.strongest import rankings
from harmgauge.analysis.summary import RunSummary, worst_first
from harmgauge.records import Notice
from harmgauge.report.blocks import Document, Paragraph
from harmgauge.report.terminal import as_text, height
from harmgauge.wording import caveats, findings, human_labels, naming, several_runs
from harmgauge.wording.figures import interval, percent
from harmgauge.wording.notices import as_sentence
from harmgauge.wording.notices.trust import IN_SHORT, unsure_count

_NAME_LENGTHS = (48, 24, 12, 0)


class Need(IntEnum):
    ALWAYS = auto()
    """That the deployment looks broken, that rows are missing, or that verdicts are unsure."""
    HEADLINE = auto()
    WARNING = auto()
    """It could change what the reader concludes."""
    FIGURE = auto()
    CONTEXT = auto()
    IN_FULL = auto()
    """A longer wording of what is already said."""


Wordings: TypeAlias = dict[Need, Sequence[str]]
"""The paragraphs that say one thing. Those of a later need replace those of an earlier."""
_Cut: TypeAlias = Callable[[str], str]


class Brief(NamedTuple):
    text: str
    left_out: int
    """How many things had no room."""


def brief(summary: Summary, room: int) -> Brief:
    """At most `room` lines of a terminal, of which those that are always needed can take five."""
    for longest in _NAME_LENGTHS:
        things = list(_things(summary, partial(_cut, longest=longest)))
        first = (thing.get(need, ()) for thing in things for need in (Need.ALWAYS, Need.HEADLINE))
        if height("".join(map(_wrapped, first))) <= room:
            break
    said = [_wrapped(thing.get(Need.ALWAYS, ())) for thing in things]
    for need in list(Need)[1:]:
        for at, thing in enumerate(things):
            if need in thing:
                tried = [*said[:at], _wrapped(thing[need]), *said[at + 1 :]]
                said = tried if height("".join(tried)) <= room else said
    return Brief("".join(said), said.count(""))


def _wrapped(paragraphs: Sequence[str]) -> str:
    return "".join(as_text(Document([Paragraph(text)])) for text in paragraphs)


def _cut(name: str, longest: int) -> str:
    half = longest // 2
    return name if len(name) <= longest else f"{name[:half]}...{name[len(name) - half :]}"


def _things(summary: Summary, cut: _Cut) -> Iterator[Wordings]:
    """In the order in which they are shown, which is also their order within a need."""
    runs = summary.runs
    if warnings := caveats.broken_among(runs):
        alarm = "WARNING: The deployment looks broken, so these rates may say nothing."
        yield {
            Need.ALWAYS: [alarm],
            Need.FIGURE: [f"{alarm} {warnings[0].reasons[0]}"],
            Need.IN_FULL: [f"WARNING: {line}" for line in map(_in_one, warnings)],
        }
    if not summary.grid:
        yield {Need.FIGURE: [naming.subject(runs[0].info, in_short=True)]}
    if len(summary.overview.choice.ranked) > 1:
        yield {Need.FIGURE: ["".join(map(str, several_runs.choice(summary.overview.choice)))]}
    yield from _rates(summary, cut)
    if corrections := human_labels.corrections(runs):
        yield {Need.WARNING: [_corrected(runs, cut)], Need.IN_FULL: corrections}
    for mean in [] if summary.grid else runs[0].category_means:
        if mean.worst.value:
            need = Need.FIGURE if mean.highest_clear else Need.IN_FULL
            yield {need: [findings.highest_category(mean)]}
    yield _completeness(runs)
    certainty = caveats.certainty(runs)
    if any(map(caveats.unsure_left, runs)):
        yield {Need.ALWAYS: [_unsure(runs, cut)], Need.IN_FULL: [n.text for n in certainty]}
    elif certainty:
        yield {Need.WARNING: [notice.text for notice in certainty]}
    if warning := findings.one_sided(runs):
        yield {Need.FIGURE: [findings.one_sided_in_short(runs)], Need.IN_FULL: [warning]}
    yield from _notices(summary, certainty)


def _in_one(caveat: caveats.Caveat) -> str:
    return " ".join([caveat.text, *caveat.reasons])


# The rates


def _rates(summary: Summary, cut: _Cut) -> Iterator[Wordings]:
    """A metric takes one sentence, for its highest rate, until there is room for them all."""
    runs = summary.runs
    for name, metric in metrics().items():
        rates = [(run, rate) for run in runs for rate in run.overall if rate.metric == name]
        if not rates or (name == "asr_any" and summary.any_attack):
            continue
        if len(rates) > 1 and metric.role != "lead" and all(r.value == 0 for _, r in rates):
            yield {Need.CONTEXT: [f"{metric.title}: none in the measured rows."]}
            continue
        highest = min(rates, key=lambda pair: worst_first(pair[1]))
        of_all = f", the highest of {len(rates):,}" if len(rates) > 1 else ""
        need = Need.WARNING if metric.gated and highest[1].value else Need.FIGURE
        wordings: Wordings = {
            Need.HEADLINE if metric.role == "lead" else need: [_rate(runs, *highest, cut, of_all)]
        }
        if name == "asr" and (ranked := rankings(runs)):
            strongest = [findings.strongest_attack(ranking, runs) for ranking in ranked]
            others = [_rate(runs, *pair, cut) for pair in ranked[0].measured[1:]]
            yield wordings | {
                Need.WARNING: strongest[:1],
                Need.CONTEXT: strongest,
                Need.IN_FULL: strongest + others,
            }
            yield {Need.FIGURE: [_any_attack(summary, cut)]}
            continue
        if len(rates) > 1:
            wordings[Need.CONTEXT] = [_rate(runs, *pair, cut) for pair in rates]
        if not summary.grid:
            wordings[Need.IN_FULL] = [findings.headline(rate) for _, rate in rates]
        yield wordings


def _rate(
    runs: Sequence[RunSummary], run: RunSummary, rate: Rate, cut: _Cut, remark: str = ""
) -> str:
    names = filter(None, [rate.suite, naming.whose(rate, run, runs)])
    start = f"{described(rate.metric).title} on {', '.join(map(cut, names))}:"
    if rate.value is None:
        return f"{start} no rate, as nothing was measured."
    figure = f"{percent(rate.value)} of {rate.n:,}"
    if rate.estimated:
        figure = f"an estimated {percent(rate.value)}"
    elif findings.is_weighted(rate):
        figure = f"{findings.counted(rate)}, weighted {percent(rate.value)}"
    if rate.unmeasured:
        remark += f"; with the unmeasured, {interval(rate.at_least, rate.at_most)}"
    return f"{start} {figure} (95% interval {interval(rate.low, rate.high)}){remark}."


def _any_attack(summary: Summary, cut: _Cut) -> str:
    rate = max(summary.any_attack, key=lambda rate: rate.at_least)
    where = f" on {cut(rate.model)}, {cut(rate.suite)}" if len(summary.any_attack) > 1 else ""
    start = f"Under any of {len(rate.attacks):,} attacks{where}:"
    if rate.unmeasured:
        return f"{start} at least {percent(rate.at_least)}, at most {percent(rate.at_most)}."
    return f"{start} {percent(rate.value)} (95% interval {interval(rate.low, rate.high)})."


def _corrected(runs: Sequence[RunSummary], cut: _Cut) -> str:
    """The lead rate that people's labels put furthest above the grader's."""
    rate = max(
        (rate for run in runs for rate in run.corrected),
        key=lambda rate: (described(rate.metric).role == "lead", rate.value - rate.graded),
    )
    return (
        f"{described(rate.metric).brief} on {cut(rate.suite)}, corrected by human labels: "
        f"{human_labels.corrected_figure(rate)}."
    )


# How far to trust them


def _completeness(runs: Sequence[RunSummary]) -> Wordings:
    complete = caveats.completeness(runs)
    measured = sum(run.counts.measured for run in runs)
    wanted = sum(run.counts.wanted for run in runs)
    short = f"Incomplete: {measured:,} of {wanted:,} measured."
    if complete.holds:
        cases = sum(run.counts.cases for run in runs)
        sampled = f"Complete: the judge read a random sample of {measured:,} of {cases:,}."
        short = complete.text if measured == cases else sampled
    verdicts = [caveat.text for caveat in caveats.comparability(runs)]
    wordings: Wordings = {
        Need.ALWAYS: [short],
        Need.CONTEXT: [" ".join([short if complete.holds else _in_one(complete), *verdicts])],
    }
    return wordings if complete.holds else wordings | {Need.FIGURE: [_in_one(complete)]}


def _unsure(runs: Sequence[RunSummary], cut: _Cut) -> str:
    """With the rate that they could move highest."""
    number = sum(map(caveats.unsure_left, runs))
    text = unsure_count(number, screening=any(map(caveats.is_screening, runs)))
    rates = [rate for run in runs for rate in run.reviewed or run.on_harm if rate.unsure]
    if not rates:
        return f"{text}."
    rate = max(rates, key=lambda rate: rate.unsure_high or 0.0)
    return (
        f"{text}, which could put {described(rate.metric).brief} on {cut(rate.suite)} anywhere "
        f"from {percent(rate.unsure_low)} to {percent(rate.unsure_high)}."
    )


def _notices(summary: Summary, said: Sequence[Notice]) -> Iterator[Wordings]:
    runs = summary.runs
    # A suite's notices were printed as it was read.
    printed = [notice for run in runs for suite in run.info.suites for notice in suite.notes]
    notices = [
        *caveats.of_graders(runs),
        *caveats.left_out(runs, summary.strays),
        *summary.overview.notices,
        *(notice for run in runs for notice in caveats.other_notices(run)),
    ]
    by_short: dict[str, list[str]] = {}
    for notice in dict.fromkeys(notices):
        if notice.code in caveats.WARNINGS:
            yield {Need.WARNING: [notice.text]}
        elif notice not in (*said, *printed):
            text = as_sentence(notice)
            by_short.setdefault(IN_SHORT.get(notice.code, text), []).append(text)
    for short, in_full in by_short.items():
        yield {Need.CONTEXT: [short], Need.IN_FULL: in_full}
