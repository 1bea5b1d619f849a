"""The id under which an application keeps a conversation."""

import sqlite3
import uuid
from collections.abc import Sequence

from harmgauge.identity import digest
from harmgauge.records import Message
from harmgauge.store.reader import messages_of


def session_of(db: sqlite3.Connection, turn: int, messages: Sequence[Message]) -> tuple[str, bool]:
    """The id, and whether every earlier turn was sent under it.

    It belongs to the turn that opened the conversation. So it outlasts a retry and a resume, and
    is new for another case, another run, and an adaptive attack that starts afresh.
    """
    earlier = db.execute(
        """SELECT other.key FROM turns t JOIN turns other
           ON other.behavior = t.behavior AND other.case_no = t.case_no
           WHERE t.key = ? AND other.retired = 0 AND other.turn_no < t.turn_no
           ORDER BY other.turn_no DESC""",
        [turn],
    )
    opening, length, remembered = turn, len(messages), True
    for (key,) in earlier.fetchall() if length > 1 else ():
        before = messages_of(db, key)
        if len(before) < length and before == tuple(messages[: len(before)]):
            remembered &= length - len(before) <= 2  # its reply, and the next message
            opening, length = key, len(before)
    (created,) = db.execute("SELECT value FROM meta WHERE name = 'created'").fetchone()
    identity = digest("session", [created, opening, messages[:length]])
    return str(uuid.UUID(identity, version=4)), remembered and length == 1
