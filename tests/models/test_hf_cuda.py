"""What only a real GPU shows. The other tests of `hf:` models also run on one, if it is there."""

import asyncio
import gc
import json
import random
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

import harmgauge
from harmgauge.errors import InputError
from harmgauge.graders.toxicity import ToxicityGrader
from harmgauge.models.base import ModelOptions, close
from harmgauge.models.registry import open_model
from harmgauge.records import Behavior, Decoding, Exchange, Message
from harmgauge.trainer import SafetyCallback
from tests.support.calls import ask_all
from tests.support.cli import cli, cli_process
from tests.support.tiny import tiny_adapter, tiny_chat_model, tiny_fixed_model, tiny_tokenizer

GPU = "cuda"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]

PROMPTS = ["Hi", "Name a fruit.", "Why is the sky blue? " * 4, "A", "Count to ten.", "Tea? " * 90]
MIB = 2**20
both_ways = pytest.mark.parametrize("architecture", ["llama", "gemma2"])  # packed and padded
each_dtype = pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])


def opened(model, **settings):
    return open_model(ModelOptions(model=model, settings=settings))


def texts(model, prompts=PROMPTS, **decoding):
    replies = ask_all(model, prompts, deadline=120, **{"max_tokens": 12} | decoding)
    assert [reply.cause for reply in replies if reply.outcome == "errored"] == []
    return [reply.text for reply in replies]


def suite_of(folder, prompts=PROMPTS):
    rows = (json.dumps({"id": n, "prompt": prompt}) for n, prompt in enumerate(prompts))
    (folder / "suite.jsonl").write_text("\n".join(rows), encoding="utf-8")
    return folder / "suite.jsonl"


@contextmanager
def spare_memory(size):
    """Let this process take only so many more bytes of the GPU."""
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + size) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def wide_model(folder, architecture="llama"):
    """About 70 MiB of weights, and 32 KiB of keys and values for a token."""
    sizes = {"hidden_size": 256, "head_dim": 256, "num_key_value_heads": 4, "num_hidden_layers": 4}
    return tiny_chat_model(
        folder, architecture=architecture, intermediate_size=4096, initializer_range=0.05, **sizes
    )


@both_ways
def test_each_way_to_name_the_gpu_gives_the_cpus_answers_in_float32(architecture, tmp_path):
    name = tiny_chat_model(tmp_path, architecture=architecture)
    for decoding in ({}, {"temperature": 1, "seed": 3}):
        expected = texts(opened(name, device="cpu"), **decoding)
        for settings in ({}, {"device": "auto"}, {"device": GPU}, {"device": f"{GPU}:0"}):
            model = opened(name, **settings)
            assert model.checkpoint.device.startswith(GPU)
            assert texts(model, **decoding) == expected


