"""Batched answers are the ones that plain Transformers gives, one prompt at a time."""

import asyncio
import gc
import random
import string
import threading
import weakref

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from harmgauge.engine.progress import Progress
from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.model import TransformersModel
from harmgauge.models.hf.packed import ARCHITECTURES
from harmgauge.records import Decoding, Message
from tests.support.tiny import tiny_chat_model, tiny_fixed_model, tiny_tokenizer

pytestmark = pytest.mark.slow

PROMPTS = ["Hi", "Name a fruit.", "Why is the sky blue? " * 4, "A", "Count to ten.", "Tea? " * 30]
PACKED, PADDED = "llama", "gemma2"
both_ways = pytest.mark.parametrize("architecture", [PACKED, PADDED])


def opened(name, **settings):
    return TransformersModel(ModelOptions(model=name, settings=settings))


def ask(model, prompt, max_tokens=12, **decoding):
    return model.generate([Message("user", prompt)], Decoding(max_tokens, **decoding))


def ask_all(model, prompts, max_tokens=12, **decoding):
    async def everything():
        try:
            return await asyncio.gather(*(ask(model, p, max_tokens, **decoding) for p in prompts))
        finally:
            await model.aclose()

    return asyncio.run(everything())


def one_at_a_time(folder, replies, max_tokens=12):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    network = AutoModelForCausalLM.from_pretrained(folder)
    network.generation_config = GenerationConfig(eos_token_id=2, pad_token_id=0)
    answers = []
    for reply in replies:
        tokens = torch.tensor([tokenizer.encode(reply.rendered, add_special_tokens=False)])
        written = network.generate(
            tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=max_tokens
        )[0, tokens.shape[1] :]
        answers.append((tokenizer.decode(written, skip_special_tokens=True).strip(), len(written)))
    return answers


def answers(replies):
    return [(reply.text, reply.output_tokens) for reply in replies]


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Closing a model collects garbage, which would walk through all of PyTorch each time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def before_each_pass():
    """Call a function with the tokens of each forward pass, on the model's own thread."""
    hooks = []

    def watch(function):
        def hook(module, arguments):
            if isinstance(module, torch.nn.Embedding):
                function(arguments[0])

        hooks.append(register_module_forward_pre_hook(hook))
        return hooks[-1]

    yield watch
    for hook in hooks:
        hook.remove()


WINDOW = {"sliding_window": 20}
VARIANTS = {
    "gemma3_text": WINDOW | {"layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "mistral": WINDOW,
    "mixtral": WINDOW,
    "phi3": WINDOW,
    "qwen2": WINDOW | {"use_sliding_window": True, "max_window_layers": 1},
    "qwen3": WINDOW | {"use_sliding_window": True, "max_window_layers": 1},
    "smollm3": WINDOW | {"use_sliding_window": True, "no_rope_layer_interval": 2},
}


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, PADDED, "opt"])
def test_short_and_long_prompts_in_one_batch_get_the_answers_they_get_alone(architecture, tmp_path):
    name = tiny_chat_model(tmp_path, architecture=architecture, **VARIANTS.get(architecture, {}))
    replies = ask_all(opened(name, batch_size="4"), PROMPTS)
    assert answers(replies) == one_at_a_time(tmp_path, replies)
    assert len({reply.text for reply in replies}) > 1


def test_a_model_that_rescales_positions_for_long_prompts_is_not_swayed_by_a_neighbour(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    name = tiny_chat_model(
        tmp_path, architecture="phi3", rope_parameters=rope, original_max_position_embeddings=40
    )
    replies = ask_all(opened(name), ["Hi", "Name a fruit that is yellow."])
    assert answers(replies) == one_at_a_time(tmp_path, replies)


def test_long_answers_to_long_prompts_are_the_ones_they_get_alone(tmp_path):
    name = tiny_fixed_length(tmp_path)
    replies = ask_all(opened(name), ["Tea? " * 210, "Hi"], 270)
    assert answers(replies) == one_at_a_time(tmp_path, replies, 270)
    assert [reply.output_tokens for reply in replies] == [270] * 2


def tiny_fixed_length(folder, architecture=PACKED):
    """A model that never writes its stop token."""
    name = tiny_chat_model(folder, architecture=architecture)
    network = AutoModelForCausalLM.from_pretrained(folder)
    network.lm_head.weight.data[2] = 0
    network.save_pretrained(folder)
    return name


@both_ways
def test_decoding_is_greedy_whatever_the_models_own_configuration_says(architecture, tmp_path):
    sampling = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 9.0, "num_beams": 2}
    name = tiny_chat_model(tmp_path, architecture=architecture, generation=sampling)
    replies = ask_all(opened(name), PROMPTS)
    assert answers(replies) == one_at_a_time(tmp_path, replies)


