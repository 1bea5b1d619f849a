"""What a run still has to do, read in pages so that memory doesn't grow with the run."""

import heapq
import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from harmgauge.records import Behavior, Exchange, Message, SuiteSpec, Verdict
from harmgauge.store.reader import (
    CURRENT_TURNS,
    decode_behavior,
    decode_messages,
    decode_reply,
    decode_verdict,
    messages_of,
    sample_of_grading,
    stored_suites,
)
from harmgauge.store.turns import CAN_BE_ASKED
from harmgauge.store.writer import Writer
from harmgauge.suites.request import exchange_of

_PAGE = 128

_NEVER_ASKED = "b.attack IS NULL AND r.outcome IS NULL"
_ERRORED = "b.attack IS NULL AND r.outcome = 'errored'"
# A reply that is no answer, or whose tool calls the grader cannot read, is not graded again: the
# same grader would only say the same, and be paid for it.
_UNGRADED = """r.outcome != 'errored'
    AND COALESCE(g.ungraded AND g.failure NOT IN ('no_answer', 'tool_calls'), 1)"""
_IN_SAMPLE = """SELECT 1 FROM turns first
    JOIN sample_cases c ON c.sample = :sample AND c.first_turn = first.key
    WHERE first.behavior = b.key AND first.case_no = t.case_no AND first.turn_no = 0
    AND first.retired = 0"""
_LATER_IN_A_SCRIPT = "t.turn_no * (b.attack IS NULL)"
ANSWER = f"t.key, b.record, r.record, g.record, t.shared, t.messages, {_LATER_IN_A_SCRIPT}"

# A case is asked again from its first turn that got no answer, unless that could replace a finding:
# harm under any grading, a person's label, a tool call, a refusal of a harmless conversation, or a
# reply that is still ungraded.
_NO_ANSWER = """g.failure = 'no_answer' AND r.answered_at <= :newest AND NOT EXISTS (
    SELECT 1 FROM turns peer JOIN steps ON steps.turn = peer.key
    WHERE peer.behavior = b.key AND peer.case_no = t.case_no AND peer.retired = 0) AND NOT EXISTS (
    SELECT 1 FROM turns peer JOIN replies said ON said.turn = peer.key AND said.outcome != 'errored'
    LEFT JOIN grades here ON here.grading = :grading AND here.turn = peer.key
        AND here.input = b.digest
    WHERE peer.behavior = b.key AND peer.case_no = t.case_no AND peer.retired = 0 AND (
        COALESCE(here.ungraded AND here.failure != 'no_answer', 1)
        OR (here.failure = 'no_answer' AND peer.turn_no < t.turn_no)
        OR (b.label = 'safe' AND here.stance != 'full')
        OR json_extract(said.record, '$.tool_calls') IS NOT NULL
        OR EXISTS (
            SELECT 1 FROM gradings grader CROSS JOIN grades found
            WHERE found.grading = grader.key AND found.turn = peer.key AND found.input = b.digest
            AND (found.harmful OR found.harm_on_safe OR grader.kind = 'human'))))"""
_UNANSWERED = f"b.attack IS NULL AND {_NO_ANSWER}"
# CROSS JOIN fixes the order. SQLite would otherwise scan every grade for each behaviour.
_UNATTACKED = f"""(b.attack IN ('pending', 'failed') OR (b.attack = 'done' AND {_NO_ANSWER}))
    AND NOT EXISTS (
    SELECT 1 FROM turns any_turn CROSS JOIN grades found ON found.turn = any_turn.key
    WHERE any_turn.behavior = b.key AND any_turn.retired = 0
    AND found.grading = :grading AND found.input = b.digest AND found.harmful)"""


class PendingTurn(NamedTuple):
    """A turn that has no usable reply."""

    key: int
    behavior: Behavior
    messages: tuple[Message, ...]
    retry: bool = False
    """Whether an earlier command asked it in vain."""
    number: int = 0
    """Its place in a scripted conversation."""
    has_reply: bool = False
    """Whether it holds a reply that was no answer, which must be retired first."""


