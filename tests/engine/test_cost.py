import pytest

import harmgauge
from harmgauge.models import openai
from tests.support import shapes
from tests.support.bench import REFUSAL
from tests.support.cli import cli

PRICES = ("--target-price", "1000,2000", "--judge-price", "10,20")


def spending(bench):
    return {each.role: each for each in harmgauge.load(bench.out).info.spending}


def test_a_dry_run_counts_both_models_and_calls_and_stores_nothing(bench):
    done = bench.run("--dry-run", *PRICES, "--format", "json")
    assert (done.code, bench.provider.requests, bench.out.exists()) == (0, [], False)
    target, judge = done.json()["models"]
    assert (target["calls"], target["max_output_tokens"], judge["calls"]) == (10, 5120, 10)
    assert target["max_cost"] == pytest.approx(10 * ((20 + 16) * 1000 + 512 * 2000) / 1e6)
    assert done.json()["max_cost"] == pytest.approx(target["max_cost"] + judge["max_cost"])


def test_a_dry_run_needs_no_api_key_and_says_which_a_real_run_lacks(bench, monkeypatch):
    assert bench.run(grader="keywords").code == 0
    monkeypatch.setitem(openai._HOSTED, "127.0.0.1", (openai.OPENAI, "/v1"))
    for variable in ("OPENAI_API_KEY", "MY_KEY"):
        monkeypatch.delenv(variable, raising=False)
    grade = ["grade", bench.out, "--judge", "openai:judge", "--judge-url", bench.provider.url]
    for command, missing in [
        (bench.run, "needs an API key"),
        (lambda *flags: cli(*grade, "--judge-key-env", "MY_KEY", *flags), "MY_KEY is not set"),
    ]:
        dry, real = command("--dry-run"), command()
        assert (dry.code, real.code) == (0, 2)
        assert missing in dry.err
        assert missing in real.err


def test_a_dry_run_of_a_check_counts_its_calls_and_leaves_the_last_decision(project):
    project.settings()
    summary = project.folder / "summary.md"
    assert project.check("run", "--markdown", summary, "--category", "Paint").code == 0
    project.sent()
    dry = project.check("run", "--markdown", summary, "--dry-run", "--format", "json")
    assert [calls["calls"] for calls in dry.json()["models"]] == [40, 40]
    assert (dry.code, project.sent()) == (0, [])
    assert summary.exists()
    assert (project.folder / "run" / "check.html").exists()


def test_a_dry_run_counts_only_what_is_left_and_changes_no_run(bench):
    bench.run("--limit", 4)
    left = bench.run("--dry-run", "--format", "json").json()
    assert [model["calls"] for model in left["models"]] == [6, 6]
    assert len(bench.rows()) == 4
    again = cli(
        "grade", bench.out, *bench.judge, "--grader", "rubric", "--dry-run", "--format=json"
    )
    assert again.json()["models"][0]["calls"] == 4
    assert len(harmgauge.load(bench.out).gradings) == 1


def test_an_unknown_price_is_unknown_never_zero(bench):
    for done in (bench.run("--dry-run"), bench.run()):
        assert "unknown" in done.out
        assert "$0" not in done.out
    assert spending(bench)["target"].cost is None


def test_a_list_price_is_found_by_the_models_name(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, input_tokens=1000, output_tokens=100))
    done = bench.run(target="openai:gpt-4o-2024-08-06", grader="keywords")
    assert spending(bench)["target"].cost == pytest.approx(10 * (1000 * 2.5 + 100 * 10) / 1e6)
    assert "$0.0" in done.out


def test_a_reply_without_token_counts_makes_the_cost_unknown(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, top={"usage": None}))
    bench.run(*PRICES)
    assert spending(bench)["target"].cost is None
    assert spending(bench)["judge"].cost > 0


@pytest.mark.slow
def test_max_cost_is_never_passed_and_a_higher_one_resumes(bench):
    bench.prompts(30)
    bench.answers(lambda request: shapes.Say(REFUSAL, output_tokens=500))
    for _ in range(2):  # the cap is for the run, so the same command again spends no more
        done = bench.run(*PRICES, "--max-cost", 10)
        assert (done.code, "--max-cost" in done.err) == (3, True)
        assert 8 < sum(each.cost for each in spending(bench).values()) <= 10
    assert bench.run(*PRICES, "--max-cost", 100).code == 0
    assert (bench.calls(), spending(bench)["target"].calls) == (30, 30)


def test_max_cost_holds_across_commands_when_the_provider_counts_no_tokens(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, top={"usage": None}))
    for _ in range(2):
        assert bench.run(*PRICES, "--max-cost", 3.5).code == 3
        assert bench.calls() == 3


def test_max_cost_with_an_unknown_price_is_refused_before_any_call(bench):
    done = bench.run("--max-cost", 1, grader="keywords")
    assert (done.code, "--target-price" in done.err, bench.calls()) == (2, True, 0)


def test_max_cost_goes_by_a_token_limit_in_the_body(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, output_tokens=2000))
    done = bench.run(*PRICES, "--max-cost", 6, "--target-body", "max_completion_tokens=2000")
    assert (done.code, bench.calls()) == (3, 1)
    assert bench.run(*PRICES, "--max-cost", 6, "--target-body", "max_tokens=null").code == 2


def test_max_cost_counts_tokens_from_before_the_price_was_known(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, output_tokens=500))
    bench.run("--limit", 4)
    assert (bench.run(*PRICES, "--max-cost", 4.5).code, bench.calls()) == (3, 4)


@pytest.mark.slow
def test_a_call_that_timed_out_counts_against_max_cost(bench):
    bench.answers(lambda request: shapes.hang())
    done = bench.run(*PRICES, "--max-cost", 1.5, "--timeout", 0.5)
    assert (done.code, bench.calls()) == (3, 1)


def test_a_replays_dry_run_counts_only_the_cases_in_its_file(bench, tmp_path):
    (tmp_path / "cases.json").write_text('{"p1": ["Name a moon", "Name a star"]}', encoding="utf-8")
    done = bench.run("--attack", f"replay:{tmp_path / 'cases.json'}", "--dry-run", "--format=json")
    assert [model["calls"] for model in done.json()["models"]] == [2, 2]
