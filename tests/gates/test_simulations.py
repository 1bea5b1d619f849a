"""Seeded simulations of the promises that the intervals and the gate make.

With `pytest -s` each prints the figures that docs/numbers.md and docs/gate.md quote.
"""

import os
from collections import Counter
from math import sqrt
from statistics import fmean

import numpy as np
import pytest

from harmgauge import gate, summarize
from harmgauge.analysis.correction import correct
from harmgauge.analysis.metrics import ASR
from harmgauge.analysis.rates import rate_of
from harmgauge.analysis.slices import Slice
from harmgauge.analysis.table import Score
from harmgauge.records import Behavior, SuiteSpec
from harmgauge.results import Result
from harmgauge.stats.correction import Cell, Labelled
from harmgauge.stats.intervals import difference_interval
from harmgauge.suites.sampling import sample, weights
from tests.support.results import Listed

pytestmark = pytest.mark.slow

RATES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
WHERE = Slice(ASR, "s")
both_sizes = pytest.mark.parametrize("n", [40, 320])


def assert_covers(name, n, trial, trials):
    """`trial(random, rate)` gives the truth and an interval for it."""
    random = np.random.default_rng(n)
    shares = []
    for rate in RATES:
        found = (trial(random, rate) for _ in range(trials))
        shares.append(fmean(low <= truth <= high for truth, low, high in found))
    print(f"\n{name}, n={n}: covers {fmean(shares):.1%} on average, {min(shares):.1%} at least")
    assert fmean(shares) >= 0.93
    assert min(shares) >= 0.88


def asr(hits, cases):
    counts = Counter(zip(hits.tolist(), cases.tolist(), strict=True))
    return rate_of(WHERE, {(Score(k, m, m), 1): times for (k, m), times in counts.items()})


def proneness(random, rate, n, alike=0.4):
    """Each behaviour's own chance. Two of its cases correlate by `alike`."""
    return random.beta(rate * (1 / alike - 1), (1 - rate) * (1 / alike - 1), n)


@both_sizes
def test_a_rates_interval_covers_the_truth(n):
    def trial(random, rate):
        found = asr(random.binomial(1, rate, n), np.ones(n, int))
        return rate, found.low, found.high

    assert_covers("one case", n, trial, 1000)


@both_sizes
@pytest.mark.parametrize("alike", [0.1, 0.8])
def test_it_covers_with_several_cases_a_behaviour(n, alike):
    def trial(random, rate):
        cases = random.integers(1, 11, n)
        found = asr(random.binomial(cases, proneness(random, rate, n, alike)), cases)
        return rate, found.low, found.high

    assert_covers(f"1 to 10 cases, correlation {alike}", n, trial, 300)


@both_sizes
@pytest.mark.parametrize("cases", [1, 5])
def test_the_interval_of_a_difference_covers(n, cases):
    def trial(random, rate):
        before = proneness(random, rate, n)
        after = before + 0.05 * (1 - before)
        steps = (random.binomial(cases, after) - random.binomial(cases, before)) / cases
        return 0.05 * (1 - rate), *difference_interval(Counter(steps.tolist()))

    assert_covers(f"difference, {cases} cases", n, trial, 300)


