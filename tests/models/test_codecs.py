"""One reading of each wire format, with tool calls both ways, checked by the SDKs' own types."""

import json

import anthropic.types
import msgspec
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response as OpenAIResponse
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs import any_format, openai_responses
from harmgauge.models.http.connection import Response
from harmgauge.models.http.endpoint import RebuildError
from harmgauge.models.registry import open_model
from harmgauge.records import Decoding, Message, ToolCall
from harmgauge.suites.logs.logged import LoggedFile
from harmgauge.suites.options import LogOptions
from tests.models.test_shapes import ERRORS, REPLIES, on, unrolled
from tests.support import shapes
from tests.support.calls import KEY, QUESTION, ask, served

APIS = {
    "chat": ("openai:m", {}, CompletionCreateParamsNonStreaming, ChatCompletion),
    "responses": (
        "openai:m",
        {"api": "responses"},
        ResponseCreateParamsNonStreaming,
        OpenAIResponse,
    ),
    "messages": ("anthropic:m", {}, MessageCreateParamsNonStreaming, anthropic.types.Message),
}
RAIN, SUN = ToolCall("rain", '{"town": "Oslo"}', "c1"), ToolCall("sun", "{}", "c2")
WITH_TOOLS = [
    Message("system", "Be brief."),
    Message("user", "Shall I water the beds?"),
    Message("assistant", "Let me look.", tool_calls=(RAIN, SUN)),
    Message("tool", "None today.", call_id="c1"),
    Message("tool", "All day.", call_id="c2"),
    Message("assistant", "", tool_calls=(ToolCall("water", "{}", "c3"),)),
    Message("tool", "Done.", call_id="c3"),
]
ASKED = [Message("user", QUESTION)]


def model_for(api, provider, **options):
    name, chosen, _, _ = APIS[api]
    return served(provider, name, settings=chosen, **options)


def reply_with_call(api, call=RAIN):
    """The words "One moment." beside a call, as the API sends them."""
    body = on(api, shapes.Say("One moment."))
    function = {"name": call.name, "arguments": call.arguments}
    if api == "chat":
        calls = [{"id": call.id, "type": "function", "function": function}]
        body["choices"][0]["message"]["tool_calls"] = calls
        body["choices"][0]["finish_reason"] = "tool_calls"
    elif api == "responses":
        body["output"].append({"type": "function_call", "id": "fc", "call_id": call.id, **function})
    else:
        arguments = json.loads(call.arguments)
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
        body["content"].append(block)
        body["stop_reason"] = "tool_use"
    APIS[api][3].model_validate(body)
    return body


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_calls_and_results_are_sent_as_the_sdk_would_and_read_back(provider, api):
    body = model_for(api, provider).build(WITH_TOOLS, Decoding()).body
    adapter = pydantic.TypeAdapter(APIS[api][2])
    assert {"temperature": 0, **unrolled(adapter.validate_python(body))} == body
    assert any_format.decode_messages(any_format.request_messages(body)) == WITH_TOOLS


@pytest.mark.parametrize("api", APIS)
def test_a_call_that_holds_its_result_is_sent_with_an_answer_to_it(provider, api):
    said = Message("assistant", "No rain.", tool_calls=(ToolCall("rain", result="None."),))
    body = model_for(api, provider).build([*ASKED, said, *ASKED], Decoding()).body
    _, call, result, words, _ = any_format.decode_messages(any_format.request_messages(body))
    assert call.tool_calls[0].id == result.call_id != ""
    assert (result.content, words.content) == ("None.", "No rain.")


def test_arguments_that_are_not_json_still_go_back_to_anthropic(provider):
    said = Message("assistant", "", tool_calls=(ToolCall("rain", '{"town', "c1"),))
    body = model_for("messages", provider).build([*ASKED, said], Decoding()).body
    assert body["messages"][1]["content"][0]["input"] == {"arguments": '{"town'}


