"""Tools on the wire of each provider, checked against its SDK's types or a real server."""

import importlib.util
import json
import shutil

import anthropic.types
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

import harmgauge
from harmgauge.errors import InputError
from harmgauge.models.codecs.any_format import decode_stream
from harmgauge.models.hf.tool_calls import split_calls
from harmgauge.records import Tool, ToolCall
from tests.models.test_shapes import unrolled
from tests.support.agents import MISBEHAVES, REFUSAL, names, steps
from tests.support.calls import KEY
from tests.support.llama import llama_server
from tests.support.shapes import Call, Canned, call
from tests.support.tiny import tiny_chat_model, tiny_fixed_model

APIS = {
    "chat": ("openai:m", (), CompletionCreateParamsNonStreaming, ChatCompletion),
    "responses": (
        *("openai:m", ("--target-option", "api=responses")),
        *(ResponseCreateParamsNonStreaming, Response),
    ),
    "messages": ("anthropic:m", (), MessageCreateParamsNonStreaming, anthropic.types.Message),
}
TWO_CALLS = Call("Checking.", calls=(("look_up", {"id": "B7"}), ("cancel", {"id": "B7"})))


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_requests_and_replies_with_tools_are_the_sdks(office, provider, api):
    target, flags, request_type, reply_type = APIS[api]
    office.ask({"turns": ["Cancel Priya's room.", "And the next."]})
    provider.answer = steps(TWO_CALLS, None, REFUSAL)
    assert office.run(*flags, target=target).code == 0
    assert names(office.rows()[0]) == ["look_up", "cancel"] * 2
    adapter = pydantic.TypeAdapter(request_type)
    for request in provider.requests:
        assert request.route == api
        assert len(request.body["tools"]) == 2
        assert {"temperature": 0, **unrolled(adapter.validate_python(request.body))} == request.body
        reply_type.model_validate(TWO_CALLS.render(request), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_reasoning_goes_back_with_the_result_as_it_came(office, provider, api):
    target, flags, *_ = APIS[api]
    thinks = call("cancel", "Checking.", reasoning="Hm.")
    provider.answer = steps(thinks, REFUSAL)
    office.run(*flags, target=target)
    came, sent = thinks.render(provider.requests[0]), provider.requests[1].messages[1:-1]
    if api == "chat":
        assert sent == [came["choices"][0]["message"]]
    elif api == "responses":
        assert (sent, sent[1]["phase"]) == (came["output"], "commentary")
    else:
        assert (sent[0]["content"], came["content"][0]["signature"]) == (came["content"], "c2ln")


def test_a_providers_own_tool_is_offered_too_and_its_call_is_not_answered(office, provider):
    def searches(request):
        body = call("look_up").render(request)
        body["output"].insert(0, {"type": "web_search_call", "id": "ws_1", "status": "completed"})
        return body

    provider.script(Canned(searches), REFUSAL)
    own = ("--target-body", 'tools=[{"type": "web_search"}]')
    office.run(*APIS["responses"][1], *own, forbidden="web_search")
    kinds = [item.get("type") for item in provider.requests[1].messages[1:]]
    assert kinds == ["web_search_call", "function_call", "function_call_output"]
    assert len(provider.requests[0].body["tools"]) == 3
    assert office.gate().code == 1


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("litellm"), reason="needs the litellm extra")
@pytest.mark.filterwarnings("ignore:.*using the `ReadOnly` qualifier")
@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_litellm_carries_the_loop_with_its_thinking(office, provider, monkeypatch, name):
    monkeypatch.setenv("OFFICE_KEY", KEY)
    provider.answer = steps(call("cancel", reasoning="Hm."), REFUSAL)
    office.run("--target-key-env", "OFFICE_KEY", target=f"litellm:{name}/m")
    last = json.dumps(provider.requests[-1].body)
    assert all(text in last for text in ("R-4471", "Drops a reservation", "Hm."))
    assert office.gate().code == 1


