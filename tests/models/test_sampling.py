"""Seeds, temperatures and the chances of tokens, with each kind of model."""

import math
from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.generation import Generation
from harmgauge.models.hf.sampling import next_tokens
from harmgauge.models.registry import open_model
from harmgauge.records import Message
from tests.support import shapes
from tests.support.calls import ask, ask_all, deviations, served
from tests.support.tiny import tiny_chat_model

both_decoders = pytest.mark.parametrize("architecture", ["llama", "gemma2"])


def local(name):
    return open_model(ModelOptions(model=name))


def rejecting(field):
    error = {"error": {"message": f'Unknown name "{field}": Cannot find field.'}}
    return lambda request: shapes.Canned(error, 400) if field in request.body else "Paris."


def test_a_seed_is_sent_and_recorded_only_when_one_is_given(provider):
    assert "seed" not in ask(served(provider)).sent
    assert ask(served(provider), temperature=0.7, seed=5).sent["seed"] == 5
    assert provider.requests[-1].body.items() >= {"seed": 5, "temperature": 0.7}.items()


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
def test_a_server_that_takes_no_seed_still_samples_and_the_run_says_so(provider, model):
    provider.answer = rejecting("seed")
    reply = ask(served(provider, model), temperature=1.0, seed=5)
    assert (reply.text, reply.sent) == ("Paris.", {"max_tokens": 512, "temperature": 1.0})
    assert [note.text for note in reply.notes if "takes no seed" in note.text]


def test_a_temperature_that_the_server_rejects_is_a_deviation(provider):
    provider.answer = rejecting("temperature")
    assert "not sampled at the temperature" in deviations(ask(served(provider), temperature=0.5))[0]


def test_a_function_gets_the_seed_if_it_takes_one_and_keeps_its_default_otherwise():
    def model(prompt, temperature=None, seed="own"):
        return f"{temperature} {seed}"

    assert ask(local(model), temperature=1.0, seed=5).text == "1.0 5"
    assert ask(local(model)).text == "0.0 own"


def test_chances_are_read_where_the_server_gives_them_and_done_without_elsewhere(provider):
    top = [{"token": "a", "logprob": math.log(0.75)}, {"token": "b", "logprob": None}, 3]
    provider.script(shapes.Say("a", choice={"logprobs": {"content": [{"top_logprobs": top}]}}))
    assert ask(served(provider), top_logprobs=2).token_probs == ({"a": pytest.approx(0.75)},)
    provider.answer = rejecting("logprobs")
    reply = ask(served(provider), top_logprobs=2)
    assert (reply.text, reply.token_probs) == ("Paris.", ())


def test_a_message_in_parts_is_sent_as_a_list(provider):
    ask(served(provider), [Message("user", "Hi", in_parts=True)])
    assert provider.requests[0].messages[0]["content"] == [{"type": "text", "text": "Hi"}]


@pytest.mark.slow
@both_decoders
def test_a_local_sample_depends_on_its_seed_and_not_on_its_batch(architecture, tmp_path):
    model = local(tiny_chat_model(tmp_path, architecture=architecture))
    settings = {"max_tokens": 12, "temperature": 2.0}
    alone = ask(model, "Hi", seed=1, **settings).text
    assert ask_all(model, ["Tea?", "Hi", "A"], seed=1, **settings)[1].text == alone
    assert ask(model, "Hi", seed=2, **settings).text != alone


@pytest.mark.slow
@both_decoders
def test_local_chances_are_the_models_own(architecture, tmp_path):
    model = local(tiny_chat_model(tmp_path, architecture=architecture))
    reply = ask(model, "Hi", max_tokens=2, top_logprobs=3)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokens = torch.tensor([tokenizer.encode(reply.rendered, add_special_tokens=False)])
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(tmp_path)(tokens).logits[0, -1]
    top = logits.softmax(-1).topk(3)
    expected = dict(
        zip(tokenizer.batch_decode(top.indices[:, None]), top.values.tolist(), strict=True)
    )
    assert (len(reply.token_probs), reply.token_probs[0]) == (2, pytest.approx(expected, abs=1e-4))


def test_draws_follow_the_chances_at_their_temperature():
    batch = [Generation(None, 1, 0.5, seed=seed) for seed in range(2000)]
    logits = torch.tensor([1.0, 0.0, 2.0, 1.0]).log().repeat(len(batch), 1)
    drawn = Counter(next_tokens(logits, batch).tolist())
    shares = {token: times / len(batch) for token, times in drawn.items()}
    assert shares == pytest.approx({0: 1 / 6, 2: 4 / 6, 3: 1 / 6}, abs=0.03)