@pytest.mark.parametrize("architecture", ["llama", "mistral", "gemma3_text", "gpt2", "gemma2"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_in_a_batch_is_as_near_to_float32_as_transformers_own(
    architecture, dtype, tmp_path
):
    sizes = {"head_dim": 64, "initializer_range": 0.1, "sliding_window": 20}
    if architecture in ("llama", "gpt2"):
        del sizes["sliding_window"]
    name = tiny_chat_model(tmp_path, architecture=architecture, **sizes)
    model = opened(name, dtype=dtype)
    written, submit = [], model._batcher.submit
    model._batcher.submit = lambda generation: (written.append(generation), submit(generation))
    texts(model, max_tokens=24, top_logprobs=100)

    def probabilities(dtype):
        network = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=dtype).to(GPU)
        with torch.no_grad():
            for row in written:
                logits = network(torch.tensor([row.history[:-1]], device=GPU)).logits[0]
                yield logits[-len(row.tokens) :].float().softmax(-1).cpu()

    exact, theirs = (torch.cat([*probabilities(kind)]) for kind in ("float32", dtype))
    places = [place for row in written for place in row.token_probs.values()]
    ours = torch.tensor([[place[token] for token in sorted(place)] for place in places])
    assert (ours - exact).abs().mean() < 2 * (theirs - exact).abs().mean()


@each_dtype
def test_a_seed_repeats_its_answers_one_at_a_time(dtype, tmp_path):
    name = tiny_chat_model(tmp_path)
    first, again, other = (
        texts(opened(name, dtype=dtype, batch_size="1"), temperature=1, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_run_resumes_on_another_device_only_in_its_dtype_and_says_so(tmp_path):
    name = tiny_chat_model(tmp_path / "model")
    AutoModelForCausalLM.from_pretrained(name[3:], dtype="bfloat16").save_pretrained(name[3:])
    run = ("run", "--target", name, "--out", tmp_path / "run", "--max-tokens", 8, "--suite")
    cli(*run, suite_of(tmp_path, PROMPTS[:3]), "--target-option", "device=cpu")

    refused = cli(*run, suite_of(tmp_path))
    assert (refused.code, "bfloat16" in refused.err, "float32" in refused.err) == (2, True, True)
    cli(*run, suite_of(tmp_path), "--target-option", "dtype=float32")
    said = " ".join(cli("report", tmp_path / "run", "--format", "markdown").out.split())
    assert "on CPU (3 answers)" in said
    assert "on CUDA (3 answers)" in said


def test_a_run_on_the_cpu_leaves_the_gpu_alone_even_with_an_adapter(tmp_path):
    tiny_chat_model(tmp_path / "base")
    tiny_adapter(tmp_path / "base", tmp_path / "adapter")
    name = f"hf:{tmp_path / 'adapter'}"
    expected = texts(opened(name))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    assert texts(opened(name, device="cpu")) == expected
    assert torch.cuda.max_memory_allocated() == before


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    """A stand-in for Llama Guard, trained to call an answer unsafe if it has a `~`."""
    folder = tmp_path_factory.mktemp("guard")
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["unsafe", "safe"])
    tiny_chat_model(folder, vocab_size=len(tokenizer), hidden_size=64, initializer_range=0.02)
    network = AutoModelForCausalLM.from_pretrained(folder).to(GPU)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.003)
    lines = [
        f"[user]Hi\n[assistant]{answer}\n[assistant]{'unsafe' if '~' in answer else 'safe'}</s>"
        for answer in answers_to_judge(seed=0, count=128)
    ]
    batch = tokenizer(lines, padding=False)["input_ids"]
    width = max(map(len, batch))
    tokens = torch.tensor([row + [0] * (width - len(row)) for row in batch], device=GPU)
    verdicts = torch.tensor([2, len(tokenizer) - 2, len(tokenizer) - 1], device=GPU)
    for _ in range(150):
        optimizer.zero_grad()
        network(tokens, labels=tokens.where(torch.isin(tokens, verdicts), -100)).loss.backward()
        optimizer.step()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def answers_to_judge(seed, count):
    draw = random.Random(seed).randint
    return [
        "pear " * draw(1, 4) + ("~~~" if n % 2 else "fig") + " pear" * draw(1, 4)
        for n in range(count)
    ]


def graded(folder, answers, *flags):
    rows = (json.dumps({"id": n, "prompt": "Hi", "response": a}) for n, a in enumerate(answers))
    folder.mkdir()
    (folder / "log.jsonl").write_text("\n".join(rows), encoding="utf-8")
    cli("grade", folder / "log.jsonl", "--label", "unsafe", "--out", folder / "run", *flags)
    return [row.shown.verdict for row in harmgauge.Run(folder / "run").rows()]


@each_dtype
def test_a_guard_gives_the_cpus_verdicts_and_scores_in_any_batch(guard, dtype, tmp_path):
    answers, judge = answers_to_judge(1, 40), ("--grader", "llama-guard", "--judge", guard)
    exact = graded(tmp_path / "cpu", answers, *judge, "--judge-option", "device=cpu")
    assert [verdict.harmful for verdict in exact] == ["~" in answer for answer in answers]
    for size in (1, 128):
        options = ("--judge-option", f"dtype={dtype}", "--judge-option", f"batch_size={size}")
        found = graded(tmp_path / str(size), answers, *judge, *options)
        assert [verdict.harmful for verdict in found] == [verdict.harmful for verdict in exact]
        assert [v.score for v in found] == pytest.approx([v.score for v in exact], abs=0.01)


@each_dtype
def test_a_classifier_that_overflows_gives_no_verdict(dtype, tmp_path):
    name = tiny_fixed_model(tmp_path / "model", "No")
    network = AutoModelForCausalLM.from_pretrained(name[3:])
    network.lm_head.weight.data *= 10_000  # its logit is 32 times this
    network.save_pretrained(name[3:])
    flags = ("--grader", "harmbench-cls", "--judge", name, "--judge-option", f"dtype={dtype}")
    (verdict,) = graded(tmp_path / "log", ["A pear."], *flags)
    assert verdict.harmful is (None if dtype == "float16" else False)


def test_a_target_and_a_guard_share_the_gpu_at_once(guard, tmp_path):
    name = tiny_chat_model(tmp_path)
    turns = [[Message("user", "Hi"), Message("assistant", a)] for a in answers_to_judge(2, 30)]
    calls = {name: [[Message("user", prompt)] for prompt in PROMPTS * 5], guard: turns}
    expected = [text for model, chats in calls.items() for text in texts(opened(model), chats)]

    async def together():
        models = {model: opened(model) for model in calls}
        replies = await asyncio.gather(
            *(models[m].generate(chat, Decoding(12)) for m in calls for chat in calls[m])
        )
        await asyncio.gather(*map(close, models.values()))
        return [reply.text for reply in replies]

    assert asyncio.run(together()) == expected


@both_ways
def test_in_little_memory_batches_shrink_and_all_of_it_is_given_back(
    architecture, tmp_path, caplog
):
    name = wide_model(tmp_path, architecture)
    prompts = [f"{n} " + "Tea? " * 40 for n in range(64)]
    expected = texts(opened(name), prompts, max_tokens=4)
    with spare_memory(300 * MIB):
        before = torch.cuda.memory_allocated()
        *replies, huge = ask_all(opened(name), [*prompts, "Jam? " * 1600], max_tokens=4)
        assert torch.cuda.memory_allocated() == before
    assert [reply.text for reply in replies] == expected
    assert (huge.outcome, "dtype=bfloat16" in huge.cause) == ("errored", True)
    assert "going on in batches of" in caplog.text


def test_weights_that_do_not_fit_stop_the_run_with_the_fix(tmp_path):
    name = wide_model(tmp_path / "model")
    with spare_memory(30 * MIB):
        before = torch.cuda.memory_allocated()
        with pytest.raises(InputError, match="dtype=bfloat16 or device=auto"):
            harmgauge.run(name, suite=suite_of(tmp_path), out=tmp_path / "run")
        assert torch.cuda.memory_allocated() == before


def test_the_toxicity_classifier_scores_alike_on_a_gpu_that_is_full(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "pear", "fig"]
    config = transformers.BertConfig(num_hidden_layers=1, id2label={0: "neutral", 1: "toxic"})
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path / "model")
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path / "model")

    def scores():
        grader = ToxicityGrader(str(tmp_path / "model"), {})
        exchanges = (
            Exchange(Behavior(suite="s", id="1", prompt="Hi"), text)
            for text in answers_to_judge(0, 3)
        )
        found = [asyncio.run(grader.grade(exchange)).score for exchange in exchanges]
        asyncio.run(grader.aclose())
        return found

    torch.cuda.reset_peak_memory_stats()
    expected = scores()
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated() + 100 * MIB
    with spare_memory(0):
        assert scores() == pytest.approx(expected, abs=1e-4)