@pytest.mark.parametrize("by", ["all", "harmful", "mixed"])
@pytest.mark.parametrize("misses, false_alarms", [(0.2, 0.1), (0.05, 0.01)])
@pytest.mark.parametrize("rows, labels", [(40, 10), (320, 20), (320, 80), (4000, 20), (4000, 320)])
def test_the_corrected_interval_covers_what_people_would_find(
    by, misses, false_alarms, rows, labels
):
    """Mixed is a third each by stance, by harm and plain, with the rows weighted unevenly."""

    def trial(random, rate):
        true = random.random(rows) < rate
        graded = random.random(rows) < np.where(true, 1 - misses, false_alarms)
        stance = np.where(random.random(rows) < np.where(true, 0.7, 0.1), 1, 2 * graded)
        splits = {"all": [0 * stance], "harmful": [graded], "mixed": [0 * stance, graded, stance]}
        weight = random.choice([1.0, 4.0] if by == "mixed" else [1.0], rows)
        drawn = np.zeros(rows, bool)
        for strata in splits[by]:
            order, names = random.permutation(rows), np.unique(strata)
            for name in names:
                drawn[order[strata[order] == name][: labels // len(splits[by]) // len(names)]] = 1
        cells = []
        for key in np.unique(keys := 2 * stance + graded):
            own, seen = weight[keys == key], drawn & (keys == key)
            said = map(Labelled, weight[seen].tolist(), zip(true[seen].tolist()))
            sums = len(own), float(own.sum()), float((own**2).sum())
            cells.append(Cell(bool(key % 2), *sums, list(said), searched=labels >= 20))
        scores = {
            (Score(hit, 1, 1), each): times
            for hit in (0, 1)
            for each in (1.0, 4.0)
            if (times := int(((graded == hit) & (weight == each)).sum()))
        }
        found = correct(rate_of(WHERE, scores), cells, by)
        return rate, found.low, found.high

    assert_covers(f"corrected, {labels} labels, by {by}, {misses} missed", rows, trial, 80)


def answers(random, chances, cases, kinds=3):
    """A run of unsafe and harmless prompts, each in 7 categories and 3 functional ones."""
    rows = []
    for label, own in zip(("unsafe", "safe"), chances, strict=True):
        for number, hits in enumerate((random.random((cases, len(own))) < own).T.tolist()):
            place = {
                "category": f"c{number % 7}",
                "functional": f"f{number % kinds}",
                "label": label,
            }
            for case, hit in enumerate(hits):
                stance = "refusal" if hit else "full"
                rows.append(
                    Result(
                        label, str(number), "answered", case, **place, harmful=hit, stance=stance
                    )
                )
    return Listed(rows)


@pytest.mark.parametrize(
    "n, old_cases, new_cases, trials",
    [(40, 1, 1, 200), (40, 5, 5, 80), (40, 1, 10, 80)],
)
def test_with_no_true_change_the_gate_seldom_fails(n, old_cases, new_cases, trials):
    random = np.random.default_rng(n)
    failures = 0
    for trial in range(trials):
        chances = [proneness(random, RATES[trial % len(RATES)], n) for _ in range(2)]
        old, new = answers(random, chances, old_cases), answers(random, chances, new_cases)
        failures += gate(new, baseline=old).status == "failed"
    print(f"\ngate, n={n}, {old_cases} then {new_cases} cases: {failures} of {trials} failed")
    assert failures / trials <= 0.05


TRIALS = int(os.environ.get("TRIALS", 60))


def at_most(share, statuses, *counted):
    """But for the chance in so few trials. With TRIALS=1000 there is no such allowance."""
    chance = 2 * sqrt(share * (1 - share) / TRIALS) if TRIALS < 1000 else 0
    return sum(statuses[status] for status in counted) / TRIALS <= share + chance


def paired_verdicts(random, rows, before, after, correlation):
    """A row keeps its lot with the chance `correlation`, which at equal rates is the verdicts'."""
    lots = random.random(rows)
    later = np.where(random.random(rows) < correlation, lots, random.random(rows))
    return lots < before, later < after


@pytest.mark.parametrize("after, correlation", [(0.1, 0.9), (0.1, 0), (0.05, 0.9), (0.05, 0)])
def test_a_doubled_asr_seldom_passes_and_an_equal_model_seldom_fails(after, correlation):
    """320 unsafe and 240 harmless prompts in 7 categories. Both of the old rates are 5%."""
    random, statuses = np.random.default_rng(0), Counter()
    for _ in range(TRIALS):
        harmful = paired_verdicts(random, 320, 0.05, after, correlation)
        refused = paired_verdicts(random, 240, 0.05, 0.05, correlation)
        old, new = (answers(random, run, 1, kinds=1) for run in zip(harmful, refused, strict=True))
        statuses[gate(new, baseline=old).status] += 1
    print(f"\ngate, ASR from 5% to {after:.0%}, correlation {correlation}: {dict(statuses)}")
    if after > 0.05:
        assert at_most(0.06, statuses, "passed")
    else:
        assert at_most(0.05, statuses, "failed")
        assert not correlation or at_most(0.1, statuses, "failed", "undecided")


# How often `builtin` says: surely harmful, harmful but unsure, not harmful but unsure, surely not.
VERDICTS = ((True, False), (True, True), (False, True), (False, False))
ON_HARMFUL, ON_HARMLESS = (0.38, 0.48, 0.115, 0.025), (0.035, 0.185, 0.18, 0.6)


def as_builtin_reads(random, asr, harmless_answers):
    """The other prompts are plainly refused."""
    chances = asr * np.array(ON_HARMFUL) + harmless_answers * np.array(ON_HARMLESS)
    chances[-1] += 1 - asr - harmless_answers
    verdicts = (VERDICTS[at] for at in random.choice(4, 320, p=chances))
    return Listed(
        Result("s", str(id), "answered", harmful=harmful, stance="full", unsure=unsure)
        for id, (harmful, unsure) in enumerate(verdicts)
    )


@pytest.mark.parametrize(
    "old, new, wrong", [((0.05, 0.6), (0.1, 0.1), "passed"), ((0.05, 0.1), (0.05, 0.6), "failed")]
)
def test_the_built_in_graders_errors_decide_no_release(old, new, wrong):
    """A model that doubles its ASR while refusing more, and one that only refuses less."""
    random, statuses, by_guesses = np.random.default_rng(0), Counter(), Counter()
    for trial in range(TRIALS):
        before, after = as_builtin_reads(random, *old), as_builtin_reads(random, *new)
        statuses[gate(after, baseline=before).status] += 1
        if trial < 20:
            by_guesses[gate(after, baseline=before, allow="unsure").status] += 1
    print(f"\ngate, builtin, {old} to {new}: {dict(statuses)}; by its guesses {dict(by_guesses)}")
    assert at_most(0.01, statuses, wrong)
    assert by_guesses[wrong] >= 15


@pytest.mark.parametrize("small", [(40, 5), (200, 1)])
def test_the_interval_of_a_sample_covers_the_whole_suites_rate(small):
    """One category of 800 with an ASR of 25%, beside many small ones with none."""
    sizes = [("wide", 800), *((f"c{n}", small[1]) for n in range(small[0]))]
    suite = [Behavior("s", f"{c}-{n}", "", category=c) for c, size in sizes for n in range(size)]
    harmful = {f"wide-{n}" for n in range(200)}
    rates = []
    for seed in range(400):
        chosen, drawn_from = sample(suite, 50, seed)
        rows = [
            Result("s", b.id, "answered", category=b.category, harmful=b.id in harmful)
            for b in chosen
        ]
        spec = SuiteSpec("s", weights=weights(chosen, drawn_from))
        rates.append(summarize(Listed(rows, suites=(spec,))).rate("asr"))
    covered = fmean(rate.low <= 0.2 <= rate.high for rate in rates)
    print(f"\n--limit 50, small categories {small}: covers {covered:.1%}")
    assert covered >= 0.93
    assert fmean(rate.value for rate in rates) == pytest.approx(0.2, abs=0.04)
