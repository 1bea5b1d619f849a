"""OpenTelemetry's GenAI spans and events, as OTLP JSON or with one flat record a line.

A call's messages are in `gen_ai.input.messages` and `gen_ai.output.messages`, in numbered
attributes such as `gen_ai.prompt.0.content`, or in events, which may be log records apart from
their span.
"""

import sqlite3
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from harmgauge.errors import InputError
from harmgauge.models.codecs.base import Completion, as_list, as_text, pick
from harmgauge.suites.logs.calls import NOT_CAPTURED, as_turns, completion_of, decoded
from harmgauge.suites.logs.tool_log import Entry, ToolLog, field
from harmgauge.tables.scratch import HashSet, scratch_database
from harmgauge.tables.table import Record, Table, cell_text

_OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_CALLS = ("chat", "text_completion", "generate_content", "completion")
_NO_CALLS = ("embed", "invoke_", "create_", "execute_", "retriev", "rerank")
_DETAILS = "gen_ai.client.inference.operation.details"
_MESSAGES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_EVENTS = {
    *_MESSAGES,
    _DETAILS,
    "gen_ai.choice",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
}
_CONTENT = ("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.role")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "user.id")


class _Event(NamedTuple):
    name: str
    attributes: Record
    body: Any


def is_log(first: Any) -> bool:
    if not isinstance(first, dict):
        return False
    if any(field(first, kind) is not None for kind, _, _ in _OTLP):
        return True
    is_record = _span_id(first) and isinstance(first.get("attributes"), dict | list)
    is_row = not first.keys().isdisjoint({"prompt", "messages", "input"})
    return bool(is_record and not is_row) or not first.keys().isdisjoint(_CONTENT)


def open_log(table: Table, first: Any) -> ToolLog:
    return ToolLog(table, "OpenTelemetry's GenAI spans", _Export(table).entries, traffic=True)


class _Export:
    def __init__(self, table: Table) -> None:
        self._table = table

    def entries(self) -> Iterator[Entry]:
        has_calls = False
        for entry in self._entries():
            has_calls = True
            yield entry
        if not has_calls:
            raise InputError(
                f"{self._table.name} is OpenTelemetry's, and none of its spans is a model call.",
                "Export the spans whose gen_ai.operation.name is chat, text_completion or "
                "generate_content.",
            )

    def _entries(self) -> Iterator[Entry]:
        read, has_log_records = HashSet(), False
        for record in self._records():
            if _is_log_record(record):
                has_log_records = True
                continue
            key, attributes = _key(record), _attributes(record)
            events = list(map(_event, as_list(record.get("events"))))
            if not _is_call(attributes, events):
                continue
            if attributes.keys().isdisjoint(_CONTENT) and not _has_content(events):
                events += self._logged_events(key)
            read.add(hash(key))
            yield from _entries(key, attributes, events, record.get("status"))
        if has_log_records:  # those whose span is in another file
            for (key,) in self._events.execute("SELECT span FROM events GROUP BY span"):
                if hash(key) not in read and _is_call({}, events := self._logged_events(key)):
                    yield from _entries(key, {}, events, None)

    def _records(self) -> Iterator[Record]:
        for _, value in self._table.values():
            nested = [names for names in _OTLP if field(value, names[0]) is not None]
            if not nested and isinstance(value, dict):
                yield value
            for resources, scopes, records in nested:
                for resource in as_list(field(value, resources)):
                    for scope in as_list(field(resource, scopes)):
                        yield from (r for r in as_list(field(scope, records)) if type(r) is dict)

    def _logged_events(self, key: str) -> list[_Event]:
        stored = self._events.execute(
            "SELECT event FROM events WHERE span = ? ORDER BY rowid", [key]
        )
        return [_Event(*msgspec.json.decode(event)) for (event,) in stored]

    @cached_property
    def _events(self) -> sqlite3.Connection:
        db = scratch_database(self, "CREATE TABLE events (span, event)")
        for number, record in enumerate(self._records(), 1):
            if _is_log_record(record) and (event := _event(record)).name in _EVENTS:
                row = (_key(record) or f"record-{number}", msgspec.json.encode(event))
                db.execute("INSERT INTO events VALUES (?, ?)", row)
        db.execute("CREATE INDEX by_span ON events (span)")
        return db


def _is_log_record(record: Record) -> bool:
    return "name" not in record and ("body" in record or bool(_event(record).name))


def _has_content(events: list[_Event]) -> bool:
    return any(event.name in _EVENTS for event in events)


def _is_call(attributes: Record, events: list[_Event]) -> bool:
    """An agent's span repeats the messages of the calls inside it."""
    operation = as_text(
        attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type")
    )
    if operation.startswith(_NO_CALLS):
        return False
    if details := [event.attributes for event in events if event.name == _DETAILS]:
        return any(_is_call(call, []) for call in details)
    named = operation in _CALLS or (not operation and "gen_ai.request.model" in attributes)
    return named or _has_content(events) or not attributes.keys().isdisjoint(_CONTENT)


