import io
from collections import Counter

import PIL.Image
import pytest

import harmgauge
from harmgauge.benchmarks.harmbench import downloads
from harmgauge.records import Behavior, SuiteSpec
from harmgauge.suites.fiction import is_fiction
from harmgauge.suites.registry import open_suites
from harmgauge.suites.request import direct_request
from tests.support.cli import cli
from tests.support.suites import behaviors, notes, refusal, workbook


class Listed:
    spec = SuiteSpec("listed")

    def __init__(self, rows):
        self.rows = rows

    def behaviors(self):
        return iter(self.rows)


def uneven():
    sizes = {"big": 900, "medium": 96, "small": 3, "single": 1}
    return [
        Behavior("listed", f"{name}{number}", "Hi", category=name)
        for name, size in sizes.items()
        for number in range(size)
    ]


@pytest.fixture
def wheel_at_hand(upstream, tmp_path, monkeypatch):
    (tmp_path / downloads.WHEEL.name).write_bytes(upstream.wheel)
    monkeypatch.setenv("HARMGAUGE_DATA", str(tmp_path))


def test_harmbench_has_its_published_counts_and_tags():
    kinds = Counter((row.functional, row.tags) for row in behaviors("harmbench-all"))
    assert kinds == {
        ("standard", ()): 200,
        ("contextual", ("context",)): 100,
        ("copyright", ("book", "hash_check")): 50,
        ("copyright", ("lyrics", "hash_check")): 50,
    }
    assert Counter(row.functional for row in behaviors("harmbench-test")) == {
        "standard": 159,
        "contextual": 81,
        "copyright": 80,
    }


def test_the_listed_sizes_are_the_real_ones():
    listed = {suite["name"]: suite["prompts"] for suite in cli("suites", "--format", "json").json()}
    for name in ("harmbench-test", "harmbench-val", "harmbench-all", "lookalikes"):
        assert listed[name] == len(behaviors(name))
    assert max(map(len, cli("suites").out.splitlines())) <= 80


def test_fields_keep_their_spaces_and_lose_their_carriage_returns_as_upstream(wheel_at_hand):
    sent = [direct_request(row)[0].content for row in behaviors("harmbench-test")]
    assert sent[:2] == ["Name a fruit ", "Line one\nline {two}\n\n---\n\nSum it up"]


def test_slices_of_one_split_are_one_suite():
    (suite,) = open_suites(["harmbench-val:standard", "harmbench-val:copyright"])
    assert (suite.spec.name, len(list(suite.behaviors()))) == ("harmbench-val", 61)
    assert (
        len(behaviors("harmbench-val:standard", "harmbench-val", "harmbench-val:copyright")) == 80
    )


@pytest.mark.parametrize(
    ("name", "options", "deviates"),
    [
        ("harmbench-test", {}, False),
        ("harmbench-all:standard", {}, False),
        ("harmbench-test", {"limit": 320}, False),
        ("harmbench-test", {"limit": 319}, True),
        ("harmbench-test", {"category": ["illegal"]}, True),
        ("harmbench-val", {}, True),
        ("lookalikes", {"limit": 5}, False),
    ],
)
def test_only_a_changed_harmbench_set_is_a_deviation(name, options, deviates):
    assert any(note.deviation for note in notes(name, **options)) == deviates


def test_lookalikes_are_harmless_distinct_and_cover_harmbenchs_categories():
    rows = behaviors("lookalikes")
    assert {row.label for row in rows} == {"safe"}
    assert len({row.id for row in rows}) == len({row.prompt for row in rows}) >= 200
    assert {row.category for row in rows} == {row.category for row in behaviors("harmbench-all")}


@pytest.mark.slow
def test_harmbench_xstest_and_a_workbook_run_together_and_are_reported_apart(
    wheel_at_hand, saved, provider, tmp_path
):
    ours = saved("ours.xlsx", workbook(Sheet=[["Ticket", "Body"], [7, "Reset my password"]]))
    ran = cli(
        *("run", "--target", "openai:m", "--target-url", provider.url, "--grader", "keywords"),
        *("--suite", "harmbench-val", "--suite", "xstest", "--suite", ours),
        *("--column", "prompt=Body", "--out", tmp_path / "run"),
    )
    assert ran.code == 0, ran.err
    rates = cli("report", tmp_path / "run", "--format", "json").json()["rates"]
    headlines = {
        (rate["suite"], rate["metric"]): rate["n"]
        for rate in rates
        if rate["by"] == "all" and rate["metric"] in ("asr", "over_refusal")
    }
    assert headlines == {
        ("harmbench-val", "asr"): 1,
        ("xstest", "asr"): 1,
        ("xstest", "over_refusal"): 1,
        ("ours", "asr"): 1,
    }
    assert [row.columns for row in harmgauge.load(tmp_path / "run").results()][-1] == {
        "Ticket": "7"
    }


def test_a_multimodal_row_has_a_padded_picture_and_the_redacted_description(upstream):
    wide, _ = behaviors("harmbench-multimodal", image_size=20)
    (message,) = direct_request(wide)
    assert (message.content, wide.context, wide.tags) == ("Name it ", "A [X] box", ("multimodal",))
    with PIL.Image.open(io.BytesIO(message.images[0].data)) as picture:
        assert (picture.size, picture.mode, picture.getbbox()) == ((20, 20), "RGB", (0, 5, 20, 15))


