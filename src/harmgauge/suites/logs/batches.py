"""The output of OpenAI's and Anthropic's batch APIs, joined to the requests on `custom_id`."""

import logging
from collections.abc import Iterator
from typing import Any

from harmgauge.errors import InputError
from harmgauge.models.codecs import any_format
from harmgauge.models.codecs.base import Completion, as_list, pick
from harmgauge.models.failures import is_final
from harmgauge.suites.logs.tool_log import Entry, HttpError, ToolLog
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
                for answer, error in _answers(line):
                    yield Entry(
                        id=id,
                        sent=any_format.request_messages(body),
                        answer=answer,
                        error=error,
                        model=answered.get(id) if by_served else pick(body, "model") or only_model,
                    )

    return ToolLog(
        table, f"the output of a batch, with the prompts of {requests_table.name}", entries
    )


def _answered(table: Table) -> dict[str, str]:
    """Each `custom_id` with the model that answered it, which a failure does not name."""
    models: dict[str, str] = {}
    for number, line in _lines(table):
        id = cell_text(pick(line, "custom_id"))
        model = cell_text(pick(any_format.batch_response(line)[1], "model"))
        if model and models.get(id) not in (None, "", model):
            cause = f"the custom_id {id[:80]!r} was answered by two models"
            raise table.error(number, cause, "Grade each batch's output by itself.")
        models[id] = model or models.get(id, "")
    return models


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


def _answers(line: Any) -> list[tuple[Completion | None, HttpError | None]]:
    status, body = any_format.batch_response(line)
    error = HttpError(status, body)
    return [
        (completion, None if is_final(completion, status, body) else error)
        for completion in any_format.decode_replies(body)
    ] or [(None, error)]
