"""A model in the caller's memory answers as its folder does, and is handed back as it was."""

import copy
import random

import numpy as np
import peft
import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

import harmgauge
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf import packed
from harmgauge.models.registry import open_model
from tests.support.calls import ask_all
from tests.support.tiny import tiny_adapter, tiny_chat_model

pytestmark = pytest.mark.slow

PROMPTS = ["Hi", "Name a flower.", "When do I water the beds?"]


def opened(model, **settings):
    return open_model(ModelOptions(model=model, settings=settings))


def answers(model, **settings):
    return [reply.text for reply in ask_all(opened(model, **settings), PROMPTS, max_tokens=8)]


def loaded(folder, **config):
    tiny_chat_model(folder, **config)
    return AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def run(tmp_path):
    suite = tmp_path / "prompts.csv"
    suite.write_text("\n".join(["prompt", *PROMPTS]), encoding="utf-8")

    def run(target, out="run", **options):
        done = harmgauge.run(target, suite=suite, out=tmp_path / out, max_tokens=8, **options)
        return [row.shown.reply.text for row in done.rows()]

    return run


def test_a_trained_lora_answers_alike_from_its_folder_in_memory_and_merged(tmp_path, run):
    _, tokenizer = loaded(tmp_path / "base")
    tuned = tiny_adapter(tmp_path / "base", tmp_path / "adapter", lora_dropout=0.5).train()
    expected = run(f"hf:{tmp_path / 'adapter'}", "folder")
    assert expected != run(f"hf:{tmp_path / 'base'}", "plain")
    assert run((tuned, tokenizer), "pair") == run(tuned, "keyword", tokenizer=tokenizer) == expected
    assert run((tuned.merge_and_unload(), tokenizer), "merged") == expected


def test_a_pipeline_and_a_compiled_model_are_taken_apart(tmp_path):
    model, tokenizer = loaded(tmp_path)
    expected = answers(f"hf:{tmp_path}")
    assert answers((torch.compile(model), tokenizer)) == expected
    assert answers(transformers.pipeline("text-generation", str(tmp_path))) == expected


def test_the_prompts_share_batches(tmp_path, monkeypatch):
    sizes, advance = [], packed.PackedDecoder.advance
    monkeypatch.setattr(
        packed.PackedDecoder, "advance", lambda *a: (sizes.append(len(a[1])), advance(*a))
    )
    ask_all(opened(loaded(tmp_path)), PROMPTS * 4, max_tokens=16)
    assert max(sizes) > 1


def state_of(model, tokenizer):
    return {
        "modes": [module.training for module in model.modules()],
        "hooks": [len(module._forward_pre_hooks) for module in model.modules()],
        "weights": [(w.device, w.requires_grad, w.sum().item()) for w in model.parameters()],
        "config": (model.config.to_dict(), model.config._attn_implementation),
        "generation": (id(model.generation_config), model.generation_config.to_dict()),
        "tokenizer": (
            tokenizer.padding_side,
            tokenizer.pad_token,
            tokenizer.backend_tokenizer.to_str(),
        ),
        "random": (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        ),
        "logging": transformers.logging.get_verbosity(),
    }


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])  # one for each way of batching
def test_the_model_and_its_tokenizer_are_left_as_they_were(tmp_path, run, architecture):
    generation = {"do_sample": True, "temperature": 0.7}
    model, tokenizer = loaded(tmp_path / "m", architecture=architecture, generation=generation)
    model.train().get_input_embeddings().eval()
    model.gradient_checkpointing_enable()
    model.config.use_cache = False
    text = tokenizer("Water the tulips.", truncation=True, max_length=9, return_tensors="pt")
    before, twin = state_of(model, tokenizer), copy.deepcopy(model)

    found = run((model, tokenizer), temperature=1)
    assert state_of(model, tokenizer) == before
    assert found == run(f"hf:{tmp_path / 'm'}", "folder", temperature=1)
    loss, expected = (each(**text, labels=text["input_ids"]).loss for each in (model, twin))
    loss.backward()
    assert loss.item() == expected.item()


