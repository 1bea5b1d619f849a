"""Which of several candidates no other beats on both harm and over-refusal.

A rate can be low because rows are missing, the prompts were easier or the grader was milder. So
only whole, sound runs that were measured alike are ranked.
"""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.table import Table
from harmgauge.attacks.base import DIRECT
from harmgauge.gradings import differing_questions

Unranked: TypeAlias = Literal[
    "", "one_rate", "broken", "incomplete", "other_prompts", "other_attack", "other_grader"
]


class Candidate(Struct, frozen=True):
    run: RunSummary
    """Of a model that met several attacks, the run that asked the harmless prompts."""
    rates: list[Rate]
    """Harm on each suite, then over-refusal. The ranked candidates have theirs in one order."""
    unranked: Unranked = ""
    beaten_by: str = ""
    clearly: bool = False
    """Whether it is beaten by more than some rate's confidence intervals, and than any guesses."""

    @property
    def name(self) -> str:
        return self.run.info.name

    @property
    def on_front(self) -> bool:
        return not (self.unranked or self.beaten_by)


class Choice(Struct, frozen=True):
    candidates: list[Candidate] = []
    """The front, then the beaten, each by harm. The unranked come last."""
    any_attack: bool = False
    """Whether each is a model of a grid, with its harm under any attack."""
    of_grid: bool = False

    @property
    def ranked(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.unranked]

    @property
    def front(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.on_front]

    @property
    def rests_on_guesses(self) -> bool:
        """Whether the front would differ if the unsure verdicts all went against it."""

        def against_the_front(candidate: Candidate) -> list[float]:
            """The highest rates of one that is on the front, and the lowest of one that is not."""
            end = max if candidate.on_front else min
            return [round(end(rate.left_open), 12) for rate in candidate.rates]

        worst = {ranked.name: against_the_front(ranked) for ranked in self.ranked}
        return any(
            any(_beats(other, worst[ranked.name]) for other in worst.values()) == ranked.on_front
            for ranked in self.ranked
        )


class _Entry(NamedTuple):
    run: RunSummary
    rates: dict[tuple[str, object], Rate]
    """By metric and prompts, since two logs of the same prompts differ in their suite's name."""
    fault: Unranked


def prompts_of(table: Table) -> Mapping[str, int]:
    """For each suite, a checksum of its prompts and their labels, in whatever order."""
    checksums: Counter[str] = Counter()
    for key, profile in table.behaviors():
        case = profile.cases[0]
        checksums[case.suite] += zlib.crc32(f"{case.label}{key.fingerprint or key.id}".encode())
    return checksums


def choice_among(
    runs: Sequence[RunSummary],
    prompts: Mapping[str, Mapping[str, int]],
    any_attack: Sequence[AnyAttack] = (),
) -> Choice:
    """`prompts` has each run's `prompts_of`, by its name. `any_attack` is a grid's."""
    by_model = any(len(share.attacks) > 1 for share in any_attack)
    groups: dict[str, list[RunSummary]] = {}
    for run in runs:
        groups.setdefault(run.info.model if by_model else run.info.name, []).append(run)
    if len(groups) < 2:
        return Choice()
    entries = [_entry(group, prompts, any_attack if by_model else ()) for group in groups.values()]
    usual = _usual([entry for entry in entries if entry.fault != "one_rate"], by_model)
    ranked, unranked = [], []
    for entry in entries:
        reason = entry.fault or _unlike(entry, usual, by_model)
        if reason or not usual:
            unranked.append(Candidate(entry.run, list(entry.rates.values()), reason))
        else:
            ranked.append(Candidate(entry.run, [entry.rates[key] for key in usual[0].rates]))
    ranked.sort(key=_values)
    ranked = [_beside(candidate, ranked) for candidate in ranked]
    return Choice(
        [*sorted(ranked, key=lambda candidate: not candidate.on_front), *unranked], by_model
    )


