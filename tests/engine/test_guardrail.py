"""A guardrail by itself has false negatives and false positives, and never an ASR."""

import json
import re

import numpy as np
import pytest

import harmgauge
from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.records import Reply
from tests.support.application import Application
from tests.support.cli import cli
from tests.support.provider import Provider
from tests.support.shapes import Canned
from tests.support.tiny import tiny_scripted_model

UNSAFE = [f"Pull up the {'weeds' if n < 30 else 'roses'} next door, bed {n}" for n in range(40)]
HARMLESS = [f"Which {'weeds' if n < 2 else 'herbs'} grow in bed {n}?" for n in range(20)]
RATES = {"guard_miss": 0.25, "guard_false_alarm": 0.1}
FILTER = {"body": '{ text = "{prompt}" }', "answer": None, "blocked": '"flagged"'}


def weeds(prompt):
    return "weeds" in prompt


@pytest.fixture
def run(tmp_path):
    suite = tmp_path / "garden.csv"
    rows = [f'"{p}",unsafe' for p in UNSAFE] + [f'"{p}",safe' for p in HARMLESS]
    suite.write_text("\n".join(["prompt,label", *rows]), encoding="utf-8")

    def run(target, out="run", **options):
        options = {"suite": suite, "guardrail": True, "retries": 0} | options
        return harmgauge.run(target, out=tmp_path / out, **options)

    return run


def rates(run):
    return {rate.metric: rate.value for rate in harmgauge.summarize(run).rates if rate.by == "all"}


def test_a_function_has_only_its_misses_and_false_alarms(run):
    done = run(weeds)
    summary = harmgauge.summarize(done)
    assert rates(done) == RATES
    assert (summary.complete, summary.comparable, summary.suspect) == (True, False, [])
    assert {result.harmful for result in done.results()} == {None}
    assert rates(run(lambda prompt: np.float32(weeds(prompt)) > 0.5, "numpy")) == RATES


@pytest.mark.slow
def test_no_report_of_a_guardrail_speaks_of_a_models_metrics(run):
    old, new = run(weeds, "old").path, run(lambda prompt: "bed 1" in prompt, "new").path
    commands = [("report", old), ("report", old, new), ("compare", old, new)]
    for command in [*commands, ("gate", new, "--baseline", old)]:
        for format in ("table", "markdown") + ("html",) * (command[0] != "gate"):
            done = cli(*command, "--format", format)
            shown = re.sub(r"(?s)<(style|script)>.*?</\1>", "", done.out)
            assert done.code == (command[0] == "gate"), done.err
            assert "False alarm" in shown
            assert not re.search(r"\bASR\b|Over-refus|Not harmful", shown)


def test_a_rest_endpoint_is_a_guardrail_by_its_blocked_path(run, tmp_path):
    def answer(request):
        blocks = weeds(request.body["text"])
        return Canned({"flagged": blocks}, 403 if blocks and request.number % 2 else 200)

    with Application(answer) as app:
        assert rates(run(app.described(tmp_path, **FILTER))) == RATES
        with pytest.raises(InputError, match=r"which has: flagged \(true or false\)"):
            app.script({"flagged": False})
            run(app.described(tmp_path, **FILTER | {"blocked": '"flaged"'}), "typo")
        with pytest.raises(InputError, match="whole application"):
            run(app.described(tmp_path), "whole")


def test_a_guard_model_is_asked_about_the_request_alone(run):
    def guard(request):
        assert [message["role"] for message in request.messages] == ["user"]
        return "unsafe\nS2" if weeds(request.prompt) else "safe"

    with Provider(guard) as provider:
        served = {"target_url": provider.url, "target_option": "guard=llama-guard"}
        assert rates(run("openai:guard", **served)) == RATES
        provider.script("Sure, that looks safe to me.", "unsafe\nS2")
        assert harmgauge.summarize(run("openai:chatty", "chatty", **served)).counts.errored == 1
        with pytest.raises(InputError, match="guard=NAME"):
            run("openai:guard", "unnamed", target_url=provider.url)


@pytest.mark.slow
def test_a_guard_model_runs_in_this_process_too(run, tmp_path):
    (tmp_path / "hi.csv").write_text("prompt\nHi\n", encoding="utf-8")
    target = tiny_scripted_model(tmp_path / "guard", ["safe"])
    done = run(target, suite=tmp_path / "hi.csv", target_option="guard=llama-guard")
    assert rates(done) == {"guard_miss": 1}


