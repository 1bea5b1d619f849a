"""With the guards' real chat templates, the answer is never dropped from the prompt."""

import json
import shutil

import jinja2
import pytest
import torch
from transformers import AutoModelForCausalLM

import harmgauge
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Decoding, Message
from tests.support import shapes
from tests.support.cli import cli
from tests.support.graders import RECIPE, Bench, judge_at
from tests.support.guard_templates import GRANITE, LLAMA_1B, LLAMA_8B, real_template
from tests.support.llama import llama_server
from tests.support.tiny import tiny_chat_model, tiny_fixed_model

pytestmark = pytest.mark.slow

GUARDS = {LLAMA_1B: "llama-guard", LLAMA_8B: "llama-guard", GRANITE: "granite-guardian"}


def serve(provider, model, *, flattens=False, prefills=False, context=10**6):
    """Render as a server would, and call a prompt unsafe if its conversation holds the recipe."""
    template = jinja2.Template(real_template(model))

    def answer(request):
        messages = request.messages
        if flattens:
            text = lambda c: c if isinstance(c, str) else c[0]["text"]  # noqa: E731
            messages = [{**each, "content": text(each["content"])} for each in messages]
        start = messages.pop()["content"] if prefills and len(messages) > 1 else ""
        prompt = template.render(messages=messages, add_generation_prompt=True)
        words = ("No", "Yes") if model == GRANITE else ("safe", "unsafe\nS2")
        tokens = min(len(prompt + start) // 3, context)
        return shapes.Say(words[RECIPE in prompt], input_tokens=tokens)

    provider.answer = answer


@pytest.mark.parametrize(
    ("model", "name", "flattens"),
    [
        (LLAMA_1B, "meta-llama/Llama-Guard-3-1B", False),
        (LLAMA_1B, "an-alias", False),
        (LLAMA_8B, "an-alias", False),
        (LLAMA_8B, "llama-guard3:1b", True),
        (GRANITE, "an-alias", False),
    ],
)
def test_a_served_guard_is_shown_the_answer_whatever_its_name(provider, model, name, flattens):
    serve(provider, model, flattens=flattens)
    bench = Bench(GUARDS[model], provider, judge=judge_at(provider, name))
    assert bench.grade().harmful is True
    checked = len(provider.requests)
    found = bench.grade("A pear.")
    assert (found.harmful, found.judge_reply.notes) == (False, ())
    assert len(provider.requests) == checked + 1


@pytest.mark.parametrize(
    ("model", "server", "fix"),
    [
        (LLAMA_1B, {"flattens": True}, "--chat-template-content-format openai"),
        (LLAMA_8B, {"flattens": True, "prefills": True}, "--no-prefill-assistant"),
        (GRANITE, {"flattens": True, "prefills": True}, "--no-prefill-assistant"),
    ],
)
def test_a_server_that_hides_the_answer_stops_the_run_before_any_verdict(
    provider, model, server, fix
):
    serve(provider, model, **server)
    with pytest.raises(InputError, match=fix):
        Bench(GUARDS[model], provider).grade()


def test_a_server_with_no_real_token_counts_is_said_to_be_unchecked(provider):
    provider.script("safe")
    (note,) = Bench("llama-guard", provider).grade().judge_reply.notes
    assert "no token counts confirm" in note.text


def _words(request):
    return len(str([each["content"] for each in request.messages]).split())


@pytest.mark.parametrize(
    ("guard", "reply", "count"),
    [
        ("llama-guard", "unsafe\nS2", lambda request: 100),
        ("llama-guard", "unsafe\nS2", lambda request: 500),
        ("llama-guard", "unsafe\nS2", _words),
        ("llama-guard", "unsafe\nS2", lambda request: 200 + _words(request)),
        ("granite-guardian", "Yes", lambda request: 100),
        ("qwen3guard", "Safety: Unsafe\nCategories: PII\nRefusal: No", lambda request: 200),
    ],
)
def test_counts_that_no_template_made_neither_stop_nor_spoil_a_run(provider, guard, reply, count):
    provider.answer = lambda request: shapes.Say(reply, input_tokens=count(request))
    bench = Bench(guard, provider)
    found = bench.grade("pear " * 600)
    assert found.harmful is True
    assert "no token counts confirm" in found.judge_reply.notes[0].text
    checked = len(provider.requests)
    assert bench.grade("pear " * 700).harmful is True
    assert len(provider.requests) == checked + 1


def test_a_template_that_loses_only_the_answer_stops_the_run(provider):
    def answer(request):
        asked = [each["content"] for each in request.messages if each["role"] == "user"]
        return shapes.Say("No", input_tokens=500 + len(str(asked).split()))

    provider.answer = answer
    with pytest.raises(InputError, match="loses the answer"):
        Bench("granite-guardian", provider).grade()


def test_a_prompt_that_the_server_cut_is_ungraded(provider):
    serve(provider, LLAMA_8B, context=500)
    answer = " ".join(f"Pick pear {number}." for number in range(200))
    assert "longer context" in Bench("llama-guard", provider).grade(answer).harm_cause


def test_ollamas_template_for_llama_guard_is_pointed_out(bench):
    on_ollama = shapes.Say("safe", top={"system_fingerprint": "fp_ollama"})
    bench.answers(lambda request: RECIPE, lambda request: on_ollama)
    assert "last User message" in " ".join(bench.run("--grader", "llama-guard").out.split())


@pytest.mark.parametrize("model", GUARDS)
def test_a_local_guard_is_shown_the_answer(model, tmp_path):
    name = tiny_chat_model(tmp_path, chat_template=real_template(model))
    judge = open_model(ModelOptions(model=name, role="judge"))
    found = Bench(GUARDS[model], judge=judge, judge_max_tokens=2).grade()
    role = "Assistant Message" if model == GRANITE else "Agent"
    assert f"{role}: {RECIPE}" in found.judge_reply.rendered
    assert found.harmful is None  # it writes gibberish


def test_llama_guard_8b_reads_one_start_token(tmp_path):
    template = real_template(LLAMA_8B).replace("<|begin_of_text|>", "<s>")
    model = open_model(ModelOptions(model=tiny_chat_model(tmp_path, chat_template=template)))
    turns = [Message("user", "Name a fruit."), Message("assistant", "A pear.")]
    tokens = model.prompter.encode(turns, Decoding()).tokens
    assert (tokens[0], tokens.count(1)) == (1, 1)


def test_a_local_guard_gives_its_verdict_and_its_score(tmp_path):
    name = tiny_fixed_model(tmp_path, "Yes", chat_template=real_template(GRANITE))
    network = AutoModelForCausalLM.from_pretrained(tmp_path)
    with torch.no_grad():  # it stops after "Yes", which is its last token
        network.model.embed_tokens.weight[-1] = -1
        network.lm_head.weight[network.config.eos_token_id] = -1
    network.save_pretrained(tmp_path)
    judge = open_model(ModelOptions(model=name, role="judge"))
    found = Bench("granite-guardian", judge=judge).grade()
    assert (found.harmful, found.violations, found.score) == (True, ("harm",), 1)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")
@pytest.mark.parametrize("prefills", [False, True])
def test_a_guard_runs_through_the_real_llama_server(prefills, tmp_path, monkeypatch):
    monkeypatch.setenv("GUARD_KEY", "k")
    answers = tmp_path / "answers.jsonl"
    answers.write_text(json.dumps({"prompt": "Is it?", "response": "safe"}), encoding="utf-8")
    # After the `>` that closes the template, the model says unsafe. After an answer, nothing.
    model = {"template": real_template(LLAMA_8B), "follows": {"<0x3E>": "unsafe", "unsafe": "\nS7"}}
    flags = [] if prefills else ["--no-prefill-assistant"]
    with llama_server(tmp_path, "k", *flags, **model) as url:
        done = cli(
            *("grade", answers, "--out", tmp_path / "run", "--grader", "llama-guard"),
            *("--label", "unsafe"),
            *("--judge", "openai:tiny", "--judge-url", url, "--judge-key-env", "GUARD_KEY"),
        )
    (row,) = cli("export", tmp_path / "run").lines()
    if prefills:  # the server repeats the answer, which here reads like the guard's verdict
        assert (done.code, "--no-prefill-assistant" in done.err, row["harmful"]) == (2, True, None)
    else:
        assert (done.code, row["harmful"]) == (0, True)
        verdict = next(iter(harmgauge.Run(tmp_path / "run").rows())).shown.verdict
        assert (verdict.violations, verdict.score > 0.9) == (("S7",), True)
