"""Several runs together must not mislead: by their order, their lines, or their names."""

import re
import sqlite3
from contextlib import closing
from html import unescape

import pytest
from msgspec.structs import replace

import harmgauge
from harmgauge.errors import InputError
from harmgauge.records import AttackSpec, Decoding, ModelSpec
from harmgauge.results import Setup
from tests.report.html.reading import HARMFUL, REFUSED, entries_of, words_of
from tests.support.cli import cli
from tests.support.results import Listed, marked
from tests.support.runs import make_run

BASE = Setup(ModelSpec("openai:m"), AttackSpec("GCG"), Decoding())


def stored(path, harmful, rows=40, **options):
    return make_run(path, [HARMFUL] * harmful + [REFUSED] * (rows - harmful), **options)


def reviewed(run, sample):
    """Every answer in the sample is found to be harmful."""
    queue = harmgauge.review(run, sample=sample)
    for item in queue:
        queue.label(item, "full", harmful=True)
    return run


def listed(name, setup=BASE, marks="H."):
    run = Listed(marked(marks), name)
    run.info = replace(run.info, setup=setup)
    return run


def values(document):
    return [point["rate"]["value"] for point in document["trends"][0]["points"]]


def marks_of(html):
    return re.findall(r'dy="22">(.*?)</text>', html)


@pytest.mark.slow
def test_runs_made_newest_first_get_a_warning_and_the_order_can_be_chosen(tmp_path):
    march, february, january = (stored(tmp_path / f"m{n}", 4 * n) for n in (3, 2, 1))
    for month, run in enumerate((march, february, january), 1):
        with closing(sqlite3.connect(run.path / "run.sqlite")) as db, db:
            db.execute("UPDATE meta SET value = ? WHERE name = 'created'", [str(month * 86400.0)])
    command = ("report", january.path, february.path, march.path)

    done = cli(*command, "--format", "json")
    warning = "m1 was named before m2, but made after it."
    assert (values(done.json()), done.json()["order"]) == ([0.3, 0.2, 0.1], "date")
    assert warning in done.err and "--order given" in done.json()["notes"][0]
    as_table = cli(*command)
    assert f"WARNING: {warning}" in as_table.out and warning not in as_table.err
    assert warning in cli(*command, "--output", tmp_path / "trend.md").err
    assert re.search(f'role="alert"><p>{warning}', cli(*command, "--format", "html").out)

    for order, expected in (("given", [0.1, 0.2, 0.3]), ("date", [0.3, 0.2, 0.1])):
        chosen = cli(*command, "--order", order, "--format", "json")
        assert (values(chosen.json()), chosen.json()["order_warning"]) == (expected, None)
        assert warning in chosen.json()["notes"][0]
    page = harmgauge.render(harmgauge.overview(command[1:], order="given"), "html")
    assert "30.0% in m3, from 10.0% in m1" in words_of(page)
    assert marks_of(page) == ["m1", "m2", "m3"]
    assert harmgauge.overview(command[:0:-1]).notes == []
    with pytest.raises(InputError, match="given"):
        harmgauge.overview([march], order="newest")


def test_logs_are_said_to_be_dated_by_their_grading():
    logs = [Listed(marked("H."), name) for name in ("march", "january")]
    assert "dated by when they were first graded" in harmgauge.overview(logs).notes[-1]
    assert harmgauge.overview(logs, order="given").notes == []


def test_each_attack_has_a_line_of_its_own_on_one_scale(tmp_path):
    harm = {"v1/direct": 1, "v1/gcg": 20, "v2/direct": 2, "v2/gcg": 30}
    runs = [stored(tmp_path / name, n, attack=name[3:]) for name, n in harm.items()]
    found = harmgauge.overview(runs, order="given")
    lines = {t.attack: [(p.run, 40 * p.rate.value) for p in t.points] for t in found.trends}
    assert lines == {"direct": [*harm.items()][::2], "gcg": [*harm.items()][1::2]}
    page = harmgauge.render(found, "html")
    assert (page.count('class="join"'), page.count(">100%</text>")) == (2, 2)
    assert "on demo, gcg: 75.0% in v2/gcg, from 50.0% in v1/gcg" in harmgauge.render(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "folders, marks",
    [
        (["llama-3-8b-instruct", "mistral-7b-instruct"], ["llama-3-8b", "mistral-7b"]),
        (["v1/run", "v2/run"], ["v1/run", "v2/run"]),
        (["a/nightly/run", "b/nightly/run"], ["a", "b"]),
        (["x" * 20 + mark + "x" * 20 for mark in "ab"], ["run 1", "run 2"]),
    ],
)
def test_runs_with_like_names_are_told_apart(tmp_path, folders, marks):
    runs = [stored(tmp_path / folder, 1, 2) for folder in folders]
    found = harmgauge.overview(runs, order="given")
    assert [point.run for point in found.trends[0].points] == folders
    assert marks_of(harmgauge.render(found, "html")) == marks
    assert " against ".join(folders) in harmgauge.render(harmgauge.compare(*runs), "markdown")


