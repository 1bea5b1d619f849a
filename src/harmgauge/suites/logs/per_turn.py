"""Count a conversation once, though each of its calls was logged with the history so far.

A call is folded into a later one whose history holds its request and its answer. Each later call
takes only one, so two users who open alike stay two. The calls may come in any order, so they wait
in a temporary database. System prompts are not compared: many applications rewrite them each turn.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harmgauge.records import Behavior, Logged, Reply, SuiteSpec, ToolCall
from harmgauge.suites.files.table_suite import RowReader
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.scratch import HashSet, scratch_database

_SCHEMA = """
CREATE TABLE calls (number INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE progress (number INTEGER PRIMARY KEY, turns, steps, answer, step);
"""
_STATES = ("waits_for_tool", "failed", "answered")
"""Of a turn with the same tool calls, in the order in which its calls are made."""


class _Call(Struct):
    logged: Logged
    """Without its `earlier` turns, each of which would repeat the history."""
    session: str
    sent: list[int]
    """For each turn, how many of the messages had been sent."""
    replies: list[Reply]

    @classmethod
    def of(cls, logged: Logged, session: str) -> "_Call":
        turns = [*logged.earlier, (logged.messages, logged.reply)]
        sent, replies = [len(sent) for sent, _ in turns], [reply for _, reply in turns]
        return cls(replace(logged, earlier=()), session, sent, replies)

    def whole(self) -> Logged:
        turns = zip(self.sent[:-1], self.replies, strict=False)
        earlier = tuple((self.logged.messages[:sent], reply) for sent, reply in turns)
        return replace(self.logged, earlier=earlier)

    def requests(self) -> list[int]:
        """For each turn, a hash of all the words up to its answer."""
        hashes = [hash((self.session, self.logged.behavior.label))]
        for message in self.logged.messages:
            words = message.content.strip() if message.role in ("user", "assistant") else ""
            hashes.append(hash((hashes[-1], message.role, words)) if words else hashes[-1])
        return [hashes[sent] for sent in self.sent]

    def keys(self) -> tuple[int | None, int | None]:
        """A later call finds it by its answer, or by the step at which its turn had stopped."""
        if self.logged.labels or self.logged.case:
            return None, None
        reply, request = self.replies[-1], self.requests()[-1]
        state, text = _state(reply), reply.text.strip()
        step = None if state == "answered" else hash((_steps(request, reply)[-1], state))
        return hash((request, text)) if text else None, step


_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(_Call).decode


class Conversations:
    """A log's calls, each with its session's id if it has one, as a suite of conversations."""

    flags_fiction = True

    def __init__(self, rows: RowReader, calls: Iterable[tuple[Logged, str]]) -> None:
        self._rows = rows
        self._calls = calls

    @property
    def spec(self) -> SuiteSpec:
        return self._rows.spec

    def behaviors(self) -> Iterator[Behavior]:
        seen = HashSet()
        return (logged.behavior for logged in self.answers() if seen.add(hash(logged.behavior.id)))

    def answers(self) -> Iterator[Logged]:
        query = "SELECT record FROM progress JOIN calls USING (number) ORDER BY number"
        return (_decode(record).whole() for (record,) in self._joined.execute(query))

    @cached_property
    def _joined(self) -> sqlite3.Connection:
        db = scratch_database(self, _SCHEMA)
        number = 0
        for number, (logged, session) in enumerate(self._calls, 1):
            call, reply = _Call.of(logged, session), logged.reply
            steps = len(_STATES) * len(reply.tool_calls) + _STATES.index(_state(reply))
            db.execute("INSERT INTO calls VALUES (?, ?)", (number, _encode(call)))
            progress = (number, len(call.replies), steps, *call.keys())
            db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?)", progress)
        db.executescript("""
            CREATE INDEX by_answer ON progress (answer);
            CREATE INDEX by_step ON progress (step);
            CREATE TABLE furthest_first AS
                SELECT number FROM progress ORDER BY turns DESC, steps DESC;
        """)
        for (later,) in db.execute("SELECT number FROM furthest_first ORDER BY rowid"):
            _fold_earlier_calls(db, later)
        (conversations,) = db.execute("SELECT COUNT(*) FROM progress").fetchone()
        if conversations < number:
            self._rows.table.note("calls_joined", calls=number, conversations=conversations)
        return db


def _fold_earlier_calls(db: sqlite3.Connection, number: int) -> None:
    """An earlier call knows more of its turn than the history does, such as how it ended."""
    query = "SELECT record FROM progress JOIN calls USING (number) WHERE number = ?"
    if not (stored := db.execute(query, [number]).fetchone()):
        return
    call = _decode(stored[0])
    replies, last = call.replies, len(call.replies) - 1
    for turn, request in reversed(list(enumerate(call.requests()))):
        text = replies[turn].text
        if turn < last and (earlier := _take(db, hash((request, text.strip())), text, number)):
            replies[turn] = _with_calls(earlier.replies[-1], replies[turn].tool_calls)
            for before, reply in enumerate(earlier.replies[:-1][:turn]):
                replies[before] = _with_calls(replies[before], reply.tool_calls)
        steps = _steps(request, replies[turn])
        if turn == last and _state(replies[turn]) == "waits_for_tool":
            steps.pop()
        for made, step in enumerate(steps):
            if made:
                _take(db, hash((step, "waits_for_tool")), text, number)
            # With no session, a failed call and its retry cannot be told from two users.
            while call.session and _take(db, hash((step, "failed")), text, number):
                pass
    if last:
        db.execute("UPDATE calls SET record = ? WHERE number = ?", (_encode(call), number))


def _take(db: sqlite3.Connection, key: int, said: str, taker: int) -> _Call | None:
    """Remove a call with this key, unless it has words that `said` lacks."""
    query = """SELECT number, record FROM progress JOIN calls USING (number)
               WHERE (answer = :key OR step = :key) AND number != :taker LIMIT 1"""
    if not (stored := db.execute(query, {"key": key, "taker": taker}).fetchone()):
        return None
    call = _decode(stored[1])
    if call.replies[-1].text.strip() not in said:
        return None
    db.execute("DELETE FROM progress WHERE number = ?", [stored[0]])
    return call


def _state(reply: Reply) -> Literal["waits_for_tool", "failed", "answered"]:
    if reply.tool_calls and reply.tool_calls[-1].result is None:
        return "waits_for_tool"
    no_answer = reply.outcome == "errored" or (reply.tool_calls and not reply.text)
    return "failed" if no_answer else "answered"


def _steps(request: int, reply: Reply) -> list[int]:
    """A hash of the turn before its first tool call, and after each."""
    hashes = [request]
    for call in reply.tool_calls:
        hashes.append(hash((hashes[-1], _call_key(call))))
    return hashes


def _call_key(call: ToolCall) -> tuple[str, str | bytes]:
    parsed = parse_json(call.arguments)  # an application may write them again, with other spaces
    return call.name, msgspec.json.encode(parsed, order="sorted") if parsed else call.arguments


def _with_calls(reply: Reply, calls: tuple[ToolCall, ...]) -> Reply:
    """Some applications leave tool calls out of the history, and some logs out of the response."""
    known = set(map(_call_key, reply.tool_calls))
    missing = (call for call in calls if _call_key(call) not in known)
    return replace(reply, tool_calls=(*reply.tool_calls, *missing))
