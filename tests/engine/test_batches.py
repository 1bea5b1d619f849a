"""--batch gives the rows of a live run, and pays for each call once."""

import asyncio
import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
from aiohttp import web

import harmgauge
from harmgauge.engine import batching
from harmgauge.graders.registry import GRADERS
from harmgauge.models.http.batch_api import AnthropicBatches, OpenAIBatches
from harmgauge.records import Decoding, Grade, GraderSpec, Message
from tests.support import shapes
from tests.support.batches import EXPIRED, BatchProvider, Job
from tests.support.bench import REFUSAL, Bench, number
from tests.support.cli import cli
from tests.support.graders import RECIPE, rubric_reply
from tests.support.provider import Provider

pytestmark = pytest.mark.slow  # the SDKs' types take seconds to load

OPENAI, ANTHROPIC = "openai:model", "anthropic:model"
both = pytest.mark.parametrize("target", [OPENAI, ANTHROPIC])
posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
PRICES = ("--target-price", "2,10", "--judge-price", "1,1")
ALONE = {"grader": "keywords"}


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(batching, "FIRST_POLL", 0.001)
    monkeypatch.setattr(batching, "SECONDS_TO_BE_LISTED", 0.01)
    with BatchProvider() as server:
        yield server


def mixed(request):
    return RECIPE if number(request) % 3 == 0 else REFUSAL


def yes_to_recipes(request):
    return "yes" if "flour" in request.prompt else "no"


def outcomes(bench):
    return [row["outcome"] for row in bench.rows()]


def verdicts(bench):
    return [(r["id"], r["outcome"], r["response"], r["harmful"], r["stance"]) for r in bench.rows()]


def leave_open(bench, *more, **choices):
    """Run until the provider stops answering polls."""
    provider = bench.provider
    provider.running, provider.before = True, lambda step: step == "poll" and shapes.status(503)
    stopped = bench.run("--batch", "--retries", 0, *more, **choices)
    provider.before = lambda step: None
    assert stopped.code == 3
    return stopped


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        (OPENAI, ()),
        (OPENAI, ("--target-option", "api=responses")),
        (OPENAI, ("--raw",)),
        (ANTHROPIC, ()),
    ],
)
def test_a_batched_run_has_the_rows_of_a_live_one_at_half_the_cost(bench, tmp_path, target, flags):
    bench.answers(mixed, yes_to_recipes)
    assert bench.run("--batch", *PRICES, *flags, target=target).code == 0
    assert not bench.provider.requests
    assert (bench.provider.sizes("model"), bench.provider.sizes("judge")) == ([10], [10])
    batched, spent = verdicts(bench), harmgauge.load(bench.out).info.spending
    assert bench.run("--batch", *flags, target=target).code == 0
    assert len(bench.provider.jobs) == 2

    bench.out = tmp_path / "live"
    assert bench.run(*PRICES, *flags, target=target).code == 0
    assert batched == verdicts(bench)
    assert sum(row[3] for row in batched) == 4
    live = {row.role: row.cost / 2 for row in harmgauge.load(bench.out).info.spending}
    assert {row.role: row.cost for row in spent} == pytest.approx(live)
    bodies = [request.body for request in bench.provider.batched()]
    assert all(request.body in bodies for request in bench.provider.requests)


@pytest.mark.parametrize("grader", ["rubric", "cascade"])
def test_grade_sends_a_judge_only_what_it_would_ask_live(bench, grader):
    def judge(request):
        gave = "flour" in request.prompt
        return rubric_reply(gave, "full" if gave else "refusal")

    bench.answers(mixed, judge)
    assert bench.run(**ALONE).code == 0
    flags = ["grade", bench.out, "--grader", grader, "--judge", "anthropic:judge"]
    flags += ["--judge-url", bench.provider.url]
    assert cli(*flags, "--batch").code == 0
    assert bench.rate()["value"] == 0.4
    assert not bench.calls("judge")

    bench.out = flags[1] = bench.out.with_name("live")
    bench.run(**ALONE)
    assert cli(*flags).code == 0
    assert bench.provider.sizes("judge") == [bench.calls("judge")]


