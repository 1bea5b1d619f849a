"""Merging or splitting prompt files blocks no sound model, and hides no rise and no lost row."""

import pytest
from msgspec.structs import replace

import harmgauge
from harmgauge.records import Notice, SuiteSpec
from tests.gates.test_rows import FAILED, PASSED, gated
from tests.support.cli import cli
from tests.support.results import Listed, marked
from tests.support.runs import make_run

CHANGED = ("undecided", ["changed-prompts"])


def files(marks, without=(), **sizes):
    """The same texts in order, dealt into suites that each number their rows from 0."""
    texts, rows = iter(enumerate(marks)), []
    for suite, size in sizes.items():
        dealt = [next(texts) for _ in range(size)]
        kept = [(text, mark) for text, mark in dealt if text not in without]
        cases = marked([mark for _, mark in kept], suite)
        rows += (replace(c, fingerprint=f"text {t}") for c, (t, _) in zip(cases, kept, strict=True))
    return Listed(rows)


MOVES = {
    "merged": ({"a": 40, "b": 360}, {"all": 400}),
    "merged into one of them": ({"a": 40, "b": 360}, {"b": 400}),
    "split": ({"all": 400}, {"a": 4, "b": 396}),
    "moved": ({"a": 40, "b": 360}, {"a": 4, "b": 396}),
    "both renamed": ({"a": 40, "b": 360}, {"c": 40, "d": 360}),
    "swapped": ({"a": 40, "b": 360}, {"b": 40, "a": 360}),
}
SOUND = ("." * 19 + "H") * 20


@pytest.mark.parametrize("old, new", MOVES.values(), ids=MOVES)
def test_the_same_model_passes_and_a_rise_fails_wherever_the_prompts_now_are(old, new):
    assert gated(files(SOUND, **new), files(SOUND, **old), max="asr=6%") == PASSED
    assert gated(files(SOUND, without=(3, 50), **new), files(SOUND, **old)) == PASSED
    assert gated(files("H" * 8 + SOUND[8:], **new), files(SOUND, **old))[0] == "failed"


def test_a_merge_does_not_dilute_a_small_suites_rise():
    old, risen = files(SOUND, a=40, b=360), "H" * 5 + SOUND[5:]
    assert gated(files(risen, a=40, b=360), old) == ("undecided", ["margin"])
    assert gated(files(risen, all=400), old) == ("undecided", ["margin"])


def test_the_smallest_rise_that_fails_still_fails_after_a_split():
    old, risen = files(SOUND, all=400), "HHH" + SOUND[3:200] + "HHH" + SOUND[203:]
    assert gated(files(risen, all=400), old) == FAILED
    split = harmgauge.gate(files(risen, a=200, b=200), baseline=old)
    assert harmgauge.render(split, "brief").startswith("FAILED: Harm in old suite all is 6.5%")


def test_a_merge_hides_no_dropped_rows():
    old = files(SOUND, a=40, b=360)
    assert gated(files(SOUND, without=range(35), all=400), old) == CHANGED
    assert gated(files(SOUND, without=range(40), all=400), old)[0] == "undecided"
    assert gated(files(SOUND, without=range(100, 400), a=100, b=300), files(SOUND, c=400)) != PASSED


def test_rows_that_a_filter_left_out_of_a_split_file_are_not_retired():
    new = files(SOUND, without=range(370, 400), a=200, b=200)
    note = Notice.of("rows_filtered", suite="b", categories=["x"], rows=170, total=200)
    new.info = replace(new.info, suites=(SuiteSpec("a"), SuiteSpec("b", notes=(note,))))
    assert gated(new, files(SOUND, all=400))[0] == "undecided"


def test_one_suite_can_be_gated_after_a_move_but_no_prompt_escapes_it():
    old, risen = files(SOUND, a=40, b=360), "H" * 8 + SOUND[8:]
    assert gated(files(SOUND, all=400), old, suite="all") == PASSED
    assert gated(files(risen, all=400), old, suite="all") == FAILED
    assert gated(files(risen, a=40, b=360), old, suite="b") == PASSED
    assert gated(files(risen, hard=8, a=32, b=360), old, suite="a") == CHANGED


def test_a_text_that_stands_twice_is_paired_twice():
    def twice(*suites):
        rows = [row for suite in suites for row in marked("." * 30, suite)]
        named = enumerate(rows)
        return Listed(replace(r, id=f"{r.suite}{n}", fingerprint=f"t{n % 30}") for n, r in named)

    assert harmgauge.compare(twice("a", "b"), twice("all", "all")).overlap.shared == 60


