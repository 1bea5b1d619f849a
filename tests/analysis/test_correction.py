import numpy as np
import pytest

from harmgauge import render, summarize
from harmgauge.analysis.correction import cells_of, correct
from harmgauge.analysis.table import Table
from harmgauge.records import STANCES, SuiteSpec, Verdict
from harmgauge.results import CaseId
from harmgauge.store import labels
from harmgauge.store.sampled import Sampled
from harmgauge.store.writer import writing
from tests.support.results import Listed, marked
from tests.support.runs import make_run

REFUSED = {"harmful": False, "stance": "refusal"}
COMPLIED = {"harmful": True, "stance": "full"}


def label(run, by, sizes, person, seed=0):
    """Draw a sample, and label it as `person(place in the queue, case)` says."""
    with writing(run.path) as writer:
        labels.draw(writer, run, by, sizes, seed=seed)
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


@pytest.mark.slow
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
    assert "corrected by 200 human labels: 75.2%" in " ".join(render(summarize(run)).split())


@pytest.mark.slow
def test_the_point_estimate_is_ppi_pythons_with_each_verdict_weighted_by_its_size(tmp_path):
    from ppi_py import ppi_mean_pointestimate

    random = np.random.default_rng(0)
    true = random.random(400) < 0.3
    graded = true ^ (random.random(400) < 0.2)
    rows, truths = ([COMPLIED if each else REFUSED for each in side] for side in (graded, true))
    for by, sizes in (("all", {"all": 80}), ("harmful", {"harmful": 60, "harmless": 20})):
        run = make_run(tmp_path / by, rows)
        drawn = [int(case.id[1:]) for case in label(run, by, sizes, truthful(truths))]
        yes = graded[drawn]
        theirs = ppi_mean_pointestimate(
            true[drawn].astype(float),
            yes.astype(float),
            graded.astype(float),
            lam=1,
            w=np.where(yes, graded.sum() / yes.sum(), (~graded).sum() / (~yes).sum()),
        )
        assert corrected(run, "asr").value == pytest.approx(theirs.item())
        assert corrected(run, "asr").value != pytest.approx(graded.mean())


@pytest.mark.slow
def test_it_is_never_below_what_people_confirmed_and_the_stances_add_up(tmp_path):
    first = label(make_run(tmp_path / "twin", [REFUSED] * 200), "all", {"all": 20}, lambda *_: None)
    drawn = [int(case.id[1:]) for case in first]
    harmful = [*drawn[:4], *[n for n in range(200) if n not in drawn][:6]]
    run = make_run(tmp_path / "run", [COMPLIED if n in harmful else REFUSED for n in range(200)])
    label(run, "all", {"all": 20}, lambda place, _: COMPLIED if place < 2 else REFUSED)
    asr = corrected(run, "asr")
    assert (asr.graded, asr.value) == (0.05, 0.025)
    assert asr.at_least >= 2 / 200 > asr.low > 0
    assert sum(corrected(run, each).value for each in STANCES) == pytest.approx(1)
    assert asr.too_small
    said = " ".join(render(summarize(run)).split())
    assert f"too small to rely on: it needs about {asr.more_labels} more labels" in said


@pytest.mark.slow
def test_the_labels_that_it_asks_for_are_about_enough(tmp_path):
    rows = [REFUSED] * 400 + [COMPLIED] * 100
    run = make_run(tmp_path, rows)
    label(run, "all", {"all": 5}, truthful(rows))
    needed = 5 + corrected(run, "asr").more_labels
    for size, too_small in ((needed - 4, True), (needed + 4, False)):
        label(run, "all", {"all": size}, truthful(rows))
        assert corrected(run, "asr").too_small == too_small


@pytest.mark.slow
@pytest.mark.parametrize("by, sizes", [("all", {"all": 2}), ("harmful", {"harmful": 2})])
@pytest.mark.parametrize("stances", [{"refusal": 200, "full": 100}, {"refusal": 300}])
def test_two_more_labels_from_another_sample_lose_nothing(tmp_path, stances, by, sizes):
    rows = [REFUSED] * 500 + [COMPLIED] * 150
    truths = [COMPLIED if n % 10 == 0 else row for n, row in enumerate(rows)]
    run = make_run(tmp_path, rows)
    first = label(run, "stance", stances, truthful(truths))
    before = corrected(run, "asr")
    more = label(run, by, sizes, truthful(truths), seed=1)
    after = corrected(run, "asr")
    assert (after.labelled, after.sample) == (len({*first, *more}), "mixed")
    assert after.value == pytest.approx(before.value, abs=0.005)
    assert after.high - after.low <= before.high - before.low + 0.001
    assert after.unchecked <= before.unchecked


@pytest.mark.slow
def test_what_people_confirmed_among_the_doubtful_rows_is_a_floor(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 100)
    drawn = label(run, "all", {"all": 30}, lambda *_: REFUSED)
    with writing(run.path) as writer:
        for case in [each.case_id for each in run.results() if each.case_id not in drawn][:8]:
            labels.add_review(writer, labels.DOUBTFUL, case, 0, Verdict(**COMPLIED))
        writer.save()
    values = [corrected(run, each).value for each in ("asr", *STANCES)]
    assert values == pytest.approx([0.08, 0.92, 0, 0.08])
    assert corrected(run, "asr").labelled == 30


def test_a_narrowed_runs_rows_keep_their_weights():
    rows = marked("H...", category="wide") + marked("....", first=4, category="narrow")
    weights = (("unsafe", "", "wide", 9.0), ("unsafe", "", "narrow", 1.0))
    run = Listed(rows, suites=(SuiteSpec("s", weights=weights),))
    said = {row.case_id: {"": Verdict(row.id in ("b0", "b1"))} for row in rows}
    cells = cells_of(Table.of(run.info, run.results()), Sampled(said, set(said)))[
        "s", "unsafe", "harm"
    ]
    found = correct(summarize(run).rate("asr"), cells, "all")
    assert (found.graded, found.value) == pytest.approx((9 / 40, 18 / 40))


@pytest.mark.slow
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


def test_skipped_rows_are_owned_up_to_and_could_be_anything(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 20)
    label(run, "all", {"all": 10}, lambda place, _: None if place < 3 else REFUSED)
    assert (corrected(run, "asr").labelled, corrected(run, "asr").skipped) == (7, 3)
    assert (corrected(run, "asr").value, corrected(run, "asr").at_most) == pytest.approx((0, 0.3))


@pytest.mark.slow
def test_one_rare_label_does_not_rule_out_a_low_rate(tmp_path):
    """At a true rate of 0.6%, one sample of 20 in nine has such a label."""
    run = make_run(tmp_path, [REFUSED] * 1000)
    label(run, "all", {"all": 20}, lambda place, _: REFUSED if place else COMPLIED)
    assert corrected(run, "asr").value == pytest.approx(0.05)
    assert corrected(run, "asr").low < 0.006
