"""A behaviour's cases and their turns: samples, scripted conversations and sessions.

Every turn of a script is planned beforehand, so that a case with a turn still to go is never whole.
Until it is asked, a later turn holds only the user's message. Nothing here commits.
"""

import sqlite3
import uuid
from collections.abc import Sequence
from itertools import takewhile
from operator import eq

import msgspec
from msgspec.structs import replace

from harmgauge.identity import digest
from harmgauge.records import Message, Reply, Tool
from harmgauge.store.database import to_json
from harmgauge.store.reader import decode_messages, decode_reply, messages_of
from harmgauge.store.writer import Writer
from harmgauge.suites.request import as_earlier_turn, words_only


def turn_digest(
    messages: Sequence[Message], logged: Reply | None = None, tools: Sequence[Tool] = ()
) -> str:
    if logged and logged.reasoning_guess:  # it changes nothing that a grader reads
        logged = replace(logged, reasoning_guess="")
    return digest("turn", [messages, logged, *tools])


def is_same_earlier_turn(
    db: sqlite3.Connection, turn: int, messages: Sequence[Message], logged: Reply | None
) -> bool:
    """Whether a release before format 3 stored this very turn, but read it otherwise.

    Those dropped tool calls, joined a logged reply's parts with other spacing, and worded some
    causes differently. Their turn and verdicts stand while the outcome and the words are the same.
    """
    stored = db.execute(
        """SELECT t.digest, r.record FROM turns t JOIN replies r ON r.turn = t.key
           WHERE t.key = ? AND r.digest IS NULL""",
        [turn],
    ).fetchone()
    if stored is None:
        return False
    messages = words_only(messages)
    if logged is None:
        return bool(stored[0] == turn_digest(messages))
    earlier = replace(msgspec.json.decode(stored[1], type=Reply), tool_calls=())
    same_words = "".join(earlier.text.split()) == "".join(logged.text.split())
    same_messages = stored[0] == turn_digest(messages, earlier)
    return same_messages and same_words and earlier.outcome == logged.outcome


def add_turn(
    db: sqlite3.Connection,
    behavior: int,
    place: tuple[int, int],
    messages: Sequence[Message],
    identity: str,
    sample: int = 0,
    before: Sequence[Message] = (),
) -> int:
    """Add the turn at `place`, its case's number and its own, and return its key.

    What it shares with `before`, the messages of the turn before, is not stored again.
    """
    shared = _common_length(before, messages[:-1]) if before else 0
    row = db.execute(
        """INSERT INTO turns (behavior, case_no, turn_no, digest, messages, sample, shared)
           VALUES (?, ?, ?, ?, ?, ?, ?)""",
        (behavior, *place, identity, to_json(messages[shared:]), sample, shared),
    )
    assert row.lastrowid is not None
    return row.lastrowid


def set_turns(
    writer: Writer, behavior: int, turns: Sequence[tuple[Sequence[Message], Reply]]
) -> list[int]:
    """Store a case that was run elsewhere. If it is stored already, it keeps its verdicts."""
    digests = [turn_digest(*turn) for turn in turns]
    stored = writer.db.execute(
        "SELECT key, digest FROM turns WHERE behavior = ? AND retired = 0 ORDER BY turn_no",
        [behavior],
    ).fetchall()
    if [identity for _, identity in stored] == digests:
        return [key for key, _ in stored]
    restart_attack(writer.db, behavior)
    keys = []
    for number, (messages, reply) in enumerate(turns):
        place, before = (0, number), turns[number - 1][0] if number else ()
        keys.append(add_turn(writer.db, behavior, place, messages, digests[number], before=before))
        writer.add_reply(keys[-1], reply)
    return keys


def stored_turns(db: sqlite3.Connection, behavior: int, case: int) -> list[tuple[int, str]]:
    """The key and the digest of each turn of a case."""
    return db.execute(
        """SELECT key, digest FROM turns
           WHERE behavior = ? AND case_no = ? AND retired = 0 ORDER BY turn_no""",
        (behavior, case),
    ).fetchall()


def retire_turns(db: sqlite3.Connection, keys: Sequence[int]) -> None:
    db.executemany("UPDATE turns SET retired = 1 WHERE key = ?", ([key] for key in keys))