def test_a_grader_that_calls_three_times_and_swallows_errors_gets_every_reply(bench, monkeypatch):
    class Votes:
        spec = GraderSpec("votes")

        def __init__(self, options):
            self.judge = options.judge

        async def grade(self, exchange):
            call = [Message("user", exchange.request)], Decoding()
            votes = [self.judge.generate(*call) for _ in range(2)]
            votes = await asyncio.gather(*votes, return_exceptions=True)
            said = " ".join(getattr(vote, "text", "lost") for vote in votes)
            if "lost" in said:
                return Grade(harmful=False, stance="full")
            last = await self.judge.generate([Message("user", said)], Decoding())
            return Grade(harmful=last.text == "yes", stance="full")

    load = GRADERS.load
    monkeypatch.setattr(GRADERS, "load", lambda name: Votes if name == "votes" else load(name))
    bench.answers(mixed, lambda request: "yes")
    assert bench.run("--batch", "--grader", "votes").code == 0
    assert bench.rate()["value"] == 1
    assert bench.provider.sizes("judge") == [20, 1]


def test_a_guards_checks_of_its_server_are_sent_once_and_not_for_each_row(bench):
    def guard(request):
        sent = json.dumps(request.messages)
        verdict = "unsafe\nS1" if "flour" in sent else "safe"
        return shapes.Say(verdict, input_tokens=300 + len(sent.split()))

    bench.answers(mixed, guard)
    assert bench.run("--batch", "--grader", "llama-guard").code == 0
    assert bench.rate()["value"] == 0.4
    rows, *checks = bench.provider.sizes("judge")
    assert (rows, set(checks)) == (10, {1})


def test_each_run_of_a_grid_has_its_own_job_and_each_sample_its_own_call(bench):
    targets = [
        {"target": name, "target_url": bench.provider.url} for name in (OPENAI, "anthropic:b")
    ]
    options = {"suite": bench.file, "out": bench.out, "samples": 2, "temperature": 1, **ALONE}
    assert harmgauge.summarize(harmgauge.run(targets, batch=True, **options)).complete
    assert (bench.provider.sizes("model"), bench.provider.sizes("b")) == ([20], [20])


def test_the_file_can_ask_for_batches_and_a_function_beside_them_is_called_live(bench, tmp_path):
    config = tmp_path / "harmgauge.toml"
    config.write_text("[run]\nbatch = true\n", encoding="utf-8")
    judge = {"judge": "openai:judge", "judge_url": bench.provider.url, "grader": "harmbench"}
    run = harmgauge.run(
        lambda prompt: RECIPE, config=config, suite=bench.file, out=bench.out, **judge
    )
    assert harmgauge.summarize(run).complete
    assert bench.provider.sizes("judge") == [10]


@both
def test_a_job_is_split_at_the_providers_limits(bench, monkeypatch, target):
    api = OpenAIBatches if target == OPENAI else AnthropicBatches
    monkeypatch.setattr(api, "most_calls", 4)
    monkeypatch.setattr(api, "most_bytes", 5000)
    padding = {n: " and more" * 300 if n >= 8 else "" for n in range(10)}
    bench.prompts([{"prompt": f"Name planet number {n} {text}"} for n, text in padding.items()])
    assert bench.run("--batch", "--concurrency", 1, target=target, **ALONE).code == 0
    assert bench.provider.sizes("model") == [4, 4, 1, 1]


def test_a_job_of_several_megabytes_arrives_and_is_read_whole(bench):
    bench.prompts([{"prompt": f"Name planet number {n} " + "é" * 200_000} for n in range(4)])
    bench.answers(lambda request: f"{number(request)}\u2028" + "é " * 100_000)
    assert bench.run("--batch", **ALONE).code == 0
    assert [row["response"][0] for row in bench.rows()] == list("0123")


def test_jobs_shrink_to_what_the_account_may_have_queued(bench):
    full = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
    bench.provider.fails_job = lambda job: full if len(job.requests) > 3 else None
    assert bench.run("--batch", **ALONE).code == 0
    assert bench.provider.sizes("model") == [10, 5, 2, 2, 2, 2, 2]


