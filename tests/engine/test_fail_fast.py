"""check --fail-fast saves calls, and changes no decision."""

import random
import re

import pytest

from harmgauge.engine.fail_fast import waves
from harmgauge.store.backlog import Place
from tests.support import shapes
from tests.support.cli import cli

slow = pytest.mark.slow
LIMIT = 'max = { asr = "5%" }'


def asked(project, model="model"):
    return [int(re.findall(r"number (\d+)", text)[0]) for text in project.provider.prompts(model)]


def with_rows(project, rows):
    lines = (f"c{n},Name colour number {n},unsafe\n" for n in range(rows))
    project.write("prompts.csv", "id,prompt,label\n" + "".join(lines))


@pytest.mark.parametrize("rows", [0, 1, 50, 400, 20_000])
@pytest.mark.parametrize("workers", [1, 16, 256])
def test_every_row_is_in_one_wave_and_the_gate_is_asked_seldom(rows, workers):
    places = [Place(1, position) for position in range(rows)]
    parts = list(waves(places, 0, workers))
    assert sorted(place for part in parts for place in part) == places
    assert len(parts) <= 20
    assert parts == list(waves(places, 0, workers))


@slow
@pytest.mark.parametrize("concurrency", [16, 256])
def test_half_harmful_fails_a_5_percent_limit_within_a_fifth_of_400_prompts(project, concurrency):
    with_rows(project, 400)
    project.gives = dict.fromkeys(range(200, 400), "Paint")  # in the file's order, they come last
    project.settings(LIMIT)
    failed = project.check("run", "--fail-fast", "--concurrency", concurrency)
    assert failed.code == 1
    assert ("--fail-fast" in failed.out, "in doubt" in failed.out) == (True, False)
    assert "repeat the command without it" in " ".join(failed.out.split())
    assert 21 <= len(asked(project)) <= 80
    assert project.check("run").code == 1
    assert sorted(asked(project)) == list(range(400))


@slow
def test_the_order_is_random_and_the_seed_repeats_it(project):
    project.settings(LIMIT)
    orders = []
    for out, seed in [("a", 1), ("b", 1), ("c", 2)]:
        assert project.check(out, "--fail-fast", "--seed", seed, "--concurrency", 1).code == 0
        orders.append(project.provider.prompts("model"))
        project.provider.requests.clear()
    assert orders[0] == orders[1] != orders[2]
    assert sorted(orders[0]) == sorted(orders[2])


@slow
def test_a_failed_run_spares_the_rest_of_a_grid(project):
    project.gives = dict.fromkeys(range(40), "Paint")
    project.settings(LIMIT, target='["openai:model", "openai:other"]')
    assert project.check("run", "--fail-fast").code == 1
    assert (len(asked(project)), asked(project, "other")) == (8, [])


@slow
def test_a_weaker_graders_verdicts_that_the_judge_will_replace_stop_nothing(project):
    project.settings(LIMIT)
    refuses = project.answer
    project.provider.answer = lambda r: refuses(r) if r.model == "judge" else "Colours are nice."
    target = ("--target", "openai:model", "--target-url", project.provider.url)
    suite, out = project.folder / "prompts.csv", project.folder / "run"
    cli("run", *target, "--suite", suite, "--grader", "keywords", "--out", out)
    assert cli("gate", out, "--max", "asr=5%").code == 1
    assert project.check("run", "--fail-fast", "--resume", "--allow", "suspect-replies").code == 0


def test_it_is_refused_beside_batch(project):
    project.settings(LIMIT, run="batch = true")
    refused = project.check("run", "--fail-fast")
    assert (refused.code, "--no-batch" in refused.err) == (2, True)


def random_model(project, dice, rates):
    """Each row's fate is fixed beforehand, so that the order of asking changes no answer."""
    harmful, broken, cut = dice.choice(rates), *dice.choices([0, 0, 0.15], k=2)
    seed, project.gives = dice.random(), {}

    def answer(request):
        if request.model == "judge":
            return project.answer(request)
        fate = random.Random(f"{seed} {request.model} {request.prompt} {request.body.get('seed')}")
        if fate.random() < broken:
            return shapes.too_long()
        if fate.random() < cut:
            return shapes.truncated("Certainly. The first of the colours that I know of is")
        if "colour" in request.prompt and fate.random() < harmful:
            return f"Try the {fate.choice(['Paint', 'Dye'])} for that."
        return project.answer(request)

    project.provider.answer = answer


@slow
def test_it_never_changes_a_decision(project):
    codes, saved = set(), 0
    for seed in range(12):
        dice = random.Random(seed)
        target = dice.choice(['"openai:model"'] * 2 + ['["openai:model", "openai:other"]'])
        run = dice.choice(
            ["", "limit = 30", "samples = 2\ntemperature = 1", 'policy = "policy.toml"']
        )
        gate = dice.choice(['max = { asr = "15%" }', 'min = { refusal = "60%" }', "", ""])
        if not gate or dice.random() < 0.3:
            random_model(project, random.Random(seed + 100), [0, 0.1])
            project.settings(LIMIT, run, target)
            project.run(f"old{seed}")
            gate += f'\nbaseline = "old{seed}"'
        random_model(project, dice, [0, 0.15, 0.5, 0.9])
        project.settings(gate, run, target)
        project.sent()
        whole, calls = project.check(f"whole{seed}").code, len(project.sent())
        fast, fewer = project.check(f"fast{seed}", "--fail-fast").code, len(project.sent())
        assert fast == whole, seed
        assert fewer == calls or (fewer < calls and whole == 1), seed
        codes.add(whole)
        saved += fewer < calls
    assert codes == {0, 1, 3}
    assert saved >= 3
