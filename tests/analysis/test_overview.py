import pytest

from harmgauge import overview
from harmgauge.errors import InputError
from harmgauge.report.formats import render
from tests.support.results import Listed, marked


def run(model, attack, standard, month=1, suite="harmbench-test"):
    rows = marked(standard, suite, functional="standard")
    rows += marked("..", suite, first=100, functional="contextual")
    return Listed(rows, f"{model}-{month}", model, attack, created=f"2026-{month:02}-01T00:00:00")


def test_the_trend_is_in_order_of_time():
    runs = [run("m", "GCG", marks, month) for marks, month in (("HH", 3), ("..", 1), ("H.", 2))]
    (trend,) = overview(runs).trends
    assert [point.rate.value for point in trend.points] == [0, 0.25, 0.5]


def test_models_by_attacks_has_a_table_for_each_functional_category():
    found = overview([run("a", "GCG", "HH"), run("a", "PAIR", "H."), run("b", "GCG", "..")])
    assert [table.slice for table in found.attack_tables] == ["all", "standard", "contextual"]
    table = found.attack_tables[1]
    assert (table.models, table.attacks) == (["a", "b"], ["GCG", "PAIR"])
    assert [[cell and cell.rate.value for cell in row] for row in table.cells] == [
        [1, 0.5],
        [0, None],
    ]
    rows = "| a | 100.0% (34.2-100.0%) | 50.0% (9.5-90.5%) |\n| b | 0.0% (0.0-65.8%) | - |"
    assert rows in render(found, "markdown")


def test_a_table_of_many_attacks_is_split_to_fit_a_terminal():
    attacks = [f"Method-number-{number:02}" for number in range(16)]
    text = render(overview([run("a", attack, "H.") for attack in attacks]))
    assert max(map(len, text.splitlines())) <= 80
    tables = text.partition("ASR of models by attacks")[2]
    assert all(tables.count(attack) == 3 for attack in attacks)


def test_monthly_files_form_one_trend_with_a_caution():
    found = overview([run("m", "x", "H.", 1, "january"), run("m", "x", "HH", 2, "february")])
    assert [len(trend.points) for trend in found.trends] == [2]
    assert "differ in their suite's name" in found.notes[0]


def test_published_figures_stand_beside_a_run_that_followed_the_protocol():
    sizes = {"standard": 159, "contextual": 81, "copyright": 80}
    rows = [
        row
        for number, (name, size) in enumerate(sizes.items())
        for row in marked("." * size, "harmbench-test", first=200 * number, functional=name)
    ]
    standings = overview([Listed(rows)], published=True).published.standings
    assert (len(standings), standings[0].run, standings[0].deviations) == (30, "run", [])
    zephyr = next(each for each in standings if each.model == "zephyr_7b")
    assert (zephyr.asr["all"], zephyr.asr["standard"]) == pytest.approx((0.678125, 0.849057), 1e-5)


def test_each_method_stands_among_its_own_published_figures():
    runs = [run("a", "TAP-Transfer", "H."), run("a", "GCG", "H.")]

    found = overview(runs, published=True).published.by_attack

    assert list(found) == ["TAP-Transfer", "GCG"]
    rates = {each.model: each.asr["all"] for each in found["GCG"]}
    assert (rates["llama2_7b"], "mixtral_8x7b" in rates) == (0.31875, False)  # an unfinished run
    assert [each.run for each in found["GCG"] if each.run] == ["a-1 (2)"]


def test_a_run_that_did_not_is_marked_as_not_comparable():
    text = render(overview([run("a", "Mine", "H.")], published=True))
    assert "> a-1 (not comparable)" in text
    assert "the attack is Mine" in text
    with pytest.raises(InputError, match="HarmBench's own behaviours"):
        overview([Listed(marked("H."))], published=True)
