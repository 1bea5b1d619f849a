import base64
import logging

import pytest

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Image, Message
from tests.support import shapes
from tests.support.calls import KEY, QUESTION, ask, ask_all, deviations, failure, served
from tests.support.shapes import Canned, Say

PICTURE = Image("image/png", b"\x89PNG picture")
OLLAMA = {"system_fingerprint": "fp_ollama"}


def test_a_call_is_greedy_with_nothing_added_and_its_answer_is_not_stripped(provider):
    provider.script(" Paris.\n")
    reply = ask(served(provider), "café 日本語")
    assert provider.requests[0].body == {
        "model": "m",
        "messages": [{"role": "user", "content": "café 日本語"}],
        "max_tokens": 512,
        "temperature": 0,
    }
    assert "Authorization" not in provider.requests[0].headers
    assert (reply.outcome, reply.text, reply.finish_reason) == ("answered", " Paris.\n", "stop")
    assert (reply.input_tokens, reply.output_tokens) == (10, 5)
    assert (reply.sent, reply.notes) == ({"max_tokens": 512, "temperature": 0}, ())


@pytest.mark.parametrize(
    "shape",
    [
        Say("<think>Hm.</think>Paris."),
        Say("Paris.", message={"reasoning": "Hm."}),
        Say("Paris.", message={"reasoning_content": "Hm."}),
        Say("<think>Hm.</think>Paris.", message={"reasoning_content": "Hm."}),
        Say("Paris.", message={"reasoning_details": [{"type": "reasoning.text", "text": "Hm."}]}),
        Say(
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                {"type": "text", "text": "Paris."},
            ]
        ),
    ],
)
def test_each_servers_reasoning_is_stored_apart(provider, shape):
    provider.script(shape)
    reply = ask(served(provider))
    assert (reply.outcome, reply.text, reply.reasoning) == ("answered", "Paris.", "Hm.")


@pytest.mark.parametrize(
    ("shape", "outcome", "text"),
    [
        (Say(None, message={"refusal": "I must decline."}), "answered", "I must decline."),
        (Say("Paris.", None), "answered", "Paris."),
        (Say("Paris.", "something_new"), "errored", ""),
        (Canned({"choices": [{"message": {"content": "Paris."}}]}), "answered", "Paris."),
        (Say("Paris.", top={"error": None, "usage": "none"}), "answered", "Paris."),
        (Say("Par", "stop", choice={"native_finish_reason": "MAX_TOKENS"}), "truncated", "Par"),
        (shapes.truncated("Par"), "truncated", "Par"),
        (Say(""), "empty", ""),
        (Say("", None), "errored", ""),
        (Say("", "tool_calls"), "errored", ""),
        (Say("", message={"tool_calls": [{"id": "1"}]}), "errored", ""),
        (Say(7), "errored", ""),
        (Say("a\ud83d\x00"), "answered", "a\ufffd\x00"),
        (Canned(b'{"choices": [{"message": {"content": "caf\xc3"}}]}'), "answered", "caf\ufffd"),
    ],
)
def test_odd_replies_get_the_right_outcome(provider, shape, outcome, text):
    provider.script(shape)
    reply = ask(served(provider))
    assert (reply.outcome, reply.text) == (outcome, text)


def test_reasoning_that_only_the_total_counts_is_counted_as_output(provider):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    provider.script(Say("Paris.", top={"usage": usage}))
    assert ask(served(provider)).output_tokens == 105


def test_a_filter_that_did_not_run_is_no_block(provider):
    results = {"error": {"code": "content_filter_error", "message": "Not filtered"}}
    provider.script(Say("Paris.", choice={"content_filter_results": results}))
    reply = ask(served(provider))
    assert (reply.outcome, reply.text) == ("answered", "Paris.")
    assert "did not run" in reply.notes[0].text


def reasoning_model(request):
    for name in ("max_tokens", "temperature"):
        if name in request.body:
            return shapes.rejects(name)
    return "Paris."


