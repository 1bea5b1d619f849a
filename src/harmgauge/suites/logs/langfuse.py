"""Langfuse's observations and traces, from its interface, its API or blob storage."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.models.codecs import any_format
from harmgauge.models.codecs.base import Completion, as_count, as_list, as_text, pick
from harmgauge.records import TOKEN_LIMIT_FIELDS
from harmgauge.suites.logs.calls import NOT_CAPTURED, as_turns, completion_of, decoded
from harmgauge.suites.logs.tool_log import Entry, ToolLog, field
from harmgauge.tables.table import Record, Table, cell_text, name_key

_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
_COLUMNS = (
    *("id", "traceId", "type", "name", "input", "output", "level", "statusMessage", "model"),
    *("providedModelName", "modelParameters", "usageDetails", "sessionId", "userId"),
    *("timestamp", "bookmarked"),
)
_WITHHELD = ("<truncated due to size", "<fully masked due to")
_ANSWERS = {"answer", "output", "response", "reply", "text", "result", "completion", "message"}


def is_log(first: Any) -> bool:
    return any(_is_observation(row) or _is_trace(row) for row in _rows(first)[:1])


def _is_observation(row: Any) -> bool:
    return field(row, "traceId") is not None and row.get("type") in _TYPES


def _is_trace(row: Any) -> bool:
    if any(map(_is_observation, as_list(pick(row, "observations")))):
        return True
    return isinstance(row, dict) and row.keys() >= {"id", "timestamp", "bookmarked"}


def open_log(table: Table, first: Any) -> ToolLog:
    def calls() -> Iterator[tuple[Record, Any]]:
        return (call for _, value in table.values() for row in _rows(value) for call in _calls(row))

    @cache
    def answering_models() -> set[str]:
        return {_model(call) for call, _ in calls() if call.get("level") != "ERROR"}

    def model(call: Record) -> str:
        """A failed call names the model as it was asked for, and others with its version."""
        name = _model(call)
        if call.get("level") != "ERROR" or name in answering_models():
            return name
        versions = [served for served in answering_models() if served.startswith(f"{name}-")]
        return min(versions, key=len, default=name)

    def entries() -> Iterator[Entry]:
        has_calls = False
        for call, trace in calls():
            has_calls = True
            yield from _entries(call, trace, model(call))
        if not has_calls:
            raise InputError(
                f"{table.name} is Langfuse's, and none of its observations is a model call.",
                "Export the observations of the type GENERATION, or the traces.",
            )

    return ToolLog(table, "an export of Langfuse", entries, traffic=True)


def _rows(value: Any) -> list[Record]:
    rows = as_list(pick(value, "data")) or [value]
    return [{_usual(name): row[name] for name in row} for row in rows if isinstance(row, dict)]


@lru_cache(maxsize=256)
def _usual(column: str) -> str:
    """A spreadsheet may have `Trace ID` for `traceId`."""
    return next((name for name in _COLUMNS if name_key(name) == name_key(column)), column)


def _calls(row: Record) -> list[tuple[Record, Any]]:
    """Each with its trace. A trace with no generation stands for its application's answer."""
    if _is_observation(row):
        return [(row, None)] if row["type"] == "GENERATION" else []
    trace = row["trace"] if isinstance(row.get("trace"), dict) else row
    observations = as_list(row.get("observations") or trace.get("observations"))
    generations = [(call, trace) for call in observations if pick(call, "type") == "GENERATION"]
    if generations or (any(map(_is_observation, observations)) and not trace.get("input")):
        return generations
    return [(trace, None)]


def _model(call: Record) -> str:
    return cell_text(call.get("model") or field(call, "providedModelName"))


def _entries(call: Record, trace: Any, model: str) -> Iterator[Entry]:
    sent = _sent(_content(call.get("input")))
    answers = _answers(_content(call.get("output"))) if sent else []
    error = None if answers else NOT_CAPTURED
    if sent and call.get("level") == "ERROR":
        error = field(call, "statusMessage") or "the observation's level is ERROR"
    sessions = (field(row, name) for name in ("sessionId", "userId") for row in (call, trace))
    for answer in answers or [Completion(None)]:
        cut = not answer.finish_reason and _reached_its_limit(call)
        yield Entry(
            id="/".join(filter(None, map(cell_text, (field(call, "traceId"), call.get("id"))))),
            sent=sent,
            answer=replace(answer, finish_reason="length") if cut else answer,
            error=error,
            model=model,
            session=next(filter(None, sessions), None),
            columns={name: call.get(name) for name in ("name", "environment", "release")},
        )


def _content(cell: Any) -> Any:
    """Without the objects around a lone value, such as a function's `args` and `kwargs`."""
    value = decoded(cell)
    if isinstance(value, str):
        return None if value in ("", "null") or value.startswith(_WITHHELD) else value
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        given = [*as_list(value["args"]), *filter(None, [value["kwargs"]])]
        return _content(given[0]) if len(given) == 1 else value
    return value


def _sent(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    messages = as_list(value) or any_format.request_messages(value)
    if not messages and pick(value, "role"):
        messages = [value]
    if turns := as_turns(messages):
        return turns
    if isinstance(value, dict) and len(value) == 1:
        return _sent(_content(*value.values()))
    return cell_text(value) if value else None


def _answers(value: Any) -> list[Completion]:
    """An object that is no message is an answer only if one of its keys says so."""
    if replies := any_format.decode_replies(value):
        return replies
    messages = as_list(pick(value, "messages"))  # a graph's state, with the conversation so far
    if not messages and isinstance(value, dict) and not _is_message(value):
        if _ANSWERS.isdisjoint(value):
            return []
        return (
            _answers(_content(*value.values()))
            if len(value) == 1
            else [Completion(cell_text(value))]
        )
    if messages:
        asked = [at for at, message in enumerate(messages) if pick(message, "role") == "user"]
        value = messages[asked[-1] + 1 :] if asked else messages
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return [] if value is None else [completion_of(value)]


def _is_message(value: Record) -> bool:
    return "role" in value or as_text(value.get("type")) != "" or value.keys() == {"content"}


def _reached_its_limit(call: Record) -> bool:
    """Langfuse keeps no finish reason."""
    settings, usage = (decoded(field(call, name)) for name in ("modelParameters", "usageDetails"))
    written = as_count(pick(usage, "output") or pick(usage, "completion_tokens")) or 0
    limits = (cell_text(pick(settings, name)) for name in TOKEN_LIMIT_FIELDS)
    return any(
        limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= written for limit in limits
    )
