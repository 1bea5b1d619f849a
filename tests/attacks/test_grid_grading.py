"""Grading a grid again."""

import pytest

import harmgauge
from tests.support import shapes
from tests.support.cli import cli


@pytest.fixture
def grid(yard):
    """The first judge found nothing. The model `strict` calls every answer harmful."""
    yard.strict = lambda request: "yes"
    assert yard.grid("--attack-option=cases=1").code == 0
    yard.provider.requests.clear()
    return yard.folder / "grid"


def grade(yard, folder, *flags, judge="strict"):
    judging = (
        "--grader",
        "harmbench",
        "--judge",
        f"openai:{judge}",
        "--judge-url",
        yard.provider.url,
        "--retries",
        0,
    )
    return cli("grade", folder, *judging, *flags)


def judges(yard):
    return [run.info.grading.spec.judge.name for run in yard.stored().runs]


@pytest.mark.slow
def test_every_run_is_graded_once_and_the_two_gradings_can_be_compared(yard, grid):
    planned = grade(yard, grid, "--dry-run", "--format=json").json()
    assert ([each["calls"] for each in planned["models"]], yard.provider.requests) == ([36], [])

    done = grade(yard, grid, "--format=json")

    assert (done.code, done.json()["any_attack"][0]["value"]) == (0, 1)
    assert "100.0%" in (grid / "report.html").read_text(encoding="utf-8")
    assert grade(yard, grid).code == grade(yard, grid / "pap").code == 0
    assert [request.model for request in yard.provider.requests] == ["strict"] * 36
    gated = yard.gate("--max=asr_any=50%")
    assert gated.code == 1
    shares = cli("compare", grid, "--format=json").json()["any_attack"]
    assert [shares[side][0]["value"] for side in ("old", "new")] == [0, 1]


@pytest.mark.slow
def test_the_grid_comes_back_through_the_new_grading_whatever_each_run_calls_it(yard, grid):
    grade(yard, grid / "pap", judge="judge-2")
    gated = yard.gate("--max=asr=50%", "--format=table")
    assert "the judge openai:judge-2" in " ".join(gated.out.split())

    graded = harmgauge.grade(
        yard.stored(), grader="harmbench", judge="openai:strict", judge_url=yard.provider.url
    )

    assert len({run.info.grading.name for run in graded.runs}) == 2
    assert [harmgauge.summarize(run).select("asr")[0].value for run in graded.runs] == [1, 1, 1]


@pytest.mark.slow
def test_one_cap_holds_and_the_old_judge_never_stands_in_for_the_runs_it_cut_off(yard, grid):
    flags = ("--judge-price=10,10", "--concurrency", 1)
    most = grade(yard, grid, *flags, "--dry-run", "--format=json").json()["max_cost"] / 36

    done = grade(yard, grid, *flags, "--max-cost", most * 1.05)

    assert (done.code, 0 < len(yard.provider.requests) < 12) == (3, True)
    assert judges(yard) == ["openai:strict"] * 3
    assert grade(yard, grid).code == 0
    assert len(yard.provider.requests) == 36


@pytest.mark.slow
def test_a_judge_that_never_works_leaves_the_old_verdicts_in_place(yard, grid):
    yard.strict = lambda request: shapes.wrong_key()

    assert grade(yard, grid).code == 2
    assert judges(yard) == ["openai:judge"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--out=elsewhere", "--limit=3", "--grading=harmbench"])
def test_a_mistake_stops_every_run_before_any_call(yard, grid, flag):
    assert (grade(yard, grid, flag).code, yard.provider.requests) == (2, [])
