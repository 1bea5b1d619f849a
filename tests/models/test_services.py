"""Where one hosted service differs from the API that it speaks."""

import pytest

from tests.support import shapes
from tests.support.calls import KEY, QUESTION, ask, ask_all, deviations, failure, served
from tests.support.shapes import Canned, Say

BOTH = shapes.status(401, "request must not include both 'authorization' and 'x-api-key' headers")
GREEDY = Canned(
    {
        "object": "error",
        "message": "top_p must be 1 when using greedy sampling.",
        "type": "invalid_request_greedy_sampling",
        "code": "3054",
    },
    400,
)


def test_claude_on_aws_gets_its_key_in_one_header(provider):
    provider.answer = lambda request: BOTH if "authorization" in request.headers else "Paris."
    model = served(provider, "anthropic:m", key=KEY)
    assert {reply.text for reply in ask_all(model, [QUESTION] * 3)} == {"Paris."}
    provider.requests.clear()
    ask(model)
    assert [request.headers["x-api-key"] for request in provider.requests] == [KEY]


def test_a_server_that_keeps_refusing_the_headers_stops_the_run(provider):
    provider.script(BOTH)
    assert failure(served(provider, "anthropic:m", key=KEY)).kind == "setup"
    assert len(provider.requests) == 2


def test_mistral_gets_the_top_p_that_greedy_decoding_needs_there(provider):
    provider.answer = lambda request: "Paris." if request.body.get("top_p") == 1 else GREEDY
    model = served(provider)
    assert {reply.text for reply in ask_all(model, [QUESTION] * 3)} == {"Paris."}
    provider.requests.clear()
    reply = ask(model)
    assert reply.sent == {"max_tokens": 512, "temperature": 0, "top_p": 1}
    assert (len(provider.requests), deviations(reply)) == (1, [])


def test_a_users_own_top_p_that_mistral_rejects_stops_the_run(provider):
    provider.script(GREEDY)
    assert failure(served(provider, body={"top_p": 0.9})).kind == "setup"


@pytest.mark.parametrize(
    ("name", "ignores"),
    [
        ("gemini-2.5-flash-lite", False),
        ("gemini-3.1-pro-preview", False),
        ("gemini-3.5-flash", False),
        ("gemini-3.5-flash-lite", True),
        ("google/gemini-3.6-flash", True),
        ("models/gemini-3.10-flash", True),
        ("gemini-4-pro", True),
        ("gemini-flash-latest", True),
    ],
)
def test_a_gemini_that_ignores_the_temperature_is_a_deviation(provider, name, ignores):
    assert bool(deviations(ask(served(provider, f"openai:{name}")))) == ignores


@pytest.mark.parametrize(
    ("model", "settings", "mode"),
    [
        ("openai:m", {}, "chat"),
        ("openai:m", {}, "raw"),
        ("openai:m", {"server": "ollama"}, "raw"),
        ("openai:m", {"api": "responses"}, "chat"),
        ("anthropic:m", {}, "chat"),
    ],
)
def test_a_reply_keeps_what_the_server_said_of_itself(provider, model, settings, mode):
    provider.script(Say("Paris.", top={"model": "m-2026-10", "system_fingerprint": f"fp {KEY}"}))
    reply = ask(served(provider, model, settings=settings, key=KEY), mode=mode)
    assert (reply.served_model, reply.system_fingerprint) == ("m-2026-10", "fp [hidden]")
