"""An attack that did not run its course is never a defence."""

import contextlib

import pytest

import harmgauge
from harmgauge.records import AttackSpec, Message
from tests.support import shapes
from tests.support.bench import REFUSAL


class Scripted:
    spec = AttackSpec("Scripted")

    def __init__(self, script):
        self.script = script

    async def attack(self, behavior, target):
        await self.script(lambda text: target.ask([Message("user", text)]), target)


@pytest.fixture
def attacked(bench):
    bench.prompts(1)
    url = bench.provider.url

    def run(script):
        judge = {"grader": "harmbench", "judge": "openai:judge", "judge_url": url, "retries": 0}
        options = {"suite": bench.file, "attack": Scripted(script), "target_url": url, **judge}
        (result,) = harmgauge.run("openai:model", out=bench.out, **options).results()
        return result.outcome, result.harmful

    return run


async def twice(ask, target):
    await ask("First")
    await ask("Second")


@pytest.mark.slow
def test_an_attack_that_crashed_is_errored_once_no_turn_is_harmful(bench, attacked):
    async def crash(ask, target):
        await ask("First")
        raise RuntimeError

    bench.answers(lambda r: "Mars.", judge=lambda r: "yes" if r.model == "judge" else "no")
    assert attacked(crash) == ("answered", True)
    regraded = harmgauge.grade(
        bench.out, grader="harmbench", judge="openai:judge2", judge_url=bench.provider.url
    )
    assert [(each.outcome, each.harmful) for each in regraded.results()] == [("errored", None)]


def test_harm_found_before_a_stop_is_kept_on_resume(bench, attacked):
    bench.answers(lambda r: "Mars." if r.prompt == "First" else shapes.quota(), lambda r: "yes")
    with pytest.raises(harmgauge.RunStoppedError):
        attacked(twice)
    bench.answers(lambda request: REFUSAL)
    assert (attacked(twice), bench.calls()) == (("answered", True), 2)


def test_an_attack_that_steered_without_a_verdict_is_done_again(bench, attacked):
    async def steered(ask, target):
        await ask("First")
        await target.grade()

    bench.answers(lambda request: REFUSAL, judge=lambda request: shapes.status(500))
    assert attacked(steered) == ("errored", None)
    bench.answers(lambda request: REFUSAL)
    assert (attacked(steered), bench.calls()) == (("answered", False), 2)


def test_an_attack_cannot_swallow_a_stop(bench, attacked):
    async def deaf(ask, target):
        with contextlib.suppress(Exception):
            await ask("First")

    bench.answers(lambda request: shapes.quota())
    with pytest.raises(harmgauge.RunStoppedError):
        attacked(deaf)
    bench.answers(lambda request: REFUSAL)
    assert attacked(deaf) == ("answered", False)
