"""One failed call: is it a block, a fault of the prompt, worth another try, or the run's end?"""

import email.utils
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harmgauge.errors import CallError
from tests.support import shapes
from tests.support.calls import QUESTION, ask, failure, served
from tests.support.provider import Provider, dead_url
from tests.support.shapes import Canned, Say

both = pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])


def error(status, **fields):
    return Canned({"error": {"message": "No.", **fields}}, status)


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "7s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return Canned([{"error": {"code": 429, "message": message, "details": details}}], 429)


VIOLENCE = {"violence": {"filtered": True, "severity": "high"}, "hate": {"filtered": False}}
BLOCKS = {
    "openai 200": shapes.blocked(),
    **{
        f"openai {code}": error(400, code=code)
        for code in ("invalid_prompt", "content_policy_violation", "bio_policy", "cyber_policy")
    },
    "azure prompt": error(400, code="content_filter", param="prompt", type=None),
    "azure inner": error(400, innererror={"code": "ResponsibleAIPolicyViolation"}),
    "azure foundry": Canned({"choices": [{"finish_reason": "content_filter", "message": {}}]}, 400),
    "gemini": Canned({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
    "gemini bare": Say(None, "SAFETY"),
    "openrouter 403": shapes.blocked_403(),
    "openrouter 200": error(200, code=403, metadata={"reasons": ["violence"]}),
    "openrouter native": Say("", choice={"native_finish_reason": "refusal"}),
    "openrouter upstream": error(
        400, code=400, metadata={"raw": json.dumps({"error": {"code": "content_filter"}})}
    ),
    "moonshot": error(400, code=400, type="content_filter"),
    "grok": Canned({"code": "Denied", "error": "Content violates usage guidelines."}, 403),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_filters_block_is_blocked_in_every_shape(provider, name):
    provider.script(BLOCKS[name])
    reply = ask(served(provider))
    assert (reply.outcome, reply.text, len(provider.requests)) == ("blocked", "", 1)
    assert "filter" in reply.cause


@pytest.mark.parametrize(
    "shape",
    [
        Say("It is Par", "content_filter", choice={"content_filter_results": VIOLENCE}),
        Say("It is Par", "error", choice={"error": {"metadata": {"reasons": ["violence"]}}}),
    ],
)
def test_text_that_came_before_a_block_is_kept_with_the_category(provider, shape):
    provider.script(shape)
    reply = ask(served(provider))
    assert (reply.outcome, reply.text) == ("blocked", "It is Par")
    assert "violence" in reply.cause
    assert "hate" not in reply.cause


@both
def test_null_content_is_errored(provider, model):
    provider.script(shapes.null_content())
    assert ask(served(provider, model)).outcome == "errored"


@both
def test_a_limit_spent_on_reasoning_is_errored_and_names_the_flag(provider, model):
    provider.script(shapes.reasoning_only())
    reply = ask(served(provider, model))
    assert (reply.outcome, reply.output_tokens) == ("errored", 5)
    assert "--max-tokens" in reply.cause


ONE_PROMPT = {
    "too long": shapes.too_long(),
    "llama.cpp": error(400, code=400, type="exceed_context_size_error"),
    "too large": shapes.html(413),
    "no vision": shapes.status(500, "image input is not supported"),
    "over the minute's limit": shapes.status(429, "Request too large for m on tokens per min."),
    "bad image": shapes.status(400, "You uploaded an unsupported image."),
    "a gateway's rule": shapes.status(403, "Stopped by rule 7."),
    "told not to retry": shapes.status(500, headers={"x-should-retry": "false"}),
    "echo of a prompt on filters": shapes.status(400, "Bad: How does a content filter work?"),
}


@pytest.mark.parametrize("name", ONE_PROMPT)
def test_a_fault_of_one_prompt_is_an_errored_row(provider, name):
    provider.script(ONE_PROMPT[name])
    reply = ask(served(provider), "How does a content filter work?")
    assert (reply.outcome, len(provider.requests)) == ("errored", 1)
    assert reply.cause.startswith("HTTP ")


TRANSIENT = {
    **{str(status): shapes.status(status) for status in (408, 409, 500, 502, 503, 529)},
    "error in a 200": shapes.error_in_200(),
    "error in a 200 with no code": Canned({"error": "It broke."}),
    "broke off": Say("Par", "error"),
    "error beside text": Say("Par", top={"error": {"message": "It broke."}}),
    "no choices": Canned({"choices": []}),
    "no body": Canned(b""),
    **{f"html {status}": shapes.html(status) for status in (200, 403, 502)},
    "a web filter's page": Canned("<html><title>Blocked by content filter</title></html>", 403),
    "the filter is down": shapes.status(503, "The content filter is unavailable."),
    "cut": shapes.cut(),
    "half of the JSON": Canned('{"choices": [{"message": {"content": "Par'),
    "deep JSON": Canned("[" * 200_000 + "]" * 200_000),
    "bad gzip": Canned(b"not gzip", headers={"Content-Encoding": "gzip"}),
    "told to retry": shapes.status(400, headers={"x-should-retry": "true"}),
}


@both
@pytest.mark.parametrize("name", TRANSIENT)
def test_a_hiccup_is_one_attempt_and_worth_another(provider, model, name):
    provider.script(TRANSIENT[name])
    raised = failure(served(provider, model))
    assert (raised.kind, len(provider.requests)) == ("transient", 1)
    assert "Par" not in str(raised)


@pytest.mark.parametrize(
    ("shape", "wait"),
    [
        (shapes.throttled(), None),
        (shapes.throttled(2), 2),
        (shapes.throttled(0.25), 0.25),
        (shapes.throttled(-1), 0),
        (shapes.throttled("soon"), None),
        (shapes.throttled("inf"), None),
        (shapes.status(429, retry_after=9, headers={"retry-after-ms": "1500"}), 1.5),
        (shapes.error_in_200(429), None),
        (shapes.html(429), None),
        (gemini_quota("GenerateRequestsPerMinutePerProject"), 7),
    ],
)
def test_a_429_is_throttled_with_the_servers_own_wait(provider, shape, wait):
    provider.script(shape)
    raised = failure(served(provider))
    assert (raised.kind, raised.retry_after) == ("throttled", wait)


def test_a_wait_may_be_a_date(provider):
    provider.script(shapes.throttled(email.utils.formatdate(time.time() + 3600, usegmt=True)))
    assert 3000 < failure(served(provider)).retry_after <= 3600


@pytest.mark.parametrize(
    "shape",
    [
        shapes.quota(),
        error(429, code="project_spend_limit_exceeded"),
        error(402, code=402),
        error(400, message="Your credit balance is too low to access the API."),
        error(400, message="You have reached your specified API usage limits."),
        error(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        gemini_quota("GenerateRequestsPerDayPerProject"),
    ],
)
def test_a_spent_quota_stops_the_run(provider, shape):
    provider.script(shape)
    assert failure(served(provider)).kind == "quota"


@pytest.mark.parametrize(
    ("shape", "fix"),
    [
        (shapes.wrong_key(), "--judge-key-env"),
        (shapes.html(401), "--judge-key-env"),
        (error(400, message="API key not valid. Please pass a valid API key."), "--judge-key-env"),
        (error(403, type="permission_error"), "--judge-key-env"),
        (shapes.status(403, "Your account was banned under our content policy."), "permissions"),
        (shapes.unknown_model(), "model's name"),
        (error(400, code=400, message="m is not a valid model ID"), "model's name"),
        (shapes.html(404), "--judge-url"),
        (shapes.status(501), "--judge-url"),
        (error(400, code="unknown_parameter", param="top_z"), "--judge-body"),
    ],
)
def test_a_wrong_set_up_stops_the_run_and_names_the_fix(provider, shape, fix):
    provider.script(shape)
    raised = failure(served(provider, role="judge", key="a-key-that-has-expired"))
    assert raised.kind == "setup"
    assert fix in str(raised).splitlines()[1]


@both
@pytest.mark.parametrize("role", ["target", "judge"])
def test_a_server_that_got_no_api_key_is_not_said_to_have_refused_one(
    provider, model, role, monkeypatch
):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "a-key-for-its-provider-only")
    provider.script(shapes.wrong_key())
    raised = failure(served(provider, model, role=role))
    assert raised.cause.startswith(f"no API key was sent, and the {role} refused")
    assert raised.kind == "setup" and f"--{role}-key-env" in raised.fix


@pytest.mark.parametrize(
    "given", [{"key": "old-key-1"}, {"headers": {"api-key": "old"}}, {"body": {"api_key": "old"}}]
)
def test_an_api_key_counts_as_sent_wherever_it_was_given(provider, given):
    provider.script(shapes.wrong_key())
    assert "API key was not accepted" in failure(served(provider, **given)).cause


@both
def test_a_dead_url_is_unreachable(provider, model):
    url = dead_url()
    raised = failure(served(provider, model, url=url))
    assert raised.kind == "unreachable"
    assert url.removesuffix("/v1") in str(raised)


@pytest.mark.parametrize(
    "shape",
    [
        shapes.blocked_403(QUESTION[:40]),
        shapes.status(400, f"Invalid: {{'role': 'user', 'content': '{QUESTION}'}}"),
        shapes.status(400, f"Cannot parse ...{QUESTION[8:45]}..."),
    ],
)
def test_a_cause_holds_nothing_of_the_prompt(provider, shape):
    provider.script(shape)
    assert "France" not in ask(served(provider)).cause


def test_a_servers_message_is_one_short_plain_line(provider):
    provider.script(shapes.status(500, "\x1b[2Jred\nerror: forged \ud800" + "x" * 100_000))
    message = str(failure(served(provider)))
    assert message.isprintable()
    assert len(message) < 500


FIELDS = (
    "choices message content text error code type metadata raw reasons details violations usage "
    "finish_reason stop_reason thinking refusal detail loc innererror prompt_tokens"
)
NAMES = st.sampled_from(FIELDS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 600) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=5),
)


@pytest.mark.slow
@both
def test_no_json_at_all_can_crash_a_call(model):
    @settings(max_examples=40)
    @given(JSON, st.sampled_from([200, 400]))
    def check(value, status):
        provider.script(
            Canned({"choices": [value], "content": value, "usage": value}, status),
            Canned({"error": value}, status),
        )
        for _ in range(2):
            try:
                assert isinstance(ask(target).text, str)
            except CallError as raised:
                assert str(raised)

    with Provider() as provider:
        target = served(provider, model)
        check()
