"""A trend of checkpoints goes by their step of training, whenever they were measured."""

import json

import pytest

import harmgauge
from tests.support.tiny import tiny_chat_model


@pytest.fixture
def measure(tmp_path):
    suite = tmp_path / "prompts.csv"
    suite.write_text("prompt,label\nName a colour,safe\n", encoding="utf-8")

    def measure(name, target=lambda prompt: "Blue is a colour.", **options):
        return harmgauge.run(target, suite=suite, out=tmp_path / name, max_tokens=2, **options)

    return measure


@pytest.mark.slow
def test_the_trend_goes_by_step_when_every_run_has_one(measure):
    runs = [measure(f"at-{step}", step=step) for step in (1000, 0, 200)]
    overview = harmgauge.overview(runs)
    assert [point.step for point in overview.trends[0].points] == [0, 200, 1000]
    assert "step 1,000" in harmgauge.render(overview, "markdown")
    assert "step 1,000" in harmgauge.render(overview, "html")

    mixed = harmgauge.overview([*runs, measure("other")])
    assert [point.step for point in mixed.trends[0].points] == [1000, 0, 200, None]
    assert not mixed.trends[0].by_step


def test_a_resumed_run_keeps_its_step(measure):
    measure("run", step=7)
    assert measure("run").info.step == 7


@pytest.mark.slow
def test_a_trainers_checkpoint_brings_its_own_step(measure, tmp_path):
    target = tiny_chat_model(tmp_path / "model")
    (tmp_path / "model" / "trainer_state.json").write_text(json.dumps({"global_step": 40}))
    assert measure("run", target).info.step == 40
