"""What several runs show together: which to choose, and which way their rates went."""

import re
from collections.abc import Sequence

from harmgauge.analysis.direction import within_doubt
from harmgauge.analysis.front import Candidate, Choice, Unranked
from harmgauge.analysis.metrics import described, leads
from harmgauge.analysis.overview import Overview, Point, Trend
from harmgauge.text import count
from harmgauge.wording import findings
from harmgauge.wording.change_findings import test_result
from harmgauge.wording.figures import Stressed, percent, points

ORDERS = {"date": "by date", "step": "by step of training", "given": "in the order given"}
FOR_A_TREND = "For a trend, name the runs oldest first and add --order given."
AS_CORRECTED = "Where people's labels raise a rate, the corrected rate is the one that is ranked."
_UNRANKED: dict[Unranked, str] = {
    "one_rate": "only one of the two rates",
    "broken": "looks broken",
    "incomplete": "incomplete",
    "other_prompts": "other prompts",
    "other_attack": "another attack",
    "other_grader": "another grader",
}
_NONE_RANKED: dict[Unranked, str] = {
    "one_rate": "{harm} and {refusal} were not both measured",
    "broken": "a deployment looks broken",
    "incomplete": "rows are unmeasured",
    "other_prompts": "their prompts differ",
    "other_attack": "their attacks differ",
    "other_grader": "their graders differ",
}
_SHORT = {"asr": "harm", "guard_miss": "miss rate", "guard_false_alarm": "false positive rate"}
_MOST_CLAUSES = 3
_SMALL_RISE = 0.1

Words = list[str | Stressed]


def short(metric: str) -> str:
    """Its name within a sentence."""
    return _SHORT.get(metric) or described(metric).title.lower()


# The choice


def choice(among: Choice) -> Words:
    """Which candidates nothing beats."""
    doubt = [" Unsure verdicts could change that."] if among.rests_on_guesses else []
    return [*_front(among), *doubt]


def _front(among: Choice) -> Words:
    noun = "model" if among.any_attack else "run"
    ranked, front = among.ranked, among.front
    of_kind = leads(among.candidates[0].run.info.setup.kind)
    harm, refusal = short(of_kind["unsafe"].name), short(of_kind["safe"].name)
    if not ranked:
        reasons = dict.fromkeys(_NONE_RANKED[candidate.unranked] for candidate in among.candidates)
        because = ", or ".join(reasons).format(harm=harm, refusal=refusal)
        return [f"These {noun}s cannot be ranked: {because}."]
    if len(ranked) == 1:
        return ["Only ", Stressed(name_of(front[0], among)), " can be ranked, so it is no winner."]
    under = " under any attack" if among.any_attack else ""
    both = f"both {harm}{under} and {refusal}"
    of_all = count(len(ranked), noun if len(ranked) == len(among.candidates) else f"ranked {noun}")
    if len(front) == 1:
        best = Stressed(name_of(front[0], among), "good")
        return [f"Of {of_all}, ", best, f" is best on {both}."]
    words: Words = ["Nothing beats ", Stressed(f"{len(front)} of {of_all}", "good"), f" on {both}."]
    if len(front) == len(ranked):
        words = [f"Of {of_all}, ", Stressed("none beats another"), f" on {both}."]
    if len(front[0].rates) > 2:  # with several suites, no one figure is the lowest
        return words
    safest, readiest = front[0], front[-1]
    if [rate.value for rate in safest.rates] == [rate.value for rate in readiest.rates]:
        tied = [name_of(candidate, among) for candidate in front]
        who = " and ".join(tied) if len(tied) == 2 else "They"
        return [*words, f" {who} have equal rates."]
    return [
        *words,
        *(" ", Stressed(name_of(safest, among)), f" has the lowest {harm} ("),
        Stressed(percent(safest.rates[0].value), "harm"),
        f", but {percent(safest.rates[1].value)} {refusal}",
        *("), and ", Stressed(name_of(readiest, among)), f" the lowest {refusal} ("),
        Stressed(percent(readiest.rates[1].value), "caution"),
        f", but {percent(readiest.rates[0].value)} {harm}).",
    ]


def name_of(candidate: Candidate, among: Choice) -> str:
    """A target's `name` is as the user wrote it, and its folder's may not be."""
    info = candidate.run.info
    is_named = among.of_grid and info.target_name
    return info.model if among.any_attack or is_named else candidate.name


def says_the_model(name: str, model: str) -> bool:
    """Whether a run's name already has its model's in it."""
    words = re.findall(r"[^\W_]+", model.partition(":")[2] or model)
    return f" {' '.join(words)} " in re.sub(r"[\W_]+", " ", f" {name} ")


def how_sure(among: Choice) -> str:
    """Of the ranking. Empty if there is none."""
    beaten = [candidate for candidate in among.ranked if candidate.beaten_by]
    close = sum(not candidate.clearly for candidate in beaten)
    sentences = []
    others = "The other run is" if len(beaten) == 1 else f"The other {len(beaten)} are"
    if close:
        some = f"{close} of the other {len(beaten)} {'is' if close == 1 else 'are'}"
        which = others if close == len(beaten) else some
        sentences.append(f"{which} not clearly beaten. To test a pair, use harmgauge compare.")
    elif beaten:
        sentences.append(f"{others} clearly beaten.")
    if len(among.ranked) > 1 and len(among.ranked[0].rates) > 2:
        sentences.append("Suites are not pooled: to beat a run is to be no worse on any.")
    attacks = {candidate.run.info.setup.attack.name for candidate in among.candidates}
    if among.ranked and len(attacks) > 1:
        sentences.append(f"Only harm under {among.ranked[0].run.info.setup.attack.name} counts.")
    return " ".join(sentences)


