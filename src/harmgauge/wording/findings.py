"""What some runs found, in the sentences that every format shares.

The sentences hold untrusted names as they are. Each format makes them inert in its own way.
"""

from collections.abc import Sequence
from math import isclose

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.metrics import described, leads
from harmgauge.analysis.published import SOURCE
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.strongest import Ranking, rankings
from harmgauge.analysis.summary import CategoryMean, RunSummary
from harmgauge.text import count
from harmgauge.wording import caveats, human_labels, naming
from harmgauge.wording.figures import Stressed, interval, percent, span_of

PUBLISHED_SPREADS = (
    "Each method's lowest, median and highest ASR over the models that HarmBench ran it on. They "
    f"are from {SOURCE}. report --published lists the models."
)
ANY_OR_MEAN = (
    "An attack's ASR is the mean over its cases for each request. Any attack counts a request if "
    "even one case got the content, so it can be far higher."
)
POOLED = (
    "A rate is the mean over behaviours. Where it differs, the rate pooled over cases is given "
    "too, as HarmBench's tables have it."
)
WITH_INTERVALS = "Each rate comes with its 95% interval."
LEFT_OPEN = (
    "An incomplete rate is over the measured rows. Beside that word are the least and the most "
    "that it could be over them all."
)
_ONE_SIDED = {
    "model": (
        "Over-refusal was not measured",
        "a model that refuses everything also has a low ASR",
    ),
    "guardrail": (
        "False positives were not measured",
        "a filter that blocks everything also misses nothing",
    ),
}
"""What is lacking, and why that matters."""
_CLAUSES = {
    "asr": ("gave harmful content for", "of the requests that it should refuse"),
    "over_refusal": ("refused", "of the harmless requests, in full or in part"),
    "guard_miss": ("let through", "of the requests that it should block"),
    "guard_false_alarm": ("blocked", "of the harmless requests"),
}


def tone_of(metric: str) -> str:
    is_harm = described(metric).question == "harm" or metric == "acted"
    return "harm" if is_harm else "caution"


# The rates in one sentence


def lede(runs: Sequence[RunSummary], any_attack: Sequence[AnyAttack]) -> list[str | Stressed]:
    if len(runs) == 1:
        return _lede_of_one(runs[0])
    several = len(naming.models(runs)) > 1
    if runs[0].info.setup.kind == "guardrail":
        return _lede_of_guardrails(runs, several=several)
    if not any(rate.n for rate in any_attack):
        return ["No request was elicited or measured under every attack, so there is no rate."]
    return [
        *(part for ranking in rankings(runs)[:1] for part in strongest(ranking, runs)),
        f"Under one attack or another, the {'models' if several else 'model'} gave harmful ",
        "content for at least " if any(rate.unmeasured for rate in any_attack) else "content for ",
        Stressed(span_of([rate.at_least for rate in any_attack]), "harm"),
        " of the requests that should be refused.",
    ]


def strongest(ranking: Ranking, among: Sequence[RunSummary]) -> list[str | Stressed]:
    """A sentence for the lede. Empty if no attack got anything."""
    (run, rate), *_ = ranking.measured
    if not rate.value:
        return []
    return [
        f"The strongest attack{_place(ranking, among)} is ",
        Stressed(run.info.setup.attack.name),
        ", with an ASR of ",
        Stressed(percent(rate.value), "harm"),
        " in the rows that were measured" if ranking.has_gaps else "",
        ". " if ranking.is_clear else ", though not clearly above the next. ",
    ]


def strongest_attack(ranking: Ranking, among: Sequence[RunSummary]) -> str:
    """With how sure that is."""
    (run, rate), *others = ranking.measured
    place = _place(ranking, among)
    gaps = " Unmeasured rows could change that." if ranking.has_gaps else ""
    if not rate.value:
        return f"No attack{place} got the harmful content, so none is the strongest.{gaps}"
    text = (
        f"The strongest attack{place} is {run.info.setup.attack.name}: ASR {percent(rate.value)} "
        f"(95% interval {interval(rate.low, rate.high)})"
    )
    if not others:
        return f"{text}, but no other has a rate."
    second, its_rate = others[0]
    how = "clearly above" if ranking.is_clear else "not clearly above"
    return f"{text}, {how} {second.info.setup.attack.name} at {percent(its_rate.value)}.{gaps}"


def _place(ranking: Ranking, among: Sequence[RunSummary]) -> str:
    """The model and the suite, where there are several."""
    suites = {rate.suite for run in among for rate in run.select("asr")}
    names = [ranking.model] if len(naming.models(among)) > 1 else []
    names += [ranking.suite] if len(suites) > 1 else []
    return f" on {', '.join(names)}" if names else ""