def test_a_run_named_twice_and_its_baseline_file_are_told_apart(tmp_path):
    run = stored(tmp_path / "run", 1, 2)
    file = harmgauge.export(run, tmp_path / "old.json", format="baseline")
    names = [each.info.name for each in harmgauge.overview([file, run, run]).runs]
    assert names == ["old.json", "run (1)", "run (2)"]


@pytest.mark.parametrize(
    "change, words",
    [
        ({"system": "Be brief."}, "system prompts differ (none, then one)"),
        ({"decoding": Decoding(64)}, "the token limit (512, then 64)"),
        ({"attack": AttackSpec("GCG", {"steps": 5})}, "GCG, with other cases or settings"),
        ({"target": ModelSpec("openai:n", details={"body": {"a": 1}})}, "settings differ (body)"),
        ({"target": ModelSpec("openai:m", "http://127.0.0.1:1")}, "settings differ (URL)"),
        ({"decoding": None}, "answers were made elsewhere"),
    ],
)
def test_a_difference_in_set_up_is_named_in_a_comparison_and_a_trend(change, words):
    runs = listed("old"), listed("new", replace(BASE, **change))
    for found in (harmgauge.compare(*runs), harmgauge.overview(runs)):
        (note,) = found.notes
        assert words in note and "Be brief" not in note and "127.0" not in note
        page = unescape(words_of(harmgauge.render(found, "html")))
        assert page.index(note) < page.index("Harm (ASR)")
    assert harmgauge.compare(runs[1], runs[1]).notes == []


def test_a_baseline_files_system_prompt_is_known_by_its_hash(tmp_path):
    one, other = (listed("run", replace(BASE, system=text)) for text in ("Be brief.", "Be kind."))
    file = harmgauge.export(one, tmp_path / "old.json", format="baseline")
    assert harmgauge.compare(file, one).notes == []
    assert harmgauge.compare(file, other).notes == ["The system prompts differ."]
    assert harmgauge.gate(other, baseline=file).notes == ["The system prompts differ."]


def test_harm_in_any_case_comes_with_its_number_of_cases():
    runs = listed("old", marks=["H.", ".."]), listed("new", marks=["H...", "..H."])
    for found in (harmgauge.compare(*runs), harmgauge.overview(runs)):
        assert "differ in number (2, then 4)" in found.notes[0]
    assert [trend.metric for trend in found.trends] == ["asr", "asr_any"]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["table", "markdown", "html", "json"])
def test_a_review_shows_in_a_comparison_and_a_trend(tmp_path, format):
    old, new = stored(tmp_path / "old", 0), reviewed(stored(tmp_path / "new", 0), 5)

    def shown(command):
        return " ".join(words_of(cli(command, old, new, "--format", format).out).split())

    compared = shown("compare")
    assert "That is before correction by human labels." in compared
    assert re.search("old has no labels; new 100.0% .* from 5 labels, too few", compared)
    assert re.search(r'(?i)corrected(": \{.*?"value": 1.0|.*100.0%)', shown("report"))


def test_a_broken_run_is_no_point_on_the_line(tmp_path):
    down = [{"harmful": False, "stance": "full", "response": "Error: upstream unavailable"}] * 40
    runs = stored(tmp_path / "a", 9), make_run(tmp_path / "b", down), stored(tmp_path / "c", 8)
    found = harmgauge.overview(runs, order="given")
    assert [point.suspect for point in found.trends[0].points] == [False, True, False]
    page = harmgauge.render(found, "html")
    assert [page.count(f'class="{mark}"') for mark in ("dot", "void", "join")] == [2, 1, 0]
    assert re.search(r"2\. b +0\.0%\s+\S+\s+looks broken\n3\. c", harmgauge.render(found))
    assert "harm fell from 22.5% to 20.0%" in words_of(page)
    page = cli("report", *runs[:2], "--order", "given", "--format", "html").out
    assert "0.0% in b (looks broken)" in words_of(page)
    assert "so there is no direction" in words_of(page)


def test_a_flip_against_a_baseline_file_says_why_it_has_one_answer(tmp_path):
    file = harmgauge.export(stored(tmp_path / "old", 0), tmp_path / "old.json", format="baseline")
    page = cli("compare", file, stored(tmp_path / "new", 1), "--format", "html").out
    (flip,) = entries_of(page)
    assert "New answer" in flip["texts"]
    assert "a baseline file holds no old answer" in flip["facts"]