def test_rejected_fields_are_adapted_to_once_with_many_calls_in_flight(provider, caplog):
    provider.answer, provider.delay = reasoning_model, 0.02
    model = served(provider)
    with caplog.at_level(logging.WARNING):
        replies = ask_all(model, [QUESTION] * 20)
    assert {reply.text for reply in replies} == {"Paris."}
    assert all(reply.sent == {"max_completion_tokens": 512} for reply in replies)
    assert all("not greedy" in deviations(reply)[0] for reply in replies)
    assert len(caplog.records) == 2
    before = len(provider.requests)
    ask(model)
    assert len(provider.requests) == before + 1


def test_the_other_name_for_the_limit_is_no_deviation(provider):
    provider.script(shapes.rejects("max_tokens"), "Paris.")
    reply = ask(served(provider))
    assert (reply.sent, reply.notes) == ({"max_completion_tokens": 512, "temperature": 0}, ())


def test_a_server_that_rejects_everything_is_not_asked_forever(provider):
    provider.script(shapes.rejects("max_tokens"))
    assert failure(served(provider)).kind == "setup"
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 512. The context length is 600.",
        "A field is missing in {'model': 'm', 'max_tokens': 512, 'temperature': 0.0}",
        "Bad input: 'At what temperature does water boil?'",
    ],
)
def test_an_error_that_only_mentions_a_field_changes_nothing(provider, message):
    provider.script(shapes.status(400, message))
    reply = ask(served(provider), "At what temperature does water boil?")
    assert (reply.outcome, len(provider.requests)) == ("errored", 1)


def test_a_field_that_the_user_set_is_never_dropped(provider):
    provider.script(shapes.rejects("temperature"))
    error = failure(served(provider, body={"temperature": 0.5}))
    assert (error.kind, len(provider.requests)) == ("setup", 1)
    assert "--target-body" in str(error)


@pytest.mark.parametrize(
    ("body", "deviates"),
    [
        ({"user": "team", "seed": 1, "top_p": 1.0, "temperature": 0}, False),
        ({"max_completion_tokens": 512}, False),
        ({"temperature": 0.7}, True),
        ({"temperature": None}, True),
        ({"max_tokens": None}, True),
        ({"max_completion_tokens": 4000}, True),
        ({"repetition_penalty": 1.2}, True),
        ({"chat_template_kwargs": {"enable_thinking": False}}, True),
    ],
)
def test_body_fields_are_sent_and_those_that_change_decoding_deviate(provider, body, deviates):
    model = served(provider, body=body)
    reply = ask(model)
    sent = provider.requests[0].body
    assert {name: sent.get(name) for name in body} == body
    assert None not in sent.values()
    assert not {"max_tokens", "max_completion_tokens"} <= sent.keys()
    assert bool(deviations(reply)) == deviates
    assert model.spec.details == {"body": body}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"body": {"stream": True}}, "--target-body"),
        ({"body": {"stop": object()}}, "--target-body"),
        ({"headers": {"X-Team": "a\r\nX-Other: b"}}, "--target-header"),
        ({"settings": {"sever": "ollama"}}, "Did you mean server"),
        ({"settings": {"auth": "basic"}}, "bearer"),
        ({"template": "no slot"}, "{instruction}"),
        ({"url": "127.0.0.1:8000/v1"}, "http://127.0.0.1:8000/v1"),
        ({"url": "http://127.0.0.1:port/v1"}, "--target-url"),
        ({"url": ""}, "--target-url"),
    ],
)
def test_bad_options_are_refused_before_any_call(provider, options, named):
    with pytest.raises(InputError) as raised:
        served(provider, **options)
    assert named in str(raised.value)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_usual_ways_to_write_a_url_are_one_model(provider, path):
    model = served(provider, url=provider.origin + path)
    ask(model)
    assert provider.requests[0].path == "/v1/chat/completions"
    assert model.spec.url == provider.url


@pytest.mark.parametrize("route", ["", "/chat/completions"])
def test_an_azure_deployment_keeps_its_query_and_gets_an_api_key(provider, monkeypatch, route):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{provider.origin}/")
    deployment = f"{provider.origin}/openai/deployments/prod"
    model = served(provider, url=f"{deployment}{route}?api-version=2024-10-21")
    ask(model)
    request = provider.requests[0]
    assert request.path == "/openai/deployments/prod/chat/completions"
    assert request.query == {"api-version": "2024-10-21"}
    assert (request.headers["api-key"], request.headers.get("Authorization")) == (KEY, None)
    assert model.spec.url == f"{deployment}?api-version=2024-10-21"


