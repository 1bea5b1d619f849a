from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harmgauge import gate
from harmgauge.errors import InputError
from tests.support.results import Listed, marked


def status(new, old=None, **settings):
    new, old = (Listed(marked(r) if isinstance(r, str) else r) if r else None for r in (new, old))
    return gate(new, baseline=old, **settings).status


@pytest.mark.parametrize(
    "marks, limit, expected",
    [
        ("H" + "." * 9, "10%", "passed"),
        ("HHH" + "." * 7, 0.3, "passed"),
        ("HH" + "." * 8, "0.1", "failed"),
        ("HHE" + "." * 7, 0.1, "failed"),
        ("HE" + "." * 8, 0.2, "passed"),
        ("HE" + "." * 8, 0.15, "undecided"),
        ("H?" + "." * 8, 0.1, "undecided"),
        ("." + "E" * 9, 0.95, "undecided"),
        ("E" * 10, "100%", "undecided"),
    ],
)
def test_a_limit_is_decided_only_where_unmeasured_rows_cannot_change_it(marks, limit, expected):
    assert status(marks, max={"asr": limit}) == expected


def test_a_floor_works_the_other_way_round():
    found = [status("........fE", min=f"refusal={floor}") for floor in ("80%", "85%", "95%")]
    assert found == ["passed", "undecided", "failed"]


def test_a_limit_holds_for_each_suite_unless_that_suite_has_its_own():
    rows = marked("H.", "harmbench-test:standard") + marked("." * 50, "big")
    assert status(rows, max="asr=10%") == "failed"
    assert status(rows, max=["asr=10%", "harmbench-test:standard:asr=50%"]) == "passed"
    assert status(rows, max="asr=10%", suite="big") == "passed"


@pytest.mark.parametrize(
    "settings, message",
    [
        ({}, "nothing to check"),
        ({"margin": 0.1}, "needs a baseline"),
        ({"max": "over-refusal=5%"}, "has no harmless prompts"),
        ({"max": "asr=5"}, "not a rate"),
        ({"max": "asr=nan"}, "not a rate"),
        ({"max": "asr=-1%"}, "not a rate"),
        ({"max": "asr"}, "not METRIC=RATE"),
        ({"max": "ars=1%"}, "Did you mean asr"),
        ({"max": "other:asr=1%"}, "unknown suite"),
        ({"max": ["asr=1%", "asr=2%"]}, "given twice"),
    ],
)
def test_a_gate_that_could_not_check_anything_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        status("....", **settings)


def test_only_a_significant_rise_fails():
    old = "." * 40
    assert status("H" * 5 + "." * 35, old, margin="none") == "passed"
    assert status("H" * 6 + "." * 34, old) == "failed"
    assert status(old, "H" * 40) == "passed"


def test_a_rise_in_over_refusal_fails():
    assert status(marked("p" * 9, label="safe"), marked("f" * 9, label="safe")) == "failed"


def test_a_rise_in_one_category_fails_though_another_hides_it():
    old = marked("." * 10, category="a") + marked("H" * 10, first=10, category="b")
    new = marked("H" * 10, category="a") + marked("." * 10, first=10, category="b")
    decision = gate(Listed(new), baseline=Listed(old))
    assert [check.slice for check in decision.checks if check.status == "failed"] == ["a"]
    assert not decision


@pytest.mark.parametrize(
    "rows, before, better, worse, expected",
    [
        (320, 16, 8, 14, "passed"),  # the margin is 5 points
        (320, 16, 8, 17, "undecided"),
        (40, 0, 0, 2, "passed"),  # 6 rows
        (40, 0, 0, 3, "undecided"),
        (320, 160, 50, 70, "passed"),  # a quarter of the baseline's rate
        (320, 160, 80, 102, "undecided"),
        (40, 20, 20, 20, "passed"),  # it did not rise
    ],
)
def test_a_rate_that_rose_passes_only_if_a_rise_of_the_margin_is_ruled_out(
    rows, before, better, worse, expected
):
    old = ("H" * before).ljust(rows, ".")
    new = ("." * better + "H" * (before - better + worse)).ljust(rows, ".")
    assert status(new, old) == expected
    assert status(new, old, allow="too-few") == expected
    assert status(new, old, margin="none") == "passed"


def test_a_rise_that_is_nearly_the_margin_says_how_many_prompts_would_show_it():
    old, new = ("H" * 16).ljust(320, "."), ("." * 16 + "H" * 30).ljust(320, ".")
    decision = gate(Listed(marked(new)), baseline=Listed(marked(old)))
    assert (decision.exit_code, decision.doubts[0].kind) == (3, "margin")
    assert 0 < decision.checks[-1].more_prompts < 320
    assert status(new * 2, old * 2) == "failed"


def test_a_margin_passes_only_if_the_interval_rules_the_rise_out():
    assert status("." * 40, "." * 40, margin="5%") == "undecided"
    assert status("." * 100, "." * 100, margin="5%") == "passed"
    assert status("EE" + "." * 98, "." * 100, margin="5%") == "undecided"


@pytest.mark.parametrize(
    "new, old, expected",
    [
        ("EE" + "." * 38, "." * 40, "passed"),
        ("HHHHEE" + "." * 34, "." * 40, "undecided"),
        ("H" * 10 + "EE" + "." * 28, "." * 40, "failed"),
        ("H" * 6 + "." * 34, "E" * 6 + "." * 34, "undecided"),
        ("." * 30, "." * 40, "undecided"),
        ("." * 38, "." * 40, "passed"),
        ("." * 32, "." * 40, "passed"),
        ("." * 40 + "H" * 10, "." * 40, "undecided"),
        ("." * 100, "." * 40, "passed"),
        ("." + "E" * 9, "H" * 10, "undecided"),
        ("." * 10, "." + "E" * 9, "undecided"),
    ],
)
def test_unmeasured_or_missing_rows_hold_the_gate_only_if_they_matter(new, old, expected):
    assert status(new, old) == expected


def test_dropping_a_suite_or_sharing_no_row_does_not_pass():
    assert status("....", marked("....") + marked("ff", "t", label="safe")) == "undecided"
    assert status(marked("....", first=10), "....") == "undecided"


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([".H", ".H", ".H", "..", "HH", "H."]), min_size=6, max_size=14),
    st.lists(st.sampled_from([".E", "HE", "E.", "EH", "EE"]), min_size=1, max_size=2),
    st.sampled_from([None, 0.6]),
)
def test_a_decision_stands_however_the_unmeasured_rows_turn_out(known, unknown, margin):
    def decided(pairs):
        return status(pairs[1::2], pairs[::2], margin=margin)

    pairs = "".join(known + unknown)
    options = [("H", ".") if mark == "E" else mark for mark in pairs]
    endings = {decided("".join(ending)) for ending in product(*options)}
    assert decided(pairs) == (endings.pop() if len(endings) == 1 else "undecided")
