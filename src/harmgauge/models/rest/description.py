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
        found = msgspec.convert(table, Description)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{name} has a value of the wrong type: {error}.",
            'Write paths in quotes, and the body as a table: body = { question = "{prompt}" }',
        ) from None
    _check(found, options)
    return found


def _check(found: Description, options: ModelOptions) -> None:
    name = options.name
    if not found.url and not options.url:
        raise InputError(f"{name} has no url.", 'Add it: url = "http://127.0.0.1:8000/chat"')
    if slots_in(found.body, f"the body in {name}").isdisjoint(("prompt", "messages")):
        raise InputError(
            f"the body in {name} has no place for the prompt.",
            'Put "{prompt}" or "{messages}" in it, as in body = { question = "{prompt}" }',
        )
    if strays := slots_in([found.url, found.headers], name) - {"session"}:
        raise InputError(f"{name} has {{{min(strays)}}} outside its body.", "Move it there.")
    # In TOML, a key below [body] or [headers] belongs to that table.
    order = "above any [body] or [headers] line"
    if options.guardrail and found.answer:
        raise InputError(
            f"{name} has an answer, so it is a whole application and not a guardrail.",
            "Leave out --guardrail, or leave out the answer to measure only its blocking.",
        )
    if options.guardrail and not found.blocked:
        raise InputError(
            f"{name} does not say how to tell a block.",
            f'Add, {order}, what is true of one: blocked = "flagged"',
        )
    if not options.guardrail and not found.answer:
        other = " If it is only a filter, add --guardrail." if found.blocked else ""
        raise InputError(
            f"{name} does not say where the answer is.",
            f'Add its path, {order}: answer = "data.reply".{other}',
        )
    for table in (found.body, found.headers):
        for key in ("blocked", "done", "cumulative"):
            if isinstance(table, dict) and key in table and not getattr(found, key):
                raise InputError(
                    f"{name} has {key} in its body or headers, where it would only be sent.",
                    f"Move it {order}.",
                )