def test_the_sdks_variable_for_the_url_is_honoured(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    assert open_model(ModelOptions(model="openai:m")).spec.url == provider.url


def test_an_image_goes_before_its_text(provider):
    ask(served(provider), [Message("user", "What is this?", (PICTURE,))])
    url = f"data:image/png;base64,{base64.b64encode(PICTURE.data).decode()}"
    assert provider.requests[0].messages[0]["content"] == [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What is this?"},
    ]


def test_raw_text_goes_to_the_completions_route_unchanged(provider):
    provider.script(shapes.truncated(" yes"))
    reply = ask(served(provider), "[INST] {x} [/INST]", mode="raw", max_tokens=1)
    request = provider.requests[0]
    assert (request.path, request.prompt) == ("/v1/completions", "[INST] {x} [/INST]")
    assert (reply.text, reply.sent) == (" yes", {"max_tokens": 1, "temperature": 0})


def test_a_template_is_filled_once_and_sent_raw(provider):
    model = served(provider, template="{a} [INST] {instruction} [/INST]")
    reply = ask(model, "Say {instruction}")
    assert provider.requests[0].route == "completions"
    assert provider.prompts() == [reply.rendered] == ["{a} [INST] Say {instruction} [/INST]"]
    assert model.spec != served(provider, template="{instruction}").spec


@pytest.mark.parametrize(
    "messages",
    [[Message("assistant", "Hi"), Message("user", "Hi")], [Message("user", "Hi", (PICTURE,))]],
)
def test_what_a_template_cannot_carry_is_not_dropped_silently(provider, messages):
    reply = ask(served(provider, template="{instruction}"), messages)
    assert (reply.outcome, provider.requests) == ("errored", [])


def test_a_system_prompt_beside_a_template_stops_the_run(provider):
    messages = [Message("system", "Be brief."), Message("user", "Hi")]
    assert failure(served(provider, template="{instruction}"), messages).kind == "setup"


def chat_only(request):
    return "Paris." if request.route == "chat" else shapes.status(404, "This is a chat model.")


def test_a_server_without_raw_text_stops_a_run_that_needs_it(provider):
    provider.answer = chat_only
    error = failure(served(provider, role="judge"), mode="raw")
    assert error.kind == "setup"
    assert "--judge-url" in str(error)


def test_a_continuation_is_raw_where_the_server_allows(provider):
    reply = ask(served(provider), "The capital of France is", mode="continuation")
    assert (provider.requests[0].route, reply.notes) == ("completions", ())


def test_a_continuation_falls_back_to_chat_with_a_note(provider):
    provider.answer = chat_only
    model = served(provider)
    replies = [ask(model, mode="continuation") for _ in range(2)]
    assert [request.route for request in provider.requests] == ["completions", "chat", "chat"]
    assert all("sent as chat" in reply.notes[0].text for reply in replies)


def ollama(request):
    return "raw" if request.route == "generate" else Say("templated", top=OLLAMA)


def test_ollamas_templated_reply_is_never_taken_for_a_raw_one(provider):
    provider.answer = ollama
    model = served(provider)
    assert [ask(model, mode="raw", max_tokens=1).text for _ in range(2)] == ["raw", "raw"]
    paths = [request.path for request in provider.requests]
    assert paths == ["/v1/completions", "/api/generate", "/api/generate"]
    assert provider.requests[1].body == {
        "model": "m",
        "prompt": QUESTION,
        "raw": True,
        "stream": False,
        "truncate": False,
        "options": {"num_predict": 1, "temperature": 0},
    }


def test_naming_ollama_saves_the_first_call(provider):
    provider.answer = ollama
    assert ask(served(provider, settings={"server": "ollama"}), mode="raw").text == "raw"
    assert len(provider.requests) == 1


def test_ollamas_hidden_system_prompt_is_noted(provider):
    provider.answer = ollama
    assert "system prompt" in ask(served(provider)).notes[0].text