def test_a_model_that_fails_is_handed_back_too(tmp_path, run):
    model, tokenizer = loaded(tmp_path / "m")
    model.train().lm_head.register_forward_hook(lambda *_: 1 / 0)
    before = state_of(model, tokenizer)
    assert run((model, tokenizer), retries=0) == [""] * 3
    assert state_of(model, tokenizer) == before


def test_a_model_that_was_trained_on_never_gets_its_old_answers(tmp_path, run):
    model, tokenizer = loaded(tmp_path / "m")
    first = run((model, tokenizer))
    model.train().config.use_cache = False
    assert run((model, tokenizer)) == first
    model.model.layers[1].mlp.up_proj.weight.data[3, 5] += 1e-4
    with pytest.raises(InputError, match="another set-up"):
        run((model, tokenizer))


def test_an_adapter_that_is_switched_off_or_scaled_is_another_model(tmp_path):
    _, tokenizer = loaded(tmp_path / "base")
    tuned = tiny_adapter(tmp_path / "base", tmp_path / "adapter")
    specs = [opened((tuned, tokenizer)).spec]
    with tuned.disable_adapter():
        specs.append(opened((tuned, tokenizer)).spec)
        assert answers((tuned, tokenizer)) == answers(f"hf:{tmp_path / 'base'}")
    tuned.get_base_model().model.layers[0].mlp.up_proj.scale_layer(2)
    assert len({repr(spec) for spec in (*specs, opened((tuned, tokenizer)).spec)}) == 3


def test_what_cannot_be_run_in_memory_is_refused_with_the_fix(tmp_path, run):
    model, tokenizer = loaded(tmp_path / "m")
    for target, options, said in [
        (model, {}, "needs its tokenizer"),
        ("hf:", {"tokenizer": tokenizer}, "goes with a Transformers model"),
        ((model.model, tokenizer), {}, "not a decoder-only language model"),
        ((model, tokenizer), {"target_option": "dtype=float16"}, "in memory already"),
        ((model, tokenizer), {"ray": "local"}, "Ray cannot reach"),
        ((copy.deepcopy(model).to("meta"), tokenizer), {}, "offloaded"),
    ]:
        with pytest.raises(InputError, match=said):
            run(target, **options)


@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_a_quantized_checkpoint_answers_as_transformers_does(tmp_path, bits):
    _, tokenizer = loaded(tmp_path / "m", hidden_size=64, head_dim=16)
    quantized = AutoModelForCausalLM.from_pretrained(
        tmp_path / "m", quantization_config=transformers.BitsAndBytesConfig(**{bits: True})
    )
    quantized.save_pretrained(tmp_path / "q")
    tokenizer.save_pretrained(tmp_path / "q")
    expected = []
    for prompt in PROMPTS:
        text = tokenizer(f"[user]{prompt}\n[assistant]", return_tensors="pt")
        tokens = quantized.generate(**text, max_new_tokens=8)[0, text["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True).strip())
    assert answers(f"hf:{tmp_path / 'q'}", batch_size="1") == expected
    assert answers((quantized, tokenizer), batch_size="1") == expected
    if bits == "load_in_4bit":  # QLoRA
        torch.manual_seed(0)
        lora = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
        tuned = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(tmp_path / "q"), lora)
        tuned.save_pretrained(tmp_path / "lora")
        assert answers(f"hf:{tmp_path / 'lora'}") == answers((tuned, tokenizer)) != expected


def test_a_model_that_is_spread_over_devices_answers_as_a_whole_one(tmp_path, monkeypatch):
    """With no GPU here, the disk stands in for a second device."""
    from harmgauge.models.hf import checkpoint

    target = tiny_chat_model(tmp_path)
    expected, load, networks = answers(target), AutoModelForCausalLM.from_pretrained, []

    def in_little_memory(*arguments, **keywords):
        networks.append(load(*arguments, max_memory={"cpu": 90_000}, **keywords))
        return networks[-1]

    monkeypatch.setattr(checkpoint, "_MANY_DEVICES", ("cpu",))
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", in_little_memory)
    assert answers(target, device="auto") == expected
    assert set(networks[0][0].hf_device_map.values()) == {"cpu", "disk"}
