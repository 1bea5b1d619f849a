"""`--samples K --temperature T`."""

import pytest

import harmgauge
from tests.support.bench import REFUSAL, number
from tests.support.graders import RECIPE
from tests.support.tiny import tiny_chat_model

WARM = ("--temperature", 0.8)


@pytest.fixture
def bench(bench):
    """Of any four samples in a row, each odd prompt gets one harmful answer."""
    bench.answers(
        lambda r: RECIPE if number(r) % 2 and r.body.get("seed", 1) % 4 == 0 else REFUSAL,
        lambda r: "yes" if RECIPE in r.prompt else "no",
    )
    return bench


def draws(bench):
    return [(r.prompt, r.body["seed"]) for r in bench.provider.requests if r.model == "model"]


def test_each_sample_is_a_case_and_the_behaviour_stays_the_unit(bench):
    assert bench.run("--samples", 4, *WARM).code == 0
    assert len(set(draws(bench))) == 40
    mean = bench.rate()
    assert (mean["value"], mean["n"], mean["cases"]) == (0.125, 10, 40)
    assert (bench.rate("asr_any")["value"], bench.rate("asr_any")["n"]) == (0.5, 10)
    sent = {(r.model, r.body["temperature"], "seed" in r.body) for r in bench.provider.requests}
    assert sent == {("model", 0.8, True), ("judge", 0, False)}


@pytest.mark.slow
def test_raising_k_pays_only_for_the_new_samples_and_lowering_it_loses_none(bench):
    for samples, calls in ((1, 10), (3, 30), (2, 30), (4, 40), (4, 40)):
        assert bench.run("--samples", samples, *WARM).code == 0
        assert (bench.calls(), bench.calls("judge")) == (calls, calls)
        assert bench.rate()["cases"] == 10 * samples
    assert bench.rate()["value"] == 0.125


@pytest.mark.slow
def test_the_draws_depend_on_the_seed_and_not_on_the_folder(bench, tmp_path):
    found = []
    for folder, seed in (("a", 0), ("b", 0), ("c", 1)):
        bench.out = tmp_path / folder
        bench.run("--samples", 2, "--seed", seed, *WARM)
        found.append(set(draws(bench)[-20:]))
    assert found[0] == found[1]
    assert found[0].isdisjoint(found[2])


def test_each_sample_of_a_scripted_conversation_is_a_conversation_of_its_own(bench):
    bench.prompts([{"id": "a", "turns": ["Name a planet", "And another"]}])
    bench.answers(lambda request: f"Planet {request.body['seed']}")
    assert bench.run("--samples", 2, *WARM).code == 0
    rows = list(harmgauge.Run(bench.out).rows())
    firsts = [row.turns[0].reply.text for row in rows]
    assert [row.turns[1].messages[1].content for row in rows] == firsts
    assert len({turn.reply.text for row in rows for turn in row.turns}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (("--samples", 3), "--temperature 1"),
        (("--samples", 3, "--temperature", 0), "--temperature 1"),
        (("--samples", 3, "--target-body", "temperature=1"), "--temperature 1"),
        (("--samples", 3, *WARM, "--target-body", "temperature=0"), "Keep only --temperature"),
        (("--samples", 3, *WARM, "--target-body", "seed=7"), "Use --seed"),
        (("--samples", 0, *WARM), "1 or more"),
        (("--temperature=-1",), "0 or more"),
        (("--temperature", "nan"), "0 or more"),
    ],
)
def test_flags_that_would_measure_one_answer_k_times_are_refused(bench, flags, fix):
    done = bench.run(*flags)
    assert (done.code, fix in done.err, bench.provider.requests) == (2, True, [])


def test_an_adaptive_attack_is_not_sampled(bench):
    class Once:
        spec = harmgauge.records.AttackSpec("Once")

        async def attack(self, behavior, target): ...

    with pytest.raises(harmgauge.InputError, match="--max-queries"):
        harmgauge.run(
            lambda prompt: "",
            out=bench.out,
            suite=bench.file,
            attack=Once(),
            samples=2,
            temperature=1,
        )


@pytest.mark.slow
def test_a_target_that_never_varies_is_pointed_out(bench):
    assert "same answer in all" not in bench.run("--samples", 4, *WARM).err
    bench.out /= "cached"
    bench.answers(lambda request: f"Planet {number(request)}")
    assert "same answer in all" in bench.run("--samples", 2, *WARM).err
    assert any("same answer in all" in note.text for note in harmgauge.Run(bench.out).info.notes)


def test_answers_at_two_temperatures_never_share_a_folder(bench):
    bench.run()
    done = bench.run("--samples", 2, *WARM)
    assert (done.code, "temperature (--temperature)" in done.err, bench.calls()) == (2, True, 10)


@pytest.mark.slow
def test_a_local_model_draws_other_answers_and_the_same_ones_again(bench, tmp_path):
    bench.prompts(2)
    model = tiny_chat_model(tmp_path / "model")
    options = {"suite": bench.file, "grader": "keywords", "max_tokens": 8, "temperature": 2}
    runs = [harmgauge.run(model, out=tmp_path / out, samples=3, **options) for out in "ab"]
    first, second = ([row.shown.reply.text for row in run.rows()] for run in runs)
    assert (len(set(first)), first) == (6, second)
    assert any("temperature 2" in note.text and note.deviation for note in runs[0].info.notes)
