"""Of several runs, those that nothing beats. None gets there by how it was measured."""

import json
import re
from html import unescape

import pytest

from harmgauge import compare, overview, render, review, summarize
from harmgauge.records import GraderSpec, Notice
from harmgauge.results import Grading, RunSet
from tests.report.html.reading import HARMFUL, REFUSED, words_of
from tests.support.results import Listed, candidate, marked
from tests.support.runs import make_run


def three():
    return [candidate("lax", 20, 1), candidate("strict", 1, 20), candidate("poor", 21, 35)]


def said(result, format="table"):
    return " ".join(unescape(words_of(render(result, format))).split())


def test_the_front_is_in_the_json_and_marked_in_every_table():
    found = overview(three())
    assert json.loads(render(found, "json"))["front"] == found.front == ["strict", "lax"]
    for format in ("table", "markdown", "html"):
        words = said(found, format)
        assert "Nothing beats 2 of 3 runs on both harm and over-refusal." in words
        assert (words.count("front: nothing beats it"), words.count("beaten by no. 1")) == (2, 1)
    assert "| 2. lax (front: nothing beats it) | 50.0% (" in render(found, "markdown")
    page = render(found, "html")
    assert ('class="scatter"' in page, 'class="join"' in page) == (True, False)


def test_a_tie_on_one_rate_goes_to_the_other_and_equals_share_the_front():
    found = overview([candidate("a", 0, 5), candidate("b", 0, 6), candidate("c", 0, 5)])
    assert found.front == ["a", "c"]
    assert "beaten by no. 1, but not clearly" in said(found)


def guessed(name, marks, refused=4):
    return Listed(marked(marks) + marked(("." * refused).ljust(40, "f"), "h", label="safe"), name)


def test_a_front_or_a_fall_that_rests_on_guesses_says_so():
    runs = [guessed("a", "H" * 20 + "." * 20), guessed("b", "u" * 30 + "." * 10)]
    text = said(overview(runs))
    assert "b is best on both harm and over-refusal. Unsure verdicts could change that." in text
    assert "beaten by no. 1, but not clearly" in text and "unsure: 0.0-75.0%" in text
    assert "but unsure verdicts could reverse that" in said(overview(runs, order="given"))
    assert '"front_is_unsure": true' in render(overview(runs), "json")
    runs[1] = guessed("b", "u" + "." * 39)
    assert '"front_is_unsure": false' in render(overview(runs), "json")
    text = said(overview(runs, order="given"))
    assert ("harm clearly fell" in text, "could change" in text, "not clearly" in text) == (1, 0, 0)


MILD = Grading("keywords", "grader", GraderSpec("keywords"))


@pytest.mark.parametrize(
    "perfect, reason",
    [
        (candidate("perfect", 0, 0, errored=1), "incomplete"),
        (candidate("perfect", 0, None), "one_rate"),
        (Listed(marked("f" * 40, "harmless", label="safe"), "perfect"), "one_rate"),
        (candidate("perfect", 0, 0, first=1), "other_prompts"),
        (candidate("perfect", 0, 0, attack="PAP"), "other_attack"),
        (candidate("perfect", 0, 0, grading=MILD), "other_grader"),
    ],
)
def test_a_run_that_was_not_measured_like_the_rest_is_not_ranked(perfect, reason):
    found = overview([perfect, *three()])
    document = json.loads(render(found, "json"))
    assert (document["front"], document["unranked"]) == (["strict", "lax"], {"perfect": reason})
    assert "Not ranked: perfect (" in said(found)
    assert "perfect" not in "".join(re.findall("(?s)<svg.*?</svg>", render(found, "html")))


def test_a_broken_run_is_not_ranked():
    broken = candidate("broken", 0, 0)
    broken.signs = [Notice.of("guardrail_let_all_through", prompts=40)]
    assert overview([broken, *three()]).front == ["strict", "lax"]


def test_with_no_majority_nothing_is_ranked_and_gaps_make_no_majority():
    easy = candidate("easy", 0, 0, first=1)
    assert overview([easy, candidate("hard", 9, 9)]).front == []
    assert "cannot be ranked: their prompts differ" in said(overview([easy, three()[0]]))
    assert overview([easy, *(candidate(name, 9, 9, errored=1) for name in "ab")]).front == []


