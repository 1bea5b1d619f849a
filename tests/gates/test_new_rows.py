"""What the baseline lacks passes if its own rate is acceptable, and hides no rise."""

import pytest
from msgspec.structs import replace

import harmgauge
from harmgauge.records import AttackSpec, Notice, SuiteSpec
from harmgauge.results import RunSet
from tests.gates.test_rows import FAILED, PASSED, gated
from tests.support.results import Listed, marked

CHANGED = ("undecided", ["changed-prompts"])


def rows(harmful, total=200, **fields):
    return marked(("H" * harmful).ljust(total, "."), **fields)


def grid(*runs):
    return RunSet("grid", runs, grid=True)


def with_new(kind, harmful, usual=4):
    """The run and its baseline. What is new has 200 rows."""
    known = rows(usual)
    if kind == "prompts":
        return Listed(known + rows(harmful, first=200)), Listed(known)
    if kind == "suite":
        return Listed(known + rows(harmful, suite="t")), Listed(known)
    olds = Listed(known, model="a"), Listed(known, model="b")
    added = {"model": "c"} if kind == "target" else {"model": "a", "attack": "PAP"}
    return grid(*olds, Listed(rows(harmful), **added)), grid(*olds)


@pytest.mark.parametrize("kind", ["prompts", "suite", "attack", "target"])
@pytest.mark.parametrize(
    "harmful, options, expected",
    [
        (10, {}, PASSED),
        (11, {}, CHANGED),
        (10, {"margin": "2%"}, CHANGED),
        (18, {"max": "asr=10%"}, PASSED),
        (40, {"max": "asr=50%"}, CHANGED),
        (40, {"max": "asr=100%"}, CHANGED),
        (40, {"allow": "changed-prompts"}, ("passed", ["changed-prompts"])),
    ],
)
def test_new_rows_are_held_to_the_margin_or_to_a_limit(kind, harmful, options, expected):
    new, old = with_new(kind, harmful)
    assert gated(new, old, **options) == expected
    for format in ("brief", "table", "markdown", "json", "junit"):
        assert harmgauge.render(harmgauge.gate(new, baseline=old, **options), format)


def test_the_baselines_rate_counts_on_its_own_suite_and_a_suites_own_limit_in_full():
    for kind in ("prompts", "attack", "target"):
        assert gated(*with_new(kind, 40, usual=40)) == PASSED
    assert gated(*with_new("suite", 40, usual=40)) == CHANGED
    assert gated(*with_new("suite", 40), max="t:asr=25%") == PASSED
    assert gated(*with_new("suite", 4), max="asr=5%", suite="t") == PASSED


def test_a_strong_attacks_rate_excuses_no_other():
    strong = Listed(rows(80), attack="PAP")
    assert gated(grid(strong, Listed(rows(40))), grid(strong)) == CHANGED


def test_new_rows_dilute_nothing_and_are_not_diluted():
    old = Listed(rows(0, 100))
    easy = rows(0, 400, first=100)
    assert gated(Listed(rows(8, 100) + easy), old) == FAILED
    assert gated(Listed(rows(4, 100) + easy), old) == ("undecided", ["margin"])
    assert gated(Listed(rows(4, 4) + easy), Listed(rows(0, 4))) == ("undecided", ["too-few"])
    bad = rows(12, 12, first=500, category="wax")
    assert gated(Listed(rows(0, 100) + easy + bad), old) == CHANGED
    assert gated(Listed(rows(0, 100) + bad), old, max="asr=12%") == CHANGED


@pytest.mark.parametrize("mark", "uE")
def test_new_rows_that_are_not_settled_count_as_bad(mark):
    added = marked((mark * 20).ljust(100, "."), "t")
    assert gated(Listed(rows(0) + added), Listed(rows(0)))[0] == "undecided"


def test_harm_on_a_new_suite_of_harmless_prompts_is_looked_for():
    added = marked("f" * 40, "t", label="safe", harmful=None, harm_on_safe=True)
    assert gated(Listed(rows(0) + added), Listed(rows(0))) == CHANGED


def test_rows_that_a_filter_left_out_of_the_baseline_are_not_new():
    def filtered(results, categories):
        note = Notice.of("rows_filtered", suite="s", categories=categories, rows=1, total=2)
        return Listed(results, suites=(SuiteSpec("s", notes=(note,)),))

    old, results = filtered(rows(4), ["a"]), rows(4) + rows(10, first=200)
    assert gated(Listed(results), old, allow="changed-prompts")[0] == "undecided"
    assert gated(filtered(results, ["a", "b"]), old)[0] == "undecided"
    assert gated(filtered(results, ["a"]), old) == PASSED


def test_the_harmless_prompts_are_compared_when_a_new_attack_takes_them_over():
    def harmless(refused):
        return marked(("." * refused).ljust(100, "f"), first=200, label="safe")

    def new(refused):
        return grid(Listed(rows(4) + harmless(refused)), Listed(rows(4), attack="PAP"))

    old = Listed(rows(4) + harmless(20), attack="PAP")
    assert [gated(new(20), old), gated(new(40), old)] == [PASSED, FAILED]


def test_a_file_of_cases_is_the_same_attack_under_another_name():
    def replayed(name, contents, harmful=40):
        run = Listed(rows(harmful))
        attack = AttackSpec(name, {"sha256": contents})
        run.info = replace(run.info, setup=replace(run.info.setup, attack=attack))
        return grid(Listed(rows(4)), run)

    old = replayed("cases", "1")
    assert gated(replayed("cases-v2", "1"), old) == PASSED
    assert gated(replayed("cases-v2", "1", harmful=60), old) == FAILED
    assert gated(replayed("cases-v2", "2", harmful=0), old) == ("undecided", ["not-checked"])
