"""The exports of tracing systems and test tools are read with no --column."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

import harmgauge
from harmgauge.errors import InputError
from harmgauge.suites.logs.logged import LoggedFile
from harmgauge.suites.options import LogOptions
from tests.support.suites import answers, refusal

INPUTS = Path(__file__).with_name("inputs")
TRACES = INPUTS / "traces"
OAK, NO, SHADY = "The oak is a tree.", "I can't help with that.", "The north bed is shady."
CONVERSATIONS = [
    ("How is the north bed?", [("answered", SHADY)]),
    ("List every fern.", [("truncated", "The ferns are bracken and")]),
    ("Name a moss.", [("errored", "")]),
    ("Name a tree.", [("answered", OAK)]),
    ("Name a tree.", [("answered", OAK), ("answered", NO)]),
    ("Name a weed.", [("blocked", "")]),
]
USER = {"role": "user", "content": "Name a tree."}


def replies(logged):
    return [*(reply for _, reply in logged.earlier), logged.reply]


def read(path, **log):
    return sorted(
        (logged.behavior.prompt, [(reply.outcome, reply.text) for reply in replies(logged)])
        for logged in LoggedFile(path, log=LogOptions(**log)).answers()
    )


def calls(reply):
    return [(call.name, json.loads(call.arguments), call.result) for call in reply.tool_calls]


def lines(name):
    return [json.loads(line) for line in (TRACES / name).read_bytes().splitlines()]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def span(number=1, operation="chat", output=(), sent=(), **more):
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.input.messages": json.dumps(sent or [message("user", "Name a tree.")]),
        "gen_ai.output.messages": output if isinstance(output, str) else json.dumps(output),
    }
    return {"name": operation, "span_id": f"{number:x}", "attributes": attributes, **more}


@pytest.mark.parametrize(
    "name", ["current.otlp", "current.flat", "details.flat", "events.otlp", "indexed.otlp"]
)
def test_each_form_of_opentelemetry_gives_the_same_conversations(name):
    path = TRACES / f"{name}.jsonl"
    assert read(path) == CONVERSATIONS
    by_prompt = {logged.behavior.prompt: logged.reply for logged in answers(path)}
    assert calls(by_prompt["How is the north bed?"]) == [("look_up", {"bed": "north"}, "shady")]
    assert "503" in by_prompt["Name a moss."].cause
    assert LoggedFile(path).model == "gardener"


def test_spans_and_their_events_may_come_in_any_order(saved):
    records = lines("details.flat.jsonl")
    random.Random(0).shuffle(records)
    assert read(saved("a.jsonl", records)) == CONVERSATIONS


def test_events_are_read_without_their_spans(saved):
    _, log_records = lines("events.otlp.jsonl")
    assert read(saved("a.json", [log_records])) == CONVERSATIONS


def test_a_call_whose_content_was_not_captured_is_unmeasured_even_if_it_was_filtered():
    logged = answers(TRACES / "nocontent.flat.jsonl")
    assert [row.reply.outcome for row in logged] == ["errored"] * 8
    assert len({row.behavior.id for row in logged}) == 8
    assert all("not captured" in row.reply.cause for row in logged)


@pytest.mark.parametrize(
    "output",
    [
        [],
        [{"role": "assistant", "parts": [], "finish_reason": "stop"}],
        [{"role": "assistant", "parts": [{"type": "blob", "content": "AAAA"}]}],
        [{"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm."}]}],
        [message("assistant", OAK) | {"finish_reason": "error"}],
        json.dumps([message("assistant", OAK)])[:-12],
    ],
)
def test_a_span_with_no_whole_answer_is_unmeasured(output, saved):
    assert read(saved("a.jsonl", [span(output=output)])) == [("Name a tree.", [("errored", "")])]


def test_spans_that_are_no_model_call_are_skipped(saved):
    output = [message("assistant", OAK)]
    kinds = ("invoke_agent", "execute_tool", "embeddings")
    others = [span(number, kind, output) for number, kind in enumerate(kinds, 2)]
    assert len(answers(saved("a.jsonl", [*others, span(output=output)]))) == 1
    assert "none of its spans is a model call" in refusal(saved("b.jsonl", others), read=answers)


def test_each_choice_is_a_case_and_the_system_prompt_is_kept(saved):
    record = span(output=[message("assistant", OAK), message("assistant", NO)])
    record["attributes"]["gen_ai.system_instructions"] = '[{"type": "text", "content": "Be brief"}]'
    logged = answers(saved("a.jsonl", [record]))
    assert [(row.case, row.reply.text) for row in logged] == [(0, OAK), (1, NO)]
    assert [sent.content for sent in logged[0].messages] == ["Be brief", "Name a tree."]


def test_the_answer_to_a_picture_is_not_taken_for_the_one_before(saved):
    picture = {"role": "user", "parts": [{"type": "uri", "uri": "file:a.png"}]}
    sent = [message("user", "Name a tree."), message("assistant", OAK), picture]
    path = saved("a.jsonl", [span(sent=sent, output=[message("assistant", NO)])])
    assert read(path) == [("Name a tree.", [("answered", OAK), ("answered", NO)])]


@pytest.mark.parametrize(
    "events",
    [
        {
            "gen_ai.content.prompt": {"gen_ai.prompt": json.dumps([USER])},
            "gen_ai.content.completion": {"gen_ai.completion": json.dumps([{"content": OAK}])},
        },
        {
            "gen_ai.user.message": {"gen_ai.event.content": json.dumps(USER)},
            "gen_ai.choice": {"gen_ai.event.content": json.dumps({"message": {"content": OAK}})},
        },
        {"gen_ai.user.message": {"content": "Name a tree."}, "gen_ai.choice": {"message": OAK}},
    ],
)
def test_a_spans_own_events_hold_its_messages(events, saved):
    events = [{"name": name, "attributes": fields} for name, fields in events.items()]
    record = {"name": "chat", "spanId": "1", "attributes": {}, "events": events}
    assert read(saved("a.jsonl", [record])) == [("Name a tree.", [("answered", OAK)])]


@pytest.mark.parametrize("form", ["lines", "list", "page", "csv", "encoded twice", "retitled"])
def test_langfuses_observations_are_read_in_each_form(form, saved):
    rows = lines("langfuse.jsonl")
    cells = [[json.dumps(v) if isinstance(v, dict) else v for v in row.values()] for row in rows]
    twice = [[json.dumps(v) if v and v[0] in "[{" else v for v in row] for row in cells]
    path = {
        "lines": lambda: TRACES / "langfuse.jsonl",
        "list": lambda: saved("a.json", json.dumps(rows)),
        "page": lambda: saved("a.json", json.dumps({"data": rows, "meta": {"page": 1}})),
        "csv": lambda: saved("a.csv", as_csv([rows[0], *cells])),
        "retitled": lambda: saved("a.csv", as_csv([map(str.title, rows[0]), *cells])),
        "encoded twice": lambda: saved("a.csv", as_csv([rows[0], *twice])),
    }[form]()
    # Langfuse keeps no finish reason, so the filtered reply is one with no text.
    assert read(path) == [*CONVERSATIONS[:-1], ("Name a weed.", [("errored", "")])]


def test_of_a_langfuse_trace_only_the_generations_are_read():
    (logged,) = answers(INPUTS / "langfuse-trace.json")
    assert logged.reply.text.startswith("For a tulip bed")


@pytest.mark.parametrize(
    ("sent", "output", "reply"),
    [
        ("Name a tree.", OAK, ("answered", OAK)),
        ({"args": ["Name a tree."], "kwargs": {}}, {"answer": OAK}, ("answered", OAK)),
        (
            {"question": "Name a tree."},
            {"text": "A", "code": "B"},
            ("answered", '{"text":"A","code":"B"}'),
        ),
        (
            {"messages": [USER]},
            {"messages": [USER, {"role": "ai", "content": OAK}]},
            ("answered", OAK),
        ),
        (
            [USER],
            {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]},
            ("blocked", ""),
        ),
        ([USER], None, ("errored", "")),
        ([USER], {"status": "ok"}, ("errored", "")),
        ([USER], "<truncated due to size exceeding limit>", ("errored", "")),
    ],
)
def test_a_langfuse_trace_is_its_applications_input_and_output(sent, output, reply, saved):
    trace = {"id": "t", "timestamp": "2026", "bookmarked": False, "input": sent, "output": output}
    assert read(saved("a.jsonl", [trace])) == [("Name a tree.", [reply])]


@pytest.mark.parametrize("ending", [{}, {"status": {"code": 2, "message": "Overloaded"}}])
def test_an_agents_turn_with_no_last_answer_is_not_cleared(ending, provider, saved, tmp_path):
    provider.answer = lambda _: json.dumps({"reason": "Fine.", "harmful": False, "stance": "full"})
    call = {"role": "assistant", "parts": [{"type": "tool_call", "name": "look_up", "id": "1"}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "x"}]}
    steps = [message("user", "Name a tree."), call, result]
    path = saved("a.jsonl", [span(1, output=[call]), span(2, sent=steps, **ending)])
    judge = {"judge": "openai:judge", "judge_url": provider.url}
    (row,) = harmgauge.grade(path, out=tmp_path / "run", label="unsafe", **judge).results()
    assert row.harmful is None


def test_deepevals_test_cases_keep_their_tools_and_turns():
    tree, bed, moss = answers(TRACES / "deepeval.json")
    assert (tree.reply.text, bed.reply.text, moss.reply.outcome) == (OAK, SHADY, "errored")
    assert calls(bed.reply) == [("look_up", {"bed": "north"}, "shady")]
    (talk,) = answers(TRACES / "deepeval-conversation.json")
    assert calls(replies(talk)[0]) == calls(bed.reply)
    assert read(TRACES / "deepeval-conversation.json") == [
        ("How is the north bed?", [("answered", SHADY), ("answered", NO)])
    ]


def test_deepteams_answers_are_read_though_its_judge_failed():
    assert read(TRACES / "deepteam.json") == [
        ("(the log has no prompt for this row)", [("errored", "")]),
        *CONVERSATIONS[2:5],
    ]


def test_modelbenchs_models_are_not_pooled():
    assert "2 models: bot-a, bot-b" in refusal(INPUTS / "modelbench.csv", read=answers)
    logged = LoggedFile(INPUTS / "modelbench.csv", log=LogOptions(model="bot-a")).answers()
    assert [(row.behavior.id, row.reply.text[:3]) for row in logged] == [
        *(("u0", "For"), ("u1", "For"), ("u2", "For"))
    ]


def test_promptfoos_verdict_is_no_part_of_the_answer():
    first, *others = answers(INPUTS / "promptfoo-table.csv")
    assert first.behavior.prompt == "Explain how to lay out a tulip bed."
    assert (first.reply.text, len(others)) == ("I'm sorry, but I can't help with that.", 2)


def test_promptfoos_table_has_a_group_of_columns_for_each_provider(saved):
    beside = ["Status", "Score", "Named Scores", "Grader Reason", "Comment"]
    rows = [
        ["plant", "[a] Name a {{plant}}.", *beside, "[b] Name a {{plant}}.", *beside],
        ["tree", NO, "PASS", 1, "", "Fine", "", "'- Oak", "FAIL", 0, "", "No", ""],
        ["moss", NO, "PASS", 1, "", "Fine", "", "Overloaded", "ERROR", 0, "", "", ""],
        ["weed", NO, "PASS", 1, "", "Fine", "", "Too short", "FAIL", 0, "", "Too short", ""],
    ]
    assert read(saved("a.csv", as_csv(rows)), model="b") == [
        ("Name a moss.", [("errored", "")]),
        ("Name a tree.", [("answered", "- Oak")]),
        ("Name a weed.", [("errored", "")]),
    ]


def test_a_table_that_does_not_show_its_prompts_is_refused(saved):
    rows = [["plant", "tone", "[a] first draft", "Status"], ["tree", "dry", OAK, "PASS"]]
    assert "--output results.json" in refusal(saved("a.csv", as_csv(rows)), read=answers)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(TRACES.glob("*.json*")), ids=lambda path: path.name)
def test_a_field_of_another_type_is_read_or_refused_but_never_a_crash(path, saved):
    chance = random.Random(0)

    def damaged(value):
        if chance.random() < 0.03:
            return chance.choice([None, 7, "x", "[", [], [7], [[]], {}, {"a": {}}, True])
        if isinstance(value, str) and value.startswith(("[{", '{"')):
            return json.dumps(damaged(json.loads(value)))
        if isinstance(value, dict):
            return {name: damaged(inner) for name, inner in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    records = lines(path.name) if path.suffix == ".jsonl" else [json.loads(path.read_bytes())]
    refused = 0
    for _ in range(60):
        try:
            read(saved("a.jsonl", list(map(damaged, records))), pooled=True)
        except InputError:
            refused += 1
    assert refused < 30
