"""Keep the cases that one attack has written. None of these commits."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from harmgauge.attacks.base import Draft
from harmgauge.identity import digest
from harmgauge.records import Behavior
from harmgauge.store.database import reading, to_json
from harmgauge.store.legacy import decode_with_notices
from harmgauge.store.private_values import draft_keys
from harmgauge.store.reader import decode_behavior
from harmgauge.suites.request import words_only


class Drafts:
    def __init__(self, db: sqlite3.Connection, attack: str) -> None:
        self._db = db
        self._attack = attack

    def of(self, behavior: Behavior) -> dict[int, Draft | str]:
        """By the case's number: its draft, or why the last try gave none."""
        rows = self._db.execute(
            "SELECT case_no, record, cause FROM drafts WHERE attack = ? AND request = ?",
            (self._attack, _request(behavior)),
        )
        return {
            number: decode_with_notices(record, Draft) if record else cause
            for number, record, cause in rows
        }

    def add(self, behavior: Behavior, number: int, draft: Draft | str) -> None:
        values = (draft, None) if isinstance(draft, str) else ("", to_json(draft))
        self._db.execute(
            "INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?)",
            (self._attack, _request(behavior), number, *values),
        )

    def copy_from(self, folder: Path, *, overrule: bool) -> None:
        """Take another run's drafts: all, or only those that this run lacks."""
        query = """SELECT ?, request, case_no, cause, record FROM drafts
                   WHERE attack IN (?, ?) AND record IS NOT NULL"""
        with reading(folder) as other:
            now, then = draft_keys(other)
            keys = [self._attack, self._attack, then if now == self._attack else ""]
            self._db.executemany(
                f"""INSERT INTO drafts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                    SET cause = '', record = excluded.record WHERE {overrule} OR record IS NULL""",
                other.execute(query, keys),
            )

    def unwritten_turns(self, suites: Sequence[int]) -> Iterator[tuple[int, int, Behavior]]:
        """A case that has yet to be written is planned as a turn with no messages."""
        query = """SELECT t.key, t.case_no, b.record
                   FROM behaviors b JOIN turns t ON t.behavior = b.key
                   WHERE b.suite = ? AND b.position AND NOT t.retired AND t.messages = '[]'"""
        for suite in suites:
            for turn, case, record in self._db.execute(query, [suite]).fetchall():
                yield turn, case, decode_behavior(record)


def _request(behavior: Behavior) -> str:
    history = words_only(behavior.history)
    return digest("request", [behavior.id, behavior.prompt, behavior.context, history])