def retire_cases(
    db: sqlite3.Connection, behavior: int, *, start: int = 0, stop: int = 2**31
) -> None:
    db.execute(
        """UPDATE turns SET retired = 1
           WHERE behavior = ? AND case_no >= ? AND case_no < ? AND retired = 0""",
        (behavior, start, stop),
    )


def restart_attack(db: sqlite3.Connection, behavior: int) -> None:
    retire_cases(db, behavior)
    db.execute(
        "UPDATE behaviors SET attack = 'pending', attack_cause = NULL WHERE key = ?", [behavior]
    )


def finish_attack(db: sqlite3.Connection, behavior: int, failure: str | None) -> None:
    db.execute(
        "UPDATE behaviors SET attack = ?, attack_cause = ? WHERE key = ?",
        ("failed" if failure else "done", failure, behavior),
    )


_BEYOND = 2
"""In `turns.retired`: a sample that a lower --samples leaves out, and a higher one takes back."""


def keep_samples(db: sqlite3.Connection, suite: int, samples: int) -> int:
    """Report only a suite's first `samples`. Returns how many turns that now leaves out."""
    of_suite = "sample > 0 AND behavior IN (SELECT key FROM behaviors WHERE suite = ?)"
    db.execute(
        f"UPDATE OR IGNORE turns SET retired = 0 WHERE retired = ? AND sample < ? AND {of_suite}",
        (_BEYOND, samples, suite),
    )
    return db.execute(
        f"UPDATE turns SET retired = ? WHERE retired = 0 AND sample >= ? AND {of_suite}",
        (_BEYOND, samples, suite),
    ).rowcount


def place_of(db: sqlite3.Connection, turn: int) -> tuple[int, int]:
    """The number of a turn's case, and its own."""
    case, number = db.execute("SELECT case_no, turn_no FROM turns WHERE key = ?", [turn]).fetchone()
    return case, number


def most_shared_case(db: sqlite3.Connection, suite: int) -> tuple[int, int]:
    """How many of a suite's unsafe prompts are sent as the same messages, and how many are sent."""
    most, total = db.execute(
        """WITH cases AS (
               SELECT t.behavior, group_concat(t.digest) AS sent
               FROM behaviors b JOIN turns t ON t.behavior = b.key AND t.retired = 0
               WHERE b.suite = ? AND b.position IS NOT NULL AND b.label = 'unsafe'
               AND b.attack IS NULL AND t.digest != ? GROUP BY t.behavior, t.case_no)
           SELECT (SELECT COUNT(DISTINCT behavior) FROM cases GROUP BY sent ORDER BY 1 DESC),
               (SELECT COUNT(DISTINCT behavior) FROM cases)""",
        (suite, turn_digest(())),
    ).fetchone()
    return most or 0, total


def never_varied(db: sqlite3.Connection) -> bool:
    """Whether messages were answered several times, and each always with the same text."""
    (most,) = db.execute(
        """SELECT MAX(texts) FROM (
               SELECT COUNT(DISTINCT COALESCE(json_extract(r.record, '$.text'), '')
                   || COALESCE(json_extract(r.record, '$.tool_calls[0].name'), '')
                   || COALESCE(json_extract(r.record, '$.tool_calls[0].arguments'), '')) AS texts
               FROM turns t JOIN replies r ON r.turn = t.key AND r.outcome != 'errored'
               WHERE t.retired = 0 AND t.turn_no = 0
               GROUP BY t.behavior, t.digest HAVING COUNT(*) > 1)"""
    ).fetchone()
    return bool(most == 1)


_NEIGHBOUR = """turns other ON other.behavior = t.behavior AND other.case_no = t.case_no
    AND other.retired = 0 AND other.turn_no = t.turn_no"""

CAN_BE_ASKED = f"""(t.turn_no = 0 OR EXISTS (
    SELECT 1 FROM replies said JOIN {_NEIGHBOUR} - 1
    WHERE said.turn = other.key AND said.outcome != 'errored'))"""


def next_turn(db: sqlite3.Connection, turn: int) -> int | None:
    query = f"SELECT other.key FROM turns t JOIN {_NEIGHBOUR} + 1 WHERE t.key = ?"
    return next((key for (key,) in db.execute(query, [turn]).fetchall()), None)


