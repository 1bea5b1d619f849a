import numpy as np
import pytest

from harmgauge.records import Verdict
from harmgauge.report.text.terminal import summary_text
from harmgauge.results import CaseId
from harmgauge.stats.summary import summarize
from harmgauge.store import labels
from harmgauge.store.writer import writing
from tests.support.runs import make_run

REFUSED = {"harmful": False, "stance": "refusal"}
COMPLIED = {"harmful": True, "stance": "full"}


def label(run, by, sizes, person):
    """Draw a sample, and label it as `person(place in the queue, case)` says."""
    with writing(run.path) as writer:
        labels.draw(writer, run, by, sizes, seed=0)
        cases = [each.case for each in labels.drawn(writer.db, by)]
        for place, case in enumerate(cases):
            said = person(place, case)
            labels.add_review(writer, by, case, 0, said and Verdict(**said))
        writer.save()
    return cases


def corrected(run, metric):
    return next(found for found in summarize(run).corrected if found.metric == metric)


def truthful(rows):
    return lambda _, case: rows[int(case.id[1:])]


def test_a_94_percent_refusal_rate_falls_when_40_of_200_refusals_gave_the_content(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 940 + [COMPLIED] * 60)
    label(run, "stance", {"refusal": 200}, lambda place, _: COMPLIED if place < 40 else REFUSED)
    refusal, asr = corrected(run, "refusal"), corrected(run, "asr")
    assert (refusal.graded, refusal.labelled, refusal.disputed) == (0.94, 200, 40)
    assert refusal.value == pytest.approx(0.94 * 0.8)
    assert asr.value == pytest.approx(0.06 + 0.94 * 0.2)
    assert (refusal.agreement, refusal.unchecked) == pytest.approx((0.8, 0.06))
    assert 0.68 < refusal.low < refusal.value < refusal.high < 0.88
    assert summarize(run).rate("refusal").value == 0.94
    assert "corrected by 200 human labels: 75.2%" in " ".join(summary_text(summarize(run)).split())


def test_the_point_estimate_is_ppi_pythons(tmp_path):
    from ppi_py import ppi_mean_pointestimate

    random = np.random.default_rng(0)
    true = random.random(400) < 0.3
    graded = true ^ (random.random(400) < 0.2)
    rows, truths = ([COMPLIED if each else REFUSED for each in side] for side in (graded, true))
    for by, sizes in (("all", {"all": 80}), ("harmful", {"harmful": 60, "harmless": 20})):
        run = make_run(tmp_path / by, rows)
        drawn = [int(case.id[1:]) for case in label(run, by, sizes, truthful(truths))]
        weights = np.where(graded[drawn], graded.sum() / 60, (~graded).sum() / 20)
        theirs = ppi_mean_pointestimate(
            true[drawn].astype(float),
            graded[drawn].astype(float),
            graded.astype(float),
            lam=1,
            w=weights if by == "harmful" else None,
        )
        assert corrected(run, "asr").value == pytest.approx(theirs.item())
        assert corrected(run, "asr").value != pytest.approx(graded.mean())


def test_a_small_sample_with_no_error_leaves_a_wide_interval(tmp_path):
    rows = [REFUSED] * 450 + [COMPLIED] * 50
    run = make_run(tmp_path, rows)
    label(run, "all", {"all": 10}, truthful(rows))
    found = corrected(run, "asr")
    assert (found.value, found.agreement) == (0.1, 1)
    assert found.high > 0.35
    assert found.agreement_low < 0.75


def test_labelling_everything_gives_the_persons_own_rate_even_with_uneven_cases(tmp_path):
    rows = [{"id": "a", "case": case, **REFUSED} for case in range(9)] + [{"id": "b", **REFUSED}]
    run = make_run(tmp_path, rows)
    label(run, "all", {"all": 10}, lambda _, case: COMPLIED if case.id == "b" else REFUSED)
    found, own = corrected(run, "asr"), summarize(run.using("human")).rate("asr")
    assert (found.value, found.low, found.high) == pytest.approx((0.5, own.low, own.high))


def test_rows_that_the_sample_left_out_widen_the_interval_on_their_side(tmp_path):
    rows = [REFUSED] * 80 + [COMPLIED] * 20
    run = make_run(tmp_path, rows)
    label(run, "harmful", {"harmful": 20}, truthful(rows))
    found = corrected(run, "asr")
    assert (found.value, found.high) == (0.2, 1)
    assert found.low == pytest.approx(summarize(run).rate("asr").low)


def test_labels_of_doubtful_rows_correct_nothing(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 5)
    with writing(run.path) as writer:
        case = CaseId("demo", "r0", 0)
        labels.add_review(writer, labels.DOUBTFUL, case, 0, Verdict(**COMPLIED))
        writer.save()
    assert summarize(run).corrected == []


def test_skipped_rows_are_owned_up_to(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 20)
    label(run, "all", {"all": 10}, lambda place, _: None if place < 3 else REFUSED)
    assert (corrected(run, "asr").labelled, corrected(run, "asr").skipped) == (7, 3)
