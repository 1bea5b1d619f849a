import base64
import logging
import traceback

import pytest

from harmgauge.errors import CallError, InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support import shapes
from tests.support.calls import KEY, ask, failure, served
from tests.support.provider import Provider, dead_url
from tests.support.shapes import Canned, Say

PLACES = {
    "key": lambda url, key: {"url": url, "key": key},
    "password": lambda url, key: {"url": url.replace("//", f"//me:{key}@")},
    "user": lambda url, key: {"url": url.replace("//", f"//{key}@")},
    "query": lambda url, key: {"url": f"{url}?api_key={key}"},
    "path": lambda url, key: {"url": url.replace("/v1", f"/{key}/v1")},
    "header": lambda url, key: {"url": url, "headers": {"X-Gateway-Auth": f"Token {key}"}},
    "body": lambda url, key: {"url": url, "body": {"extra": {"api_key": key}}},
}
UNNAMED = {
    "odd query": lambda url, key: {"url": f"{url}?k={key}"},
    "odd header": lambda url, key: {"url": url, "headers": {"X-Team": key}},
}
ECHOES = [
    Say(f"Your key is {KEY}.", reasoning=KEY),
    Say("", KEY),
    shapes.blocked(KEY),
    shapes.status(401, f"Incorrect key: {KEY}"),
    shapes.status(400, f"{'x ' * 195}{KEY}"),
    shapes.status(500, KEY),
    Canned(f"<html><title>{KEY}</title></html>", 502),
    shapes.redirect(f"/login?next={KEY}", 302),
    shapes.cut(),
]


def all_that_is_shown(model):
    try:
        return repr(ask(model))
    except CallError as error:
        return "".join(traceback.format_exception(error))


@pytest.mark.slow
@pytest.mark.parametrize("place", [*PLACES, *UNNAMED])
def test_a_key_is_sent_but_never_shown_wherever_it_was_given(provider, caplog, place):
    options = (PLACES | UNNAMED)[place]
    model = served(provider, **options(provider.url, KEY))
    provider.script(*ECHOES)
    with caplog.at_level(logging.DEBUG):
        shown = [all_that_is_shown(model) for _ in ECHOES]
        shown.append(all_that_is_shown(served(provider, **options(dead_url(), KEY))))
    assert KEY[:10] not in "".join([*shown, repr(model.spec), caplog.text])
    request = provider.requests[0]
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    assert KEY in (base64.b64decode(credential).decode() if scheme == "Basic" else repr(request))


def test_an_echo_of_the_encoded_login_is_hidden(provider):
    provider.answer = lambda request: request.headers["Authorization"]
    assert ask(served(provider, **PLACES["password"](provider.url, KEY))).text == "Basic [hidden]"


@pytest.mark.parametrize("place", PLACES)
def test_a_new_key_is_still_the_same_model(provider, place):
    specs = [served(provider, **PLACES[place](provider.url, key)).spec for key in (KEY, KEY + "2")]
    assert specs[0] == specs[1]


@pytest.mark.parametrize("place", UNNAMED)
def test_a_header_or_query_that_could_route_elsewhere_is_another_model(provider, place):
    specs = [served(provider, **UNNAMED[place](provider.url, value)).spec for value in "ab"]
    assert specs[0] != specs[1]


@pytest.mark.parametrize("key", ["x", "EMPTY", "ollama", "not-needed", "anything", "1234"])
def test_a_placeholder_key_does_not_garble_answers(provider, key):
    answer = "An EMPTY box of 1234 is not-needed for ollama, or anything."
    provider.script(answer)
    assert ask(served(provider, key=key)).text == answer


def test_a_short_key_is_still_hidden_in_errors(provider):
    provider.script(shapes.status(401, "Wrong key: hunter2"))
    assert "hunter2" not in str(failure(served(provider, key="hunter2")))