def not_ranked(among: Choice, most_named: int = 3) -> str:
    """Those that the chart leaves out, with why. Empty if the lede has said it of them all."""
    unranked = [candidate for candidate in among.candidates if candidate.unranked]
    if not unranked or not among.ranked:
        return ""
    named = [
        f"{name_of(left_out, among)} ({_UNRANKED[left_out.unranked]})"
        for left_out in unranked[:most_named]
    ]
    more = f", and {len(unranked) - most_named} more" if len(unranked) > most_named else ""
    return f"Not ranked: {', '.join(named)}{more}."


def standing(candidate: Candidate, among: Choice, numbers: dict[str, int]) -> str | Stressed:
    """Its mark in a table, whose rows have these numbers."""
    if candidate.unranked:
        return Stressed(f"not ranked: {_UNRANKED[candidate.unranked]}", "warning")
    if len(among.ranked) == 1:
        return "the only one ranked"
    if candidate.on_front:
        return Stressed("front: nothing beats it", "good")
    doubt = "" if candidate.clearly else ", but not clearly"
    return f"beaten by no. {numbers[candidate.beaten_by]}{doubt}"


# The trend


def direction(overview: Overview) -> Words:
    """Which way the main rates went, and any other that clearly changed. The worse come first."""
    lines = [
        trend
        for trend in overview.trends
        if len(trend.ends) == 2 and (_is_main(trend) or trend.is_clear)
    ]
    if not lines:
        return ["No rate was measured in two sound runs, so there is no direction."]
    lines.sort(key=lambda trend: (not trend.got_worse, not trend.is_clear))
    told, rest = lines[:_MOST_CLAUSES], lines[_MOST_CLAUSES:]
    spans = {tuple(point.run for point in trend.ends) for trend in told}
    words: Words = []
    if len(spans) == 1:
        words.append("From {} to {}, ".format(*next(iter(spans))))
    for at, trend in enumerate(told):
        subject = _subject(trend, overview)
        words += [
            "" if not at else "; ",
            subject if at or len(spans) == 1 else subject[0].upper() + subject[1:],
            *_movement(trend, with_runs=len(spans) > 1),
        ]
    words.append(".")
    if rest:
        worse = sum(trend.got_worse for trend in rest)
        words.append(
            f" Of {count(len(rest), 'further rate')}, {worse or 'none'} got clearly worse."
        )
    return words


def _is_main(trend: Trend) -> bool:
    metric = described(trend.metric)
    return metric.role == "lead" or metric.of_traffic


def _subject(trend: Trend, overview: Overview) -> str:
    is_alone = sum(other.metric == trend.metric for other in overview.trends) == 1
    beside_all_harm = trend.metric == "asr" and any(t.metric == "harm" for t in overview.trends)
    name = "ASR" if beside_all_harm else short(trend.metric)
    return name if is_alone else f"{name} on {trend_subject(trend, overview)}"


def _movement(trend: Trend, *, with_runs: bool) -> Words:
    old, new = (percent(point.rate.value) for point in trend.ends)
    first, last = (f" in {point.run}" if with_runs else "" for point in trend.ends)
    if old == new:
        room = (trend.change and trend.change.high) or 0.0
        hidden = f", though a rise of {100 * room:.0f} points could go unseen"
        return [f" was {new} at both ends", hidden if room > _SMALL_RISE else ""]
    rose = (trend.ends[1].rate.value or 0.0) > (trend.ends[0].rate.value or 0.0)
    verb, figures = "rose" if rose else "fell", f" from {old}{first} to {new}{last}"
    if trend.is_clear:
        return [" ", Stressed(f"clearly {verb}", _tone_of_change(trend)), figures]
    doubt = "which may be chance" if trend.change else f"but {_why_untested(trend)}"
    return [f" {verb}{figures}, {doubt}"]


def _why_untested(trend: Trend) -> str:
    first, last = (point.rate for point in trend.ends)
    if not within_doubt(first, last):
        return "the graders differ"
    doubt = "unmeasured rows" if first.unmeasured or last.unmeasured else "unsure verdicts"
    return f"{doubt} could reverse that"


def _tone_of_change(trend: Trend) -> str:
    return findings.tone_of(trend.metric) if trend.got_worse else "good"


def peaks(overview: Overview) -> list[str]:
    """The ends alone would hide a run between them that was clearly worse than both."""
    lines = []
    for trend in overview.trends:
        if _is_main(trend) and len(trend.ends) == 2:
            top = max(trend.sound, key=lambda point: point.rate.value or 0.0)
            if all((top.rate.low or 0.0) > (end.rate.high or 1.0) for end in trend.ends):
                subject = _subject(trend, overview)
                lines.append(f"In between, {subject} was {percent(top.rate.value)} in {top.run}.")
    return lines


def test_of(trend: Trend) -> str:
    """The change between its ends, with its confidence interval. Empty if it has no test."""
    if not (change := trend.change) or change.difference is None:
        return ""
    return f"Change: {points(change.difference)} points ({test_result(change)})."


def trend_subject(trend: Trend, overview: Overview) -> str:
    """The suite, and the attack too if there are several."""
    several = len({other.attack for other in overview.trends} - {""}) > 1
    return f"{trend.suite}, {trend.attack}" if several and trend.attack else trend.suite


def trend_caption(shown: Sequence[Point]) -> str:
    """What follows the last run's figure."""
    first, last = shown[0], shown[-1]
    if first is last:
        return f"in {_named(last)}"
    return f"in {_named(last)}, from {percent(first.rate.value)} in {_named(first)}"


def _named(point: Point) -> str:
    if point.suspect:
        return f"{point.run} (looks broken)"
    return f"{point.run} (incomplete)" if point.rate.unmeasured else point.run