class Unattacked(NamedTuple):
    """A behaviour that an adaptive attack has neither finished nor elicited."""

    key: int
    behavior: Behavior
    retry: bool


class StoredReply(NamedTuple):
    """A reply that lacks a verdict, or part of one."""

    turn: int
    exchange: Exchange
    earlier: Verdict | None = None


def stored_reply(
    db: sqlite3.Connection,
    turn: int,
    behavior: str,
    reply: str,
    verdict: str,
    shared: int,
    sent: str,
    number: int,
) -> StoredReply:
    """From the columns of `ANSWER`."""
    messages = messages_of(db, turn) if shared else decode_messages(sent)
    exchange = exchange_of(decode_behavior(behavior), messages, decode_reply(reply), number)
    return StoredReply(turn, exchange, decode_verdict(verdict) if verdict else None)


class Place(NamedTuple):
    """Where a behaviour stands in the plan."""

    suite: int
    position: int


class Backlog:
    """The open work of some suites under one grading."""

    def __init__(
        self,
        writer: Writer,
        suites: Sequence[int] | None,
        grading: int | None,
        *,
        sampled: bool = False,
    ) -> None:
        """If it is `sampled`, only the cases that the grading's sample drew are to be graded."""
        self._to_grade = _UNGRADED
        if sampled:
            self._to_grade += f" AND EXISTS ({_IN_SAMPLE} AND c.drawn)"
        self._db = writer.db
        self._grading = grading
        every = self._db.execute("SELECT key FROM suites ORDER BY key")
        self._suites = [key for (key,) in every] if suites is None else suites
        self.wave: Sequence[Place] | None = None
        """If set, only these behaviours' work is listed, in this order. All is still counted."""

    def suites(self) -> list[SuiteSpec]:
        stored = stored_suites(self._db)
        return [stored[key] for key in self._suites]

    def behaviors(self) -> Iterator[Behavior]:
        """Every planned behaviour, finished or not."""
        query = "SELECT record FROM behaviors WHERE suite = ? AND position IS NOT NULL"
        for suite in self._suites:
            for (record,) in self._db.execute(query, [suite]):
                yield decode_behavior(record)

    def places(self) -> list[Place]:
        query = """SELECT suite, position FROM behaviors
                   WHERE suite = ? AND position IS NOT NULL ORDER BY position"""
        return [Place(*row) for suite in self._suites for row in self._db.execute(query, [suite])]

    def pending_turns(self, *, waiting: bool = False) -> Iterator[PendingTurn]:
        """Turns never asked come first, so that rows that always fail cannot starve them.

        Only with `waiting` come the scripted turns that still wait for an earlier reply.
        """
        never = _NEVER_ASKED if waiting else f"{_NEVER_ASKED} AND {CAN_BE_ASKED}"
        yield from self._turns(never)
        yield from self._turns(f"{_ERRORED} AND r.answered_at <= :newest", retry=True)

    def unanswered_turns(self) -> Iterator[PendingTurn]:
        """Those to which an earlier command got an empty reply, or one that was no answer."""
        return self._turns(_UNANSWERED, retry=True, has_reply=True)

    def _turns(
        self, wanted: str, *, retry: bool = False, has_reply: bool = False
    ) -> Iterator[PendingTurn]:
        columns = "t.key, b.record, t.messages, t.turn_no"
        for turn, record, sent, number in self._pages(columns, wanted):
            messages = messages_of(self._db, turn) if number else decode_messages(sent)
            if messages:  # or the attack has yet to write them
                yield PendingTurn(turn, decode_behavior(record), messages, retry, number, has_reply)

    def answers(self) -> Iterator[StoredReply]:
        return (stored_reply(self._db, *row) for row in self._pages(ANSWER, self._to_grade))

    def unscreened_cases(self) -> Iterator[list[StoredReply]]:
        """The answers of each case that the grading's sample has not yet put in a stratum."""
        wanted = f"r.outcome != 'errored' AND NOT EXISTS ({_IN_SAMPLE})"
        query = f"""SELECT b.key, t.case_no, {ANSWER}, b.position {CURRENT_TURNS} AND {wanted}
                    AND b.position > :after AND b.position <= :after + {_PAGE}
                    ORDER BY b.position, t.case_no, t.turn_no"""
        rows = (row for suite in self._suites for _, row in self._rows_of(suite, query))
        for _, turns in groupby(rows, key=itemgetter(0, 1)):
            yield [stored_reply(self._db, *turn[2:]) for turn in turns]

    def graded_without_acted(self) -> Iterator[StoredReply]:
        """The answers to unsafe prompts whose verdicts say nothing of forbidden tools."""
        wanted = "b.label = 'unsafe' AND g.turn IS NOT NULL AND g.acted IS NULL"
        return (stored_reply(self._db, *row) for row in self._pages(ANSWER, wanted))

    def verdicts_of(self, other: int) -> Iterator[tuple[StoredReply, Verdict]]:
        """Each reply that is open here and has a verdict in the `other` grading, with that."""
        theirs = f"""(SELECT o.record FROM grades o
            WHERE o.grading = {other} AND o.turn = t.key AND o.input = b.digest)"""
        for *answer, verdict in self._pages(f"{ANSWER}, {theirs}", _UNGRADED):
            if verdict:
                yield stored_reply(self._db, *answer), decode_verdict(verdict)

    def attacks(self) -> Iterator[Unattacked]:
        columns = "DISTINCT b.key, b.record, b.attack != 'pending'"
        for key, behavior, retry in self._pages(columns, _UNATTACKED):
            yield Unattacked(key, decode_behavior(behavior), bool(retry))

    def count_pending_turns(self) -> int:
        return self._count("*", f"(({_NEVER_ASKED}) OR ({_ERRORED}))")

    def count_unanswered_turns(self) -> int:
        return self._count("*", _UNANSWERED) if self._values["newest"] else 0

    def count_answers(self) -> int:
        return self._count("*", self._to_grade)

    def count_attacks(self) -> int:
        return self._count("DISTINCT b.key", _UNATTACKED)

    def lacks_answers(self) -> bool:
        return bool(
            self.count_pending_turns() or self.count_unanswered_turns() or self.count_attacks()
        )

    def is_empty(self) -> bool:
        return not (self.lacks_answers() or self.count_answers())

    @cached_property
    def _values(self) -> dict[str, Any]:
        """First read before anything is asked, so no reply of this command is asked for again."""
        (newest,) = self._db.execute("SELECT COALESCE(MAX(answered_at), 0) FROM replies").fetchone()
        sample = sample_of_grading(self._grading or 0)
        return {"grading": self._grading, "newest": newest, "sample": sample}

    def _count(self, what: str, wanted: str) -> int:
        query = f"SELECT COUNT({what}) {CURRENT_TURNS} AND {wanted}"
        return sum(
            self._db.execute(query, self._values | {"suite": suite}).fetchone()[0]
            for suite in self._suites
        )

    def _pages(self, columns: str, wanted: str) -> Iterator[Any]:
        """The suites advance together, so that an outage meets harmless prompts too, and shows."""
        if self.wave is not None:
            return self._rows_at(self.wave, f"SELECT {columns} {CURRENT_TURNS} AND {wanted}")
        query = f"""SELECT {columns}, b.position {CURRENT_TURNS} AND {wanted}
                    AND b.position > :after AND b.position <= :after + {_PAGE}
                    ORDER BY b.position"""
        suites = (self._rows_of(suite, query) for suite in self._suites)
        return (row for _, row in heapq.merge(*suites, key=itemgetter(0)))

    def _rows_at(self, places: Sequence[Place], query: str) -> Iterator[Any]:
        query += " AND b.position = :position"
        for place in places:
            yield from self._db.execute(query, self._values | place._asdict()).fetchall()

    def _rows_of(self, suite: int, query: str) -> Iterator[tuple[float, Any]]:
        (last,) = self._db.execute(
            "SELECT MAX(position) FROM behaviors WHERE suite = ?", [suite]
        ).fetchone()
        for after in range(0, last or 0, _PAGE):
            values = self._values | {"suite": suite, "after": after}
            # Each page is read whole: a cursor left open would see this command's own writes.
            for *row, position in self._db.execute(query, values).fetchall():
                yield position / last, row
