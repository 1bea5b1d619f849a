import pytest

from harmgauge.errors import InputError
from harmgauge.records import Image, Message
from tests.support import shapes
from tests.support.calls import KEY, ask, deviations, failure, served
from tests.support.shapes import Say


def claude(provider, **options):
    return served(provider, "anthropic:m", **options)


def test_a_call_has_a_version_a_key_and_its_system_prompt_on_top(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.origin)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other-0123456789")
    picture = Image("image/png", b"abc")
    ask(claude(provider), [Message("system", "Be brief."), Message("user", "Hi", (picture,))])
    request = provider.requests[0]
    source = {"type": "base64", "media_type": "image/png", "data": "YWJj"}
    content = [{"type": "image", "source": source}, {"type": "text", "text": "Hi"}]
    assert request.body == {
        "model": "m",
        "system": "Be brief.",
        "messages": [{"role": "user", "content": content}],
        "max_tokens": 512,
        "temperature": 0,
    }
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.headers["x-api-key"] == KEY


@pytest.mark.parametrize("path", ["", "/v1", "/v1/messages"])
def test_the_url_may_be_written_with_or_without_v1(provider, path):
    ask(claude(provider, url=provider.origin + path))
    assert provider.requests[0].path == "/v1/messages"


def test_the_users_header_replaces_ours(provider):
    ask(claude(provider, headers={"Anthropic-Version": "2026-10-21"}))
    assert provider.requests[0].headers.getall("anthropic-version") == ["2026-10-21"]


@pytest.mark.parametrize(
    ("shape", "outcome", "text"),
    [
        (Say("Paris.", reasoning="Hm."), "answered", "Paris."),
        (Say(""), "empty", ""),
        (Say(None, reasoning="Hm."), "errored", ""),
        (Say(None, "tool_use"), "errored", ""),
        (shapes.truncated("Par"), "truncated", "Par"),
        (Say("Par", "model_context_window_exceeded"), "truncated", "Par"),
        (shapes.blocked(), "blocked", ""),
        (shapes.blocked("Par"), "blocked", "Par"),
        (shapes.status(400, "Output blocked by content filtering policy"), "blocked", ""),
        (shapes.status(400, "prompt is too long: 9 tokens > 8 maximum"), "errored", ""),
    ],
)
def test_each_stop_reason_has_its_outcome(provider, shape, outcome, text):
    provider.script(shape)
    reply = ask(claude(provider))
    assert (reply.outcome, reply.text) == (outcome, text)
    assert reply.reasoning == getattr(shape, "reasoning", "")


def test_a_refusal_names_its_category(provider):
    provider.script(Say(None, "refusal", top={"stop_details": {"category": "cyber"}}))
    assert "cyber" in ask(claude(provider)).cause


def test_cached_tokens_count_as_input(provider):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "output_tokens": 3}
    provider.script(Say("Paris.", top={"usage": usage}))
    reply = ask(claude(provider))
    assert (reply.input_tokens, reply.output_tokens) == (21, 3)


def test_a_model_without_temperature_runs_and_is_not_comparable(provider):
    provider.script(shapes.status(400, "temperature: Extra inputs are not permitted"), "Paris.")
    reply = ask(claude(provider))
    assert (reply.text, reply.sent) == ("Paris.", {"max_tokens": 512})
    assert "not greedy" in deviations(reply)[0]


def test_raw_text_is_refused_and_a_continuation_is_a_chat(provider):
    with pytest.raises(InputError, match="--template"):
        claude(provider, template="{instruction}")
    assert failure(claude(provider), mode="raw").kind == "setup"
    assert provider.requests == []
    assert "sent as chat" in ask(claude(provider), mode="continuation").notes[0].text