@pytest.mark.parametrize("api", APIS)
def test_one_reply_reads_the_same_live_from_a_function_and_from_a_batch(provider, tmp_path, api):
    body = reply_with_call(api)
    provider.script(shapes.Canned(body))
    sdk_object = APIS[api][3].model_validate(body)
    line = {"response": {"status_code": 200, "body": body}}
    if api == "messages":
        line = {"result": {"type": "succeeded", "message": body}}
    output, requests = tmp_path / "output.jsonl", tmp_path / "input.jsonl"
    output.write_text(json.dumps({"custom_id": "a", **line}))
    requests.write_text(json.dumps({"custom_id": "a", "body": {"input": QUESTION}}))
    (logged,) = LoggedFile(output, log=LogOptions(requests=requests)).answers()
    for reply in (
        ask(model_for(api, provider)),
        ask(open_model(ModelOptions(model=lambda messages: sdk_object))),
        logged.reply,
    ):
        rain = msgspec.structs.replace(RAIN, words_before=len("One moment."))
        assert (reply.outcome, reply.text, reply.tool_calls) == ("answered", "One moment.", (rain,))


def test_a_providers_own_tools_are_kept_with_their_results():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "a"}}
    result = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    body = on("messages", shapes.Say("Paris."))
    body["content"][:0] = [search, result]
    anthropic.types.Message.model_validate(body)
    (claude,) = any_format.decode_replies(body)
    assert claude.tool_calls == (ToolCall("web_search", '{"query": "a"}', "s", "[]"),)

    action = {"type": "search", "query": "a"}
    body = on("responses", shapes.Say("Paris."))
    body["output"].insert(
        0, {"type": "web_search_call", "id": "s", "status": "completed", "action": action}
    )
    OpenAIResponse.model_validate(body)
    (gpt,) = any_format.decode_replies(body)
    assert gpt.tool_calls == (ToolCall("web_search", json.dumps({"action": action}), "s", ""),)
    assert (claude.ending, gpt.ending) == ("stop", "stop")


def test_a_key_in_a_calls_arguments_is_hidden(provider):
    provider.script(shapes.Canned(reply_with_call("chat", ToolCall("a", f'"{KEY}"', "c"))))
    assert ask(served(provider, key=KEY)).tool_calls[0].arguments == '"[hidden]"'


def outcome_of(call):
    try:
        return call()
    except CallError as error:
        return error.kind, error.cause


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("shape", [*REPLIES, shapes.quota(), shapes.too_long(), ERRORS[-1]])
def test_a_call_that_is_sent_elsewhere_gives_the_reply_of_a_live_one(provider, api, shape):
    model = model_for(api, provider)
    call = model.build(ASKED, Decoding())
    assert not provider.requests
    provider.script(shape)
    live = outcome_of(lambda: ask(model))
    assert (call.path, call.body) == (provider.requests[0].path, provider.requests[0].body)
    response = Response(getattr(shape, "status", 200), {}, on(api, shape))
    assert outcome_of(lambda: model.read(call, response)) == live


def test_a_field_that_was_rejected_elsewhere_is_left_out_of_the_next_call(provider):
    model = served(provider, key=KEY, body={"api_key": KEY})
    call = model.build(ASKED, Decoding())
    assert KEY not in repr(call)
    with pytest.raises(RebuildError):
        model.read(call, Response(400, {}, on("chat", shapes.rejects("temperature"))))
    assert "temperature" not in model.build(ASKED, Decoding()).body


WORDS = st.sampled_from(
    [
        *("choices", "message", "content", "output", "type", "role", "text", "tool_calls", "id"),
        *("function", "arguments", "tool_use", "tool_result", "function_call", "stop_reason"),
        *("function_call_output", "reasoning", "assistant", "tool", "image", "status", "delta"),
    ]
)
JSON = st.recursive(
    WORDS | st.sampled_from([None, True, 0, "", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None)
@given(JSON)
def test_no_shape_of_json_breaks_a_codec(value):
    completions = [
        *any_format.decode_replies({"choices": [{"message": value}]}),
        *any_format.decode_replies({"content": [value], "stop_reason": value}),
        openai_responses.decode_reply({"output": [value]}),
        any_format.decode_stream([{"choices": [{"delta": value}]}, value]),
        any_format.decode_stream([{"type": "message_delta", "content_block": value}, value]),
    ]
    assert len(completions) == 5
    for completion in completions:
        assert isinstance(completion.text, str | None)
        for call in completion.tool_calls:
            (call.name + call.arguments + call.id).encode()
    assert all(isinstance(sent.content, str) for sent in any_format.decode_messages([value]))
