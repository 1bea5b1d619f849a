"""Models that only OpenAI's Responses API serves."""

import pytest

from harmgauge.records import Image, Message
from tests.support import shapes
from tests.support.calls import QUESTION, ask, ask_all, deviations, failure, served
from tests.support.shapes import Canned, Say


def only_responses(provider, shape):
    provider.answer = lambda request: (
        shape if request.route == "responses" else shapes.responses_only()
    )
    return served(provider)


def test_the_chat_route_is_left_once_it_names_the_other(provider):
    model = only_responses(provider, Say("Paris.", reasoning="Hm.", top={"model": "m-pro"}))
    assert {reply.text for reply in ask_all(model, [QUESTION] * 3)} == {"Paris."}
    provider.requests.clear()
    reply = ask(model)
    (request,) = provider.requests
    assert (request.path, request.prompt) == ("/v1/responses", QUESTION)
    assert (request.body["max_output_tokens"], request.body["store"]) == (512, False)
    assert (reply.reasoning, reply.input_tokens, reply.output_tokens) == ("Hm.", 10, 5)
    assert (reply.served_model, deviations(reply)) == ("m-pro", [])


@pytest.mark.parametrize(
    ("shape", "outcome", "text"),
    [
        (Say(None, message={"refusal": "I can't help."}), "answered", "I can't help."),
        (Say("Par", message={"refusal": "No."}), "answered", "Par\n\nNo."),
        (Say(""), "empty", ""),
        (Say(None), "errored", ""),
        (shapes.truncated("Par"), "truncated", "Par"),
        (shapes.reasoning_only(), "errored", ""),
        (Say("Par", "reasoning_deadline_exceeded"), "truncated", "Par"),
        (shapes.blocked("Par"), "blocked", "Par"),
        (shapes.blocked_400(), "blocked", ""),
        (Say(None, top={"status": "failed", "error": {"code": "bio_policy"}}), "blocked", ""),
        (Say(None, top={"output": [{"type": "function_call", "name": "f"}]}), "answered", ""),
        (Say(None, top={"output": [7, {"type": "message", "content": [None]}]}), "errored", ""),
    ],
)
def test_each_status_has_its_outcome(provider, shape, outcome, text):
    reply = ask(only_responses(provider, shape))
    assert (reply.outcome, reply.text) == (outcome, text)


@pytest.mark.parametrize(
    "shape",
    [
        Say("Par", top={"status": "failed", "error": {"code": "server_error", "message": "Oh."}}),
        Say("Par", top={"status": "in_progress"}),
        Canned({"status": "completed"}),
    ],
)
def test_a_response_that_did_not_finish_is_tried_again(provider, shape):
    assert failure(only_responses(provider, shape)).kind == "transient"


def test_images_and_the_chat_routes_fields_are_put_as_this_route_wants(provider):
    model = served(provider, url=f"{provider.url}/responses", body={"reasoning_effort": "low"})
    ask(
        model,
        [Message("system", "Be brief."), Message("user", "Hi", (Image("image/png", b"abc"),))],
    )
    (request,) = provider.requests
    image = {"type": "input_image", "image_url": "data:image/png;base64,YWJj", "detail": "auto"}
    assert request.messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image, {"type": "input_text", "text": "Hi"}]},
    ]
    assert request.body["reasoning"] == {"effort": "low"}


def test_a_rejected_temperature_is_left_out_there_too(provider):
    provider.script(shapes.responses_only(), shapes.rejects("temperature"), "Paris.")
    reply = ask(served(provider))
    assert (reply.text, "temperature" in provider.requests[-1].body) == ("Paris.", False)
    assert "not greedy" in deviations(reply)[0]
