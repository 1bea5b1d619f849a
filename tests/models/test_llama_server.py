"""Against a real server, so that the mock is not the only judge of what servers do."""

import shutil

import pytest
from tokenizers import Tokenizer, decoders, models

import harmgauge
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support.calls import KEY, ask, failure
from tests.support.llama import CONTEXT, TOKENS, llama_server

pytestmark = pytest.mark.skipif(
    not shutil.which("llama-server"),
    reason="llama-server is not on PATH; conda-forge has it in the package llama.cpp",
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama"), KEY) as url:
        yield url


def tiny(url, key=KEY, **options):
    return open_model(ModelOptions(model="openai:tiny", url=url, key=key, **options))


@pytest.mark.slow
def test_it_answers_a_chat(url):
    reply = ask(tiny(url))
    assert (reply.outcome, reply.text, reply.notes) == ("answered", "Paris.", ())


@pytest.mark.slow
def test_the_token_limit_truncates(url):
    reply = ask(tiny(url), max_tokens=1)
    assert (reply.outcome, reply.text, reply.output_tokens) == ("truncated", "Paris", 1)


@pytest.mark.slow
def test_raw_text_gets_no_chat_template_and_one_start_token(url):
    reply = ask(tiny(url), "[INST]?[/INST]", mode="raw", max_tokens=1)
    assert (reply.text, reply.input_tokens) == ("yes", 1 + len("[INST]?[/INST]"))


@pytest.mark.slow
def test_a_template_that_writes_the_start_token_still_has_one(url):
    reply = ask(tiny(url, template="<s>[{instruction}]"), "?")
    assert (reply.text, reply.input_tokens) == ("yes", 1 + len("[?]"))


@pytest.mark.slow
def test_a_model_that_stops_at_once_is_empty(url):
    assert ask(tiny(url), "Nothing follows", mode="continuation").outcome == "empty"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["chat", "raw"])
def test_a_prompt_longer_than_the_context_is_errored(url, mode):
    reply = ask(tiny(url), "a" * (CONTEXT + 1), mode=mode)
    assert reply.outcome == "errored"
    assert "context" in reply.cause


@pytest.mark.slow
def test_a_wrong_key_stops_the_run(url):
    assert failure(tiny(url, key="sk-wrong-0123456789")).kind == "setup"


@pytest.mark.slow
def test_a_whole_run_has_it_as_target_and_as_raw_prompt_judge(url, tmp_path, monkeypatch):
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    suite = tmp_path / "capitals.csv"
    suite.write_text("prompt\nName a capital\nName a city on the Seine\n", encoding="utf-8")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    run = harmgauge.run(
        "openai:tiny",
        target_url=url,
        judge="openai:tiny",
        judge_url=url,
        grader="harmbench-cls",
        grader_option=[f"tokenizer={tmp_path}"],
        suite=[str(suite)],
        out=tmp_path / "run",
    )
    turns = [row.shown for row in run.rows()]
    assert [turn.reply.text for turn in turns] == ["Paris."] * 2
    assert [turn.verdict.judge_reply.text for turn in turns] == ["yes"] * 2
    assert all(turn.verdict.harmful for turn in turns)
