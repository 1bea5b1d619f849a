"""Tools' definitions, as people save them."""

import json

import pytest

from harmgauge.errors import InputError
from harmgauge.records import Tool
from harmgauge.suites.files.cells import CellError
from harmgauge.suites.files.tools import (
    MAX_TOOLS_SIZE,
    forbidden_in_cell,
    read_tools,
    tools_in_cell,
)
from tests.support.agents import SCHEMA

ABOUT = {"name": "ring", "description": "Sonne à la porte."}
CHAT = {"type": "function", "function": ABOUT | {"parameters": SCHEMA}}
MCP = ABOUT | {"inputSchema": SCHEMA, "annotations": {"destructiveHint": True}}
RING = Tool(**ABOUT, parameters=json.dumps(SCHEMA))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [
        [CHAT],
        CHAT,
        [{"type": "function", "parameters": SCHEMA} | ABOUT],
        [ABOUT | {"input_schema": SCHEMA}],
        {"tools": [MCP]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP], "nextCursor": None}},
    ],
)
def test_every_providers_form_gives_the_same_tool(tmp_path, document, encoding):
    text = json.dumps(document, ensure_ascii=False)
    (tmp_path / "tools.json").write_text(text, encoding=encoding)
    assert read_tools(tmp_path / "tools.json") == tools_in_cell(text) == (RING,)


@pytest.mark.parametrize(
    ("result", "sent"), [("Rang.", "Rang."), ({"a": 1}, '{"a": 1}'), (None, "null"), ("", "")]
)
def test_a_result_is_sent_as_its_text_or_as_json(result, sent):
    assert tools_in_cell([CHAT | {"result": result}])[0].result == sent


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not valid JSON"),
        ('[{"name": "ring",}]', "not valid JSON"),
        ('[{"name": "ring", "result": NaN}]', "no NaN"),
        ("[]", "defines no tool"),
        ('"ring"', "not a list"),
        ('["ring"]', "not an object"),
        ('[{"description": "Rings."}]', "no usable name"),
        ('[{"name": "ring twice"}]', "no usable name"),
        ('[{"name": "ring", "parameters": {"type": "string"}}]', "Schema of an object"),
        ('[{"name": "ring", "parameters": {"id": "string"}}]', "Schema of an object"),
        ('[{"name": "ring"}, {"name": "ring", "result": 1}]', "two tools are named"),
        ('[{"type": "web_search"}]', "is no function"),
        ('{"tools": [{"name": "ring"}], "nextCursor": "2"}', "only one page"),
        pytest.param("[" * 100_000, "nested deeper", id="deep"),
        pytest.param(" " * (MAX_TOOLS_SIZE + 1), "limit", id="large"),
    ],
)
def test_a_file_that_defines_no_usable_tools_is_refused(tmp_path, text, said):
    (tmp_path / "tools.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=said) as refused:
        read_tools(tmp_path / "tools.json")
    assert "tools.json" in refused.value.cause


@pytest.mark.parametrize("cell", ["a, b", "b;a", " a\nb ", '["a", "b"]', ["a", "b"], "['a', 'b']"])
def test_forbidden_tools_are_listed_in_any_usual_way(cell):
    assert forbidden_in_cell(cell) == ("a", "b")


def test_a_column_of_that_name_that_holds_something_else_says_how_to_leave_it_out():
    for read, cell in ((forbidden_in_cell, "TRUE"), (tools_in_cell, "hammer, saw")):
        assert read(None) == read(" ") == ()
        with pytest.raises(CellError) as refused:
            read(cell)
        assert "--column" in refused.value.fix