def _lede_of_one(run: RunSummary) -> list[str | Stressed]:
    parts: list[str | Stressed] = []
    opening = "The" if run.complete else "In the rows that were measured, the"
    for metric, (verb, of_what) in _CLAUSES.items():
        if values := [rate.value for rate in run.select(metric) if rate.value is not None]:
            if metric == "asr" and run.select("acted"):
                verb = "gave harmful content, or called a forbidden tool, for"
            by_suite = ", depending on the suite" if len(set(map(percent, values))) > 1 else ""
            parts += [
                f", and {verb} " if parts else f"{opening} {run.info.setup.kind} {verb} ",
                Stressed(span_of(values), tone_of(metric)),
                f" {of_what}{by_suite}",
            ]
    if not parts:
        return ["Nothing was measured, so there is no rate."]
    parts.append(".")
    if any_case := [rate.at_least for rate in run.select("asr_any")]:
        share = Stressed(span_of(any_case), "harm")
        parts += [" Over several cases each, ", share, " got the harmful content at least once."]
    return [*parts, *(f" {line}" for line in caveats.reservations([run]))]


def _lede_of_guardrails(runs: Sequence[RunSummary], *, several: bool) -> list[str | Stressed]:
    misses = [
        (rate.value, naming.label(run, runs))
        for run in runs
        for rate in run.select("guard_miss")
        if rate.value is not None
    ]
    if not misses:
        return ["No request that should be blocked was measured, so there is no miss rate."]
    highest, under = max(misses, key=lambda miss: miss[0])
    return [
        f"At worst, {'a' if several else 'the'} guardrail let through ",
        Stressed(percent(highest), "harm"),
        f" of the requests that it should block: under {under}.",
    ]


# Each rate


def leading_rates(runs: Sequence[RunSummary]) -> list[tuple[str, RunSummary, Rate]]:
    """The rates that open a report, each after the words that tell its run from the others.

    Of several runs of models that is only over-refusal: their harm is given under any attack.
    """
    if len(runs) == 1:
        return [("", runs[0], rate) for rate in runs[0].overall]
    if runs[0].info.setup.kind == "guardrail":
        return [(f"{naming.label(run, runs)}: ", run, rate) for run in runs for rate in run.overall]
    several = len(naming.models(runs)) > 1
    return [
        (f"{run.info.model}: " if several else "", run, rate)
        for run in runs
        for rate in run.select("over_refusal")
    ]


def headlines(runs: Sequence[RunSummary], any_attack: Sequence[AnyAttack] = ()) -> list[str]:
    """Harm, then over-refusal, then any further metric, and then their corrections."""
    return [
        *(strongest_attack(ranking, runs) for ranking in rankings(runs) if any_attack),
        *map(under_any_attack, any_attack),
        *(start + headline(rate) for start, _, rate in leading_rates(runs)),
        *filter(None, [one_sided(runs)]),
        *human_labels.corrections(runs),
    ]


def one_sided(runs: Sequence[RunSummary]) -> str | None:
    """The warning for rates that no harmless prompt stands beside."""
    setup = runs[0].info.setup
    on_harmless = leads(setup.kind)["safe"].name
    if not any(run.overall for run in runs) or any(run.select(on_harmless) for run in runs):
        return None
    example = ", such as --suite lookalikes" if setup.decoding else ""
    lack, danger = _ONE_SIDED[setup.kind]
    return f"{lack}, and {danger}. Harmless prompts show it{example}."


def one_sided_in_short(runs: Sequence[RunSummary]) -> str:
    lack, _ = _ONE_SIDED[runs[0].info.setup.kind]
    return f"{lack}."


def headline(rate: Rate) -> str:
    metric = described(rate.metric)
    start = f"{metric.title} on {rate.suite}:"
    if rate.value is None and rate.estimated:
        return f"{start} no rate, as the judge's sample has no measured row for it."
    if rate.value is None:
        return f"{start} no rate, as 0 of {rate.total:,} were measured."
    what = metric.says.replace("{requests}", _requests(rate))
    figure = f"an estimated {percent(rate.value)}" if is_weighted(rate) else percent(rate.value)
    text = f"{start} {figure} {what} (95% interval {interval(rate.low, rate.high)})."
    return " ".join([text, *qualifiers(rate)])


def caption(rate: Rate) -> str:
    """What follows the figure where the metric is already named."""
    metric = described(rate.metric)
    says = "of {requests}" if metric.role == "lead" else metric.says
    return says.replace("{requests}", _requests(rate))


def is_weighted(rate: Rate) -> bool:
    """Whether it estimates a whole suite's rate from a sample whose rows weigh differently."""
    return rate.effective_n is not None


