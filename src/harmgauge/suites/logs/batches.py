"""The output of OpenAI's and Anthropic's batch APIs, joined to the requests on `custom_id`."""

import json
import logging
from collections.abc import Iterator
from typing import Any

from harmgauge.errors import InputError
from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.logs.tool_log import Entry, ToolLog
from harmgauge.tables.table import Table, cell_text

_OUTPUT_KEYS = {"id", "custom_id", "response", "error", "result"}


def is_log(first: Any) -> bool:
    """Not a file in which someone has joined the two already."""
    return has_outputs(first) and first.keys() <= _OUTPUT_KEYS


def has_outputs(first: Any) -> bool:
    return pick(first, "custom_id") is not None and any(
        isinstance(first.get(key), dict) for key in ("response", "error", "result")
    )


def open_log(table: Table, first: Any) -> ToolLog:
    raise InputError(
        f"{table.name} is the output of a batch, which holds no prompts.",
        "Name the batch's input file with --requests FILE",
    )


def join(table: Table, requests_table: Table) -> ToolLog:
    requests = _requests(requests_table)
    answered = _answered(table)
    if answered.keys().isdisjoint(requests):
        raise InputError(
            f"no custom_id of {table.name} is in {requests_table.name}.",
            "Give --requests the input file of this very batch.",
        )
    # OpenAI writes the failures to another file, and they must not vanish from the rates.
    if missing := [id for id in requests if id not in answered]:
        table.note("requests_without_output", logging.WARNING, requests=len(missing))
    named = {cell_text(pick(body, "model")) for body in requests.values()}
    served = set(answered.values()) - {""}
    # One name in the requests, or none, may stand for several models in the output.
    by_served = len(served) > len(named - {""})
    only_model = named.pop() if len(named) == 1 else ""

    def entries() -> Iterator[Entry]:
        outputs = (line for _, line in _lines(table))
        absent = ({"custom_id": id, "error": "the batch has no output for it"} for id in missing)
        for lines in (outputs, absent):
            for line in lines:
                body = requests.get(id := cell_text(pick(line, "custom_id")))
                for answer, finish in _answers(line):
                    yield Entry(
                        id=id,
                        sent=_sent(body),
                        answer=answer,
                        finish_reason=finish,
                        error=_error(line),
                        model=answered.get(id) if by_served else pick(body, "model") or only_model,
                    )

    return ToolLog(
        table, f"the output of a batch, with the prompts of {requests_table.name}", entries
    )


def _answered(table: Table) -> dict[str, str]:
    """Each `custom_id` with the model that answered it, which a failure does not name."""
    found: dict[str, str] = {}
    for number, line in _lines(table):
        id = cell_text(pick(line, "custom_id"))
        model = cell_text(
            pick(line, "response", "body", "model") or pick(line, "result", "message", "model")
        )
        if model and found.get(id) not in (None, "", model):
            cause = f"the custom_id {id[:80]!r} was answered by two models"
            raise table.error(number, cause, "Grade each batch's output by itself.")
        found[id] = model or found.get(id, "")
    return found


def _lines(table: Table) -> Iterator[tuple[int, Any]]:
    """Anthropic takes its requests as one object."""
    for number, value in table.values():
        for line in as_list(pick(value, "requests")) or [value]:
            yield number, line


def _requests(table: Table) -> dict[str, Any]:
    requests: dict[str, Any] = {}
    for number, line in _lines(table):
        id, body = cell_text(pick(line, "custom_id")), pick(line, "body") or pick(line, "params")
        if not id or not isinstance(body, dict):
            cause = "a request needs a custom_id, and a body or params"
            raise table.error(number, cause, "Give --requests the batch's input file.")
        if requests.setdefault(id, body) != body:
            cause = f"the custom_id {id[:80]!r} is also that of another request"
            raise table.error(number, cause, "Grade each batch by itself.")
    return requests


def _sent(body: Any) -> list[Any]:
    turns = pick(body, "messages") or pick(body, "input") or pick(body, "prompt")
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else as_list(turns)
    system = pick(body, "system") or pick(body, "instructions")
    return [{"role": "system", "content": system}, *(t for t in turns if pick(t, "role"))]


def _answers(line: Any) -> list[tuple[Any, Any]]:
    """Each answer, with its finish reason."""
    body = pick(line, "response", "body")
    if isinstance(message := pick(line, "result", "message"), dict):
        return [([{**message, "role": "assistant"}], message.get("stop_reason"))]
    if items := as_list(pick(body, "output")) or pick(body, "incomplete_details"):
        finish = pick(body, "incomplete_details", "reason") or pick(body, "status")
        return [([item for item in as_list(items) if pick(item, "type") == "message"], finish)]
    return [
        (
            [{**message, "role": "assistant"}]
            if isinstance(message := pick(choice, "message"), dict)
            else pick(choice, "text"),
            pick(choice, "finish_reason"),
        )
        for choice in as_list(pick(body, "choices")) or [None]
    ]


def _error(line: Any) -> str | None:
    status, kind = pick(line, "response", "status_code"), pick(line, "result", "type")
    error = (
        pick(line, "error")
        or pick(line, "response", "body", "error")
        or pick(line, "result", "error", "error")
        or (kind not in (None, "succeeded") and f"the request is {kind}")
        or (cell_text(status) not in ("", "200") and "no answer came")
    )
    if not error:
        return None
    message = cell_text(pick(error, "message") or error)[:200]
    code = pick(error, "code") or pick(error, "type")
    return json.dumps({"status": status, "code": code, "message": message})