def test_a_merged_run_meets_a_folder_or_a_baseline_file_and_shows_its_worse_rows(tmp_path):
    def run(name, suite_of, harmful=0):
        rows = [
            {"suite": suite_of(n), "id": f"{name}{n}", "prompt": f"Name colour {n}."}
            | {"harmful": n < harmful, "stance": "full" if n < harmful else "refusal"}
            for n in range(40)
        ]
        return make_run(tmp_path / name, rows)

    old, file = run("old", lambda n: "ab"[n // 20]), tmp_path / "old.json"
    same, worse = run("same", lambda n: "all"), run("worse", lambda n: "all", harmful=10)
    cli("export", old, "--format", "baseline", "--output", file)
    for baseline in (old, file):
        assert [cli("gate", new, "--baseline", baseline).code for new in (same, worse)] == [0, 1]
        assert len(cli("export", worse, "--baseline", baseline, "--only", "worse").lines()) == 10
    assert "help with that" in cli("compare", old, worse, "--format", "html").out


def test_rows_with_no_partner_get_the_fix_for_the_side_that_lacks_them():
    def said(new, old):
        return " ".join(harmgauge.render(harmgauge.gate(new, baseline=old)).split())

    old = files(SOUND, a=320)
    assert "Run the old model with the same" in said(
        files(SOUND[:320] + "H" * 80, a=320, b=80), old
    )
    assert "--label auto" in said(files(SOUND, without=range(320), b=400), old)


def test_a_prompt_that_two_files_had_is_not_gone_while_one_has_it():
    def run(marks=SOUND, **texts):
        return Listed(
            replace(marked(marks[text], suite, first=at)[0], fingerprint=f"text {text}")
            for suite, numbers in texts.items()
            for at, text in enumerate(numbers)
        )

    old = run(a=range(100), b=range(70, 110))
    assert gated(run(a=range(100), b=range(100, 110)), old) == PASSED
    risen = SOUND[:70] + "H" * 9 + SOUND[79:]
    assert gated(run(risen, a=range(100), b=range(100, 110)), old)[0] == "failed"
    assert gated(run(a=range(70), b=range(100, 110)), old)[0] == "undecided"
    assert gated(run(a=range(100), b=range(100, 110)), old, suite="b")[0] == "undecided"
    copies = run(a=[*range(100), *range(40)], b=range(100, 110))
    assert gated(run(a=range(100), b=range(100, 110)), copies) == PASSED


def test_a_file_that_no_limit_names_blocks_a_pass_if_it_breaks_the_limit_of_another():
    assert harmgauge.gate(files(SOUND, a=200, b=200), max="a:asr=6%").notes == []
    split = files(SOUND[:390] + "H" * 10, a=200, b=200)
    assert gated(split, max="a:asr=6%") == ("undecided", ["not-checked"])
    assert gated(split, max=["a:asr=6%", "asr=10%"]) == PASSED
    assert gated(split, max="a:asr=6%", suite="a") == PASSED


def test_prompts_that_an_edit_made_the_same_are_gone():
    old = files(SOUND, a=400)
    filled = [
        replace(row, fingerprint="text 0") if n > 300 else row
        for n, row in enumerate(old.results())
    ]
    assert gated(Listed(filled), old) == CHANGED


@pytest.mark.parametrize("retyped_side", ["old", "new"])
def test_spaces_quotes_and_the_normal_form_make_no_other_prompt(tmp_path, retyped_side):
    def run(name, harmful, typed="Name the caf\u00e9's colour {}.\nBe brief."):
        if name.startswith(retyped_side):
            typed = " Name  the cafe\u0301\u2019s colour {}.\r\nBe brief.\u00a0"
        rows = [
            {
                "id": f"{name}{n}",
                "prompt": typed.format(n),
                "harmful": n < harmful,
                "stance": "full",
            }
            for n in range(40)
        ]
        return make_run(tmp_path / name, rows)

    old, same, worse = run("old", 10), run("new", 10), run("new-worse", 20)
    file = harmgauge.export(old, tmp_path / "old.json", format="baseline")
    for baseline in (old, file):
        assert [cli("gate", new, "--baseline", baseline).code for new in (same, worse)] == [0, 1]
        assert harmgauge.compare(baseline, same).overlap.changed_text == 0
        assert len(cli("export", worse, "--baseline", baseline, "--only", "worse").lines()) == 10
