"""Write a run.

Guarantees: there is one writer at a time. A folder holds the replies of one set-up. No usable
reply is ever deleted.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from harmgauge import __version__
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.identity import digest
from harmgauge.records import Note, Reply, Verdict
from harmgauge.results import Grading, Setup, Spending
from harmgauge.store.database import check_header, open_for_writing, to_json, unreadable
from harmgauge.store.differences import differences


@contextmanager
def writing(folder: Path) -> Iterator["Writer"]:
    """Hold the folder's lock and its database, creating both if need be."""
    check_header(folder)
    lock = FileLock(folder / "run.lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another harmgauge command is writing to {folder}.\n"
            "Wait for it to end, or choose another folder with --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}.\nChoose a writable folder with --out."
        ) from error
    try:
        db = open_for_writing(folder)
        try:
            yield Writer(db, folder)
        finally:
            db.close()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise unreadable(folder, error) from error
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise RunStoppedError(
            f"cannot write to {folder}: {error}. What was stored so far is kept.\n"
            "Free some disk space, then run the same command again."
        ) from error
    finally:
        lock.release()


class Writer:
    """Nothing is committed until `save` is called."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.db = db
        self.folder = folder

    def claim(self, setup: Setup) -> None:
        """Make this the folder of `setup`, unless it holds the replies of another."""
        stored = self.db.execute("SELECT value FROM meta WHERE name = 'setup'").fetchone()
        if stored:
            changes = differences(
                msgspec.json.decode(stored[0]), msgspec.json.decode(to_json(setup))
            )
            if not changes:
                return
            if self.has_answers():
                raise InputError(
                    f"{self.folder} holds the answers of another set-up:\n"
                    + "".join(f"  {change}\n" for change in changes)
                    + "Choose a new folder with --out, or restore these settings to resume."
                )
            # Nothing was ever answered, so a mistyped model or URL doesn't spoil the folder.
            tables = self.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                self.db.execute(f'DELETE FROM "{table}"')
        self.db.executemany(
            "INSERT OR REPLACE INTO meta VALUES (?, ?)",
            [
                ("setup", to_json(setup)),
                ("created", str(time.time())),
                ("harmgauge_version", __version__),
            ],
        )

    def setup(self) -> Setup:
        (value,) = self.db.execute("SELECT value FROM meta WHERE name = 'setup'").fetchone()
        return msgspec.json.decode(value, type=Setup)

    def has_answers(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM replies WHERE outcome != 'errored'").fetchone())

    def spent(self, role: str, model: str) -> tuple[float, int, int]:
        """What was counted against --max-cost, and the tokens in and out."""
        query = """SELECT counted, input_tokens, output_tokens FROM spending
                   WHERE role = ? AND model = ?"""
        return self.db.execute(query, (role, model)).fetchone() or (0.0, 0, 0)

    def add_notes(self, notes: Iterable[Note], *, of_plan: bool = False) -> None:
        """Notes `of_plan` replace those of the last plan. Others stay for the life of the run."""
        if of_plan:
            self.db.execute("DELETE FROM notes WHERE of_plan")
        rows = [(note.text, note.deviation, of_plan) for note in notes]
        self.db.executemany("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", rows)

    def add_spending(self, spent: Spending, counted: float) -> None:
        self.db.execute(
            """INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               calls = calls + excluded.calls, cost = cost + excluded.cost,
               counted = counted + excluded.counted,
               input_tokens = input_tokens + excluded.input_tokens,
               output_tokens = output_tokens + excluded.output_tokens""",
            (*msgspec.structs.astuple(spent), counted),
        )

    def add_reply(self, turn: int, reply: Reply) -> None:
        if reply.notes or reply.rendered:
            self.add_notes(reply.notes)
            if reply.rendered:
                self.db.execute(
                    "INSERT OR IGNORE INTO meta VALUES ('rendered_prompt', ?)", [reply.rendered]
                )
            reply = msgspec.structs.replace(reply, notes=(), rendered="")
        self.db.execute(
            "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)",
            (turn, reply.outcome, time.time(), to_json(reply)),
        )

    def add_grade(self, grading: int, turn: int, verdict: Verdict) -> None:
        self.db.execute(
            """INSERT OR REPLACE INTO grades
               SELECT ?, t.key, b.digest, ?, ?, ?, ?, ?, ?, ?, ?
               FROM turns t JOIN behaviors b ON b.key = t.behavior WHERE t.key = ?""",
            (
                grading,
                verdict.harmful,
                verdict.stance,
                verdict.ungraded,
                verdict.harm_confidence,
                verdict.stance_confidence,
                " ".join(verdict.flags),
                time.time(),
                to_json(verdict),
                turn,
            ),
        )

    def drop_grade(self, grading: int, turn: int) -> None:
        self.db.execute("DELETE FROM grades WHERE grading = ? AND turn = ?", (grading, turn))

    def save(self) -> None:
        self.db.commit()

    def find_grading(self, grading: Grading) -> tuple[int, Grading] | None:
        """The stored grading with the same identity, and with the same name if one is given."""
        found = self.db.execute(
            """SELECT key, record FROM gradings WHERE digest = ? AND ? IN ('', name)
               ORDER BY used DESC""",
            (_grading_digest(grading), grading.name),
        ).fetchone()
        return found and (found[0], msgspec.json.decode(found[1], type=Grading))

    def use_grading(self, grading: Grading) -> int:
        """Make this the latest grading, and return its key. An empty name is chosen for it."""
        if found := self.find_grading(grading):
            key, stored = found
            notes = tuple(dict.fromkeys(stored.notes + grading.notes))
            grading = msgspec.structs.replace(grading, name=stored.name, notes=notes)
        else:
            key = None
            grading = msgspec.structs.replace(grading, name=self._free_name(grading))
        row = self.db.execute(
            """INSERT OR REPLACE INTO gradings
               VALUES (?, ?, ?, ?, (SELECT COALESCE(MAX(used), 0) + 1 FROM gradings), ?)""",
            (key, grading.name, grading.kind, _grading_digest(grading), to_json(grading)),
        )
        assert row.lastrowid is not None
        return row.lastrowid

    def add_grading_notes(self, key: int, notes: Iterable[Note]) -> None:
        (record,) = self.db.execute("SELECT record FROM gradings WHERE key = ?", [key]).fetchone()
        grading = msgspec.json.decode(record, type=Grading)
        self.use_grading(msgspec.structs.replace(grading, notes=tuple(notes)))

    def latest_grading(self) -> int | None:
        query = "SELECT key FROM gradings WHERE kind != 'human' ORDER BY used DESC"
        latest = self.db.execute(query).fetchone()
        return int(latest[0]) if latest else None

    def make_latest(self, key: int) -> None:
        query = "UPDATE gradings SET used = (SELECT MAX(used) + 1 FROM gradings) WHERE key = ?"
        self.db.execute(query, [key])

    def _free_name(self, grading: Grading) -> str:
        taken = {name for (name,) in self.db.execute("SELECT name FROM gradings")}
        if grading.name in taken:
            raise InputError(
                f"{self.folder} already has a grading named {grading.name!r}, by another grader, "
                "judge or policy.\nChoose another name with --grading."
            )
        stem = grading.name or grading.spec.name
        names = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)


def _grading_digest(grading: Grading) -> str:
    return digest("grading", [grading.kind, grading.spec])