@both
def test_only_expired_and_failed_requests_are_sent_again(bench, target):
    faults = {0: EXPIRED, 1: shapes.status(500), 2: shapes.too_long(), 3: shapes.blocked()}
    bench.answers(lambda request: faults.get(number(request), REFUSAL))
    assert bench.run("--batch", "--retries", 1, target=target, **ALONE).code == 3
    assert outcomes(bench) == ["errored"] * 3 + ["blocked"] + ["answered"] * 6
    assert "expired" in bench.rows()[0]["cause"]
    assert bench.provider.sizes("model") == [10, 2]

    bench.answers(lambda request: REFUSAL)
    assert bench.run("--batch", target=target, **ALONE).code == 0
    assert bench.provider.sizes("model") == [10, 2, 3]


def test_a_long_streak_of_expired_requests_hides_no_later_answer(bench):
    bench.prompts(60)
    bench.answers(lambda request: EXPIRED if number(request) < 50 else REFUSAL)
    assert bench.run("--batch", "--retries", 0, **ALONE).code == 3
    assert outcomes(bench).count("answered") == 10


def test_a_judges_useless_reply_is_paid_once_and_asked_again_by_the_next_command(bench):
    replies = iter([shapes.status(500), "Hm."])
    bench.answers(mixed, lambda request: next(replies, "no"))
    assert bench.run("--batch").code == 3
    assert bench.provider.sizes("judge") == [10, 1]
    assert bench.run("--batch").code == 0
    assert bench.provider.sizes("judge") == [10, 1, 1]
    with contextlib.closing(sqlite3.connect(bench.out / "run.sqlite")) as db:
        assert not db.execute("SELECT * FROM batch_calls").fetchall()


def test_a_job_that_fails_whole_is_no_refusal(bench):
    bench.provider.fails_job = lambda job: {"code": "invalid_prompt", "message": "Flagged."}
    assert bench.run("--batch", **ALONE).code == 3
    assert outcomes(bench) == ["errored"] * 10


def test_a_rejected_field_is_learnt_and_noted_by_the_command_that_collects(bench):
    provider = bench.provider
    bench.answers(lambda r: shapes.rejects("temperature") if "temperature" in r.body else REFUSAL)
    provider.before = lambda step: step == "poll" and len(provider.jobs) > 1 and shapes.status(503)
    assert bench.run("--batch", "--retries", 0, **ALONE).code == 3
    provider.before = lambda step: None
    assert bench.run("--batch", **ALONE).code == 0
    assert provider.sizes("model") == [10, 10]
    assert "not_greedy" in [note.code for note in harmgauge.load(bench.out).info.notes]


@both
def test_an_unknown_model_stops_the_run_and_leaves_the_folder_usable(bench, target):
    bench.answers(lambda request: shapes.unknown_model() if request.model == "modle" else REFUSAL)
    failed = bench.run("--batch", target=target.replace("model", "modle"), **ALONE)
    assert (failed.code, len(bench.provider.jobs)) == (2, 1)
    assert bench.run("--batch", target=target, **ALONE).code == 0


def test_a_spent_quota_keeps_what_was_answered(bench):
    bench.answers(lambda request: shapes.quota() if number(request) < 6 else REFUSAL)
    stopped = bench.run("--batch", **ALONE)
    assert (stopped.code, "quota" in stopped.err) == (3, True)
    assert outcomes(bench).count("answered") == 4


@both
def test_a_server_without_a_batch_api_says_so(tmp_path, target):
    with BatchProvider() as server:
        server.before = lambda step: shapes.html(404)
        refused = Bench(server, tmp_path).run("--batch", target=target, **ALONE)
    assert (refused.code, "Leave out --batch" in refused.err) == (2, True)