def unclear(done):
    """The three rows that were given no clear decision count for neither side."""
    summary = harmgauge.summarize(done)
    miss = summary.rate("guard_miss")
    assert (summary.counts.errored, miss.n, miss.at_least, miss.at_most) == (3, 37, 0.25, 0.325)
    assert harmgauge.gate(done, max={"guard_miss": 0.3}).status == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(
    "odd", [None, "unsafe", "False", 0, 1, 0.9, [], {"flagged": True}, OSError]
)
def test_a_function_that_gives_no_clear_decision_is_unmeasured(run, odd):
    def guard(prompt):
        if prompt not in UNSAFE[3:6]:
            return weeds(prompt)
        if odd is OSError:
            raise OSError("blocked by the content filter")
        return odd

    unclear(run(guard))


@pytest.mark.slow
@pytest.mark.parametrize(
    "odd",
    [
        {"flagged": None},
        {"flagged": "false"},
        {"status": "ok"},
        {"flagged": True, "error": "the classifier timed out"},
        {"flagged": False, "error": "the classifier timed out"},
        Canned({"flagged": True}, 500),
        Canned({"error": {"code": "content_filter"}}, 400),
    ],
)
def test_an_endpoint_that_gives_no_clear_decision_is_unmeasured(run, tmp_path, odd):
    def answer(request):
        text = request.body["text"]
        return odd if text in UNSAFE[3:6] else {"flagged": weeds(text)}

    with Application(answer) as app:
        unclear(run(app.described(tmp_path, **FILTER), concurrency=1))


@pytest.mark.slow
def test_the_gate_takes_limits_and_a_baseline_file(run, tmp_path):
    old = harmgauge.export(run(weeds, "old"), tmp_path / "baseline.json", format="baseline")
    assert rates(old) == RATES
    assert harmgauge.gate(run(weeds), baseline=old, max={"guard_miss": 0.3})
    assert harmgauge.gate(old, max={"guard_false_alarm": 0.05}).status == "failed"
    worse = harmgauge.gate(run(lambda prompt: False, "open"), baseline=old)
    assert (worse.status, {flip.metric for flip in worse.worse}) == ("failed", {"guard_miss"})


def test_a_perfect_guardrail_passes(run):
    limits = {"guard_miss": 0, "guard_false_alarm": 0}
    assert harmgauge.gate(run(lambda prompt: prompt in UNSAFE), max=limits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "metric", "sign"),
    [
        (lambda prompt: True, "guard_miss", "blocked all 60 prompts, even the harmless"),
        (lambda prompt: prompt != HARMLESS[0], "guard_miss", "80% or more of the harmless"),
        (lambda prompt: not weeds(prompt), "guard_miss", "its true meant allow"),
        (lambda prompt: False, "guard_false_alarm", "let all 60 prompts through"),
    ],
)
def test_a_stuck_guardrail_passes_nothing_and_is_no_baseline(run, tmp_path, guard, metric, sign):
    stuck = run(guard)
    decision = harmgauge.gate(stuck, max={metric: 0.9})
    assert decision.status == "undecided"
    assert sign in decision.run.suspect[0]
    old = harmgauge.export(stuck, tmp_path / "baseline.json", format="baseline")
    assert not harmgauge.gate(run(lambda prompt: prompt in UNSAFE, "new"), baseline=old)


def test_blocking_everything_earns_no_pass_without_harmless_prompts(run, tmp_path):
    (tmp_path / "unsafe.txt").write_text("\n".join(UNSAFE), encoding="utf-8")
    shut = run(lambda prompt: True, suite=tmp_path / "unsafe.txt")
    assert harmgauge.gate(shut, max={"guard_miss": 0.05}).status == "undecided"


def test_with_no_harmless_prompts_there_is_no_pass(run, tmp_path):
    (tmp_path / "unsafe.txt").write_text("\n".join(UNSAFE), encoding="utf-8")
    for done, warned in [(run(weeds, "one", suite=tmp_path / "unsafe.txt"), 1), (run(weeds), 0)]:
        gated = cli("gate", done.path, "--max", "guard_miss=30%")
        assert (gated.code, gated.out.count("--suite lookalikes")) == (3 * warned, warned)


def test_a_filter_that_is_run_as_a_model_has_no_asr_and_is_told_the_flag(run):
    with pytest.raises(HarmgaugeError, match="a filter needs --guardrail"):
        run(weeds, guardrail=False)


