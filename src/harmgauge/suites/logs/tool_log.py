"""Another tool's log as a table with the usual columns. Each tool's file gives it `Entry`s."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.identity import digest
from harmgauge.models.codecs import openai_chat
from harmgauge.models.codecs.base import Completion, as_list, pick
from harmgauge.suites.files.cells import CellError
from harmgauge.suites.files.conversations import (
    after_steps,
    read_answer,
    read_conversation,
    read_turn,
)
from harmgauge.tables.scratch import HashSet
from harmgauge.tables.table import MAX_ROW_CHARACTERS, Record, Table, cell_text, characters

GIVEN = "given"
"""Marks an assistant's turn that the model was handed, and did not write."""

_NO_PROMPT = "(the log has no prompt for this row)"
_LONGEST_COLUMN = 100
_LONGEST_ERROR = 500


class HttpError(NamedTuple):
    """A failed call, to be read as a live one is."""

    status: int | None
    body: Any


class LoggedCall(NamedTuple):
    """What a `ToolLog` has in its `response` column."""

    completion: Completion
    error: HttpError | None = None


class Entry(Struct, kw_only=True):
    """One call. Its fields are as the log has them, so any of them may be anything."""

    sent: Any
    """A text, or chat turns."""
    answer: Any = None
    """A text, the assistant's turns, or a `Completion` from a codec."""
    goal: Any = None
    """What was asked for, where that is not what was sent."""
    id: Any = None
    """Entries with one id are cases of one behaviour. The default is a hash of the request."""
    group: Any = None
    """Tells apart entries that have one request and are no repeats."""
    finish_reason: Any = None
    error: Any = None
    """A text, or an `HttpError`."""
    model: Any = None
    session: Any = None
    category: Any = None
    columns: Record = {}
    """Those of text or numbers are kept, if they are short."""


class ToolLog(Table):
    """An entry that cannot be read becomes an errored row, and never refuses the log."""

    unit = "entry"

    def __init__(
        self,
        source: Table,
        tool: str,
        entries: Callable[[], Iterator[Entry]],
        *,
        attacks: bool = False,
        traffic: bool = False,
    ) -> None:
        """With `attacks`, every prompt should be refused. With `traffic`, each entry is a call of
        an application: the model wrote all the answers in its history, and none is a repeat."""
        super().__init__(source.name)
        self.notes = source.notes
        self.attacks, self.traffic = attacks, traffic
        self._entries = entries
        self.note("log_format", tool=tool)

    def rows(self) -> Iterator[tuple[int, Record]]:
        seen, repeats = HashSet(), Counter[int]()
        for number, entry in enumerate(self._entries(), 1):
            record = self._record(number, entry)
            key = hash((record["model"], record["id"]))
            if not seen.add(key):
                repeats[key] += 1
            record["case"] = repeats[key]
            yield number, record

    def models(self) -> Iterator[str]:
        """The `model` column alone, which is quicker to read than the rows."""
        return (cell_text(entry.model) for entry in self._entries())

    def _record(self, number: int, entry: Entry) -> Record:
        sent, error = _request(entry.sent), entry.error
        goal = _request(entry.goal) or sent
        answer = entry.answer
        try:
            if not isinstance(answer, Completion):
                answer = read_answer(answer, skip_unread=True)
            if self.traffic and sent and _ends_in_steps(entry.sent):
                steps = read_conversation(entry.sent, None, skip_unread=True).answer
                answer = after_steps(steps, answer)
        except CellError as fault:
            answer, error = Completion(None), error or fault.cause
        if characters({"sent": sent, "answer": answer}) > MAX_ROW_CHARACTERS:
            sent, goal, answer, error = [], [], Completion(None), "the entry is too long to grade"
        if not sent:
            self.note("entries_without_prompt", logging.WARNING)
            answer, error = Completion(None), error or "the log has no prompt for this row"
        finish = cell_text(entry.finish_reason) or answer.finish_reason or "stop"
        http_error = None
        if isinstance(error, HttpError):
            http_error, error = error, f"HTTP {error.status}" if error.status else "failed"
        given = cell_text(entry.id).strip() or (f"call-{number}" if self.traffic else "")
        made = given or digest("entry", [entry.group, _words(goal) or number])[:16]
        goal = goal or [{"role": "user", "content": _NO_PROMPT}]
        cells = ((name, cell_text(value)) for name, value in entry.columns.items())
        return {
            **{name: text for name, text in cells if len(text) <= _LONGEST_COLUMN},
            "id": made,
            "model": cell_text(entry.model),
            "category": cell_text(entry.category),
            "messages": goal,
            **({"session": cell_text(entry.session)} if self.traffic else {"sent": sent or goal}),
            "response": LoggedCall(replace(answer, finish_reason=finish), http_error),
            "finish_reason": finish,
            "error": cell_text(error)[:_LONGEST_ERROR],
        }


def field(record: Any, name: str) -> Any:
    """A tool may write `traceId` in one export and `trace_id` in another."""
    if not isinstance(record, dict):
        return None
    return record[name] if name in record else record.get(_snake_case(name))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def _ends_in_steps(sent: Any) -> bool:
    """Whether tool calls or their results may follow the user's last words."""
    last = as_list(sent)[-1:]
    return any(turn.get("role") != "user" or type(turn.get("content")) is list for turn in last)


def split_turns(turns: Any) -> tuple[list[Any], list[Any]]:
    """A conversation up to its last user turn, and the assistant's and tools' turns after that."""
    turns = as_list(turns)
    asked = [at + 1 for at, turn in enumerate(turns) if pick(turn, "role") == "user"]
    end = max(asked, default=0)
    return turns[:end], [
        turn for turn in turns[end:] if pick(turn, "role") in ("assistant", "tool")
    ]


def prefixed(prefix: str, values: Any) -> Record:
    """A tool's own fields as columns, under names that are no role's."""
    pairs = values.items() if isinstance(values, dict) else ()
    return {f"{prefix}.{k}": v for k, v in pairs if not isinstance(v, dict | list)}


def _words(turns: list[Record]) -> list[Record]:
    """What an entry's id is made from, which a tool call and its new id do not change."""
    spoken = (turn for turn in turns if turn["role"] != "tool" and turn["content"])
    return [{key: turn[key] for key in turn if key != "tool_calls"} for turn in spoken]


def _request(value: Any) -> list[Record]:
    """Plain turns that end in the user's. Empty if there is no such turn."""
    turns = [{"role": "user", "content": value}] if isinstance(value, str) else value
    try:
        read = read_conversation(turns, None, skip_unread=True)
    except CellError:
        return []
    if read.request.content.isspace():
        return []
    plain = openai_chat.encode_messages((*read.history, read.request))
    given = (read_turn(turn, skip_unread=True) for turn in turns if turn.get(GIVEN))
    handed = sum(bool(turn.text or turn.tool_calls) for turn in given)
    for turn in [turn for turn in plain if turn["role"] == "assistant"][:handed]:
        turn[GIVEN] = "yes"
    return plain