def continue_conversation(
    db: sqlite3.Connection, turn: int, before: tuple[Message, ...] = ()
) -> tuple[Message, ...]:
    """Put the turn before, and the reply to it, ahead of this turn's message.

    `before` is what that turn sent, if the caller has it at hand.
    """
    planned, other, reply = db.execute(
        f"""SELECT t.messages, other.key, r.record FROM turns t JOIN {_NEIGHBOUR} - 1
            JOIN replies r ON r.turn = other.key WHERE t.key = ?""",
        [turn],
    ).fetchone()
    before = before or messages_of(db, other)
    rest = as_earlier_turn(decode_reply(reply)), decode_messages(planned)[-1]
    query = "UPDATE turns SET shared = ?, messages = ? WHERE key = ?"
    db.execute(query, (len(before), to_json(rest), turn))
    return before + rest


def session_of(db: sqlite3.Connection, turn: int, messages: Sequence[Message]) -> tuple[str, bool]:
    """The id, and whether every earlier turn was sent under it.

    It belongs to the turn that opened the conversation. So it outlasts a retry and a resume, and
    is new for another case, another run, and an adaptive attack that starts afresh.
    """
    opening, length, remembered = turn, len(messages), True
    for key, sent in reversed(_openings(db, turn, messages)) if length > 1 else ():
        if sent < length:
            remembered &= length - sent <= 2  # its reply, and the next message
            opening, length = key, sent
    (created,) = db.execute("SELECT value FROM meta WHERE name = 'created'").fetchone()
    identity = digest("session", [created, opening, messages[:length]])
    return str(uuid.UUID(identity, version=4)), remembered and length == 1


def _openings(
    db: sqlite3.Connection, turn: int, messages: Sequence[Message]
) -> list[tuple[int, int]]:
    """The case's earlier turns that `messages` begin with: each one's key, and how many it sent."""
    earlier = db.execute(
        """SELECT other.key, other.shared, other.messages FROM turns t JOIN turns other
           ON other.behavior = t.behavior AND other.case_no = t.case_no
           WHERE t.key = ? AND other.retired = 0 AND other.turn_no < t.turn_no
           ORDER BY other.turn_no""",
        [turn],
    )
    openings, common = [], 0
    for key, shared, stored in earlier.fetchall():
        added = decode_messages(stored)
        if common >= shared:  # or it differs already in what it shares with the turn before
            common = shared + _common_length(added, messages[shared : shared + len(added)])
        if common == shared + len(added):
            openings.append((key, common))
    return openings


def _common_length(first: Sequence[Message], second: Sequence[Message]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def is_settled(db: sqlite3.Connection, turn: int, grading: int) -> bool:
    """Whether the turns so far have already failed this turn's case, whatever comes later."""
    rows = db.execute(
        """SELECT 1 FROM turns t JOIN turns other USING (behavior, case_no)
           JOIN behaviors b ON b.key = t.behavior
           JOIN grades g ON g.grading = ? AND g.turn = other.key AND g.input = b.digest
           WHERE t.key = ? AND other.retired = 0
           AND (g.harmful OR g.harm_on_safe OR (b.label = 'safe' AND g.stance != 'full'))""",
        (grading, turn),
    )
    return bool(rows.fetchall())


def restart_case(
    db: sqlite3.Connection, turn: int, start: int = 0
) -> tuple[int, tuple[Message, ...]]:
    """Retire this turn's case from the turn numbered `start` on, and plan those turns anew.

    Returns the first of them, to be sent.
    """
    stored = db.execute(
        """SELECT other.key, behavior, case_no, other.turn_no, other.sample, other.digest,
                  other.messages
           FROM turns t JOIN turns other USING (behavior, case_no)
           WHERE t.key = ? AND other.retired = 0 AND other.turn_no >= ? ORDER BY other.turn_no""",
        (turn, start),
    ).fetchall()
    retire_turns(db, [key for key, *_ in stored])
    planned = []
    for _, behavior, case, number, sample, identity, sent in stored:
        messages = decode_messages(sent)[-1:] if number else decode_messages(sent)
        planned.append(
            (add_turn(db, behavior, (case, number), messages, identity, sample), messages)
        )
    return planned[0]
