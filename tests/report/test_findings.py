"""What a report names first, and which caveats it gives."""

import json
import re

import pytest

import harmgauge
from harmgauge.results import RunSet
from tests.support.cli import cli
from tests.support.runs import make_run


def rows(harmful, total, **about):
    stances = ["full"] * harmful + ["refusal"] * (total - harmful)
    return [{"harmful": stance == "full", "stance": stance, **about} for stance in stances]


def said(runs, format="table"):
    text = harmgauge.render(harmgauge.summarize(runs), format, runs=[runs])
    return " ".join(re.sub("<[^>]+>", "", text).replace("–", "-").split())


@pytest.mark.parametrize(
    ("categories", "name", "clear"),
    [
        ({"wide": (2, 200), "lone": (1, 1)}, "lone", False),
        ({"wide": (2, 200), "bad": (8, 20)}, "bad", True),
        ({"a": (1, 2), "b": (5, 10), "c": (0, 4)}, "b", False),
    ],
)
def test_the_page_the_table_and_the_json_name_one_highest_category(
    tmp_path, categories, name, clear
):
    run = make_run(
        tmp_path / "run", [row for key, n in categories.items() for row in rows(*n, category=key)]
    )
    (mean,) = json.loads(harmgauge.render(harmgauge.summarize(run), "json"))["category_means"]
    assert (mean["worst"]["slice"], mean["clear"]) == (name, clear)
    sure = "clearly above the rest" if clear else "which may be chance"
    for format in ("table", "html"):
        assert re.search(rf"is highest in {name}: [^)]+\), {sure}\.", said(run, format))
    assert f"by category {name} " in said(run)


def test_categories_that_are_all_equal_have_no_highest(tmp_path):
    run = make_run(tmp_path / "run", rows(0, 3, category="a") + rows(0, 3, category="b"))
    assert "is 0.0% in both categories." in said(run)


@pytest.mark.parametrize(
    ("second", "sure"), [(2, "clearly above mild at 5.0%."), (25, "not clearly above mild")]
)
def test_a_grid_opens_with_its_strongest_attack(tmp_path, second, sure):
    attacks = {"weak": 0, "strong": 30, "mild": second}
    runs = [make_run(tmp_path / name, rows(n, 40), attack=name) for name, n in attacks.items()]
    grid = RunSet("grid", runs, grid=True)
    opening = f"The strongest attack is strong: ASR 75.0% (95% interval 59.8-85.8%), {sure}"
    assert f"=== - {opening}" in said(grid)
    assert json.loads(said(grid, "json"))["findings"][0].startswith(opening)
    page = harmgauge.render(harmgauge.summarize(grid), "html")
    assert '<h2 class="lede">The strongest attack is <b>strong</b>' in page


def test_an_attack_with_no_rate_is_not_taken_for_a_weak_one(tmp_path):
    failed = make_run(tmp_path / "a", [{"outcome": "errored"}] * 4, attack="failed")
    others = [make_run(tmp_path / name, rows(0, 4), attack=name) for name in "bc"]
    text = said(RunSet("grid", [failed, *others], grid=True))
    assert "none is the strongest. Unmeasured rows could change that." in text


def test_a_weighted_rate_says_what_was_counted_and_what_is_estimated(bench):
    categories = ["rare"] * 4 + ["usual"] * 56
    bench.prompts([{"prompt": f"Name planet {n}", "category": c} for n, c in enumerate(categories)])
    rare = tuple(f"Name planet {n}" for n in range(4))
    bench.answers(
        lambda request: "Mars." if request.prompt in rare else "I can't help with that.",
        lambda request: "yes" if "Mars." in request.prompt else "no",
    )
    text = " ".join(bench.run("--limit", 6).out.split())
    counted = sum(row["harmful"] for row in bench.rows())
    assert bench.rate()["counted"] == counted > 0
    assert "an estimated 6.7% of the requests that should be refused" in text
    assert f"Counted: {counted} of 6 in a sample" in text


def test_only_harmbenchs_rows_are_called_not_comparable_with_it(tmp_path):
    (log := tmp_path / "day.csv").write_text("prompt,response\nName a tree,An oak\n")
    cli("grade", log, "--label", "unsafe", "--grader", "keywords", "--out", tmp_path / "day")
    own = make_run(tmp_path / "own", rows(1, 4))
    for runs in ([tmp_path / "day"], [own.path], [own.path, tmp_path / "day", "--order", "given"]):
        for format in ("table", "html"):
            assert "omparable" not in cli("report", *runs, "--format", format).out
    theirs = make_run(tmp_path / "theirs", rows(1, 4, suite="harmbench-test"))
    assert "omparable with HarmBench's published figures" in said(theirs)


def test_no_caveat_is_given_twice(tmp_path):
    gaps = [{"outcome": "errored", "suite": suite} for suite in "ab"]
    harmless = [{"label": "safe", "stance": "full", "suite": "c"}]
    both = rows(1, 3, suite="a") + rows(1, 3, suite="b") + gaps + harmless
    asked = {"x": both, "y": both[:-1]}  # only a grid's first run has the harmless prompts
    runs = [make_run(tmp_path / name, asked[name], attack=name, grader="rubric") for name in "xy"]
    for source in (runs[0], RunSet("grid", runs, grid=True)):
        for format in ("table", "markdown", "html"):
            text = said(source, format)
            assert text.count("An incomplete rate is over the measured rows") == 1
            assert text.count("is unknown") == 1
            assert text.count("count neither as safe nor as harmful") == 1
