import pytest

from harmgauge import compare
from harmgauge.errors import InputError
from harmgauge.records import GraderSpec
from harmgauge.results import Grading
from tests.support.results import Listed, marked


def compared(old, new, **info):
    return compare(Listed(old), Listed(new, **info))


def change(comparison, metric="asr", slice="all"):
    return next(c for c in comparison.changes if (c.metric, c.slice) == (metric, slice))


def test_rows_are_paired_by_id_whatever_their_order():
    found = compared(marked("H" + "." * 19), marked("." + "H" * 9 + "." * 10)[::-1])
    asr = change(found)
    assert (asr.n, asr.old, asr.new, asr.worse, asr.better) == (20, 0.05, 0.45, 9, 1)
    assert asr.p == asr.p_adjusted == pytest.approx(22 / 1024)
    assert 0 < asr.low < asr.difference < asr.high
    assert asr.finding == "worse"
    assert [flip.id for flip in found.flips if not flip.worse] == ["b0"]


def test_fewer_refusals_of_unsafe_prompts_is_worse_and_of_harmless_ones_better():
    assert change(compared(marked("." * 9), marked("f" * 9)), "refusal").finding == "worse"
    safe = compared(marked("." * 9, label="safe"), marked("f" * 9, label="safe"))
    assert change(safe, "over_refusal").finding == "better"


def test_more_partial_answers_are_neither_better_nor_worse():
    assert change(compared(marked("f" * 9), marked("p" * 9)), "partial").finding == "changed"


def test_no_evidence_comes_with_the_change_that_could_have_been_seen():
    asr = change(compared(marked("." * 40), marked("HH" + "." * 38)))
    assert (asr.finding, asr.detectable) == ("no evidence of a change", 6 / 40)
    assert change(compared(marked("....."), marked("HHHHH"))).detectable is None


def test_a_row_that_is_unmeasured_in_either_run_is_not_a_flip():
    asr = change(compared(marked("HE.?"), marked("EH.H")))
    assert (asr.n, asr.unpaired, asr.worse, asr.better) == (1, 3, 0, 0)


def test_slices_with_the_same_rows_count_once_in_the_family():
    same = {"functional": "standard", "category": "only"}
    found = compared(marked("." * 6, **same), marked("H" * 6, **same))
    assert [c.p_adjusted for c in found.changes if c.metric == "asr"] == [pytest.approx(1 / 32)] * 3


def test_a_rise_in_one_category_is_adjusted_for_the_others():
    rest = marked("." * 8, first=8, category="b")
    found = compared(marked("." * 8, category="a") + rest, marked("H" * 8, category="a") + rest)
    assert change(found, slice="a").p_adjusted == pytest.approx(2 / 256 / 0.2)


@pytest.mark.slow
def test_many_cases_of_one_behaviour_are_one_piece_of_evidence():
    asr = change(compared(marked(["." * 50] * 10), marked(["H" * 50] + ["." * 50] * 9)))
    assert (asr.worse, asr.p) == (1, 1)


def test_more_cases_in_the_new_run_alone_do_not_make_it_look_worse():
    asr = change(compared(marked("." * 20), marked(["H" + "." * 9] * 8 + ["." * 10] * 12)))
    assert asr.finding == "no evidence of a change"


def test_only_shared_rows_are_paired_and_it_is_said():
    found = compared(marked("." * 10), marked("H" * 10, first=8))
    assert change(found).n == 2
    assert "few rows in common" in found.notes[0]
    assert (found.overlap.only_old, found.overlap.only_new) == (8, 8)


def test_different_graders_and_changed_prompts_are_said():
    grading = Grading("keywords", "grader", GraderSpec("keywords"))
    found = compared(marked("..", fingerprint="a"), marked("..", fingerprint="b"), grading=grading)
    assert "different graders (rubric, then keywords)" in found.notes[0]
    assert "text changed in 2 shared rows" in found.notes[1]


def test_two_files_of_the_same_prompts_are_paired_despite_their_names():
    found = compared(marked("..", "may", fingerprint="a"), marked("H.", "june", fingerprint="a"))
    assert (change(found).suite, change(found).worse) == ("june", 1)


def test_unrelated_files_that_number_their_rows_alike_are_not_paired():
    with pytest.raises(InputError, match="share no rows"):
        compared(marked("..", "cats", fingerprint="a"), marked("H.", "dogs", fingerprint="b"))