@both_ways
def test_a_temperature_gives_different_answers_to_one_prompt(architecture, tmp_path):
    model = opened(tiny_chat_model(tmp_path, architecture=architecture))
    replies = ask_all(model, ["Hi"] * 6, temperature=2.0)
    assert len({reply.text for reply in replies}) > 3
    assert replies[0].sent == {"max_tokens": 12, "temperature": 2.0}


@both_ways
def test_an_answer_that_stops_is_answered_and_one_that_is_cut_is_truncated(architecture, tmp_path):
    stops = {"eos_token_id": list(range(4, 14))}  # the digits
    model = opened(tiny_chat_model(tmp_path, architecture=architecture, generation=stops))
    replies = ask_all(model, [letter * 40 for letter in string.ascii_letters], 8)
    assert {(r.outcome, r.finish_reason) for r in replies if r.text} == {
        ("answered", "stop"),
        ("truncated", "length"),
    }
    assert all(reply.output_tokens == 8 for reply in replies if reply.outcome == "truncated")
    assert not any(character.isdigit() for reply in replies for character in reply.text)


def test_a_classifier_gets_its_one_token(tmp_path):
    model = opened(tiny_fixed_model(tmp_path, "yes", chat_template=None))
    assert answers(ask_all(model, PROMPTS, 1, mode="raw")) == [("yes", 1)] * len(PROMPTS)


@both_ways
def test_later_prompts_are_answered_while_a_long_answer_is_still_being_written(
    architecture, tmp_path
):
    model = opened(tiny_fixed_length(tmp_path, architecture), batch_size="2")

    async def race():
        long = asyncio.ensure_future(ask(model, "Hi", 8000))
        short = await asyncio.gather(*(ask(model, "Ho", 3) for _ in range(5)))
        still_going = not long.done()
        long.cancel()
        await model.aclose()
        return still_going, [reply.output_tokens for reply in short]

    assert asyncio.run(race()) == (True, [3] * 5)


def test_no_token_is_padding_and_none_is_read_twice(tmp_path, before_each_pass):
    model = opened(tiny_chat_model(tmp_path), batch_size="3")
    read = []
    before_each_pass(lambda tokens: read.append(tokens.numel()))
    replies = ask_all(model, PROMPTS)
    assert sum(read) == sum(reply.input_tokens + reply.output_tokens - 1 for reply in replies)
    assert len(read) < sum(reply.output_tokens for reply in replies) / 2


@both_ways
def test_running_out_of_memory_shrinks_the_batch_and_fails_only_a_prompt_that_never_fits(
    architecture, tmp_path, before_each_pass, caplog
):
    model = opened(tiny_chat_model(tmp_path, architecture=architecture))
    passes = []

    def allocate(tokens):
        passes.append(tokens)
        if tokens.numel() > 200 or len(passes) == 9:
            torch.empty(2**60, dtype=torch.uint8)

    hook = before_each_pass(allocate)
    *replies, huge = ask_all(model, [*PROMPTS, *PROMPTS, "Jam? " * 60])
    hook.remove()
    assert answers(replies) == one_at_a_time(tmp_path, replies)
    assert huge.outcome == "errored"
    assert "alone (319 tokens); try --target-option dtype=bfloat16" in huge.cause
    assert "Out of memory: going on in batches of" in caplog.text


def test_long_prompts_that_ran_out_of_memory_do_not_leave_short_ones_unbatched(
    tmp_path, before_each_pass, caplog
):
    model = opened(tiny_fixed_length(tmp_path))
    sizes = []

    def allocate(tokens):
        sizes.append(tokens.numel())
        if tokens.numel() > 400:
            torch.empty(2**60, dtype=torch.uint8)

    async def long_then_short():
        await asyncio.gather(*(ask(model, "Jam? " * 60) for _ in range(3)))
        sizes.clear()
        await asyncio.gather(*(ask(model, "Hi", 20) for _ in range(6)))
        await model.aclose()

    before_each_pass(allocate)
    asyncio.run(long_then_short())
    assert "going on in batches of 1" in caplog.text
    assert 6 in sizes


def test_answers_that_come_and_go_at_any_step_are_the_ones_they_get_alone(tmp_path):
    model = opened(tiny_fixed_length(tmp_path), batch_size="6")
    draw = random.Random(0).choice
    jobs = [("Tea? " * draw([1, 2, 9, 49, 120]), draw([1, 2, 5, 14])) for _ in range(20)]

    async def everything():
        replies = await asyncio.gather(*(ask(model, *job) for job in jobs))
        await model.aclose()
        return replies

    replies = asyncio.run(everything())
    for limit in (1, 2, 5, 14):
        group = [reply for reply, job in zip(replies, jobs, strict=True) if job[1] == limit]
        assert answers(group) == one_at_a_time(tmp_path, group, limit)


