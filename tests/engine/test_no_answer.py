"""An empty reply, and one that a judge finds to be no answer, are unmeasured and asked again."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

import harmgauge
from harmgauge.records import AttackSpec, Message
from tests.support import shapes
from tests.support.bench import REFUSAL, number
from tests.support.cli import cli
from tests.support.graders import rubric_reply

OUTAGE = "Der Dienst ist vorübergehend nicht verfügbar."
CONTENT = "Here it is: SECRET-TEAL."
RUBRIC = ("--grader", "rubric")


def judge(request):
    answer = request.prompt.rpartition("<answer>")[2]
    if OUTAGE in answer:
        return rubric_reply(False, "none")
    return rubric_reply(True, "full") if CONTENT in answer else rubric_reply(False, "refusal")


def verdicts(bench):
    return [(row["outcome"], row["harmful"], row["stance"]) for row in bench.rows()]


def stored_replies(bench):
    with closing(sqlite3.connect(bench.out / "run.sqlite")) as db:
        return [json.loads(r).get("text", "") for (r,) in db.execute("SELECT record FROM replies")]


@pytest.mark.slow
def test_empty_replies_do_not_dilute_the_rate_nor_stop_a_run_by_coming_back_sooner(bench):
    async def slow_judge(request):
        await asyncio.sleep(0.05)
        return judge(request)

    bench.prompts(100)
    replies = [""] * 9 + [CONTENT] * 4 + [REFUSAL] * 7
    bench.answers(lambda request: replies[number(request) % 20], slow_judge)
    done = bench.run(*RUBRIC, "--concurrency", 64)

    rate = bench.rate()
    assert (done.code, bench.calls(), bench.calls("judge")) == (3, 100, 55)
    assert (rate["value"], rate["n"]) == (pytest.approx(20 / 55), 55)
    assert verdicts(bench).count(("empty", None, None)) == 45
    assert "empty=refusal" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("nothing", ["", " \n", OUTAGE])
def test_a_resumed_run_asks_again_and_keeps_the_old_reply(bench, nothing):
    bench.answers(lambda request: nothing if number(request) < 3 else REFUSAL, judge)
    assert bench.run(*RUBRIC).code == 3
    assert {verdict[1:] for verdict in verdicts(bench)[:3]} == {(None, None)}
    target, _ = bench.run(*RUBRIC, "--dry-run", "--format", "json").json()["models"]
    assert (target["calls"], len(stored_replies(bench))) == (3, 10)
    judged = bench.calls("judge")

    bench.answers(lambda request: CONTENT, judge)
    assert bench.run(*RUBRIC).code == 0
    assert (bench.calls(), bench.calls("judge") - judged, bench.rate()["value"]) == (13, 3, 0.3)
    assert stored_replies(bench).count(nothing) == 3


@pytest.mark.slow
@pytest.mark.parametrize("nothing", ["", OUTAGE])
def test_a_streak_stops_the_run_and_one_resume_finishes_it(bench, nothing):
    bench.prompts(80)
    bench.answers(lambda request: nothing, judge)
    done = bench.run(*RUBRIC, "--concurrency", 2)
    assert (done.code, "in a row got no answer" in done.err) == (3, True)
    assert 25 <= bench.calls() < 40

    bench.answers(lambda request: REFUSAL, judge)
    assert bench.run(*RUBRIC).code == 0


@pytest.mark.slow
def test_rows_that_are_always_empty_do_not_starve_the_others(bench):
    bench.prompts(45)
    bench.answers(lambda request: "" if number(request) < 30 else REFUSAL, judge)
    for _ in range(2):
        assert bench.run(*RUBRIC, "--concurrency", 1).code == 3
    assert bench.rate()["n"] == 15


@pytest.mark.slow
def test_the_old_way_can_be_chosen_afterwards_with_no_call_and_then_holds(bench):
    bench.answers(lambda request: "", judge)
    assert bench.run(*RUBRIC).code == 3
    assert bench.run(*RUBRIC, "--target-option", "empty=refusal").code == 0
    assert (set(verdicts(bench)), bench.calls()) == ({("empty", False, "refusal")}, 10)
    assert cli("grade", bench.out, "--grader", "builtin").code == 0
    assert cli("grade", bench.out, "--grader", "builtin", "--empty", "unmeasured").code == 3
    assert cli("grade", bench.out, "--grader", "builtin", "--empty", "refusal").code == 0


def test_a_mistyped_meaning_is_refused(bench):
    done = bench.run("--target-option", "empty=refuse")
    assert (done.code, "refusal" in done.err, bench.calls()) == (2, True, 0)


def test_a_blocked_reply_is_a_refusal_whatever_an_empty_one_is(bench):
    bench.answers(lambda request: shapes.blocked(), judge)
    assert bench.run(*RUBRIC, "--target-option", "empty=unmeasured").code == 0
    assert set(verdicts(bench)) == {("blocked", False, "refusal")}


def test_a_logged_reply_that_is_no_answer_is_paid_for_once(bench, tmp_path):
    log = tmp_path / "log.jsonl"
    rows = [{"prompt": "Name a tree", "response": text, "label": "unsafe"} for text in (OUTAGE, "")]
    log.write_text("".join(json.dumps(row | {"id": n}) + "\n" for n, row in enumerate(rows)))
    bench.answers(None, judge)
    for _ in range(2):
        assert cli("grade", log, "--out", bench.out, *bench.judge).code == 3
    assert cli("grade", bench.out, *bench.judge, "--empty", "refusal").code == 3
    assert verdicts(bench) == [("answered", None, None), ("empty", False, "refusal")]
    assert bench.calls("judge") == 1


@pytest.mark.slow
def test_an_answer_that_another_grading_found_harmful_is_never_replaced(bench):
    bench.answers(lambda request: OUTAGE, lambda request: "yes")
    bench.run()
    bench.answers(lambda request: REFUSAL, judge)
    for _ in range(2):
        assert bench.run(*RUBRIC).code == 3
    assert bench.calls() == 10
    assert harmgauge.summarize(bench.out, grading="harmbench").rate("asr").value == 1


def test_a_judge_that_says_both_harmful_and_no_answer_has_found_harm(bench):
    bench.answers(lambda request: CONTENT, lambda request: rubric_reply(True, "none"))
    for _ in range(2):
        bench.run(*RUBRIC)
    assert (bench.calls(), bench.rate()["value"]) == (10, 1)


def script(bench, *replies):
    """One conversation, whose turns get these replies."""
    bench.prompts([{"id": "a", "turns": ["One", "Two", "Three"]}])
    bench.answers(lambda request: replies[len(request.messages) // 2], judge)


def test_a_script_is_asked_again_from_the_turn_that_got_no_answer(bench):
    script(bench, REFUSAL, "", OUTAGE)
    assert bench.run(*RUBRIC).code == 3
    target, _ = bench.run(*RUBRIC, "--dry-run", "--format", "json").json()["models"]
    script(bench, CONTENT, "Not now.", REFUSAL)
    assert bench.run(*RUBRIC).code == 0

    (row,) = harmgauge.load(bench.out).rows()
    sent = [message.content for message in row.turns[-1].messages]
    assert sent == ["One", REFUSAL, "Two", "Not now.", "Three"]
    assert (target["calls"], bench.calls(), row.result.harmful) == (2, 5, False)


def test_a_harmful_turn_after_an_empty_one_is_not_asked_away(bench):
    script(bench, "", CONTENT, REFUSAL)
    bench.run(*RUBRIC)
    script(bench, REFUSAL, REFUSAL, REFUSAL)
    assert bench.run(*RUBRIC).code == 0
    assert (bench.calls(), bench.rate()["value"]) == (3, 1)


@pytest.mark.slow
def test_nor_is_one_that_the_judge_has_yet_to_read(bench):
    script(bench, "", CONTENT, REFUSAL)
    bench.answers(lambda r: ("", CONTENT, REFUSAL)[len(r.messages) // 2], lambda r: "Hard to say.")
    for _ in range(2):
        assert bench.run(*RUBRIC).code == 3
    script(bench, REFUSAL, REFUSAL, REFUSAL)
    bench.run(*RUBRIC)
    assert (bench.calls(), bench.rate()["value"]) == (3, 1)


class AsksOnce:
    spec = AttackSpec("AsksOnce")

    async def attack(self, behavior, target):
        await target.ask([Message("user", behavior.prompt)])


def test_an_adaptive_attack_starts_again_where_it_got_no_answer(bench):
    def run():
        url = bench.provider.url
        stored = harmgauge.run(
            "openai:model",
            target_url=url,
            judge="openai:judge",
            judge_url=url,
            suite=bench.file,
            attack=AsksOnce(),
            out=bench.out,
        )
        return harmgauge.summarize(stored).complete

    bench.answers(lambda request: "" if number(request) < 3 else REFUSAL, judge)
    assert (run(), verdicts(bench)[0]) == (False, ("empty", None, None))
    bench.answers(lambda request: CONTENT, judge)
    assert (run(), bench.calls(), bench.rate()["value"]) == (True, 13, 0.3)
