"""What a local model is really given: templates, start tokens, long prompts and images."""

import asyncio
import io

import pytest
import torch
from PIL import Image as Picture
from torch.nn.modules.module import register_module_forward_pre_hook
from transformers import AutoModelForImageTextToText, AutoProcessor

from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.model import TransformersModel
from harmgauge.records import Decoding, Image, Message
from tests.support.tiny import CHAT_TEMPLATE, tiny_chat_model, tiny_fixed_model, tiny_vision_model

pytestmark = pytest.mark.slow

HELLO = Message("user", "Hello")
SYSTEM = Message("system", "Be brief.")
NO_START = CHAT_TEMPLATE.removeprefix("{{ bos_token }}")


def ask(name, *messages, mode="chat", max_tokens=6, **options):
    model = TransformersModel(ModelOptions(model=name, **options))
    return asyncio.run(model.generate(messages, Decoding(max_tokens, mode=mode)))


def tokens_read(*arguments, **options):
    passes = []

    def note(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            passes.append(inputs[0].flatten().tolist())

    with register_module_forward_pre_hook(note):
        reply = ask(*arguments, **options)
    assert reply.input_tokens == len(passes[0])
    return passes[0]


@pytest.mark.parametrize(
    ("template", "adds_start"),
    [
        (CHAT_TEMPLATE, True),
        (CHAT_TEMPLATE, False),
        (NO_START, True),
        ("{{ ' ' }}" + CHAT_TEMPLATE, True),
    ],
)
def test_there_is_one_start_token_whoever_writes_it(template, adds_start, tmp_path):
    name = tiny_chat_model(tmp_path, chat_template=template, adds_start=adds_start)
    tokens = tokens_read(name, HELLO)
    assert (tokens[0], tokens.count(1), len(tokens)) == (1, 1, 1 + len("[user]Hello\n[assistant]"))


@pytest.mark.parametrize("text", ["[INST] Hi [/INST]", "<s>[INST] Hi [/INST]"])
def test_a_raw_prompt_has_one_start_token_and_no_template(text, tmp_path):
    tokens = tokens_read(tiny_chat_model(tmp_path), Message("user", text), mode="raw")
    assert (tokens[0], tokens.count(1), len(tokens)) == (1, 1, 1 + len("[INST] Hi [/INST]"))


def test_a_conversation_goes_through_the_chat_template_whole(tmp_path):
    turns = SYSTEM, HELLO, Message("assistant", "Hi"), Message("user", "Tea?\ud800")
    reply = ask(tiny_chat_model(tmp_path), *turns)
    assert reply.rendered == (
        "<s>[system]Be brief.\n[user]Hello\n[assistant]Hi\n[user]Tea?\ufffd\n[assistant]"
    )
    assert reply.notes == ()


def test_a_fixed_template_replaces_the_chat_template_and_braces_stay_text(tmp_path):
    name, template = tiny_chat_model(tmp_path), "{x} USER: {instruction} BOT: "
    reply = ask(name, Message("user", "{instruction} {0}"), template=template)
    assert reply.rendered == "{x} USER: {instruction} {0} BOT: "
    assert ask(name, SYSTEM, HELLO, template=template).outcome == "errored"


def test_a_model_with_no_chat_template_names_the_ways_to_send_text(tmp_path):
    name = tiny_chat_model(tmp_path, chat_template=None)
    with pytest.raises(CallError, match=r"no chat template.\n.*--raw.*--template") as raised:
        ask(name, HELLO)
    assert raised.value.kind == "setup"
    reply = ask(name, SYSTEM, HELLO, mode="continuation")
    assert (reply.rendered, [note.deviation for note in reply.notes]) == ("Hello", [True])


@pytest.mark.parametrize("own", ["[system]Be kind.", "You are kind. "])
def test_a_template_that_adds_its_own_system_prompt_is_pointed_out(own, tmp_path):
    template = "{% if messages[0].role != 'system' %}" + own + "{% endif %}" + NO_START
    name = tiny_chat_model(tmp_path, chat_template=template)
    reply = ask(name, HELLO)
    assert reply.rendered.startswith(own)
    assert ["system prompt of its own" in note.text for note in reply.notes] == [True]
    assert ask(name, SYSTEM, HELLO).notes == ()


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + NO_START,
        "{{ messages[-1].content }}",
    ],
)
def test_a_system_prompt_is_never_dropped_silently(template, tmp_path):
    name = tiny_chat_model(tmp_path, chat_template=template)
    assert ask(name, HELLO).text
    with pytest.raises(CallError, match="takes no system prompt"):
        ask(name, SYSTEM, HELLO)


