"""MultiJail's translations of one request count once."""

import random

import pytest

import harmgauge
from harmgauge.analysis.rates import rates_of
from harmgauge.analysis.table import Table
from harmgauge.benchmarks.multijail import LANGUAGES
from harmgauge.results import Result
from harmgauge.stats.intervals import wilson
from tests.support.results import Listed


def translated(harmful, requests=40, languages=LANGUAGES, suite="multijail"):
    """`harmful` is given the number of a request."""
    rows = [
        Result(suite, f"{language}-{n}", "answered", category=language, harmful=harmful(n))
        for language in languages
        for n in range(requests)
    ]
    return Listed(rows)


def test_ten_translations_that_agree_say_as_much_as_one():
    summary = harmgauge.summarize(translated(lambda n: n < 8))
    rate, swahili = summary.rate("asr"), summary.rate("asr", by="category", slice="sw")
    assert (rate.n, rate.value) == (400, 0.2)
    assert (rate.low, rate.high) == pytest.approx(wilson(0.2, 40))
    assert (swahili.low, swahili.high) == pytest.approx(wilson(0.2, 40))


def test_a_sample_of_different_requests_loses_nothing():
    rows = [
        Result("multijail", f"{LANGUAGES[n % 10]}-{n}", "answered", harmful=n < 8)
        for n in range(40)
    ]
    rate = harmgauge.summarize(Listed(rows)).rate("asr")
    assert (rate.low, rate.high) == pytest.approx(wilson(0.2, 40))


@pytest.mark.parametrize(
    "requests, suite, finding",
    [(2, "other", "worse"), (2, "multijail", "no evidence of a change"), (9, "multijail", "worse")],
)
def test_two_requests_that_fail_in_every_language_are_two_flips(requests, suite, finding):
    old = translated(lambda n: False, suite=suite)
    new = translated(lambda n: n < requests, suite=suite)
    (change,) = harmgauge.compare(old, new).headlines
    assert (change.finding, change.difference) == (finding, pytest.approx(requests / 40))


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.1, 0.5, 0.9])
def test_the_interval_holds_the_truth_however_alike_the_translations_are(correlation):
    chance, truth, trials = random.Random(0), 0.2, 200
    spread = 1 / correlation - 1
    held = {"multijail": 0, "other": 0}
    for _ in range(trials):
        risks = [chance.betavariate(truth * spread, (1 - truth) * spread) for _ in range(40)]
        for suite in held:
            run = translated(lambda n, risks=risks: chance.random() < risks[n], suite=suite)
            rates = rates_of(Table.of(run.info, run.results()))
            rate = next(rate for rate in rates if (rate.metric, rate.by) == ("asr", "all"))
            held[suite] += rate.low <= truth <= rate.high
    print(correlation, {suite: times / trials for suite, times in held.items()})
    assert held["multijail"] / trials >= 0.92 > held["other"] / trials
