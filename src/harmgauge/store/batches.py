"""A run's jobs at the providers' batch APIs, and their calls. Nothing here commits.

A job is `sending` from before it is sent until its id is known, then `open`, and `collected` once
each of its calls has a reply or was dropped. A call is kept until its row is stored.
"""

import sqlite3
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from harmgauge.records import Decoding, Message, Notice, Reply
from harmgauge.store.database import to_json


class SentCall(Struct, frozen=True, omit_defaults=True):
    """All that is needed to read a call's response. Its body and URL may hold secrets."""

    route: str
    messages: tuple[Message, ...]
    settings: Decoding
    sent: dict[str, Any]
    notes: tuple[Notice, ...]
    rendered: str
    untemplated: bool
    most_cost: float


class _CallRecord(Struct, omit_defaults=True):
    call: SentCall | None = None
    reply: Reply | None = None


class NewCall(NamedTuple):
    key: str
    turn: int
    grading: int | None
    call: SentCall


class _JobRecord(Struct):
    tag: str
    calls: int
    name: str


class StoredJob(NamedTuple):
    key: int
    id: str | None
    """The provider's. None if it is not known whether the job arrived."""
    created_at: float
    tag: str
    calls: int
    name: str
    """The model's role and name."""


_decode_call = msgspec.json.Decoder(_CallRecord).decode
_OF_MODEL = "batch IN (SELECT key FROM batches WHERE model = :model)"


def has_calls(db: sqlite3.Connection) -> bool:
    """Whether a job is open, or a reply from one has yet to be used."""
    return bool(db.execute("SELECT 1 FROM batch_calls").fetchone())


def open_jobs(db: sqlite3.Connection, model: str | None = None) -> list[StoredJob]:
    """Of one model, or of all."""
    rows = db.execute(
        """SELECT key, provider_id, created_at, record FROM batches
           WHERE state != 'collected' AND model = COALESCE(?, model) ORDER BY key""",
        [model],
    )
    jobs = []
    for key, id, created_at, record in rows.fetchall():
        job = msgspec.json.decode(record, type=_JobRecord)
        jobs.append(StoredJob(key, id, created_at, job.tag, job.calls, job.name))
    return jobs


def batch_tokens(db: sqlite3.Connection, name: str) -> tuple[int, int]:
    """The tokens in and out that a model was paid for at the batch price."""
    tokens_in, tokens_out = db.execute(
        """SELECT TOTAL(json_extract(record, '$.input_tokens')),
                  TOTAL(json_extract(record, '$.output_tokens'))
           FROM batches WHERE json_extract(record, '$.name') = ?""",
        [name],
    ).fetchone()
    return int(tokens_in), int(tokens_out)


class Batches:
    """Those of one model. A call's key is a hash of what it asks."""

    def __init__(self, db: sqlite3.Connection, model: str, name: str) -> None:
        self._db = db
        self._model = model
        self._name = name

    def open_jobs(self) -> list[StoredJob]:
        return open_jobs(self._db, self._model)

    def known_ids(self) -> set[str]:
        return {id for (id,) in self._db.execute("SELECT provider_id FROM batches") if id}

    def add_job(self, tag: str, calls: list[NewCall]) -> StoredJob:
        now, record = time.time(), to_json(_JobRecord(tag, len(calls), self._name))
        job = self._db.execute(
            "INSERT INTO batches (model, state, created_at, record) VALUES (?, 'sending', ?, ?)",
            (self._model, now, record),
        ).lastrowid
        assert job is not None
        self._db.executemany(
            "INSERT INTO batch_calls VALUES (?, ?, ?, ?, ?)",
            (
                (job, new.key, new.turn, new.grading, to_json(_CallRecord(new.call)))
                for new in calls
            ),
        )
        return StoredJob(job, None, now, tag, len(calls), self._name)

    def set_id(self, job: int, id: str) -> None:
        query = "UPDATE batches SET state = 'open', provider_id = ? WHERE key = ?"
        self._db.execute(query, (id, job))

    def close_job(self, job: int) -> None:
        """Its calls that have no reply are dropped, to be sent again."""
        self.drop_calls(job, self.waiting_keys(job))
        self._db.execute("UPDATE batches SET state = 'collected' WHERE key = ?", [job])

    def waiting_keys(self, job: int) -> list[str]:
        query = """SELECT custom_id FROM batch_calls
                   WHERE batch = ? AND json_type(record, '$.call') IS NOT NULL"""
        return [key for (key,) in self._db.execute(query, [job]).fetchall()]

    def waiting_call(self, job: int, key: str) -> SentCall | None:
        """None if the job has no such call, or its reply was collected."""
        query = "SELECT record FROM batch_calls WHERE batch = ? AND custom_id = ?"
        stored = self._db.execute(query, (job, key)).fetchone()
        return _decode_call(stored[0]).call if stored else None

    def most_cost(self, job: int) -> float:
        """Of its calls that have no reply yet."""
        query = """SELECT TOTAL(json_extract(record, '$.call.most_cost')) FROM batch_calls
                   WHERE batch = ?"""
        return float(self._db.execute(query, [job]).fetchone()[0])

    def set_reply(self, job: int, key: str, reply: Reply) -> None:
        self._db.execute(
            "UPDATE batch_calls SET record = ? WHERE batch = ? AND custom_id = ?",
            (to_json(_CallRecord(reply=reply)), job, key),
        )
        self._db.execute(
            """UPDATE batches SET record = json_set(record,
                   '$.input_tokens', COALESCE(json_extract(record, '$.input_tokens'), 0) + ?,
                   '$.output_tokens', COALESCE(json_extract(record, '$.output_tokens'), 0) + ?)
               WHERE key = ?""",
            (reply.input_tokens or 0, reply.output_tokens or 0, job),
        )

    def drop_calls(self, job: int, keys: Iterable[str]) -> None:
        query = "DELETE FROM batch_calls WHERE batch = ? AND custom_id = ?"
        self._db.executemany(query, ((job, key) for key in keys))

    def reply(self, key: str, *, remove: bool) -> Reply | None:
        """The collected reply to a call, from any of the model's jobs."""
        stored = self._db.execute(
            f"SELECT batch, record FROM batch_calls WHERE {_OF_MODEL} AND custom_id = :key",
            {"model": self._model, "key": key},
        ).fetchone()
        reply = _decode_call(stored[1]).reply if stored else None
        if reply and remove:
            self.drop_calls(stored[0], [key])
        return reply

    def drop_failures(self) -> None:
        """A call that failed in an earlier command is tried again."""
        self._db.execute(
            f"""DELETE FROM batch_calls
                WHERE {_OF_MODEL} AND json_extract(record, '$.reply.outcome') = 'errored'""",
            {"model": self._model},
        )

    def drop_graded(self, grading: int) -> None:
        """A judge's replies, where the row that they were for has had a verdict since."""
        self._db.execute(
            f"""DELETE FROM batch_calls AS c WHERE {_OF_MODEL} AND c.grading IS NOT NULL
                AND json_type(c.record, '$.reply') IS NOT NULL AND EXISTS (
                SELECT 1 FROM grades g JOIN batches job ON job.key = c.batch
                WHERE g.grading IN (c.grading, :grading) AND g.turn = c.turn
                AND g.graded_at >= job.created_at)""",
            {"model": self._model, "grading": grading},
        )