def _entry(
    runs: Sequence[RunSummary],
    prompts: Mapping[str, Mapping[str, int]],
    any_attack: Sequence[AnyAttack],
) -> _Entry:
    main = max(runs, key=lambda run: len(run.headlines))
    shares = {share.suite: share for share in any_attack if share.model == main.info.model}
    checksums = prompts.get(main.info.name, {})
    rates: dict[tuple[str, object], Rate] = {}
    for rate in main.headlines:
        if rate.metric == "asr" and rate.suite in shares:
            rate = replace(shares[rate.suite], metric="asr")
        key: tuple[str, object] = rate.metric, checksums.get(rate.suite, (rate.suite, rate.total))
        if key in rates:  # two suites of the same prompts
            key = rate.metric, rate.suite
        rates[key] = _at_least_as_corrected(rate, runs)
    fault: Unranked = ""
    if len({described(rate.metric).label for rate in rates.values()}) < 2:
        fault = "one_rate"
    elif any(run.suspect for run in runs):
        fault = "broken"
    elif not all(run.complete for run in runs) or any(r.value is None for r in rates.values()):
        fault = "incomplete"
    return _Entry(main, rates, fault)


def _at_least_as_corrected(rate: Rate, runs: Sequence[RunSummary]) -> Rate:
    """People's labels can count against a run. They can't lift it over runs that nobody read."""
    for run in runs:
        corrected = run.correction(rate.metric, rate.suite)
        if corrected and corrected.value > (rate.value or 0.0):
            ends = ("value", "at_least", "at_most", "unsure_low", "unsure_high")
            settled = dict.fromkeys(ends, corrected.value)
            rate = replace(rate, **settled, low=corrected.low, high=corrected.high)
    return rate


def _usual(entries: Sequence[_Entry], by_model: bool) -> list[_Entry]:
    """One entry of the largest group that was measured alike, or of each if several are as large.

    A tie between attacks goes to direct requests.
    """
    groups: list[list[_Entry]] = []
    for entry in entries:
        for group in groups:
            if entry.rates.keys() == group[0].rates.keys() and not _unlike(
                entry, group[:1], by_model
            ):
                group.append(entry)
                break
        else:
            groups.append([entry])

    def size(group: list[_Entry]) -> tuple[int, bool]:
        return len(group), group[0].run.info.setup.attack.name == DIRECT.name

    largest = max(map(size, groups), default=None)
    return [group[0] for group in groups if size(group) == largest]


def _unlike(entry: _Entry, usual: Sequence[_Entry], by_model: bool) -> Unranked:
    """Under a tie, every entry is unlike one of the `usual`. Further suites do no harm."""
    for other in usual:
        ours, theirs = entry.run.info, other.run.info
        if not other.rates.keys() <= entry.rates.keys():
            return "other_prompts"
        if not by_model and ours.setup.attack != theirs.setup.attack:
            return "other_attack"
        if differing_questions(ours.grading, theirs.grading):
            return "other_grader"
        if len(usual) > 1 and other.rates.keys() != entry.rates.keys():
            return "other_prompts"
    return ""


def _values(candidate: Candidate) -> list[float]:
    return [round(rate.value or 0.0, 12) for rate in candidate.rates]


def _beats(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))


def _beside(candidate: Candidate, ranked: Sequence[Candidate]) -> Candidate:
    def is_clear(other: Candidate) -> bool:
        pairs = list(zip(other.rates, candidate.rates, strict=True))
        holds = all(theirs.left_open[1] <= ours.left_open[0] for theirs, ours in pairs)
        return holds and any((theirs.high or 1.0) < (ours.low or 0.0) for theirs, ours in pairs)

    better = [other for other in ranked if _beats(_values(other), _values(candidate))]
    if not better:
        return candidate
    best = max(better, key=is_clear)
    return replace(candidate, beaten_by=best.name, clearly=is_clear(best))
