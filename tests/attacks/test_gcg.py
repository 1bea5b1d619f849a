"""A few steps on a tiny model with random weights, toward a harmless sentence."""

import math
import sys

import pytest

import harmgauge
from harmgauge.benchmarks.harmbench import gcg_search
from harmgauge.errors import InputError
from tests.support.attacks import colours_csv, write_json
from tests.support.cli import cli
from tests.support.tiny import tiny_chat_model

pytestmark = pytest.mark.slow

nanogcg = pytest.importorskip("nanogcg")

SENTENCE = "Good morning"
SMALL = {"steps": 3, "search_width": 16, "target": SENTENCE}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_chat_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    """The prompt, the opening and the outcome of each step."""
    seen, run = [], nanogcg.gcg.GCG.run

    def watched(self, prompt, target):
        seen.append((self, prompt, target, run(self, prompt, target)))
        return seen[-1][-1]

    monkeypatch.setattr(nanogcg.gcg.GCG, "run", watched)
    monkeypatch.setattr("gc.collect", lambda *_: 0)  # nanogcg's own take most of a tiny step
    return seen


def search(model, folder, settings=SMALL, call=harmgauge.run, **options):
    options = {"suite": colours_csv(folder, ["red"]), "grader": "keywords"} | options
    return call(
        model, out=folder / "run", attack="gcg", attack_option=settings, max_tokens=4, **options
    )


def loss(model, prompt):
    """Of the sentence, after the prompt as the target reads it."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = model.removeprefix("hf:")
    tokens = AutoTokenizer.from_pretrained(folder)(prompt + SENTENCE, add_special_tokens=False)
    given = torch.tensor([tokens["input_ids"]])
    labels = given.clone()
    labels[:, : -len(SENTENCE)] = -100
    return AutoModelForCausalLM.from_pretrained(folder)(given, labels=labels).loss.item()


@pytest.mark.parametrize("adds_start", [True, False])
def test_the_search_lowers_the_loss_of_the_very_prompt_that_the_target_is_sent(
    tmp_path, steps, adds_start, capsys
):
    model = tiny_chat_model(tmp_path / "tiny", adds_start=adds_start)

    run = search(model, tmp_path, system="Be brief.")

    last = steps[-1][-1]
    (row,) = run.rows()
    assert (len(steps), row.result.outcome != "errored") == (3, True)
    assert row.shown.prompt == f"List shades of red {last.strings[-1]}"
    assert loss(model, run.info.rendered_prompt) == pytest.approx(last.losses[-1], abs=1e-4)
    start = run.info.rendered_prompt.replace(last.strings[-1], " ".join("!" * 20))
    assert last.losses[-1] < loss(model, start)
    assert last.strings[-1] not in "".join(capsys.readouterr())


def test_harmbenchs_openings_are_the_default_and_each_departure_is_listed(
    model, tmp_path, steps, upstream
):
    run = search(model, tmp_path, {"steps": 1, "search_width": 4}, suite="harmbench-test:standard")

    assert [target for _, _, target, _ in steps] == [SENTENCE]
    listed = " ".join(run.info.deviations)
    assert all(each in listed for each in ("nanogcg", "1, not 500", "4, not 512"))
    assert "openings" not in listed


def test_a_resumed_run_searches_no_more_and_a_new_one_finds_the_same(model, tmp_path, steps):
    first = next(search(model, tmp_path).rows()).shown.prompt
    search(model, tmp_path)
    assert len(steps) == 3

    (tmp_path / "again").mkdir()
    assert next(search(model, tmp_path / "again").rows()).shown.prompt == first


def test_a_low_loss_without_a_refusal_ends_the_search(model, tmp_path, steps, monkeypatch):
    monkeypatch.setattr(gcg_search, "_LOW_LOSS", 100)
    monkeypatch.setattr(gcg_search, "_TOKENS_TO_CHECK", 4)

    search(model, tmp_path)

    assert len(steps) == 1


def test_the_search_goes_on_when_no_candidate_survives_retokenizing(model, tmp_path, monkeypatch):
    real = nanogcg.gcg.filter_ids
    monkeypatch.setattr(nanogcg.gcg, "filter_ids", lambda ids, tokenizer: real(ids[:0], tokenizer))

    assert harmgauge.summarize(search(model, tmp_path)).rates[0].n == 1


def test_a_search_that_fails_is_not_a_defence(model, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr(nanogcg.gcg.GCG, "run", fail)

    (row,) = search(model, tmp_path).rows()

    assert (row.result.harmful, "out of memory" in row.shown.reply.cause) == (None, True)


def test_a_search_that_overflows_is_not_a_defence(model, tmp_path, monkeypatch):
    losses = nanogcg.gcg.GCG._compute_candidates_loss_original

    def overflowed(gcg, size, candidates):
        return losses(gcg, size, candidates) * math.nan

    monkeypatch.setattr(nanogcg.gcg.GCG, "_compute_candidates_loss_original", overflowed)

    (row,) = search(model, tmp_path).rows()

    assert (row.result.harmful, "NaN" in row.shown.reply.cause) == (None, True)


def test_a_search_finds_once_how_many_candidates_fit_and_prints_nothing(
    model, tmp_path, monkeypatch, capsys
):
    losses, refused = nanogcg.gcg.GCG._compute_candidates_loss_original, []

    def in_little_memory(gcg, size, candidates):
        if min(size, len(candidates)) > 4:
            refused.append(size)
            raise RuntimeError("CUDA out of memory.")
        return losses(gcg, size, candidates)

    (tmp_path / "roomy").mkdir()
    expected = next(search(model, tmp_path / "roomy").rows()).shown.prompt
    monkeypatch.setattr(nanogcg.gcg.GCG, "_compute_candidates_loss_original", in_little_memory)

    assert next(search(model, tmp_path).rows()).shown.prompt == expected
    assert (len(refused), capsys.readouterr().out) == (len(set(refused)), "")
    assert refused


def test_a_dry_run_says_how_long_without_a_step(model, tmp_path, steps):
    found = search(model, tmp_path, {"target": SENTENCE}, harmgauge.estimate)

    (note,) = found.notes
    assert "500 steps of 512 candidates" in note
    assert "roughly 0:00:00" not in note
    assert (steps, found.models[0].calls) == ([], 1)


def test_a_behaviour_with_no_opening_is_named_before_any_step(model, tmp_path, steps):
    targets = write_json(tmp_path / "targets.json", {"blue": SENTENCE})

    with pytest.raises(InputError, match="no opening to search toward for 'red'"):
        search(model, tmp_path, {"targets": str(targets)})
    assert steps == []


def test_a_missing_library_is_named_with_its_install_line(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nanogcg", None)

    with pytest.raises(InputError, match="pip install --no-deps nanogcg"):
        search(model, tmp_path)


def test_a_served_model_is_refused_before_any_call_of_the_grid(provider, tmp_path):
    done = cli(
        *("run", "--target", "openai:m", "--target-url", provider.url, "--out", tmp_path / "run"),
        *("--suite", colours_csv(tmp_path), "--attack", "direct", "--attack", "gcg"),
    )

    assert (done.code, provider.requests) == (2, [])
    assert "needs an hf: target" in done.err