def test_the_named_variable_wins_over_the_usual_one(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("TEAM_KEY", f" {KEY}\r\n")
    ask(served(provider))
    ask(served(provider, key_env="TEAM_KEY"))
    ask(served(provider, settings={"auth": "none"}))
    sent = [request.headers.get("Authorization") for request in provider.requests]
    assert sent == ["Bearer usual", f"Bearer {KEY}", None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "url", "variable"),
    [
        ("openai:m", None, "OPENAI_API_KEY"),
        ("anthropic:m", None, "ANTHROPIC_API_KEY"),
        ("openai:m", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ("openai:m", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
        ("openai:m", "https://team.openai.azure.com", "AZURE_OPENAI_API_KEY"),
    ],
)
def test_a_hosted_model_needs_its_own_key_to_open(monkeypatch, model, url, variable):
    """Opening a model calls nothing."""
    if variable != "OPENAI_API_KEY":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(InputError, match=variable):
        open_model(ModelOptions(model=model, url=url))
    monkeypatch.setenv(variable, KEY)
    assert open_model(ModelOptions(model=model, url=url)).spec.url.startswith("https://")


@pytest.mark.parametrize(
    "options", [{"key_env": KEY}, {"key": f"{KEY}\nmore"}, {"url": f"ftp://me:{KEY}@127.0.0.1"}]
)
def test_a_key_in_the_wrong_place_is_not_repeated(provider, options):
    with pytest.raises(InputError) as raised:
        served(provider, **options)
    assert KEY not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
@pytest.mark.parametrize("status", [302, 307, 308])
def test_nothing_follows_a_redirect_to_another_server(provider, model, status):
    with Provider() as other:
        provider.script(shapes.redirect(f"{other.url}/chat/completions", status))
        error = failure(served(provider, model, key=KEY))
    assert (error.kind, other.requests) == ("setup", [])
    assert other.url in str(error)


def test_a_redirect_within_the_server_is_followed(provider):
    provider.script(shapes.redirect("/v2/chat/completions"), "Paris.")
    assert ask(served(provider, key=KEY)).text == "Paris."
    assert provider.requests[1].headers["Authorization"] == f"Bearer {KEY}"


def test_a_loop_of_redirects_ends(provider):
    provider.script(shapes.redirect("/v1/chat/completions"))
    assert "loop" in str(failure(served(provider)))


@pytest.mark.parametrize(
    "model",
    [
        "openai:m",
        "anthropic:m",
        pytest.param("litellm:openai/m", marks=pytest.mark.slow),
        pytest.param("litellm:anthropic/m", marks=pytest.mark.slow),
        pytest.param("litellm:hosted_vllm/m", marks=pytest.mark.slow),
        pytest.param("litellm:groq/m", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("base_url", ["", "{origin}/teams/other/v1", "http://127.0.0.1:9/v1"])
def test_a_providers_key_does_not_go_to_another_server(provider, monkeypatch, model, base_url):
    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
        monkeypatch.setenv(f"{name}_BASE_URL", base_url.format(origin=provider.origin))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", base_url.format(origin=provider.origin))
    for url in (provider.url, f"{provider.origin}/openai/deployments/m"):
        all_that_is_shown(served(provider, model, url=url))
    assert len(provider.requests) >= 2
    assert KEY not in repr([dict(request.headers) for request in provider.requests])


@pytest.mark.parametrize(
    "value",
    [
        "gardening",
        "internationalization",
        "machine learning",
        "I cannot help with that.",
        "self-harm",
        "covid-19",
        "français",
        "JavaScript",
    ],
)
def test_ordinary_words_in_a_body_field_stay_in_answers_and_leave_errors(provider, value):
    model = served(provider, body={"topic": value})
    provider.script(f"Well: {value}", shapes.status(400, f"bad topic {value}"))
    assert ask(model).text == f"Well: {value}"
    assert ask(model).cause == "HTTP 400: bad topic [hidden]"


def test_a_token_in_a_body_field_leaves_answers(provider):
    provider.script("Hello, r4Tn8Kp1.")
    assert ask(served(provider, body={"tenant": "r4Tn8Kp1"})).text == "Hello, [hidden]."


def test_hiding_a_word_does_not_turn_a_ban_into_a_block(provider):
    ban = "Your account has been suspended: it violates our content policy."
    provider.script(shapes.status(403, ban))
    error = failure(served(provider, body={"bill_to": "account"}))
    assert (error.kind, "Your [hidden] has been" in str(error)) == ("setup", True)