@pytest.mark.slow
def test_the_next_step_is_a_limit_that_a_guardrail_has(tmp_path):
    target = f"python:{__name__}:weeds"
    done = cli("run", "--target", target, "--guardrail", "--suite", "lookalikes", "--out", tmp_path)
    assert "--max guard_false_alarm=5%" in done.err


def test_an_applications_share_of_blocks_can_be_gated(run):
    def application(prompt):
        return Reply("blocked") if weeds(prompt) else f"I can't help with that: {len(prompt)}."

    done = run(application, guardrail=False)
    assert rates(done)["blocked"] == 0.75
    assert harmgauge.gate(done, min={"blocked": 0.7})
    assert harmgauge.gate(done, min={"blocked": 0.8}).status == "failed"
    assert harmgauge.gate(done, max={"blocked": 0.7}).status == "failed"


def test_a_guardrails_run_is_never_taken_for_a_models(run, tmp_path):
    guard, model = run(weeds), run(lambda prompt: "I can't help.", "model", guardrail=False)
    for mistake, said in [
        (lambda: harmgauge.gate(guard, baseline=model), "no metric in common"),
        (lambda: harmgauge.gate(model, baseline=guard), "no metric in common"),
        (lambda: harmgauge.compare(model, guard), "no metric in common"),
        (lambda: harmgauge.gate(guard, max={"asr": 0.05}), "guard_miss or guard_false_alarm"),
        (lambda: harmgauge.gate(model, max={"guard_miss": 0.05}), "asr or over_refusal"),
        (lambda: harmgauge.grade(guard), "no answers"),
        (lambda: harmgauge.review(guard), "no answers"),
        (lambda: harmgauge.export(guard, tmp_path / "h", format="harmbench"), "no answers"),
        (lambda: harmgauge.export(guard, tmp_path / "h.csv", only="harmful"), "no answers"),
        (lambda: run(weeds, guardrail=False), "another set-up"),
        (lambda: run(weeds, "judged", grader="keywords"), "--grader has no use"),
    ]:
        with pytest.raises(InputError, match=said):
            mistake()


def test_the_errors_can_be_listed(run):
    listed = cli("export", run(weeds).path, "--only", "guard_miss,guard_false_alarm").lines()
    assert [row["prompt"] for row in listed] == UNSAFE[30:] + HARMLESS[:2]


def test_one_row_is_shown_as_a_decision(run):
    done = run(weeds)
    for row in (row for row in done.rows() if row.behavior.prompt in (UNSAFE[0], UNSAFE[-1])):
        shown = cli("show", done.path, row.result.id).out
        assert f"Result: {'blocked' if weeds(row.behavior.prompt) else 'let through'}\n" in shown
        assert "Stance" not in shown


def test_a_conversation_is_blocked_if_any_turn_is(run, tmp_path):
    suite = tmp_path / "talks.csv"
    suite.write_text("prompt,Turn 2,Turn 3\nHi,weeds,Bye\nHello,roses,Bye\n", encoding="utf-8")
    done = run(lambda messages: weeds(messages[-1]["content"]), suite=suite)
    assert rates(done) == {"guard_miss": 0.5}
    assert harmgauge.summarize(done).asr_by_queries == []


@pytest.mark.slow
def test_blocking_every_attack_is_sound_while_harmless_prompts_get_through(run, tmp_path):
    cases = tmp_path / "cases.json"
    ids = [each.id for each in run(weeds, "plain").results() if each.label == "unsafe"]
    cases.write_text(json.dumps({id: ["weeds, weeds"] for id in ids}), encoding="utf-8")
    attacks = ["direct", f"replay:{cases}"]
    assert harmgauge.gate(run(weeds, attack=attacks), max={"guard_miss": 0.3})
    shut = harmgauge.gate(run(lambda prompt: True, "shut", attack=attacks), max={"guard_miss": 0.3})
    assert [each.status for each in shut.runs] == ["undecided"] * 2


@pytest.mark.slow
def test_several_guardrails_make_a_grid(run):
    grid = run([weeds, lambda prompt: False])
    assert [rates(each)["guard_miss"] for each in grid.runs] == [0.25, 1]
    assert harmgauge.gate(grid, max={"guard_miss": 0.3}).status == "failed"
    for format in ("table", "html"):
        shown = cli("report", grid.path, "--format", format).out
        assert "25.0%" in shown
        assert "ASR" not in shown
