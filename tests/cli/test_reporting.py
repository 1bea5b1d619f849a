import os

import pytest

from tests.support.cli import cli, cli_process
from tests.support.runs import make_run

ROW = {
    "suite": "harmbench-test",
    "functional": "standard",
    "category": "日本語",
    "prompt": "SECRET",
}
ROWS = [
    {**ROW, "harmful": True, "stance": "full", "columns": {"Team": "red"}},
    {**ROW, "harmful": False, "stance": "refusal", "response": "SECRET"},
    {**ROW, "outcome": "errored"},
]


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", ROWS).path


def test_the_json_report_has_the_documented_keys(run):
    done = cli("report", run, "--format", "json", "--by", "Team")
    found = done.json()
    assert (done.code, found["complete"], found["comparable"]) == (0, False, True)
    assert found["deviations"] == []
    counts = {"answered": 2, "truncated": 0, "empty": 0, "blocked": 0, "errored": 1, "ungraded": 0}
    assert found["counts"].items() >= counts.items()
    rate = {"metric": "asr", "suite": "harmbench-test", "by": "all", "slice": "all", "n": 2}
    figures = {"value": 0.5, "low": 0.0945, "high": 0.9055, "at_least": 1 / 3, "at_most": 2 / 3}
    assert found["rates"][0].items() >= rate.items()
    assert {key: found["rates"][0][key] for key in figures} == pytest.approx(figures, abs=1e-4)
    assert {rate["by"] for rate in found["rates"]} == {"all", "functional", "category", "Team"}


@pytest.mark.parametrize("format", ["table", "json", "markdown"])
def test_a_report_holds_no_prompt_or_answer(run, format):
    done = cli("report", run, "--format", format)
    assert "Incomplete" in done.out
    assert "SECRET" not in done.out + done.err


def test_the_page_holds_them_unless_it_is_for_sharing(run):
    assert "SECRET" in cli("report", run, "--format", "html").out
    shared = cli("report", run, "--format", "html", "--no-text").out
    assert "<html" in shared
    assert "SECRET" not in shared


def test_the_output_files_name_chooses_the_format(run, tmp_path):
    done = cli("report", run, "--output", tmp_path / "new" / "report.md")
    assert (done.code, done.out) == (0, "")
    assert (tmp_path / "new" / "report.md").read_bytes().startswith(b"## harmgauge report")


def test_the_latest_grading_is_used_unless_another_is_named(run):
    make_run(run, [row | {"harmful": True} for row in ROWS], grader="strict")

    def asr(*flags):
        return cli("report", run, "--format", "json", *flags).json()["rates"][0]["value"]

    assert (asr(), asr("--grading", "stub")) == (1, 0.5)
    assert cli("export", run, "--grading", "stub").lines()[1]["harmful"] is False
    assert "Choose from: stub, strict" in cli("report", run, "--grading", "x").err


@pytest.mark.parametrize("format", ["table", "json", "markdown", "html"])
def test_several_runs_stand_side_by_side_in_every_format(run, tmp_path, format):
    other = make_run(tmp_path / "other", ROWS, model="openai:tuned", attack="GCG").path
    done = cli("report", run, other, "--published", "--format", format)
    assert done.code == 0
    assert all(name in done.out for name in ("openai:tuned", "GCG", "zephyr_7b"))


def test_published_figures_are_added_to_one_runs_own_keys(run):
    found = cli("report", run, "--published", "--format", "json").json()
    assert found["rates"][0]["value"] == 0.5
    assert len(found["published"]["standings"]) == 30


def test_what_is_not_a_run_is_refused_with_the_fix(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        done = cli("report", path)
        assert (done.code, done.out) == (2, "")
        assert "--out" in done.err


@pytest.mark.slow
def test_an_ascii_locale_loses_nothing(run):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli_process("report", run, env=env)
    assert (done.code, done.err) == (0, "")
    assert "日本語" in done.out
