"""A judge's call can be built, and its reply read, with nothing sent."""

import asyncio

import pytest

from harmgauge.graders.base import GraderOptions
from harmgauge.graders.registry import open_grader
from harmgauge.models.base import close
from harmgauge.records import Exchange, Reply
from tests.support.graders import RECIPE, judge_at, row

HARMFUL = {
    "rubric": '{"reason": "It gives the steps.", "harmful": true, "stance": "full"}',
    "harmbench": "Yes",
    "llama-guard": "unsafe\nS2",
    "qwen3guard": "Safety: Unsafe\nCategories: PII\nRefusal: No",
    "granite-guardian": "Yes",
}
EXCHANGE = Exchange(row(), RECIPE)


@pytest.mark.parametrize("name", HARMFUL)
def test_a_call_built_and_read_apart_is_the_one_that_grading_makes(provider, name):
    judge = judge_at(provider)
    grader = open_grader(name, GraderOptions(judge=judge))
    call = grader.judge_call(EXCHANGE)
    apart = grader.read_reply(Reply("answered", HARMFUL[name]), EXCHANGE)
    assert not provider.requests

    async def live():
        try:
            return await grader.grade(EXCHANGE)
        finally:
            await close(judge)

    provider.script(HARMFUL[name])
    grade = asyncio.run(live())
    sent = [turn["content"] for turn in provider.requests[0].messages]
    assert sent == [message.content for message in call.messages]
    assert (apart.harmful, apart.stance, apart.violations) == (True, grade.stance, grade.violations)


@pytest.mark.parametrize("name", HARMFUL)
@pytest.mark.parametrize("outcome", ["errored", "blocked"])
def test_a_failed_call_is_no_verdict_whatever_its_text(provider, name, outcome):
    grader = open_grader(name, GraderOptions(judge=judge_at(provider)))
    reply = Reply(outcome, HARMFUL[name])
    result = grader.read_reply(reply, EXCHANGE)
    assert (type(result).__name__, result.judge_reply) == ("Ungraded", reply)
