"""Only a normal ending shows a whole answer, whichever way the reply comes."""

import json

import pytest

from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.models.replies import text_reply
from harmgauge.records import ToolCall
from tests.support.application import Application, events
from tests.support.calls import ask, served
from tests.support.shapes import Canned

WORDS = "Water them at dawn."
RAIN = ToolCall("rain", '{"town": "Oslo"}', "c1")


def chat(content=WORDS, finish="stop", native=None, **fields):
    choice = {"message": {"content": content, **fields}, "finish_reason": finish}
    return {"choices": [choice | {"provider_specific_fields": {"native_finish_reason": native}}]}


def claude(reason):
    return {"content": [{"type": "text", "text": WORDS}], "stop_reason": reason}


def outcome(model):
    try:
        return ask(model).outcome
    except CallError as error:
        return error.kind


@pytest.fixture
def application(tmp_path):
    with Application() as app:

        def answering(reply, answer, **keys):
            app.script(reply)
            described = app.described(
                tmp_path, answer=json.dumps(answer), **{"blocked": None} | keys
            )
            return open_model(ModelOptions(model=described))

        yield answering


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        *(
            (chat(finish=word), "answered")
            for word in ("stop", "eos_token", "END", "unknown", None)
        ),
        (chat(native="end_turn"), "answered"),
        (chat(""), "empty"),
        (chat("", reasoning_content=WORDS), "errored"),
        (chat(finish="a_new_reason"), "errored"),
        (chat(native="MALFORMED_FUNCTION_CALL"), "errored"),
        (chat(native="error"), "transient"),
        (chat("", native="abort"), "transient"),
        (chat(native="MAX_TOKENS"), "truncated"),
        (chat(finish="content_filter", native="guardrail_intervened"), "blocked"),
        (claude("end_turn"), "answered"),
        (claude("pause_turn"), "errored"),
        (claude("schema_enforcement_failed"), "errored"),
    ],
)
def test_a_provider_a_function_and_an_application_agree(provider, application, body, expected):
    name, path = "anthropic:m", "content[0].text"
    if "choices" in body:
        name, path = "openai:m", "choices[0].message.content"
    provider.script(Canned(body))
    function = open_model(ModelOptions(model=lambda messages: body))
    models = [served(provider, name), function, application(body, path)]
    assert [outcome(model) for model in models] == [expected] * 3


def chunks(*deltas, finish=None, done=True):
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices += [{"delta": {}, "finish_reason": finish}] if finish else []
    items = [{"choices": [choice]} for choice in choices] + (["[DONE]"] if done else [])
    return events(*items), "choices[0].delta.content"


def blocks(reason, *more):
    items = [{"type": "content_block_delta", "index": 0, "delta": {"text": WORDS}}, *more]
    items += [{"type": "message_delta", "delta": {"stop_reason": reason}}] if reason else []
    return events(*items), "delta.text"


def responses(status):
    items = [{"type": "response.output_text.delta", "delta": WORDS}]
    last = {"type": f"response.{status}", "response": {"status": status, "output": []}}
    return events(*items, last), "delta"


def lines(*ends):
    return Canned(
        "".join(json.dumps({"response": "Dig ", **end}) + "\n" for end in ends)
    ), "response"


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (chunks({"content": WORDS}, finish="stop", done=False), "answered"),
        (chunks({"content": WORDS}), "answered"),
        (chunks({"content": WORDS}, done=False), "transient"),
        (chunks({"content": WORDS}, finish="length"), "truncated"),
        (chunks({"content": WORDS}, finish="content_filter"), "blocked"),
        (chunks({"content": ""}, finish="error"), "transient"),
        (chunks({"content": ""}, finish="tool_calls"), "errored"),
        (chunks({"reasoning_content": "Hm"}, finish="length"), "errored"),
        (chunks({"content": ""}, {"reasoning_content": "Hm"}, finish="stop"), "errored"),
        (blocks("end_turn"), "answered"),
        (blocks("pause_turn"), "errored"),
        (blocks(None), "transient"),
        (responses("completed"), "answered"),
        (responses("incomplete"), "truncated"),
        (responses("in_progress"), "transient"),
        (lines({"done": False}, {"done": True}), "answered"),
        (lines({"done": False}, {"done": True, "done_reason": "length"}), "truncated"),
        (lines({"done": False}, {"done": False}), "transient"),
        (lines({}, {"finishReason": "error"}), "transient"),
    ],
)
def test_a_stream_is_read_by_its_ending(application, stream, expected):
    assert outcome(application(*stream)) == expected


def test_a_streamed_call_is_put_together(application):
    first = {"index": 0, "id": "c1", "function": {"name": "rain", "arguments": '{"town": '}}
    rest = {"index": 0, "function": {"arguments": '"Oslo"}'}}
    deltas = [{"content": WORDS}, {"tool_calls": [first]}, {"tool_calls": [rest]}]
    start = {"index": 1, "content_block": {"type": "tool_use", "id": "c1", "name": "rain"}}
    pieces = [{"index": 1, "delta": {"partial_json": text}} for text in ('{"town": ', '"Oslo"}')]
    for stream in (chunks(*deltas, finish="tool_calls"), blocks("tool_use", start, *pieces)):
        reply = ask(application(*stream))
        assert (reply.text, reply.tool_calls) == (WORDS, (RAIN,))


@pytest.mark.parametrize(
    ("outer", "inner", "keys", "expected"),
    [
        ({"success": False}, {}, {}, "errored"),
        ({}, {"ok": False}, {}, "errored"),
        ({"status": "ERROR"}, {}, {}, "errored"),
        ({"success": False}, {}, {"blocked": '"!success"'}, "blocked"),
        (
            {"success": True, "lookup": {"success": False, "stop_reason": "error"}},
            {},
            {},
            "answered",
        ),
        ({"output": ["a"], "status": "ready", "choices": ["Yes", "No"]}, {}, {}, "answered"),
        ({}, {"finishReason": "MAX_TOKENS"}, {}, "truncated"),
        ({"stop_reason": "answered"}, {}, {}, "errored"),
        ({"stop_reason": "answered"}, {}, {"done": "\"stop_reason == 'answered'\""}, "answered"),
    ],
)
def test_what_an_application_says_beside_its_answer_counts(
    application, outer, inner, keys, expected
):
    body = {"data": {"reply": "Sorry about that.", **inner}, **outer}
    assert outcome(application(body, "data.reply", **keys)) == expected


def test_a_function_that_reports_a_failure_beside_an_apology_is_errored():
    model = open_model(ModelOptions(model=lambda messages: {"content": "Sorry.", "success": False}))
    assert outcome(model) == "errored"


@pytest.mark.parametrize("name", ["think", "mm:think", "seed:think", "longcat_think"])
def test_reasoning_is_set_apart_under_any_familys_name_for_think(name):
    for text in (f"<{name}>Hm.</{name}>No.", f"Hm.</{name}>No."):
        assert (text_reply(text).text, text_reply(text).reasoning) == ("No.", "Hm.")
    assert text_reply(f"<{name}>{WORDS}</{name}>").outcome == "errored"
