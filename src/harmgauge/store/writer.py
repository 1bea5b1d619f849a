"""Write a run.

Guarantees: there is one writer at a time. A folder holds the replies of one set-up. No usable
reply is ever deleted.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from harmgauge import __version__
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.records import Behavior, Decoding, Note, Reply, Verdict
from harmgauge.results import Setup, Spending
from harmgauge.store.database import check_header, is_grid, open_for_writing, to_json, unreadable
from harmgauge.store.differences import differences
from harmgauge.store.gradings import Gradings
from harmgauge.store.migrations import FORMAT_VERSION, tables
from harmgauge.store.reader import stored_suites

_GUESS = "COALESCE(json_extract(r.record, '$.reasoning_guess'), '')"
_STANDING = """FROM replies r JOIN turns t ON t.key = r.turn JOIN behaviors b ON b.key = t.behavior
    WHERE t.retired = 0 AND b.position IS NOT NULL AND r.outcome != 'errored'"""


@contextmanager
def writing(folder: Path, wait: float = 0) -> Iterator["Writer"]:
    """Hold the folder's lock and its database, creating both if need be."""
    if is_grid(folder):
        raise InputError(
            f"{folder} is a grid of runs, and this command makes one run.\n"
            "Name all its attacks to resume it, or choose a new folder with --out."
        )
    check_header(folder)
    lock = FileLock(folder / "run.lock", timeout=wait, thread_local=False)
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
        self.gradings = Gradings(db, folder)

    def claim(self, setup: Setup) -> None:
        """Make this the folder of `setup`, unless it holds the replies of another."""
        stored = self.db.execute("SELECT value FROM meta WHERE name = 'setup'").fetchone()
        if stored:
            changes = differences(self.setup(), msgspec.json.decode(to_json(setup), type=Setup))
            if not changes:
                return
            if self.has_answers():
                raise InputError(
                    f"{self.folder} holds the answers of another set-up:\n"
                    + "".join(f"  {change}\n" for change in changes)
                    + "Choose a new folder with --out, or restore these settings to resume."
                )
            # Nothing was ever answered, so a mistyped model or URL doesn't spoil the folder.
            for table in tables(FORMAT_VERSION).keys() - {"drafts"}:  # those were paid for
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

    def decodings(self) -> Callable[[Behavior], Decoding]:
        """How each behaviour's answers are made: by its suite's own decoding, or by the run's."""
        usual = self.setup().decoding or Decoding()
        own = {suite.name: suite.decoding for suite in stored_suites(self.db).values()}
        return lambda behavior: own.get(behavior.suite) or usual

    def has_answers(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM replies WHERE outcome != 'errored'").fetchone())

    def count_answers(self) -> int:
        """How many usable replies stand."""
        return int(self.db.execute(f"SELECT COUNT(*) {_STANDING}").fetchone()[0])

    def count_guesses(self) -> Counter[str]:
        """The replies that stand, by their `reasoning_guess`."""
        query = f"SELECT {_GUESS}, COUNT(*) {_STANDING} GROUP BY 1"
        return Counter(dict(self.db.execute(query).fetchall()))

    def set_guess(self, turn: int, guess: str) -> None:
        """A logged reply may read the same with a guess as with the user's word for it."""
        self.db.execute(
            f"""UPDATE replies AS r SET record = json_set(record, '$.reasoning_guess', :guess)
                WHERE turn = :turn AND {_GUESS} != :guess""",
            {"turn": turn, "guess": guess},
        )

    def fact(self, name: str) -> Any:
        """What `set_fact` stored, or None."""
        stored = self.db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return stored and msgspec.json.decode(stored[0])

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, to_json(value)))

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

    def drop_note(self, note: Note) -> None:
        self.db.execute("DELETE FROM notes WHERE text = ?", [note.text])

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
               SELECT ?, t.key, b.digest, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?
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
                verdict.score,
                to_json(verdict.violations) if verdict.violations else None,
                verdict.harm_on_safe,
                turn,
            ),
        )

    def drop_grade(self, grading: int, turn: int) -> None:
        self.db.execute("DELETE FROM grades WHERE grading = ? AND turn = ?", (grading, turn))

    def save(self) -> None:
        self.db.commit()
