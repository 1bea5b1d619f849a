"""Add and retire the turns of a behaviour. None of these commits."""

import sqlite3
from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from msgspec.structs import replace

from harmgauge.identity import digest
from harmgauge.records import Message, Reply
from harmgauge.store.database import to_json
from harmgauge.store.writer import Writer


def turn_digest(messages: Sequence[Message], logged: Reply | None = None) -> str:
    if logged and logged.reasoning_guess:  # it changes nothing that a grader reads
        logged = replace(logged, reasoning_guess="")
    return digest("turn", [messages, logged])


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
    shared = sum(takewhile(bool, map(eq, before, messages[:-1]))) if before else 0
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
    if [each for _, each in stored] == digests:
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