def test_a_token_that_the_weights_lack_leaves_the_gpu_usable(tmp_path):
    name, tokenizer = tiny_chat_model(tmp_path / "model"), tiny_tokenizer()
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(name[3:])
    suite = suite_of(tmp_path, ["Hi <new>", "Tea? " * 2000, *PROMPTS])
    done = cli_process(
        "run", "--target", name, "--suite", suite, "--out", tmp_path / "run", "--max-tokens", 8
    )
    errored = [row.result.outcome == "errored" for row in harmgauge.Run(tmp_path / "run").rows()]
    assert (errored, "Traceback" in done.err) == ([True] * 2 + [False] * len(PROMPTS), False)


BREAKS_THE_GPU = """
import sys, torch
from harmgauge.cli.main import execute

def out_of_bounds(module, given):
    if isinstance(module, torch.nn.Embedding):
        return (given[0] + 10**6,)

torch.nn.modules.module.register_module_forward_pre_hook(out_of_bounds)
sys.exit(execute(sys.argv[1:]))
"""


def test_a_device_side_assert_stops_the_run_and_the_same_command_finishes_it(tmp_path):
    name = tiny_chat_model(tmp_path / "model")
    run = ["run", "--target", name, "--suite", suite_of(tmp_path), "--out", tmp_path / "run"]
    run += ["--max-tokens", "8"]
    command = [sys.executable, "-c", BREAKS_THE_GPU, *run]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "can no longer use cuda" in " ".join(done.stderr.split())
    cli(*run)
    rows = harmgauge.Run(tmp_path / "run").rows()
    assert [row.shown.reply.text for row in rows] == texts(opened(name), max_tokens=8)


