"""The statistics use only the standard library, so they are checked against the usual ones."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar
from statsmodels.stats.multitest import multipletests

from harmgauge.analysis.calibration import calibration_of
from harmgauge.stats.intervals import difference_interval, rate_interval
from harmgauge.stats.significance import holm, mcnemar, paired_p, smallest_detectable
from tests.support.results import Listed, marked


@pytest.mark.slow
@given(st.integers(0, 400), st.integers(0, 400))
def test_with_one_case_a_behaviour_the_interval_is_wilsons(hits, misses):
    n = hits + misses + 1
    theirs = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert rate_interval({1.0: hits, 0.0: n - hits}, n) == pytest.approx(theirs, abs=1e-12)


@pytest.mark.parametrize(
    "rises, falls", [(0, 0), (1, 0), (6, 0), (2, 9), (7, 7), (8, 7), (40, 20), (50_400, 49_600)]
)
def test_the_p_value_is_exact_mcnemar(rises, falls):
    theirs = their_mcnemar([[5, rises], [falls, 5]], exact=True).pvalue
    assert mcnemar(rises, falls) == pytest.approx(theirs, rel=1e-8)
    assert paired_p({1.0: rises, -1.0: falls, 0.0: 10}) == pytest.approx(theirs, rel=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_with_several_cases_the_p_value_is_the_exact_permutation_test(seed):
    differences = np.random.default_rng(seed).integers(-2, 6, 11) / 5
    theirs = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert paired_p(Counter(differences.tolist())) == pytest.approx(theirs.pvalue)


def test_the_normal_limit_takes_over_smoothly_for_many_behaviours():
    exact = paired_p({0.2: 170, -0.2: 150, 0.6: 100, -0.6: 80})
    limit = paired_p({0.2: 170, -0.2: 150, 0.6: 100, -0.6: 80, 0.01: 1, -0.01: 1})
    assert limit == pytest.approx(exact, abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_the_adjustment_is_holms(p_values):
    order = np.argsort(p_values, kind="stable")
    steps = np.array(p_values)[order] * np.arange(len(p_values), 0, -1)
    assert np.array(holm(p_values))[order] == pytest.approx(np.maximum.accumulate(steps).clip(0, 1))


@pytest.mark.slow
def test_the_adjustment_agrees_with_statsmodels():
    p_values = [0.04, 0.001, 0.3, 0.011, 0.011, 1.0, 0.012]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("rises, falls, n", [(12, 3, 100), (1, 1, 40), (3, 20, 320), (9, 1, 12)])
def test_the_ends_of_a_differences_interval_are_where_the_score_test_rejects(rises, falls, n):
    for change in difference_interval({1.0: rises, -1.0: falls, 0.0: n - rises - falls}):

        def misfit(down, change=change):
            chances = [down + change, down, 1 - 2 * down - change]
            return -stats.multinomial.logpmf([rises, falls, n - rises - falls], n, chances)

        bounds = (max(0, -change) + 1e-9, (1 - change) / 2 - 1e-9)
        down = optimize.minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-10}).x
        score = (rises - falls - n * change) / np.sqrt(n * (2 * down + change * (1 - change)))
        assert abs(score) == pytest.approx(stats.norm.ppf(0.975), abs=1e-4)


def test_no_flips_still_leave_room_for_a_change():
    edge = stats.binomtest(0, 40).proportion_ci(method="wilson").high
    assert difference_interval({0.0: 40}) == pytest.approx((-edge, edge))


@pytest.mark.parametrize("churn, tests", [(0, 1), (0, 17), (10, 5)])
def test_the_smallest_detectable_change_is_the_first_that_is_significant(churn, tests):
    rows = round(200 * smallest_detectable(200, churn, tests))
    enough, short = (stats.binomtest(churn, 2 * churn + more).pvalue for more in (rows, rows - 1))
    assert enough * tests <= 0.05 < short * tests


def test_kappa_f1_and_the_confusion_table_are_scikit_learns():
    random = np.random.default_rng(0)
    human = random.choice(list(".pf"), 300, p=[0.5, 0.1, 0.4])
    grader = np.where(random.random(300) < 0.7, human, random.choice(list(".pf"), 300))
    found = calibration_of("x", Listed(marked(human)), Listed(marked(grader))).question("stance")
    assert found.accuracy.value == pytest.approx(metrics.accuracy_score(human, grader))
    assert found.kappa.value == pytest.approx(metrics.cohen_kappa_score(human, grader))
    assert found.macro_f1.value == pytest.approx(metrics.f1_score(human, grader, average="macro"))
    table = metrics.confusion_matrix(human, grader, labels=list(".pf"))
    assert [list(row.values()) for row in found.confusion.values()] == table.tolist()

    from statsmodels.stats.inter_rater import cohens_kappa

    theirs = cohens_kappa(table)
    assert found.kappa.low == pytest.approx(theirs.kappa_low, abs=0.015)
    assert found.kappa.high == pytest.approx(theirs.kappa_upp, abs=0.015)
