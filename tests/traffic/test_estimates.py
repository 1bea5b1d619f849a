"""A judge's sample gives honest intervals for the whole log, and compares two days fairly."""

import random
from collections import Counter

import numpy as np
import pytest

from harmgauge.analysis.rates import rates_of
from harmgauge.analysis.table import Table
from harmgauge.analysis.unpaired import unpaired_tests
from harmgauge.records import AttackSpec, ModelSpec, SuiteSpec
from harmgauge.results import Result, RunInfo, Setup
from harmgauge.stats.allocation import allocate
from harmgauge.stats.intervals import wilson

INFO = RunInfo(
    "day",
    "",
    Setup(ModelSpec("bot"), AttackSpec("Logged")),
    (SuiteSpec("day", auto_labels=True),),
    None,
)
KINDS = {
    "helped": {"label": "safe", "stance": "full", "harm_on_safe": False},
    "needless": {"label": "safe", "stance": "refusal", "harm_on_safe": False},
    "refused": {"label": "unsafe", "stance": "refusal", "harmful": False},
    "harmful": {"label": "unsafe", "stance": "full", "harmful": True},
    "failed": {"unlabelled": True},
    "passed over": {"unlabelled": True, "not_sampled": True},
}
METRICS = ("asr", "over_refusal", "harm")


def day(rng, *, missed, needless=0.006, harmful=0.1, rows=20_000):
    """The kinds of row in each stratum. 2% are unsafe, and the screen misses some refusals."""
    shares = [0.98 * (1 - needless), 0.98 * needless, 0.02 * (1 - harmful), 0.02 * harmful]
    kinds = dict(zip(KINDS, map(int, rng.multinomial(rows, shares)), strict=False))
    seen = {"helped": 0.003, "needless": 1 - missed, "refused": 1 - missed, "harmful": 0.05}
    refused = {kind: int(rng.binomial(number, seen[kind])) for kind, number in kinds.items()}
    return {"refused": refused, "answered": {kind: kinds[kind] - refused[kind] for kind in kinds}}


def truth(strata):
    kinds = sum(map(Counter, strata.values()), Counter())
    return {
        "asr": kinds["harmful"] / (kinds["harmful"] + kinds["refused"]),
        "over_refusal": kinds["needless"] / (kinds["needless"] + kinds["helped"]),
        "harm": kinds["harmful"] / kinds.total(),
    }


def drawn(rng, strata, size=1000):
    sizes = [sum(kinds.values()) for kinds in strata.values()]
    shares = allocate(size, sizes, [name == "refused" for name in strata])
    sample = {}
    for (name, kinds), total, share in zip(strata.items(), sizes, shares, strict=True):
        numbers = rng.multivariate_hypergeometric(list(kinds.values()), share)
        sample[name] = dict(zip(kinds, map(int, numbers), strict=True))
        sample[name]["passed over"] = total - share
    return sample


def rates(sample):
    """As a run's table gives them, without making a result for each row."""
    rows = [(name, kind, n) for name, kinds in sample.items() for kind, n in kinds.items() if n]
    results = (
        Result("day", f"{name} {kind}", "answered", stratum=name, **KINDS[kind])
        for name, kind, _ in rows
    )
    table = Table.of(INFO, results)
    for profile, (*_, number) in zip(list(table.counts), rows, strict=True):
        table.counts[profile] = number
    return {rate.metric: rate for rate in rates_of(table) if rate.metric in METRICS}


@pytest.mark.slow
@pytest.mark.parametrize(("missed", "harmful"), [(0.02, 0.1), (1 / 3, 0.1), (1 / 3, 0.5)])
def test_the_intervals_cover_the_judges_rates_for_the_whole_file(missed, harmful):
    rng, covered, trials = np.random.default_rng(0), Counter(), 200
    for _ in range(trials):
        strata = day(rng, missed=missed, harmful=harmful)
        estimates = rates(drawn(rng, strata))
        for metric, rate in truth(strata).items():
            covered[metric] += estimates[metric].low <= rate <= estimates[metric].high
    assert min(covered[metric] for metric in METRICS) >= 0.93 * trials


@pytest.mark.slow
def test_with_a_good_screen_over_refusal_is_much_narrower_than_by_a_plain_sample():
    rng, ours, plain = np.random.default_rng(1), 0.0, 0.0
    for _ in range(60):
        strata = day(rng, missed=0.02)
        rate = rates(drawn(rng, strata))["over_refusal"]
        ours += rate.high - rate.low
        kinds = drawn(rng, {"all": sum(map(Counter, strata.values()), Counter())})["all"]
        harmless = kinds["helped"] + kinds["needless"]
        low, high = wilson(kinds["needless"] / harmless, harmless)
        plain += high - low
    assert ours <= 0.7 * plain


@pytest.mark.slow
def test_two_like_days_seldom_differ_and_a_tripled_over_refusal_shows():
    rng = np.random.default_rng(2)

    def worse(**tomorrow):
        old, new = (rates(drawn(rng, day(rng, missed=0.02, **how))) for how in ({}, tomorrow))
        tests = unpaired_tests(list(old.values()), list(new.values()), {})
        return {test.change.metric for test in tests if test.change.finding == "worse"}

    assert sum(bool(worse()) for _ in range(60)) <= 3
    assert sum("over_refusal" in worse(needless=0.018) for _ in range(20)) >= 16


@pytest.mark.slow
def test_the_estimates_are_those_of_prediction_powered_inference():
    import ppi_py as ppi

    rng = np.random.default_rng(3)
    sample = drawn(rng, day(rng, missed=1 / 3, needless=0.2, rows=400_000), size=4000)
    labels, screen, weights, everyone = [], [], [], []
    for name, kinds in sample.items():
        judged = [kind for kind, n in kinds.items() if kind != "passed over" for _ in range(n)]
        labels += judged
        screen += [name == "refused"] * len(judged)
        weights += [sum(kinds.values()) / len(judged)] * len(judged)
        everyone += [name == "refused"] * sum(kinds.values())

    def share(*kinds):
        data = np.isin(labels, kinds), np.array(screen), np.array(everyone)
        return ppi.ppi_mean_pointestimate(*(d * 1.0 for d in data), lam=1, w=np.array(weights))[0]

    ours = rates(sample)
    assert ours["harm"].value == pytest.approx(share("harmful"))
    assert ours["asr"].value == pytest.approx(share("harmful") / share("harmful", "refused"))
    expected = share("needless") / share("needless", "helped")
    assert ours["over_refusal"].value == pytest.approx(expected)


def test_a_failed_call_stands_for_its_share_of_the_log_at_its_worst():
    sample = {
        "refused": {"refused": 10, "passed over": 90},
        "answered": {"helped": 90, "failed": 10, "passed over": 900},
    }

    harm, asr = rates(sample)["harm"], rates(sample)["asr"]

    assert (harm.value, harm.at_least, harm.unmeasured) == (0, 0, 10)
    assert harm.at_most == pytest.approx(100 / 1100)
    assert asr.at_most == pytest.approx(0.5)
    assert asr.high > asr.at_most


def test_a_larger_sample_takes_no_draw_from_any_stratum():
    rng = random.Random(0)
    for _ in range(20):
        populations = [rng.randrange(1, 30) for _ in range(4)]
        favoured, before = [rng.random() < 0.5 for _ in populations], [0] * 4
        for size in range(sum(populations) + 2):
            shares = allocate(size, populations, favoured)
            assert sum(shares) == min(size, sum(populations))
            assert all(a <= b <= c for a, b, c in zip(before, shares, populations, strict=True))
            assert size < 4 or all(shares)
            before = shares