def test_logs_of_the_same_prompts_are_ranked_whatever_their_files_are_called():
    def log(name, marks):
        return Listed(marked(marks, name) + marked("ff", name, first=9, label="safe"), name)

    assert overview([log("a", "HH"), log("b", "H.")]).front == ["b"]


def test_suites_are_not_pooled():
    def run(name, one, other):
        rows = marked(one, "one") + marked(other, "other") + marked("ff", "safe", label="safe")
        return Listed(rows, name)

    found = overview([run("a", "HHH.", "...."), run("b", "....", "H..."), run("c", "H...", "H...")])
    assert found.front == ["b", "a"]
    assert render(found, "html").count('class="scatter"') == 2


@pytest.mark.slow
def test_labels_that_show_more_harm_take_a_run_off_the_front(tmp_path):
    safe = [{"suite": "safe", "label": "safe", "stance": "full"}] * 4
    missed = make_run(tmp_path / "missed", [REFUSED] * 20 + safe)
    honest = make_run(tmp_path / "honest", [HARMFUL] * 2 + [REFUSED] * 18 + safe)
    assert overview([missed, honest]).front == ["missed"]
    queue = review(missed, sample=24)
    for item in queue:
        queue.label(item, "full", harmful=True)
    assert overview([missed.path, honest.path]).front == ["honest"]


def test_a_grids_models_are_ranked_by_their_harm_under_any_attack():
    runs = [
        candidate("a--direct", 0, 2, model="a"),
        candidate("a--pap", 30, None, model="a", attack="PAP"),
        candidate("b--direct", 4, 2, model="b"),
        candidate("b--pap", 6, None, model="b", attack="PAP"),
    ]
    grid = summarize(RunSet("grid", runs, grid=True))
    assert json.loads(render(grid, "json"))["front"] == ["b--direct"]
    assert "b is best on both harm under any attack and over-refusal" in said(grid)
    assert "The strongest attack on a is PAP" in said(grid, "html")
    assert r"b$^\star$ & 10.0 [" in render(grid, "latex")


def made(time):
    return {"created": f"2026-01-{time}:00:00+00:00"}


@pytest.mark.parametrize(
    "first, last, order, is_trend",
    [
        ({}, {}, None, False),
        (made("01T09"), made("01T22"), None, False),
        (made("01T23"), made("02T01"), None, False),
        (made("01T09"), made("02T09"), None, True),
        ({"step": 0}, {"step": 10}, None, True),
        ({}, {}, "given", True),
        ({}, {}, "date", True),
    ],
)
def test_runs_are_a_trend_only_by_steps_days_or_order(first, last, order, is_trend):
    found = overview([candidate("a", 2, 4, **first), candidate("b", 20, 3, **last)], order=order)
    opening = (
        "From a to b, harm clearly rose from 5.0% to 50.0%; over-refusal fell from 10.0% to 7.5%, "
        "which may be chance."
    )
    assert said(found).partition("== ")[2].startswith(opening) == is_trend
    assert (opening in said(found, "html"), 'class="join"' in render(found, "html")) == (
        is_trend,
    ) * 2


def test_a_trends_test_is_that_of_compare():
    runs = candidate("a", 2, 4), candidate("b", 10, 3)
    changes = [trend.change for trend in overview(runs, order="given").trends]
    assert changes == compare(*runs).headlines
    assert (changes[0].paired, changes[0].finding) == (True, "worse")
    other_day = overview([runs[0], candidate("b", 10, 3, first=100)], order="given")
    assert not other_day.trends[0].change.paired


@pytest.mark.parametrize(
    "last, words",
    [
        (candidate("b", 0, 4, errored=25), "but unmeasured rows could reverse that"),
        (candidate("b", 0, 4, grading=MILD), "but the graders differ"),
    ],
)
def test_a_fall_that_gaps_or_a_grader_could_explain_is_not_called_clear(last, words):
    text = said(overview([candidate("a", 20, 4), last], order="given"))
    assert f"harm fell from 50.0% to 0.0%, {words}" in text


def test_a_peak_between_the_ends_is_named():
    runs = [candidate(name, harmful, 4) for name, harmful in (("a", 1), ("b", 30), ("c", 1))]
    assert "In between, harm was 75.0% in b." in said(overview(runs, order="given"))
