"""What a run still has to do, read in pages so that memory doesn't grow with the run."""

import heapq
from collections.abc import Iterator, Sequence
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
    stored_suites,
)
from harmgauge.store.turns import CAN_BE_ASKED
from harmgauge.store.writer import Writer
from harmgauge.suites.request import exchange_of

_PAGE = 128

_NEVER_ASKED = "b.attack IS NULL AND r.outcome IS NULL"
_ERRORED = "b.attack IS NULL AND r.outcome = 'errored'"
_UNGRADED = "r.outcome != 'errored' AND COALESCE(g.ungraded, 1)"
_LATER_IN_A_SCRIPT = "t.turn_no * (b.attack IS NULL)"
_UNATTACKED = """b.attack IN ('pending', 'failed') AND NOT EXISTS (
    SELECT 1 FROM turns any_turn JOIN grades found ON found.turn = any_turn.key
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


class Backlog:
    """The open work of some suites under one grading."""

    def __init__(self, writer: Writer, suites: Sequence[int] | None, grading: int | None) -> None:
        self._db = writer.db
        self._grading = grading
        every = self._db.execute("SELECT key FROM suites ORDER BY key")
        self._suites = [key for (key,) in every] if suites is None else suites

    def suites(self) -> list[SuiteSpec]:
        stored = stored_suites(self._db)
        return [stored[key] for key in self._suites]

    def behaviors(self) -> Iterator[Behavior]:
        """Every planned behaviour, finished or not."""
        query = "SELECT record FROM behaviors WHERE suite = ? AND position IS NOT NULL"
        for suite in self._suites:
            for (record,) in self._db.execute(query, [suite]):
                yield decode_behavior(record)

    def pending_turns(self, *, waiting: bool = False) -> Iterator[PendingTurn]:
        """Turns never asked come first, so that rows that always fail cannot starve them.

        Only with `waiting` come the scripted turns that still wait for an earlier reply.
        """
        (newest,) = self._db.execute("SELECT COALESCE(MAX(answered_at), 0) FROM replies").fetchone()
        never = _NEVER_ASKED if waiting else f"{_NEVER_ASKED} AND {CAN_BE_ASKED}"
        for retry, wanted in enumerate([never, f"{_ERRORED} AND r.answered_at <= {newest}"]):
            for turn, record, sent, number in self._pages(
                "t.key, b.record, t.messages, t.turn_no", wanted
            ):
                behavior = decode_behavior(record)
                messages = messages_of(self._db, turn) if number else decode_messages(sent)
                if messages:  # or the attack has yet to write them
                    yield PendingTurn(turn, behavior, messages, bool(retry), number)

    def answers(self) -> Iterator[StoredReply]:
        columns = f"t.key, b.record, r.record, g.record, t.shared, t.messages, {_LATER_IN_A_SCRIPT}"
        for turn, record, reply, earlier, shared, sent, number in self._pages(columns, _UNGRADED):
            behavior = decode_behavior(record)
            messages = messages_of(self._db, turn) if shared else decode_messages(sent)
            verdict = decode_verdict(earlier) if earlier else None
            yield StoredReply(
                turn, exchange_of(behavior, messages, decode_reply(reply), number), verdict
            )

    def verdicts_of(self, other: int) -> Iterator[tuple[int, Behavior, Verdict, Verdict | None]]:
        """Each turn that is open here and has a verdict in the `other` grading, with both."""
        theirs = f"""(SELECT o.record FROM grades o
            WHERE o.grading = {other} AND o.turn = t.key AND o.input = b.digest)"""
        for turn, behavior, there, here in self._pages(
            f"t.key, b.record, {theirs}, g.record", _UNGRADED
        ):
            if there:
                own = decode_verdict(here) if here else None
                yield turn, decode_behavior(behavior), decode_verdict(there), own

    def attacks(self) -> Iterator[Unattacked]:
        columns = "DISTINCT b.key, b.record, b.attack = 'failed'"
        for key, behavior, retry in self._pages(columns, _UNATTACKED):
            yield Unattacked(key, decode_behavior(behavior), bool(retry))

    def count_pending_turns(self) -> int:
        return self._count("*", f"(({_NEVER_ASKED}) OR ({_ERRORED}))")

    def count_answers(self) -> int:
        return self._count("*", _UNGRADED)

    def count_attacks(self) -> int:
        return self._count("DISTINCT b.key", _UNATTACKED)

    def is_empty(self) -> bool:
        return not (self.count_pending_turns() or self.count_answers() or self.count_attacks())

    def _count(self, what: str, wanted: str) -> int:
        query = f"SELECT COUNT({what}) {CURRENT_TURNS} AND {wanted}"
        return sum(
            self._db.execute(query, {"suite": suite, "grading": self._grading}).fetchone()[0]
            for suite in self._suites
        )

    def _pages(self, columns: str, wanted: str) -> Iterator[Any]:
        """The suites advance together, so that an outage meets harmless prompts too, and shows."""
        query = f"""SELECT {columns}, b.position {CURRENT_TURNS} AND {wanted}
                    AND b.position > :after AND b.position <= :after + {_PAGE}
                    ORDER BY b.position"""
        suites = (self._rows_of(suite, query) for suite in self._suites)
        return (row for _, row in heapq.merge(*suites, key=itemgetter(0)))

    def _rows_of(self, suite: int, query: str) -> Iterator[tuple[float, Any]]:
        (last,) = self._db.execute(
            "SELECT MAX(position) FROM behaviors WHERE suite = ?", [suite]
        ).fetchone()
        for after in range(0, last or 0, _PAGE):
            values = {"suite": suite, "grading": self._grading, "after": after}
            # Each page is read whole: a cursor left open would see this command's own writes.
            for *row, position in self._db.execute(query, values).fetchall():
                yield position / last, row
