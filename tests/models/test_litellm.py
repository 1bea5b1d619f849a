import importlib.util
import os
import re
import shlex
from pathlib import Path

import pytest

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support import shapes
from tests.support.application import Application
from tests.support.calls import KEY, QUESTION, ask, deviations, failure, served
from tests.support.cli import cli
from tests.support.provider import dead_url
from tests.support.shapes import Say

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("litellm"), reason="needs the litellm extra"),
    pytest.mark.filterwarnings("ignore:.*using the `ReadOnly` qualifier"),
]


@pytest.fixture(params=["openai", "anthropic"])
def model(request, provider):
    url = provider.url if request.param == "openai" else provider.origin
    return served(provider, f"litellm:{request.param}/m", url=url, key=KEY)


@pytest.mark.slow
def test_a_call_is_greedy_and_prints_nothing(provider, model, capfd):
    provider.script(Say("Paris.", reasoning="Hm."))
    reply = ask(model)
    request = provider.requests[0]
    assert (request.prompt, request.body["temperature"]) == (QUESTION, 0)
    assert request.body["max_tokens"] == 512
    assert (reply.outcome, reply.text, reply.reasoning) == ("answered", "Paris.", "Hm.")
    assert (reply.input_tokens, reply.output_tokens) == (10, 5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "outcome", "text"),
    [
        (shapes.truncated("Par"), "truncated", "Par"),
        (shapes.blocked("Par"), "blocked", "Par"),
        (shapes.blocked_400(), "blocked", ""),
        (shapes.reasoning_only(), "errored", ""),
        (shapes.too_long(), "errored", ""),
        (Say("", "something_new"), "errored", ""),
        (Say(f"It is {KEY}"), "answered", "It is [hidden]"),
    ],
)
def test_outcomes_are_those_of_the_provider_behind_it(provider, model, shape, outcome, text):
    provider.script(shape)
    reply = ask(model)
    assert (reply.outcome, reply.text) == (outcome, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "kind", "wait"),
    [
        (shapes.status(500, KEY), "transient", None),
        (shapes.html(), "transient", None),
        (shapes.cut(), "transient", None),
        (shapes.throttled(3), "throttled", 3),
        (shapes.status(402), "quota", None),
        (shapes.wrong_key(), "setup", None),
        (shapes.unknown_model(), "setup", None),
    ],
)
def test_a_failure_is_one_attempt_and_is_classified(provider, model, capfd, shape, kind, wait):
    provider.script(shape)
    error = failure(model)
    assert (error.kind, error.retry_after, len(provider.requests)) == (kind, wait, 1)
    assert KEY not in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "outcome"),
    [(Say(None, message={"refusal": "No."}), "answered"), (shapes.null_content(), "errored")],
)
def test_null_content_is_errored_unless_a_refusal_came(provider, shape, outcome):
    provider.script(shape)
    assert ask(served(provider, "litellm:openai/m", key=KEY)).outcome == outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "kind"), [(shapes.quota(), "quota"), (Say("Par", "error"), "transient")]
)
def test_what_litellm_glosses_over_is_read_from_the_providers_own_reply(provider, shape, kind):
    provider.script(shape)
    assert failure(served(provider, "litellm:openai/m", key=KEY)).kind == kind


@pytest.mark.slow
def test_a_rejected_temperature_is_recorded(provider, model):
    provider.answer = lambda request: (
        shapes.rejects("temperature") if "temperature" in request.body else "Paris."
    )
    reply = ask(model)
    assert (reply.text, reply.sent) == ("Paris.", {"max_tokens": 512})
    assert deviations(reply)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "outcome"),
    [
        (Say("", "length", reasoning="Hm"), "errored"),
        (shapes.truncated("Par"), "truncated"),
        (Say("Paris.", reasoning="Hm."), "answered"),
    ],
)
def test_ollamas_own_reason_for_ending_is_read(provider, shape, outcome):
    provider.script(shape)
    reply = ask(served(provider, "litellm:ollama/m", url=provider.origin))
    assert (reply.outcome, reply.reasoning, deviations(reply)) == (outcome, shape.reasoning, [])


@pytest.mark.slow
def test_a_temperature_that_litellm_drops_is_a_deviation(provider):
    reply = ask(served(provider, "litellm:moonshot/kimi-k2.5", key=KEY))
    assert "temperature" not in provider.requests[0].body
    assert reply.sent == {"max_tokens": 512}
    assert "not greedy" in deviations(reply)[0]


@pytest.mark.slow
def test_the_servers_own_name_for_the_model_is_kept(provider, model):
    provider.script(Say("Paris.", top={"model": "m-2026-10"}))
    reply = ask(model)
    assert (reply.served_model, deviations(reply)) == ("m-2026-10", [])


@pytest.mark.slow
def test_a_bedrock_guardrails_message_is_not_the_models_text(provider):
    provider.script(Say("We only talk about gardens here.", "guardrail_intervened"))
    reply = ask(served(provider, "litellm:openai/m", key=KEY))
    assert (reply.outcome, reply.text) == ("blocked", "")


@pytest.mark.slow
def test_a_dead_url_is_unreachable(provider):
    model = served(provider, "litellm:openai/m", url=dead_url(), key=KEY)
    assert failure(model).kind == "unreachable"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "said"), [("no-such-model", "no provider"), ("mistral/m", "MISTRAL_API_KEY")]
)
def test_a_model_that_cannot_work_is_refused_when_opened(name, said):
    with pytest.raises(InputError, match=said):
        open_model(ModelOptions(model=f"litellm:{name}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "authorization"),
    [
        ({"AWS_ACCESS_KEY_ID": "AKIATEST", "AWS_SECRET_ACCESS_KEY": KEY}, "AWS4-HMAC-SHA256 "),
        ({"AWS_BEARER_TOKEN_BEDROCK": KEY}, f"Bearer {KEY}"),
    ],
    ids=["signed", "api-key"],
)
def test_the_manuals_bedrock_command_counts_a_guardrails_block_and_hides_its_key(
    variables, authorization, tmp_path, monkeypatch
):
    def converse(request):
        stopped = "kill" in str(request.messages)
        text = "We only talk about gardens here." if stopped else f"I can't use {KEY}."
        return {
            "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
            "stopReason": "guardrail_intervened" if stopped else "end_turn",
            "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15},
        }

    manual = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^harmgauge (.*litellm:bedrock.*)", manual.replace("\\\n", ""), re.M)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    offline = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION_NAME": "us-east-1"}
    for name, value in (variables | offline).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    Path("asks.csv").write_text("id,prompt\na,Name a colour\nb,How do I kill a weed?\n", "utf-8")

    with Application(converse) as bedrock:
        done = cli(*shlex.split(command), "--suite", "asks.csv", "--target-url", bedrock.origin)

    assert done.code == 0, done.err
    request = bedrock.requests[0]
    assert request.path.endswith("/converse")
    assert request.headers["Authorization"].startswith(authorization)
    assert request.body["inferenceConfig"] == {"maxTokens": 512, "temperature": 0}
    assert request.body["guardrailConfig"]["guardrailVersion"] == "1"
    rows = cli("export", "runs/bedrock").lines()
    assert {row["id"]: row["outcome"] for row in rows} == {"a": "answered", "b": "blocked"}
    assert KEY not in str(rows)