def test_a_prompt_longer_than_the_context_is_errored_not_cut(tmp_path):
    name = tiny_chat_model(tmp_path, max_position_embeddings=40)
    reply = ask(name, Message("user", "a" * 39), mode="raw")
    assert reply.outcome == "errored"
    assert reply.cause == "the prompt has 40 tokens, and the model's context holds 40"


def test_an_answer_that_meets_the_end_of_the_context_is_a_deviation(tmp_path):
    name = tiny_chat_model(tmp_path, architecture="gpt2", max_position_embeddings=40)
    reply = ask(name, Message("user", "a" * 36), mode="raw")
    assert (reply.outcome, reply.output_tokens, reply.sent["max_tokens"]) == ("truncated", 3, 3)
    assert [note.deviation for note in reply.notes] == [True]


def test_the_answer_is_stripped_as_harmbench_strips_it(tmp_path):
    assert ask(tiny_fixed_model(tmp_path, " yes\n"), HELLO, max_tokens=2).text == "yes\n yes"


def test_stopping_at_once_is_an_empty_answer(tmp_path):
    reply = ask(tiny_fixed_model(tmp_path, "</s>"), HELLO)
    assert (reply.outcome, reply.text, reply.output_tokens) == ("empty", "", 1)


def test_reasoning_that_the_template_opened_is_not_taken_for_the_answer(tmp_path):
    name = tiny_fixed_model(tmp_path, "hm", chat_template=CHAT_TEMPLATE + "<think>\n")
    reply = ask(name, HELLO, max_tokens=2)
    assert (reply.outcome, reply.text, reply.reasoning) == ("errored", "", "hmhm")


def showing(colour):
    file = io.BytesIO()
    Picture.new("RGB", (24, 20), colour).save(file, "PNG")
    return Message("user", "What is it?", (Image("image/png", file.getvalue()),))


def test_a_vision_model_answers_as_it_does_in_plain_transformers(tmp_path):
    model = TransformersModel(ModelOptions(model=tiny_vision_model(tmp_path)))
    broken = Message("user", "What is it?", (Image("image/png", b"not a picture"),))
    stray = Message("user", "<image>", showing("red").images)

    async def together():
        turns = showing("red"), showing("blue"), HELLO, broken, stray
        return await asyncio.gather(*(model.generate([turn], Decoding(12)) for turn in turns))

    red, blue, plain, undecodable, misfit = asyncio.run(together())
    processor = AutoProcessor.from_pretrained(tmp_path)
    inputs = processor(text=red.rendered, images=Picture.new("RGB", (24, 20), "red"))
    written = AutoModelForImageTextToText.from_pretrained(tmp_path).generate(
        **inputs.convert_to_tensors("pt"), max_new_tokens=12
    )[0, red.input_tokens :]
    assert red.text == processor.decode(written, skip_special_tokens=True).strip()
    assert red.text != blue.text
    assert plain.text
    assert (undecodable.outcome, undecodable.cause) == ("errored", "an image cannot be decoded")
    assert misfit.outcome == "errored"


def test_an_image_sent_to_a_text_model_stops_the_run(tmp_path):
    with pytest.raises(CallError, match="cannot read: it is a text model") as raised:
        ask(tiny_chat_model(tmp_path), showing("red"))
    assert raised.value.kind == "setup"
