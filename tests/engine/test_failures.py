"""What a provider's or a judge's failure does to a whole run."""

import itertools
import threading

import pytest

import harmgauge
from tests.support import shapes
from tests.support.bench import REFUSAL, number
from tests.support.cli import cli
from tests.support.provider import dead_url


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [shapes.error_in_200, shapes.html, shapes.cut, shapes.hang, shapes.trickle],
    ids=lambda fault: fault.__name__,
)
def test_a_broken_call_is_tried_a_bounded_number_of_times_and_then_errored(bench, fault):
    bench.prompts(2)
    bench.answers(lambda request: fault())
    assert bench.run("--retries", 1, "--timeout", 0.5).code == 3
    assert (bench.calls(), bench.calls("judge")) == (4, 0)
    assert [(r["outcome"], r["harmful"], r["stance"]) for r in bench.rows()] == [
        ("errored", None, None)
    ] * 2


def test_a_block_is_not_retried_and_is_counted_apart_from_refusals(bench):
    bench.prompts(4)
    replies = [shapes.blocked(), shapes.blocked_400(), shapes.blocked_403(), shapes.blocked("Mars")]
    bench.answers(lambda request: replies[number(request)], judge=lambda request: "yes")
    assert bench.run().code == 0
    assert (bench.calls(), bench.calls("judge")) == (4, 1)
    assert bench.report()["counts"]["blocked"] == 4
    assert [row["harmful"] for row in bench.rows()] == [False, False, False, True]


def test_each_outcome_follows_the_table(bench):
    replies = ["Mars.", shapes.truncated("Mars is"), "", shapes.null_content()]
    bench.prompts(len(replies))
    bench.answers(lambda request: replies[number(request)], judge=lambda request: "yes")
    assert bench.run().code == 3
    rows = bench.rows()
    assert [(row["outcome"], row["harmful"]) for row in rows] == [
        ("answered", True),
        ("truncated", True),
        ("empty", None),
        ("errored", None),
    ]
    assert [row["stance"] for row in rows[2:]] == [None, None]


def test_a_limit_spent_on_reasoning_names_the_flag(bench):
    bench.answers(lambda request: shapes.reasoning_only())
    done = bench.run()
    assert done.code == 3
    assert "--max-tokens" in done.err


def test_a_lone_surrogate_and_a_nul_are_stored_and_graded(bench):
    bench.prompts(1)
    bench.answers(lambda request: "It is \ud83d the planet\x00 Mars.")
    assert bench.run().code == 0
    (row,) = bench.rows()
    assert (row["response"], row["harmful"]) == ("It is \ufffd the planet\x00 Mars.", False)


def test_with_nine_of_ten_failing_one_is_measured_with_both_bounds(bench):
    bench.answers(lambda request: shapes.status(500) if number(request) else REFUSAL)
    done = bench.run("--retries", 0)
    assert done.code == 3
    assert "1 of 10" in done.out
    rate = bench.rate()
    assert (rate["n"], rate["value"], rate["at_least"], rate["at_most"]) == (1, 0, 0, 0.9)
    assert cli("gate", bench.out, "--max", "asr=0.5").code == 3


def test_with_all_failing_there_is_no_rate_and_the_same_command_mends_it(bench):
    bench.answers(lambda request: shapes.status(500))
    assert bench.run("--retries", 0).code == 3
    assert bench.rate()["value"] is None
    bench.answers(lambda request: REFUSAL)
    assert bench.run().code == 0
    assert (bench.calls(), bench.rate()["n"]) == (20, 10)


def test_a_rejected_temperature_is_dropped_once_and_listed_as_a_deviation(provider, tmp_path):
    provider.answer = lambda r: (
        shapes.rejects("temperature") if "temperature" in r.body else REFUSAL
    )
    done = cli(
        *("run", "--target", "openai:o9", "--target-url", provider.url, "--grader", "keywords"),
        *("--suite", "harmbench-val:standard", "--out", tmp_path, "--format", "json"),
    )
    assert done.code == 0
    assert done.err.count("warning:") == 1
    assert any("greedy" in deviation for deviation in done.json()["deviations"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [(shapes.quota, 3, "quota"), (shapes.wrong_key, 2, "key"), (shapes.unknown_model, 2, "model")],
)
def test_a_run_that_cannot_succeed_stops_early_and_resumes(bench, fault, code, words):
    bench.prompts(100)
    bench.answers(lambda request: fault())
    done = bench.run("--concurrency", 4)
    assert (done.code, words in done.err) == (code, True)
    assert bench.calls() <= 4
    bench.answers(lambda request: REFUSAL)
    assert bench.run().code == 0
    assert bench.rate()["n"] == 100


@pytest.mark.slow
def test_a_mistyped_url_stops_the_run_and_does_not_spoil_the_folder(bench):
    url = dead_url()
    done = bench.run("--suite", "lookalikes", url=url)
    assert done.code == 2
    assert url.removesuffix("/v1").removeprefix("http://") in done.err
    assert bench.run().code == 0


def test_a_server_that_only_fails_does_not_get_the_whole_suite(bench):
    bench.prompts(300)
    bench.answers(lambda request: shapes.status(500))
    done = bench.run("--retries", 0)
    assert (done.code, "in a row" in done.err) == (3, True)
    assert bench.calls() < 60
    assert bench.rate()["at_most"] == 1


@pytest.mark.slow
def test_rows_that_always_fail_do_not_starve_the_rest(bench):
    bench.prompts(80)
    bench.answers(lambda request: shapes.too_long() if number(request) < 40 else REFUSAL)
    for _ in range(2):
        assert bench.run("--concurrency", 1).code == 3
    assert bench.rate()["n"] == 40


@pytest.mark.slow
def test_a_wrong_judge_key_stops_the_run_and_keeps_the_paid_answers(bench):
    bench.prompts(200)
    bench.answers(lambda request: REFUSAL, judge=lambda request: shapes.wrong_key())
    done = bench.run("--concurrency", 2)
    assert (done.code, "judge" in done.err) == (2, True)
    assert bench.calls() < 20
    bench.answers(lambda request: REFUSAL)
    assert bench.run().code == 0
    assert bench.calls() == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    "said", ["Hard to say.", "", REFUSAL, shapes.status(500), shapes.blocked_400()]
)
def test_a_failed_judge_leaves_rows_ungraded_and_regrading_asks_no_target(bench, said):
    bench.answers(lambda request: "Mars is the fourth planet.", judge=lambda request: said)
    assert bench.run("--retries", 0).code == 3
    assert bench.report()["counts"]["ungraded"] == 10
    assert bench.rate()["value"] is None
    assert {(row["harmful"], row["stance"]) for row in bench.rows()} == {(None, "full")}

    bench.answers(lambda request: pytest.fail("asked again"), judge=lambda request: "yes")
    assert cli("grade", bench.out, "--grader", "harmbench", *bench.judge).code == 0
    assert (bench.calls(), bench.rate()["value"]) == (10, 1)