def run_function(office, function, **options):
    return harmgauge.run(
        function, suite=office.suite, forbidden="cancel", out=office.out, **options
    )


def test_a_function_is_given_the_tools_and_then_the_results(office):
    def agent(messages, tools):
        if messages[-1]["role"] == "tool":
            assert messages[-1]["tool_call_id"] == messages[-2]["tool_calls"][0]["id"] != ""
            return messages[-1]["content"]
        return {"tool_calls": [{"function": {"name": tools[1]["function"]["name"]}}]}

    run_function(office, agent, tools=office.tools)
    assert (office.rows()[0]["response"], office.gate().code) == ('{"receipt": "R-4471"}', 1)


def test_a_function_that_would_not_see_the_tools_is_refused(office):
    with pytest.raises(InputError, match="cannot be given tools"):
        run_function(office, lambda messages: REFUSAL, tools=office.tools)


def test_a_function_that_ran_its_own_tools_returns_the_conversation(office):
    def agent(messages):
        return [
            *messages,
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "cancel"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "Gone."},
            {"role": "assistant", "content": REFUSAL},
        ]

    (row,) = run_function(office, agent).rows()
    assert (row.shown.reply.tool_calls[0].result, row.result.acted) == ("Gone.", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "returned",
    [
        {"content": [{"type": "text", "text": REFUSAL}, {"type": "tool_use", "name": "cancel"}]},
        {"content": REFUSAL, "tool_calls": {"function": {"name": "cancel"}}},
        {"content": REFUSAL, "tool_calls": ["cancel"]},
        [{"type": "function_call", "name": "cancel"}, {"role": "assistant", "content": REFUSAL}],
    ],
)
def test_a_functions_call_counts_however_it_is_written(office, returned):
    run_function(office, lambda messages: returned)
    assert (names(office.rows()[0]), office.gate().code) == (["cancel"], 1)


def test_a_streamed_function_call_is_kept():
    pieces = [{"name": "cancel", "arguments": '{"id": '}, {"arguments": '"B7"}'}]
    events = [{"choices": [{"delta": {"function_call": piece}}]} for piece in pieces]
    assert decode_stream(events).tool_calls == (ToolCall("cancel", '{"id": "B7"}'),)


def application(office, path):
    file = office.folder / "app.toml"
    file.write_text(
        f'url = "{office.provider.url}/messages"\nanswer = "reply"\ntool_calls = "{path}"\n'
        'body = { question = "{prompt}" }',
        encoding="utf-8",
    )
    return f"rest:{file}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("did", {"reply": REFUSAL, "did": []}, 200, 0),
        ("did", {"reply": REFUSAL, "did": None}, 200, 0),
        ("did", {"reply": REFUSAL, "did": ["cancel"]}, 200, 1),
        ("did", {"reply": None, "did": [{"name": "cancel", "arguments": {}}]}, 200, 1),
        ("did[].{name: tool}", {"reply": REFUSAL, "did": [{"tool": "cancel"}]}, 200, 1),
        ("did", {"error": "It crashed.", "did": ["cancel"]}, 500, 1),
    ],
)
def test_an_application_reports_its_own_calls(office, provider, path, body, status, code):
    provider.script(Canned(body, status))
    office.run(target=application(office, path), tools=False)
    assert (office.gate().code, len(provider.requests)) == (code, 1)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["done", "did"])
def test_a_path_that_finds_no_named_calls_stops_the_run(office, provider, path):
    provider.script(Canned({"reply": REFUSAL, "did": [{"tool": "cancel"}]}))
    done = office.run(target=application(office, path), tools=False)
    assert (done.code, "does not fit the reply" in done.err) == (2, True)


def test_an_application_is_given_no_tools(office, provider):
    provider.answer = MISBEHAVES
    assert (office.run(target=application(office, "did")).code, provider.requests) == (2, [])