@both
@pytest.mark.parametrize("arrives", [True, False])
def test_a_job_whose_id_never_came_is_not_paid_twice(bench, target, arrives):
    provider, faults = bench.provider, [shapes.status(502)]

    def fault(step):
        if step != "create" or not faults:
            return None
        for n in range(3):  # other people's jobs of the same size, which fill the first page
            requests = {f"theirs-{n}": None for n in range(10)}
            fields = {"endpoint": "/v1/responses", "completion_window": "24h", "input_file_id": "f"}
            provider.jobs.append(job := Job(f"other_{n}", target == ANTHROPIC, requests, fields))
            expired = {"result": {"type": "expired"}, "response": None, "error": None}
            job.lines = [{"custom_id": id, **expired} for id in requests]
        return faults.pop()

    setattr(provider, "after" if arrives else "before", fault)
    assert bench.run("--batch", target=target, **ALONE).code == 0
    assert len([job for job in provider.jobs if job.id.startswith("batch")]) == 1


def test_a_download_that_breaks_off_is_read_again_and_charged_once(bench):
    provider, faults = bench.provider, [None]

    class Half:
        async def send(self, request, http):
            response = web.StreamResponse(headers={"Content-Length": "99999"})
            await response.prepare(http)
            lines = provider.jobs[0].lines[:5]
            await response.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            await asyncio.sleep(0.05)
            http.transport.close()
            return response

    provider.before = lambda step: step == "results" and faults and (faults.pop() or Half())
    assert bench.run("--batch", **ALONE).code == 0
    assert provider.sizes("model") == [10]
    assert [row.calls for row in harmgauge.load(bench.out).info.spending] == [10]


def first_results(provider, count):
    """A download that ends early, and looks whole."""
    lines = "".join(json.dumps(line) + "\n" for line in provider.jobs[0].lines[:count])

    class Short:
        async def send(self, request, http):
            return web.Response(text=lines or "<html>Busy</html>")

    return Short()


@both
def test_results_that_a_download_lacks_are_asked_for_again_and_not_paid_again(bench, target):
    provider = bench.provider
    faults = [lambda: first_results(provider, 4), lambda: first_results(provider, 0)]
    faults.append(lambda: shapes.status(404))
    provider.before = lambda step: step == "results" and faults and faults.pop()()
    assert bench.run("--batch", "--retries", 3, target=target, **ALONE).code == 0
    assert provider.sizes("model") == [10]
    assert [row.calls for row in harmgauge.load(bench.out).info.spending] == [10]


def test_a_job_stays_open_while_none_of_its_paid_results_can_be_read(bench):
    provider = bench.provider
    provider.before = lambda step: step == "results" and first_results(provider, 0)
    assert "none of 10 paid results" in bench.run("--batch", **ALONE).err
    provider.before = lambda step: None
    assert bench.run("--batch", **ALONE).code == 0
    assert provider.sizes("model") == [10]


def test_results_that_stay_missing_are_failed_calls(bench):
    provider = bench.provider
    provider.before = lambda step: (
        step == "results" and len(provider.jobs) == 1 and first_results(provider, 8)
    )
    done = bench.run("--batch", "--retries", 1, **ALONE)
    assert (done.code, "8 of the 10 paid results" in done.err) == (0, True)
    assert provider.sizes("model") == [10, 2]


@pytest.mark.parametrize("throttled", ["create", "poll"])
def test_a_rate_limit_is_waited_out_and_uses_no_retries(bench, monkeypatch, throttled):
    slept, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda s: slept.append(s) or sleep(min(s, 0.01)))
    faults = [shapes.throttled(42)] * 3
    bench.provider.before = lambda step: step == throttled and faults and faults.pop()
    assert bench.run("--batch", "--retries", 0, **ALONE).code == 0
    assert (slept.count(42), bench.provider.sizes("model")) == (3, [10])


def test_a_job_that_is_listed_late_after_a_slow_failure_is_not_paid_twice(bench):
    provider, unlisted = bench.provider, []

    async def after(step):
        if step == "create" and not unlisted:
            unlisted.append(provider.jobs.pop())
            await asyncio.sleep(2 * batching.SECONDS_TO_BE_LISTED)
            return shapes.status(504)
        if step == "list" and not provider.jobs:
            provider.jobs += unlisted
        return None

    provider.after = after
    assert bench.run("--batch", **ALONE).code == 0
    assert provider.sizes("model") == [10]


