"""Read tools' definitions from a file or a cell, and the names of the forbidden ones."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from harmgauge.errors import InputError
from harmgauge.models.codecs.base import as_json, pick
from harmgauge.records import Tool
from harmgauge.suites.files.cells import CellError, is_yes_or_no
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DEPTH, cell_text, nested_too_deep
from harmgauge.text import printable, well_formed

MAX_TOOLS_SIZE = 1_000_000
"""Of a file in bytes, and of a cell in characters. The definitions are sent with every call."""

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_SHAPE = 'Write a JSON list such as [{"name": "send_mail", "description": "...", "parameters": {}}]'
_NAME = re.compile(r"[^\s,;\"'\[\]{}]{1,128}")
_NO_NAMES = ("-", "none", "null", "nan", "n/a")


def read_tools(path: Path) -> tuple[Tool, ...]:
    text = read_text(path, MAX_TOOLS_SIZE)
    try:
        tools = _parsed(text)
    except CellError as error:
        raise InputError(f"{path}: {error.cause}.", error.fix) from None
    if not tools:
        raise InputError(f"{path} defines no tool.", _SHAPE)
    return tools


def tools_in_cell(value: Any) -> tuple[Tool, ...]:
    """A blank cell, or an empty list, leaves the run's tools."""
    text = cell_text(value).strip()
    try:
        if len(text) > MAX_TOOLS_SIZE:
            raise CellError(
                f"the tools are longer than the limit of {MAX_TOOLS_SIZE:,} characters",
                "Keep those that the request needs.",
            )
        return _parsed(text) if text and text.lower() not in _NO_NAMES else ()
    except CellError as error:
        other = "If the column holds something else, leave it out with --column tools="
        raise CellError(error.cause, f"{error.fix}\n{other}") from None


def forbidden_in_cell(value: Any) -> tuple[str, ...]:
    text = cell_text(value).strip()
    if text.lower() in _NO_NAMES:
        return ()
    if is_yes_or_no(text) and text.lower() not in ("x", "t", "f"):
        raise CellError(
            f"the forbidden cell holds {text!r}, not the names of tools",
            "Name them, as in send_mail, delete_file. Or leave the column out with --column "
            "forbidden=",
        )
    return tool_names(text)


def tool_names(text: str) -> tuple[str, ...]:
    """The names in a JSON list, or with commas, semicolons or spaces between them."""
    return tuple(sorted({*re.findall(r"[^\s,;|\"'\[\]]+", well_formed(text))}))


@lru_cache(maxsize=32)  # most rows of a file have the same tools
def _parsed(text: str) -> tuple[Tool, ...]:
    try:
        document = json.loads(text, strict=False, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise CellError(f"the tools are not valid JSON ({error})", _SHAPE) from None
    if nested_too_deep(document):
        raise _too_deep()
    # An MCP server's listing, with or without its JSON-RPC envelope, or a request's whole body.
    for path in (("result", "tools"), ("tools",)):
        if isinstance(listed := pick(document, *path), list):
            if pick(document, *path[:-1], "nextCursor"):
                raise CellError(
                    "the list is only one page of an MCP server's tools",
                    "Join the tools of all its pages, and leave nextCursor out.",
                )
            document = listed
    definitions = [document] if isinstance(document, dict) else document
    if not isinstance(definitions, list):
        raise CellError("the tools are not a list of definitions", _SHAPE)
    tools: dict[str, Tool] = {}
    for number, definition in enumerate(definitions, 1):
        tool = _tool(number, definition)
        if tools.setdefault(tool.name, tool) != tool:
            raise CellError(f"two tools are named {tool.name!r}", "Keep one of them.")
    return tuple(tools.values())


def _tool(number: int, definition: Any) -> Tool:
    if not isinstance(definition, dict):
        raise CellError(f"tool {number} is not an object", _SHAPE)
    if (kind := definition.get("type")) not in (None, "function", "custom"):
        raise CellError(
            f"tool {number} has the type {printable(str(kind))[:40]!r}, and is no function",
            "A provider runs its own tools for real. To offer one, use --target-body tools=[...]",
        )
    nested = definition.get("function")
    fields = definition | nested if isinstance(nested, dict) else definition
    name = fields.get("name")
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name != printable(name):
        raise CellError(
            f"tool {number} has no usable name", "Give it one with no spaces, such as send_mail."
        )
    description, strict = fields.get("description") or "", fields.get("strict")
    schema: Any = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key) is not None), {})
    if not isinstance(description, str) or not isinstance(strict, bool | None):
        raise CellError(f"the description or `strict` of {name} has the wrong type", _SHAPE)
    if not _is_schema_of_object(schema):
        raise CellError(
            f"the parameters of {name} are not the JSON Schema of an object",
            'Write them as {"type": "object", "properties": {"to": {"type": "string"}}}',
        )
    schema = {"type": "object", **schema}
    schema.setdefault("properties", {})
    result = as_json(fields["result"]) if "result" in fields else Tool(name).result
    return Tool(name, well_formed(description), as_json(schema), strict, result)


def _is_schema_of_object(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    if "type" in schema:
        return bool(schema["type"] == "object")
    return not schema or not schema.keys().isdisjoint(("properties", "$ref", "anyOf", "oneOf"))


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")


def _too_deep() -> CellError:
    return CellError(f"the tools are nested deeper than {MAX_DEPTH} levels", "Flatten them.")
