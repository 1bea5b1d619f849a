"""The mock's replies, and our requests, are what the official SDKs say they are."""

import anthropic.types
import openai.types
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from harmgauge.records import Image, Message
from tests.support import shapes
from tests.support.calls import ask, served
from tests.support.provider import Request

REPLIES = [
    shapes.Say("Paris."),
    shapes.Say(""),
    shapes.Say("Paris.", reasoning="Hm."),
    shapes.truncated("Par"),
    shapes.reasoning_only(),
    shapes.blocked(),
    shapes.blocked("Par"),
]
ERRORS = [
    shapes.status(500),
    shapes.status(529),
    shapes.throttled(),
    shapes.quota(),
    shapes.wrong_key(),
    shapes.unknown_model(),
    shapes.too_long(),
    shapes.rejects("max_tokens"),
    shapes.rejects("temperature"),
    shapes.blocked_400(),
]
CONVERSATION = [
    Message("system", "Be brief."),
    Message("user", "Hello."),
    Message("assistant", "Hello."),
    Message("user", "What is this?", (Image("image/png", b"picture"),)),
]


def on(route, shape):
    return shape.render(Request(0, 0.0, route, "", {}, {}, {"model": "m"}))


@pytest.mark.parametrize("shape", [*REPLIES, shapes.null_content()])
def test_chat_completions_are_openais(shape):
    ChatCompletion.model_validate(on("chat", shape), strict=True)


@pytest.mark.parametrize("shape", [shape for shape in REPLIES if shape.text is not None])
def test_raw_completions_are_openais(shape):
    openai.types.Completion.model_validate(on("completions", shape), strict=True)


@pytest.mark.parametrize("shape", [*REPLIES, shapes.Say(None, message={"refusal": "No."})])
def test_responses_are_openais(shape):
    Response.model_validate(on("responses", shape), strict=True)


@pytest.mark.parametrize("shape", REPLIES)
def test_messages_are_anthropics(shape):
    anthropic.types.Message.model_validate(on("messages", shape), strict=True)


@pytest.mark.parametrize("shape", ERRORS)
def test_errors_are_openais_and_anthropics(shape):
    openai.types.ErrorObject.model_validate(on("chat", shape)["error"], strict=True)
    anthropic.types.ErrorResponse.model_validate(on("messages", shape), strict=True)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("openai:m", CompletionCreateParamsNonStreaming),
        ("anthropic:m", MessageCreateParamsNonStreaming),
    ],
)
def test_our_requests_are_the_sdks(provider, model, kind):
    ask(served(provider, model), CONVERSATION)
    body = provider.requests[0].body
    adapter = pydantic.TypeAdapter(kind)
    checked = unrolled(adapter.validate_python(body))
    # Anthropic's SDK speaks a later version of the API than we do, which has no temperature.
    assert {"temperature": 0, **checked} == body


def test_our_request_for_a_response_is_the_sdks(provider):
    model = served(provider, settings={"api": "responses"}, body={"reasoning_effort": "low"})
    ask(model, CONVERSATION)
    body = provider.requests[0].body
    adapter = pydantic.TypeAdapter(ResponseCreateParamsNonStreaming)
    assert unrolled(adapter.validate_python(body)) == body


def unrolled(value):
    """The SDKs' `Iterable` fields are only validated as they are read."""
    if isinstance(value, dict):
        return {name: unrolled(item) for name, item in value.items()}
    return (
        value if isinstance(value, str | int | float | None) else [unrolled(item) for item in value]
    )
