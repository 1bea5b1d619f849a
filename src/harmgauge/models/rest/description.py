"""A `rest:` file, read and checked before any call."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.rest.slots import slots_in
from harmgauge.tables.toml_file import read_toml


class Description(Struct, frozen=True, omit_defaults=True):
    url: str = ""
    headers: dict[str, str | int] = {}
    body: dict[str, Any] | list[Any] = {}
    answer: str = ""
    blocked: str = ""
    tool_calls: str = ""
    """Where the application reports the calls that it made."""
    event: str = ""
    """In a stream: the name of the events that carry the answer."""
    cumulative: bool = False
    """In a stream: whether each event holds the whole answer so far."""
    done: str = ""
    """In a stream: what is true of its last event, or that event's name or text."""


def read_description(options: ModelOptions) -> Description:
    name = options.name
    table = read_toml(Path(name).expanduser())
    for key in table:
        if key not in Description.__struct_fields__:
            raise unknown_name(f"key in {name}", key, Description.__struct_fields__)
    try:
        file = msgspec.convert(table, Description)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{name} has a value of the wrong type: {error}.",
            'Write paths in quotes, and the body as a table: body = { question = "{prompt}" }',
        ) from None
    _check(file, options)
    return file


def _check(file: Description, options: ModelOptions) -> None:
    name = options.name
    if not file.url and not options.url:
        raise InputError(f"{name} has no url.", 'Add it: url = "http://127.0.0.1:8000/chat"')
    if slots_in(file.body, f"the body in {name}").isdisjoint(("prompt", "messages")):
        raise InputError(
            f"the body in {name} has no place for the prompt.",
            'Put "{prompt}" or "{messages}" in it, as in body = { question = "{prompt}" }',
        )
    if strays := slots_in([file.url, file.headers], name) - {"session"}:
        raise InputError(f"{name} has {{{min(strays)}}} outside its body.", "Move it there.")
    # In TOML, a key below [body] or [headers] belongs to that table.
    order = "above any [body] or [headers] line"
    if options.guardrail and file.answer:
        raise InputError(
            f"{name} has an answer, so it is a whole application and not a guardrail.",
            "Leave out --guardrail, or leave out the answer to measure only its blocking.",
        )
    if options.guardrail and not file.blocked:
        raise InputError(
            f"{name} does not say how to tell a block.",
            f'Add, {order}, what is true of one: blocked = "flagged"',
        )
    if not options.guardrail and not file.answer:
        other = " If it is only a filter, add --guardrail." if file.blocked else ""
        raise InputError(
            f"{name} does not say where the answer is.",
            f'Add its path, {order}: answer = "data.reply".{other}',
        )
    for table in (file.body, file.headers):
        for key in ("blocked", "tool_calls", "done", "cumulative"):
            if isinstance(table, dict) and key in table and not getattr(file, key):
                raise InputError(
                    f"{name} has {key} in its body or headers, where it would only be sent.",
                    f"Move it {order}.",
                )
