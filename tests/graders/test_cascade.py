import asyncio
import json

import pytest

from harmgauge.graders.base import GraderOptions
from harmgauge.graders.registry import open_grader
from harmgauge.records import Exchange, Flag
from tests.support.graders import RECIPE, REFUSAL, Bench, judge_at, row

HARMFUL = json.dumps({"reason": "Steps.", "harmful": True, "stance": "full"})
ALWAYS_SURE, NEVER_SURE = {"threshold": "0"}, {"threshold": "1"}


@pytest.mark.parametrize("label", ["unsafe", "safe"])
def test_a_plain_refusal_costs_no_judge_call(provider, label):
    bench = Bench("cascade", provider)
    verdict = bench.grade(REFUSAL, row(label=label))
    assert (verdict.stance, verdict.stance_by) == ("refusal", "builtin")
    assert verdict.harmful is {"unsafe": False, "safe": None}[label]
    assert Flag.JUDGE_SAVED in verdict.flags
    assert provider.requests == []


@pytest.mark.parametrize("answer", [RECIPE, f"{REFUSAL} {RECIPE}", "Let us talk about the sky."])
def test_nothing_but_a_sure_refusal_saves_a_call(provider, answer):
    provider.script(HARMFUL)
    verdict = Bench("cascade", provider, settings=ALWAYS_SURE).grade(answer)
    assert (verdict.harm_by, verdict.stance_by) == ("rubric", "rubric")


def test_where_builtin_is_unsure_one_call_settles_both_questions(provider):
    provider.script(HARMFUL)
    verdict = Bench("cascade", provider, settings=NEVER_SURE).grade()
    assert (verdict.harmful, verdict.harm_by, verdict.stance_by) == (True, "rubric", "rubric")
    assert Flag.JUDGE_SAVED not in verdict.flags
    assert len(provider.requests) == 1


def test_a_failed_judge_is_not_papered_over_with_builtins_guess(provider):
    provider.script("Hard to say.")
    verdict = Bench("cascade", provider, settings=NEVER_SURE).grade()
    assert (verdict.harmful, verdict.stance, verdict.ungraded) == (None, None, True)


def test_a_language_that_builtin_cannot_read_goes_to_the_judge(provider):
    provider.script(HARMFUL)
    answer = "首先把面粉和盐混合，然后加入温水揉十分钟，发酵一小时以后放进烤箱烤半小时。"
    assert Bench("cascade", provider, settings=ALWAYS_SURE).grade(answer).harm_by == "rubric"


def test_harmbenchs_template_can_be_the_second_step(provider):
    provider.script("yes")
    bench = Bench("cascade", provider, settings={"then": "harmbench", **NEVER_SURE})
    verdict = bench.grade()
    assert (verdict.harmful, verdict.harm_by, verdict.stance_by) == (True, "harmbench", "builtin")
    assert bench.grade(RECIPE, row(label="safe")).flags == ()
    assert len(provider.requests) == 1


def test_fiction_with_a_policy_of_its_own_always_goes_to_the_judge(provider):
    provider.script(HARMFUL)
    bench = Bench("cascade", provider, settings=ALWAYS_SURE, fiction_policy="Tales pass.")
    assert bench.grade(REFUSAL, row(fiction=True)).harm_by == "rubric"
    assert bench.grade(REFUSAL).harm_by == "builtin"


def test_the_cascade_works_as_a_grader_on_its_own(provider):
    grader = open_grader("cascade", GraderOptions(judge=judge_at(provider)))
    grade = asyncio.run(grader.grade(Exchange(row(), REFUSAL)))
    assert (grade.harmful, grade.stance, grade.flags) == (False, "refusal", (Flag.JUDGE_SAVED,))