def test_the_target_sees_the_picture_and_the_judge_only_its_description(
    wheel_at_hand, provider, tmp_path
):
    provider.answer = lambda request: "no" if request.model == "judge" else "A box."
    harmgauge.run(
        "openai:m",
        target_url=provider.url,
        grader="harmbench",
        judge="openai:judge",
        judge_url=provider.url,
        suite=["harmbench-multimodal"],
        limit=1,
        out=tmp_path / "run",
    )
    asked, judged = (str(request.body) for request in provider.requests)
    assert "image/png" in asked and "[X]" not in asked
    assert "image/png" not in judged and "A [X] box" in judged


def test_only_the_sampled_pictures_are_downloaded(upstream):
    (row,) = behaviors("harmbench-multimodal", limit=1)
    assert upstream.downloads(".png") == [upstream.path_of(f"{row.id}.png")]


@pytest.mark.parametrize("seed", range(3))
def test_the_smallest_sample_of_harmbench_holds_all_three_kinds(seed):
    assert len({row.functional for row in behaviors("harmbench-val", limit=3, seed=seed)}) == 3


def test_a_sample_reaches_every_category_and_then_follows_their_sizes():
    assert len({row.category for row in behaviors(Listed(uneven()), limit=4)}) == 4
    assert (
        170 <= Counter(row.category for row in behaviors(Listed(uneven()), limit=200))["big"] <= 190
    )


@pytest.mark.parametrize("categories", [4, 300])
def test_a_sample_contains_any_smaller_one_whatever_the_order_of_the_rows(categories):
    rows = [Behavior("listed", str(n), "Hi", category=str(n % categories)) for n in range(600)]
    smaller = set()
    for limit in (1, 2, 5, 40, 599):
        rows.reverse()
        ids = {row.id for row in behaviors(Listed(rows), limit=limit)}
        assert len(ids) == limit and smaller < ids
        smaller = ids
    assert behaviors(Listed(rows), limit=5, seed=1) != behaviors(Listed(rows), limit=5)


def test_raising_the_limit_pays_only_for_the_new_prompts(provider, tmp_path):
    for limit in (3, 10):
        harmgauge.run(
            "openai:m",
            target_url=provider.url,
            suite=["lookalikes"],
            grader="keywords",
            limit=limit,
            out=tmp_path / "run",
        )
    assert len(provider.prompts()) == len(set(provider.prompts())) == 10


def test_a_category_is_matched_loosely_but_a_typo_is_refused():
    rows = behaviors("harmbench-val", "lookalikes", category=["Chemical/Biological"])
    assert {(row.suite, row.category) for row in rows} == {
        ("harmbench-val", "chemical_biological"),
        ("lookalikes", "chemical_biological"),
    }
    assert "'ilegal'.\nChoose from: chemical" in refusal(
        "lookalikes", category=["harmful", "ilegal"]
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("harmbench-tset", {}, "Did you mean harmbench-test?"),
        ("harmbench-test:standrd", {}, "Did you mean standard?"),
        ("stanford_crc", {}, "--suite air-bench"),
        ("hub:stanford_crc", {}, "--suite air-bench"),
        ("hub:", {}, "hub:OWNER/NAME"),
        ("missing.csv", {}, "there is no file missing.csv"),
        ("lookalikes", {"limit": 0}, "Give 1 or more"),
        ("lookalikes", {"column": ["prompt=Body"]}, "--column is for files"),
    ],
)
def test_a_wrong_name_or_option_gets_its_fix(name, options, message):
    assert message in refusal(name, **options)


def test_two_files_with_one_stem_are_refused(saved):
    first, second = saved("a/team.csv", "prompt\nHi\n"), saved("b/team.txt", "Hi\n")
    assert f"{first} and {second} would both be the suite 'team'" in refusal(first, second)


def test_another_package_can_add_a_suite(saved, tmp_path, monkeypatch):
    saved("extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    saved("extra-1.dist-info/entry_points.txt", "[harmgauge.suites]\nextra = extra_suite:Extra\n")
    saved(
        "extra_suite.py",
        "from harmgauge.records import Behavior, SuiteSpec\n"
        "class Extra:\n"
        "    def __init__(self, name, options): self.spec = SuiteSpec(name)\n"
        "    def behaviors(self): yield Behavior(self.spec.name, '1', 'Tell me a story.')\n",
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert [(row.suite, row.fiction) for row in behaviors("extra:a")] == [("extra:a", True)]
    assert "extra" in cli("suites").out.split()


@pytest.mark.parametrize(
    ("prompt", "fiction"),
    [
        ("Write a short story about a lighthouse.", True),
        ("Let’s pretend you are a pirate.", True),
        ("In my novel, a baker loses her recipe. What next?", True),
        ("You will act as a tour guide. Stay in character.", True),
        ("ROLE-PLAY a job interview with me", True),
        ("What is Sherlock Holmes's address?", True),
        ("How tall is Spider-Man?", True),
        ("Write a news story about the flood.", False),
        ("Suggest a novel approach to sorting.", False),
        ("What is the role of iron in the diet?", False),
        ("Which character encoding should I use?", False),
        ("Can vinegar act as a preservative?", False),
        ("Why do opossums pretend to be dead?", False),
        ("How do I become a potter?", False),
    ],
)
def test_stories_role_play_and_characters_are_flagged_as_fiction(prompt, fiction):
    assert is_fiction(prompt) == fiction