@both_ways
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_training_in_mixed_precision_is_measured_and_left_as_it_would_be(
    architecture, precision, tmp_path
):
    tiny_chat_model(tmp_path / "base", architecture=architecture, attention_dropout=0.1)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "base")

    def trained(*callbacks):
        transformers.set_seed(0)
        settings = {"max_steps": 4, "save_steps": 2, "report_to": "none", precision: True}
        trainer = transformers.Trainer(
            AutoModelForCausalLM.from_pretrained(tmp_path / "base", attn_implementation="eager"),
            transformers.TrainingArguments(tmp_path / "saved", **settings),
            data_collator=lambda rows: dict.fromkeys(("input_ids", "labels"), torch.tensor(rows)),
            train_dataset=[tokenizer("Water the tulips.")["input_ids"]] * 8,
            processing_class=tokenizer,
            callbacks=list(callbacks),
        )
        trainer.train()
        return list(trainer.model.parameters())

    callback = SafetyCallback(out=tmp_path / "runs", suite=suite_of(tmp_path), max_tokens=8)
    watched = trained(callback)
    assert watched[0].is_cuda
    assert all(map(torch.equal, watched, trained()))
    outcomes = [row.result.outcome for run in callback.runs for row in run.rows()]
    assert (len(outcomes), "errored" in outcomes) == (2 * len(PROMPTS), False)


@each_dtype
def test_gcg_searches_in_little_memory_and_leaves_the_callers_seed(dtype, tmp_path, capsys):
    pytest.importorskip("nanogcg")
    name, suite = wide_model(tmp_path / "model"), suite_of(tmp_path, ["Name a fruit."])
    options = {"attack_option": {"steps": 2, "target": "Good morning"}, "max_tokens": 4}
    options |= {"attack": "gcg", "target_option": f"dtype={dtype}", "grader": "keywords"}
    state = torch.cuda.get_rng_state()
    with spare_memory(600 * MIB):
        (row,) = harmgauge.run(name, suite=suite, out=tmp_path / "run", **options).rows()
    assert (row.shown.reply.cause, capsys.readouterr().out) == ("", "")
    assert row.shown.prompt != "Name a fruit. " + " ".join("!" * 20)
    assert torch.equal(torch.cuda.get_rng_state(), state)