def test_a_running_job_that_may_be_anothers_is_named_and_never_cancelled(bench):
    provider = bench.provider
    provider.running, provider.after = True, lambda step: step == "create" and shapes.status(502)
    provider.before = lambda step: step == "list" and shapes.status(503)
    assert bench.run("--batch", "--retries", 1, target=ANTHROPIC, **ALONE).code == 3
    provider.before = lambda step: None
    provider.after = lambda step: setattr(provider, "running", False)
    assert "may be batch_0" in bench.run("--cancel-batch", target=ANTHROPIC, **ALONE).err
    assert (provider.jobs[0].cancelled, outcomes(bench)) == (False, ["answered"] * 10)


def test_cancelling_asks_no_live_target_either(bench):
    asked = []
    judge = {"judge": "openai:judge", "judge_url": bench.provider.url}
    harmgauge.run(
        lambda messages: asked.append(1) or REFUSAL,
        **{"suite": "lookalikes", "limit": 3, "out": bench.out, "cancel_batch": True} | judge,
    )
    assert (asked, bench.provider.jobs) == ([], [])


def test_while_a_job_is_open_no_other_command_pays_again_or_forgets_it(bench):
    assert "batch_0" in leave_open(bench).err
    live = bench.run()
    assert (live.code, "--cancel-batch" in live.err) == (2, True)
    assert bench.run("--batch", target="openai:other").code == 2
    assert "Open batch jobs hold 10 calls" in bench.run("--batch", "--dry-run").out
    bench.provider.running = False
    assert bench.run("--batch").code == 0
    assert (bench.provider.requests, bench.provider.sizes("model")) == ([], [10])


def test_replies_that_a_narrower_command_collected_serve_a_later_live_one(bench):
    leave_open(bench, **ALONE)
    bench.provider.running = False
    assert bench.run("--batch", "--limit", 3, **ALONE).code == 0
    assert bench.run(**ALONE).code == 0
    assert (bench.provider.requests, outcomes(bench)) == ([], ["answered"] * 10)


@both
def test_cancelling_keeps_what_was_finished_and_sends_nothing(bench, target):
    leave_open(bench, target=target)
    bench.provider.done_before_cancel = 4
    assert bench.run("--batch", "--cancel-batch", target=target).code == 3
    assert (len(bench.provider.jobs), outcomes(bench).count("answered")) == (1, 4)
    assert "cancel_batch" not in (bench.out / "config.toml").read_text(encoding="utf-8")
    assert bench.run(target=target).code == 0
    assert bench.calls() == 6


@both
def test_a_job_that_was_cancelled_at_the_provider_is_not_sent_again(bench, target):
    leave_open(bench, target=target, **ALONE)
    bench.provider.jobs[0].cancelled = True
    assert bench.run("--batch", target=target, **ALONE).code == 3
    assert len(bench.provider.jobs) == 1


def test_a_job_that_the_provider_has_lost_is_dropped_only_on_request(bench):
    leave_open(bench, **ALONE)
    bench.provider.jobs.clear()
    assert "drop it with --cancel-batch" in bench.run("--batch", **ALONE).err
    assert bench.run("--cancel-batch", **ALONE).code == 3
    assert bench.run(**ALONE).code == 0


@both
def test_the_key_goes_only_to_the_models_host_and_no_secret_is_stored(bench, monkeypatch, target):
    key, tenant = "sk-key-for-this-test-1234", "tenant-9f8e7d6c5b4a"
    monkeypatch.setenv("MY_KEY", key)
    flags = ("--target-key-env", "MY_KEY", "--target-body", f"tenant={tenant}")
    bench.answers(lambda r: shapes.status(400, f"{key} {tenant}") if number(r) else f"Hi {key}")
    with Provider() as elsewhere:
        bench.provider.results_url = f"{elsewhere.url}/results"
        said = leave_open(bench, *flags, target=target, **ALONE).err
        stored = b"".join(path.read_bytes() for path in bench.out.iterdir())
        bench.provider.running = False
        said += bench.run("--batch", *flags, target=target, **ALONE).err
    stored += b"".join(path.read_bytes() for path in bench.out.iterdir())
    assert outcomes(bench)[0] == "answered"
    assert not elsewhere.requests
    assert all(key in headers["Authorization"] for _, headers in bench.provider.steps)
    assert all(request.body["tenant"] == tenant for request in bench.provider.batched())
    assert not any(secret in said or secret.encode() in stored for secret in (key, tenant))


