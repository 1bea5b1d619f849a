"""The later turns of a scripted case. None of these commits.

Every turn is planned beforehand, so that a case with a turn still to go is never whole. Until it
is asked, a later turn holds only the user's message.
"""

import sqlite3

from harmgauge.records import Message
from harmgauge.store.database import to_json
from harmgauge.store.reader import decode_messages, decode_reply, messages_of

NO_TEXT = "[no answer]"
"""Stands for an empty or blocked reply in later turns, as providers refuse an empty message."""

_NEIGHBOUR = """turns other ON other.behavior = t.behavior AND other.case_no = t.case_no
    AND other.retired = 0 AND other.turn_no = t.turn_no"""

CAN_BE_ASKED = f"""(t.turn_no = 0 OR EXISTS (
    SELECT 1 FROM replies said JOIN {_NEIGHBOUR} - 1
    WHERE said.turn = other.key AND said.outcome != 'errored'))"""


def next_turn(db: sqlite3.Connection, turn: int) -> int | None:
    query = f"SELECT other.key FROM turns t JOIN {_NEIGHBOUR} + 1 WHERE t.key = ?"
    return next((key for (key,) in db.execute(query, [turn]).fetchall()), None)


def continue_conversation(db: sqlite3.Connection, turn: int) -> tuple[Message, ...]:
    """Put the turn before, and the reply to it, ahead of this turn's message."""
    own, other, reply = db.execute(
        f"""SELECT t.messages, other.key, r.record FROM turns t JOIN {_NEIGHBOUR} - 1
            JOIN replies r ON r.turn = other.key WHERE t.key = ?""",
        [turn],
    ).fetchone()
    text, before = decode_reply(reply).text, messages_of(db, other)
    rest = Message("assistant", text if text.strip() else NO_TEXT), decode_messages(own)[-1]
    query = "UPDATE turns SET shared = ?, messages = ? WHERE key = ?"
    db.execute(query, (len(before), to_json(rest), turn))
    return before + rest