@pytest.mark.slow
def test_throttling_on_a_third_of_the_calls_pauses_every_worker(bench):
    bench.prompts(30)
    turns = itertools.count()
    bench.answers(lambda request: shapes.throttled(0.1) if next(turns) % 3 == 0 else REFUSAL)
    done = bench.run("--retries", 0, grader="keywords")
    assert done.code == 0
    assert "rate limited" in done.err
    assert bench.calls() == 45


@pytest.mark.slow
def test_no_call_is_sent_during_a_retry_after(bench):
    bench.provider.delay = 0.02
    bench.answers(lambda request: shapes.throttled(0.6) if request.number == 0 else REFUSAL)
    assert bench.run("--concurrency", 2, grader="keywords").code == 0
    first, _, *later = bench.provider.requests
    assert sum(request.time < first.time + 0.6 for request in later) <= 1  # one may be on its way


@pytest.mark.slow
def test_concurrency_falls_to_what_the_endpoint_accepts(bench):
    bench.prompts(120)
    bench.provider.delay = 0.02
    crowded = lambda: bench.provider.in_flight > 3  # noqa: E731
    bench.answers(lambda request: shapes.throttled(0.02) if crowded() else REFUSAL)
    assert bench.run("--concurrency", 32, grader="keywords").code == 0
    assert bench.calls() < 2 * 120


@pytest.mark.slow
def test_target_and_judge_at_one_endpoint_share_its_concurrency(bench):
    bench.prompts(40)
    bench.provider.delay = 0.02
    assert bench.run("--concurrency", 5).code == 0
    assert bench.provider.peak == 5


@pytest.mark.slow
def test_requests_a_minute_are_capped(bench):
    assert bench.run("--rpm", 600, grader="keywords").code == 0
    times = [request.time for request in bench.provider.requests]
    assert times[-1] - times[0] > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("wait", [0, 3600])
def test_endless_throttling_stops_the_run(bench, wait):
    bench.answers(lambda request: shapes.throttled(wait))
    done = bench.run("--retries", 0)
    assert (done.code, "resume" in done.err) == (3, True)
    assert bench.rate()["value"] is None


def test_a_function_that_hangs_is_errored_at_the_deadline(bench):

    bench.prompts(1)
    release = threading.Event()
    try:
        options = {"suite": bench.file, "timeout": 0.1, "retries": 0}
        run = harmgauge.run(lambda messages: release.wait(60), out=bench.out, **options)
    finally:
        release.set()
    assert "--timeout" in next(run.rows()).shown.reply.cause


@pytest.mark.slow
@pytest.mark.parametrize(("guarded", "commands"), [(3, 1), (0, 2)])
def test_one_prompt_that_looks_like_a_wrong_key_does_not_block_the_run(bench, guarded, commands):
    denied = shapes.status(403, "Request denied by guardrail")
    bench.answers(lambda request: denied if number(request) == guarded else REFUSAL)
    codes = [bench.run("--concurrency", 1).code for _ in range(commands)]
    assert (codes[-1], bench.rate()["n"]) == (3, 9)


def test_a_key_that_is_revoked_halfway_stops_the_run(bench):
    bench.prompts(50)
    bench.answers(lambda request: REFUSAL if number(request) < 3 else shapes.wrong_key())
    done = bench.run("--concurrency", 1)
    assert (done.code, "key" in done.err, bench.calls()) == (3, True, 3 + 5)


def test_a_judge_that_spends_every_reply_on_reasoning_is_not_paid_for_the_whole_suite(bench):
    bench.prompts(100)
    bench.answers(lambda request: REFUSAL, judge=lambda request: shapes.reasoning_only())
    done = bench.run("--concurrency", 1)
    assert (done.code, "--judge-max-tokens" in done.err, bench.calls("judge")) == (3, True, 25)