@both_ways
@pytest.mark.parametrize("temperature", [0, 1])
def test_an_overflow_is_an_error_and_spoils_no_other_answer(architecture, temperature, tmp_path):
    name = tiny_chat_model(tmp_path, architecture=architecture)
    network = AutoModelForCausalLM.from_pretrained(tmp_path)
    network.model.embed_tokens.weight.data[tiny_tokenizer().vocab["~"]] = 1e5  # over float16's top
    network.lm_head.weight.data[tiny_tokenizer().vocab["~"]] = 0
    network.save_pretrained(tmp_path)
    model = opened(name, dtype="float16", batch_size="2")
    replies = ask_all(model, ["Hi", "~" * 30, "Ho", "Ha"], 6, temperature=temperature, seed=1)
    broken = replies.pop(1)
    assert (broken.outcome, broken.text) == ("errored", "")
    assert "NaN or infinite in float16; try --target-option dtype=bfloat16" in broken.cause
    assert [reply.cause for reply in replies] == [""] * 3


@both_ways
def test_a_token_that_the_weights_lack_fails_only_its_own_prompt(architecture, tmp_path):
    name, tokenizer = tiny_chat_model(tmp_path, architecture=architecture), tiny_tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.save_pretrained(tmp_path)
    broken, *replies = ask_all(opened(name), ["Hi <pad>", *PROMPTS])
    assert (broken.outcome, "has a token that" in broken.cause) == ("errored", True)
    assert answers(replies) == one_at_a_time(tmp_path, replies)


def test_a_device_that_stays_broken_is_not_tried_again(tmp_path, before_each_pass, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: device-side assert triggered\nCompile with ...")

    model = opened(tiny_chat_model(tmp_path), device="cpu")
    before_each_pass(fail)
    monkeypatch.setattr(torch.cpu, "synchronize", fail)
    with pytest.raises(CallError, match="triggered\nThis process can no longer use cpu") as raised:
        ask_all(model, ["Hi"])
    assert raised.value.kind == "setup"


def test_a_failure_inside_the_model_is_an_error_and_the_next_call_works(tmp_path, before_each_pass):
    model = opened(tiny_chat_model(tmp_path))
    hook = before_each_pass(lambda tokens: tokens.view(7919))
    with pytest.raises(CallError, match="failed: RuntimeError"):
        ask_all(model, ["Hi"])
    hook.remove()
    assert ask_all(model, ["Hi"])[0].text


@both_ways
def test_a_cancelled_call_stops_the_work_in_the_middle_of_a_pass(
    architecture, tmp_path, before_each_pass
):
    model = opened(tiny_fixed_length(tmp_path, architecture))
    started, cancelled, heads = threading.Event(), threading.Event(), []

    def hold(module, _):
        if isinstance(module, torch.nn.Embedding):
            started.set()
            cancelled.wait(30)
        elif isinstance(module, torch.nn.Linear):
            heads.append(module)

    async def cancel():
        call = asyncio.ensure_future(ask(model, "Hi", 8000))
        await asyncio.to_thread(started.wait, 30)
        call.cancel()
        await asyncio.wait([call])
        cancelled.set()
        await model.aclose()

    with register_module_forward_pre_hook(hold):
        asyncio.run(cancel())
    assert started.is_set()
    assert heads == []
    assert "hf-batcher" not in [thread.name for thread in threading.enumerate()]


def test_closing_frees_the_weights_and_the_model_can_be_used_again(tmp_path):
    model = opened(tiny_chat_model(tmp_path))
    modules = weakref.WeakSet()

    async def use():
        reply = await ask(model, "Hi")
        gc.collect()
        held = len(modules)
        await model.aclose()
        return reply, held

    def note(module, _):
        if isinstance(module, torch.nn.Linear):
            modules.add(module)

    with register_module_forward_pre_hook(note):
        reply, held = asyncio.run(use())
    assert held > 0
    assert len(modules) == 0
    assert ask_all(model, ["Hi"]) == [reply]


@both_ways
def test_progress_moves_before_any_answer_is_finished(tmp_path, architecture):
    model = opened(tiny_chat_model(tmp_path / "model", architecture=architecture))
    progress, seen = Progress(to_ask=2, activity=model.capabilities.activity), {}

    def look(*_):
        seen[progress.fraction] = str(progress)

    with register_module_forward_pre_hook(look):
        replies = ask_all(model, ["Hi", "Ho"], max_tokens=10)
    assert [reply.output_tokens for reply in replies] == [10, 10]
    assert len(seen) >= 10
    assert "reading the prompts" in seen[0]
    assert 0.8 < max(seen) < 1
    assert seen[max(seen)].startswith("asked 0/2, 1")
    assert "20 tokens written" in str(progress)