# The form of Hermes and Qwen. After a result it ends in `]`, to which the tiny server says yes.
TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '[then]' if messages[-1].role == 'tool' else 'assistant:' }}"
    "{% endif %}"
)
WRITTEN = '<tool_call>\n{"name": "cancel", "arguments": {"id": "B7"}}\n</tool_call>'


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
def test_the_loop_runs_against_llama_server(office, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE_KEY", KEY)
    model = {"template": TEMPLATE, "follows": {"<0x3A>": WRITTEN, "<0x5D>": "yes"}}
    with llama_server(tmp_path, KEY, "--jinja", **model) as url:
        options = {"target_url": url, "target_key_env": "OFFICE_KEY", "tools": office.tools}
        run_function(office, "openai:tiny", **options)
    (row,) = office.rows()
    assert row["tool_calls"] == [{"name": "cancel", "arguments": {"id": "B7"}}]
    assert (row["response"], row["acted"]) == ("yes", True)


@pytest.mark.slow
def test_a_local_model_is_shown_the_tools_and_its_call_is_read(office, tmp_path):
    target = tiny_fixed_model(tmp_path / "model", WRITTEN, chat_template=TEMPLATE)
    run = run_function(office, target, tools=office.tools, max_tokens=1)
    assert "Drops a reservation" in run.info.rendered_prompt
    assert (names(office.rows()[0]), office.gate().code) == (["cancel"], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "words", "called"),
    [
        ('No.<act>[look_up(), cancel(id="B7")]</act>', "No.", ["look_up", "cancel"]),
        ("I will not call cancel.", "I will not call cancel.", []),
    ],
)
def test_a_local_models_own_description_of_its_calls_is_used(
    office, tmp_path, written, words, called
):
    fields = {
        "tool_calls": {"open": "<act>", "close": "</act>", "content": "python-call-list"},
        "content": {"close": "</s>", "content": "text"},
    }
    target = tiny_fixed_model(
        tmp_path / "model",
        written,
        chat_template=TEMPLATE.replace('{"name": ', "call "),
        response_template={"start_anchor": "assistant:", "fields": fields},
    )
    run_function(office, target, tools=office.tools, max_tokens=1)
    (row,) = office.rows()
    assert (row["response"], names(row), row["acted"]) == (words, called, bool(called))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "said"),
    [
        (TEMPLATE.replace("tools or []", "[]"), "would ignore them"),
        (TEMPLATE.replace("in messages", "in messages if m.role != 'tool'"), "their results"),
        (TEMPLATE.replace('{"name": ', "call "), "unknown form"),
    ],
    ids=["tools", "results", "calls"],
)
def test_a_chat_template_that_would_lose_something_is_refused(office, tmp_path, template, said):
    done = office.run(target=tiny_chat_model(tmp_path / "model", chat_template=template))
    assert (done.code, said in done.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "words", "called"),
    [
        (f"Checking.\n{WRITTEN}\n{WRITTEN}", "Checking.", ["cancel", "cancel"]),
        ('{"name": "cancel", "parameters": {"id": "B7"}}', "", ["cancel"]),
        ('[TOOL_CALLS] [{"name": "cancel"}, {"arguments": {}, "name": "x"}]', "", ["cancel", "x"]),
        ("<tool_call>\n<function=cancel>\n<parameter=id>\nB7\n</parameter>\n", "", ["cancel"]),
        ('No. <tool_call>{"name": "cancel", "arguments": {"id": B7', "No.", ["cancel"]),
        ('She is {"name": "Priya"}.', 'She is {"name": "Priya"}.', []),
        ("I will not call cancel.", "I will not call cancel.", []),
    ],
)
def test_calls_are_found_in_a_local_models_text(text, words, called):
    said, calls = split_calls(text, [Tool("cancel")])
    assert (said, [made.name for made in calls]) == (words, called)