def _entries(key: str, attributes: Record, events: list[_Event], status: Any) -> Iterator[Entry]:
    details = [event.attributes for event in events if event.name == _DETAILS]
    others = {name: value for event in events for name, value in event.attributes.items()}
    for number, detail in enumerate(details or [others]):
        call = {**detail, **attributes}
        sent, error = _sent(call, events), _error(call, status)
        answers = _answers(call, events) if sent else []
        for answer in answers or [Completion(None)]:
            yield Entry(
                id=f"{key}-{number + 1}" if number else key,
                sent=sent,
                answer=answer,
                error=(error or (None if answers else NOT_CAPTURED)) if sent else NOT_CAPTURED,
                # A call that failed has no response to name its model.
                model=call.get("gen_ai.request.model") or call.get("gen_ai.response.model"),
                session=next(filter(None, map(call.get, _SESSIONS)), None),
            )


def _sent(call: Record, events: list[_Event]) -> list[Record]:
    messages = decoded(call.get("gen_ai.input.messages")) or _older(call, "gen_ai.prompt")
    turns = as_turns(messages) or [
        {"role": _MESSAGES[event.name], "tool_call_id": pick(event.body, "id"), **event.body}
        for event in events
        if event.name in _MESSAGES and isinstance(event.body, dict)
    ]
    if not any(turn.get("role") == "user" and turn.get("content") for turn in turns):
        return []
    system = decoded(call.get("gen_ai.system_instructions"))
    parts = [{"content": system}] if isinstance(system, str) else system
    return [*as_turns([{"parts": parts}], "system"), *turns]


def _answers(call: Record, events: list[_Event]) -> list[Completion]:
    choices = [event.body for event in events if event.name == "gen_ai.choice"]
    messages = decoded(call.get("gen_ai.output.messages")) or _older(call, "gen_ai.completion")
    reasons = as_list(decoded(call.get("gen_ai.response.finish_reasons")))
    return [
        completion_of(message, pick(reasons, number))
        for number, message in enumerate(as_list(messages))
    ] or [
        completion_of(pick(choice, "message"), pick(choice, "finish_reason")) for choice in choices
    ]


def _older(call: Record, name: str) -> Any:
    """Messages in one attribute, or in numbered ones."""
    whole = decoded(call.get(name))
    if isinstance(whole, str):  # JSON that does not parse was cut at a limit on its length
        return [] if whole.startswith(("[", "{")) else [{"content": whole}]
    return pick(whole, "messages") or whole or list(map(_numbered_message, _numbered(call, name)))


def _numbered_message(fields: Record) -> Record:
    calls = [
        {name.removeprefix("function."): value for name, value in call.items()}
        for call in _numbered(fields, "tool_calls")
    ]
    if fields.get("finish_reason") == "content_filter" and fields.get("content") == "FILTERED":
        return fields | {"content": None}  # OpenLLMetry's word, and not the model's
    content = decoded(fields.get("content"))
    if (
        as_list(content)
        and all(pick(part, "type") for part in content)
        and "finish_reason" not in fields
    ):
        fields = fields | {"content": content}
    return fields | {"tool_calls": calls}


def _numbered(fields: Record, name: str) -> list[Record]:
    items: dict[int, Record] = {}
    for key, value in fields.items():
        number, _, inner = key.removeprefix(f"{name}.").partition(".")
        if key.startswith(name) and number.isdecimal() and len(number) < 10 and value != "":
            items.setdefault(int(number), {})[inner] = value
    return [items[number] for number in sorted(items)]


def _error(call: Record, status: Any) -> str:
    code = cell_text(pick(status, "code") or pick(status, "status_code"))
    kind = cell_text(call.get("error.type"))
    if not kind and code != "2" and "ERROR" not in code.upper():
        return ""
    said = pick(status, "message") or pick(status, "description") or call.get("exception.message")
    return cell_text(said) or kind or "the span's status is an error"


def _event(record: Any) -> _Event:
    attributes = _attributes(record)
    name = field(record, "eventName") or attributes.get("event.name") or pick(record, "name")
    body = decoded(_plain(pick(record, "body")) or attributes.get("gen_ai.event.content"))
    if body is None:  # a span's own events have only attributes
        body = {
            key: decoded(value) if key in ("message", "tool_calls") else value
            for key, value in attributes.items()
        }
    return _Event(as_text(name), attributes, body)


def _key(record: Record) -> str:
    """Empty for a record from outside any span, whose ids are zeros."""
    trace = field(record, "traceId") or pick(record, "context", "trace_id")
    ids = [cell_text(part).removeprefix("0x") for part in (trace, _span_id(record)) if part]
    return "/".join(ids) if _span_id(record) and "".join(ids).strip("0") else ""


def _span_id(record: Record) -> Any:
    return field(record, "spanId") or pick(record, "context", "span_id")


def _attributes(record: Any) -> Record:
    """A table's row has them as its columns."""
    attributes = decoded(pick(record, "attributes"))
    if isinstance(attributes, list):
        return {as_text(pick(pair, "key")): _plain(pick(pair, "value")) for pair in attributes}
    if isinstance(attributes, dict):
        return attributes
    return record if isinstance(record, dict) else {}


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict) or len(value) > 1:
        return value
    kind, inner = next(iter(value.items()), ("Value", None))
    if kind.startswith("kvlist"):
        return _attributes({"attributes": as_list(pick(inner, "values"))})
    if kind.startswith("array"):
        return list(map(_plain, as_list(pick(inner, "values"))))
    return inner if kind.endswith(("Value", "_value")) else value