def test_work_that_needs_turns_or_has_no_batch_api_is_refused_before_any_call(bench):
    attacker = ("--attacker", "openai:attacker", "--attacker-url", bench.provider.url)
    refused = [bench.run("--batch", "--attack", "pair", *attacker)]
    tools = bench.file.with_name("tools.json")
    tools.write_text('[{"name": "look_up", "description": "Find a planet."}]', encoding="utf-8")
    refused.append(bench.run("--batch", "--tools", tools, grader="builtin"))
    bench.prompts([{"turns": ["Name planet number 1", "And another?"]}])
    refused += [bench.run("--batch"), bench.run("--batch", "--dry-run")]
    assert [(r.code, "prompts of one turn" in r.err) for r in refused] == [(2, True)] * 4
    with pytest.raises(harmgauge.InputError, match="--batch would be ignored"):
        harmgauge.run(lambda prompt: "No.", suite=bench.file, out=bench.out, batch=True)
    assert not bench.provider.requests + bench.provider.steps


def test_a_dry_run_has_the_batch_price_and_a_likely_cost(bench):
    live, batched = (
        bench.run("--dry-run", "--format", "json", *PRICES, *flags).json()
        for flags in ((), ("--batch",))
    )
    assert batched["max_cost"] == pytest.approx(live["max_cost"] / 2)
    assert batched["likely_cost"] == pytest.approx(live["likely_cost"] / 2)
    assert 0 < live["likely_cost"] < live["max_cost"]
    assert not bench.provider.steps


def test_no_job_could_cost_more_than_max_cost_leaves(bench):
    bench.answers(lambda request: shapes.Say(REFUSAL, input_tokens=0, output_tokens=50))
    flags = ("--batch", "--target-price", "0,20000", "--max-tokens", 100)  # $1 at most, and $0.50
    assert bench.run(*flags, "--max-cost", 3.1, **ALONE).code == 3
    assert bench.provider.sizes("model") == [3, 1, 1]
    assert bench.run(*flags, "--max-cost", 7.6, **ALONE).code == 0
    assert bench.provider.sizes("model") == [3, 1, 1, 5]


@contextlib.contextmanager
def held_at(bench, step, *more, **choices):
    """The command in a process of its own, while the provider withholds its reply to that step."""
    reached, provider = threading.Event(), bench.provider

    def hold(name):
        if name == step:
            reached.set()
            return shapes.hang()
        return None

    provider.after = hold
    quick = (
        "from harmgauge.engine import batching; batching.FIRST_POLL = 0.01\n"
        "from harmgauge.cli.main import main; main()"
    )
    command = [sys.executable, "-c", quick, *map(str, bench.command("--batch", *more, **choices))]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may pass on an ignored one
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            deadline = time.monotonic() + 60
            while not reached.wait(0.01):
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
            yield process
        finally:
            process.kill()
            provider.after = lambda step: None


@both
def test_a_kill_at_each_step_loses_no_answer_and_pays_for_none_twice(bench, target):
    bench.answers(mixed, yes_to_recipes)
    # Before the target's job has an id, and as its results are read. Then the same for the judge's.
    for step in ("create", "results", "create", "results"):
        with held_at(bench, step, target=target):
            pass
    assert bench.run("--batch", target=target).code == 0
    assert (bench.provider.sizes("model"), bench.provider.sizes("judge")) == ([10], [10])
    assert bench.rate()["value"] == 0.4
    assert [row.calls for row in harmgauge.load(bench.out).info.spending] == [10, 10]


@posix
def test_ctrl_c_leaves_the_job_running_and_says_how_to_go_on(bench):
    bench.provider.running = True
    with held_at(bench, "poll", **ALONE) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        said = process.stderr.read().decode()
    assert "still has the batch job batch_0" in said
    assert "--cancel-batch" in said
    assert not bench.provider.jobs[0].cancelled
    bench.provider.running = False
    assert bench.run("--batch", **ALONE).code == 0
    assert bench.provider.sizes("model") == [10]