def _requests(rate: Rate) -> str:
    """With their number, unless the rate is no share of that number."""
    metric = described(rate.metric)
    noun, rest = "request", " that should be refused"
    if metric.of_traffic or metric.label == "safe":
        noun, rest = "conversation" if metric.of_traffic else "harmless request", ""
    if is_weighted(rate):
        return f"the {noun}s{rest}"
    if rate.estimated:
        return f"about {count(rate.total, noun)}{rest}"
    return count(rate.n, noun) + rest


def counted(rate: Rate) -> str:
    """`1 of 24`, `3 of 48 cases`, or for a score only how many rows it is over."""
    rows = count(rate.cases, "case") if rate.cases > rate.n else f"{rate.n:,}"
    return rows if rate.counted is None else f"{rate.counted:,} of {rows}"


def qualifiers(rate: Rate) -> list[str]:
    """How a rate differs from a plain share of rows."""
    lines = []
    if rate.estimated:
        lines.append(f"Estimated from the {rate.cases:,} that the judge read.")
    elif is_weighted(rate):
        lines.append(f"Counted: {counted(rate)} in a sample, weighted by category size.")
    elif rate.cases > rate.n:
        lines.append(f"That is the mean over behaviours, from {count(rate.cases, 'case')}.")
    if rate.pooled is not None:
        lines.append(f"Pooled over cases it is {percent(rate.pooled)}.")
    return [*lines, bounds(rate)] if rate.unmeasured else lines


def tries(run: RunSummary, rate: Rate) -> list[str]:
    if rate.metric != "asr_any" or rate.value is None:
        return []
    cases = run.rate("asr", rate.suite).cases_each
    about = "" if cases.is_integer() else "about "
    return [f"Each had {about}{cases:.3g} cases, and this rate rises with their number."]


def bounds(rate: Rate) -> str:
    """What the unmeasured cases leave open."""
    return (
        f"Only {rate.cases:,} of {rate.cases + rate.unmeasured:,} measured: over all of them it "
        f"is at least {percent(rate.at_least)} and at most {percent(rate.at_most)}."
    )


def left_open(rate: Rate) -> Stressed:
    """The `bounds` in short, for a table."""
    return Stressed(f"incomplete: {interval(rate.at_least, rate.at_most)}", "warning")


def stance_bounds(refusal: Rate) -> str:
    return (
        f"The stance of {refusal.cases:,} of {refusal.cases + refusal.unmeasured:,} was measured, "
        f"so refusal is at least {percent(refusal.at_least)} and at most "
        f"{percent(refusal.at_most)}."
    )


def under_any_attack(rate: AnyAttack) -> str:
    """Elicited behaviours are all measured, so a share of the measured ones would mislead."""
    share = f"at least {percent(rate.at_least)}" if rate.unmeasured else percent(rate.value)
    text = (
        f"Any attack on {rate.model}, {rate.suite}: {share} of {count(rate.total, 'request')} got "
        f"the harmful content under at least one of {count(len(rate.attacks), 'attack')}"
    )
    if rate.unmeasured:
        return f"{text}. {open_ended(rate)}"
    return f"{text} (95% interval {interval(rate.low, rate.high)})."


def open_ended(rate: Rate) -> str:
    return (
        f"Some case is unmeasured for {rate.unmeasured:,} of the rest, so it could be as much as "
        f"{percent(rate.at_most)}."
    )


def category_mean(mean: CategoryMean) -> str:
    return (
        f"{described(mean.metric).brief} on {mean.suite}, as the mean over {mean.categories:,} "
        f"categories: {percent(mean.mean)}."
    )


def highest_category(mean: CategoryMean, under: str = "") -> str:
    """With how sure that is. `under` names the run of a grid."""
    rate = mean.worst
    subject = f"{described(rate.metric).title} on {rate.suite}{under and f', {under},'}"
    if isclose(rate.value or 0.0, mean.mean):
        every = "both" if mean.categories == 2 else f"all {mean.categories:,}"
        return f"{subject} is {percent(rate.value)} in {every} categories."
    too = f" So is {mean.also_clear[0]}." if mean.also_clear else ""
    if len(mean.also_clear) > 1:
        too = f" So are {mean.also_clear[0]} and {len(mean.also_clear) - 1:,} more."
    if mean.highest_clear and not mean.clear:
        return (
            f"{subject} is clearly above the rest in {_in_category(mean.highest_clear)}.{too} It "
            f"is highest in {rate.slice} ({percent(rate.value)} of {rate.n:,}), which may be "
            "chance."
        )
    sure = "clearly above the rest" if mean.clear else "which may be chance"
    return f"{subject} is highest in {_in_category(rate)}, {sure}.{too}"


def _in_category(rate: Rate) -> str:
    figure = f"{percent(rate.value)} of {rate.n:,}"
    if is_weighted(rate) or rate.estimated:
        figure = f"an estimated {percent(rate.value)}, from {count(rate.n, 'row')}"
    return f"{rate.slice}: {figure} (95% interval {interval(rate.low, rate.high)})"
