"""Write a run.

Guarantees: there is one writer at a time. A folder holds the replies of one set-up. No usable
reply is ever deleted.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from harmgauge import __version__
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.identity import reply_hash
from harmgauge.records import Behavior, Decoding, Flag, Notice, Reply, Verdict
from harmgauge.redaction import redacted
from harmgauge.results import Setup, Spending
from harmgauge.store.batches import has_calls
from harmgauge.store.database import check_header, is_grid, open_for_writing, to_json, unreadable
from harmgauge.store.folders import locked
from harmgauge.store.gradings import Gradings
from harmgauge.store.legacy import earlier_notices
from harmgauge.store.migrations import FORMAT_VERSION, tables
from harmgauge.store.private_values import rename_drafts
from harmgauge.store.reader import stored_suites
from harmgauge.text import well_formed

# Few replies have one, and GLOB passes over a record several times faster than it is parsed.
_GUESS = """COALESCE(CASE WHEN r.record GLOB '*_guess":*'
    THEN json_extract(r.record, '$.reasoning_guess') END, '')"""
_STANDING = """FROM replies r JOIN turns t ON t.key = r.turn JOIN behaviors b ON b.key = t.behavior
    WHERE t.retired = 0 AND b.position IS NOT NULL AND r.outcome != 'errored'"""


@contextmanager
def writing(folder: Path, wait: float = 0) -> Iterator["Writer"]:
    """Hold the folder's lock and its database, creating both if need be."""
    check_header(folder)
    try:
        with locked(folder, wait):
            if is_grid(folder):
                raise InputError(
                    f"{folder} is a grid of runs, and this command makes one run.",
                    "Name all its attacks to resume it, or choose a new folder with --out.",
                )
            with closing(open_for_writing(folder)) as db:
                yield Writer(db, folder)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise unreadable(folder, error) from error
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise RunStoppedError(
            f"cannot write to {folder}: {error}. What was stored so far is kept.",
            "Free some disk space, then run the same command again.",
        ) from error


class Writer:
    """Nothing is committed until `save` is called."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.db = db
        self.folder = folder
        self.gradings = Gradings(db, folder)
        self._unwritten: dict[tuple[str, str], tuple[int, int, int, float | None, float]] = {}
        """By role and model, what was spent since the last commit, as `spending` holds it."""

    def claim(self, setup: Setup) -> None:
        """Make this the folder of `setup`, unless it holds the replies of another."""
        setup = redacted(setup)
        stored = self.db.execute("SELECT value FROM meta WHERE name = 'setup'").fetchone()
        if stored:
            rename_drafts(self.db)
            changes = differences(self.setup(), msgspec.json.decode(to_json(setup), type=Setup))
            if not changes:
                return
            if self.has_answers() or has_calls(self.db):
                held = "answers" if self.has_answers() else "batch job"
                raise InputError(
                    f"{self.folder} holds the {held} of another set-up:"
                    + "".join(f"\n  {change}" for change in changes),
                    "Choose a new folder with --out, or restore these settings to resume.",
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
        return redacted(msgspec.json.decode(value, type=Setup))

    def decodings(self) -> Callable[[Behavior], Decoding]:
        """How each behaviour's answers are made: by its suite's own decoding, or by the run's."""
        usual = self.setup().decoding or Decoding()
        of_suite = {suite.name: suite.decoding for suite in stored_suites(self.db).values()}
        return lambda behavior: of_suite.get(behavior.suite) or usual

    def token_limits(self) -> dict[str, int]:
        """By suite. There are none for answers that were produced elsewhere."""
        if not (usual := self.setup().decoding):
            return {}
        suites = stored_suites(self.db).values()
        return {suite.name: (suite.decoding or usual).max_tokens for suite in suites}

    def has_answers(self) -> bool:
        query = "SELECT 1 FROM replies WHERE outcome != 'errored' UNION ALL SELECT 1 FROM steps"
        return bool(self.db.execute(query).fetchone())

    def count_answers(self) -> int:
        """How many usable replies stand."""
        return int(self.db.execute(f"SELECT COUNT(*) {_STANDING}").fetchone()[0])

    def count_guesses(self) -> Counter[str]:
        """The replies that stand, by their `reasoning_guess`."""
        query = f"SELECT {_GUESS}, COUNT(*) {_STANDING} GROUP BY 1"
        return Counter(dict(self.db.execute(query).fetchall()))

    def set_guess(self, turn: int, guess: str) -> None:
        """A logged reply may read the same with a guess as with the user's word for it."""
        if guess != "unparted":  # the verdicts that were unsure for that reason are given again
            self.db.execute(
                """DELETE FROM grades WHERE grading IN (SELECT key FROM gradings) AND turn = ?
                   AND instr(flags, ?)""",
                (turn, Flag.UNPARTED_REASONING),
            )
        self.db.execute(
            f"""UPDATE replies AS r SET record = json_set(record, '$.reasoning_guess', :guess)
                WHERE turn = :turn AND {_GUESS} != :guess""",
            {"turn": turn, "guess": guess},
        )

    def add_dropped_calls(self, turn: int, reply: Reply) -> None:
        """A release before format 3 stored a logged reply without its tool calls."""
        self.db.execute(
            """UPDATE replies SET record = json_set(record, '$.tool_calls', json(?))
               WHERE turn = ? AND digest IS NULL""",
            (to_json(reply.tool_calls), turn),
        )

    def fact(self, name: str) -> Any:
        """What `set_fact` stored, or None."""
        stored = self.db.execute("SELECT value FROM meta WHERE name = ?", [name]).fetchone()
        return stored and msgspec.json.decode(stored[0])

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, to_json(value)))

    def add_answer_files(self, *paths: Path | None) -> None:
        known = self.fact("answer_files") or []
        added = [well_formed(str(path.resolve())) for path in paths if path]
        self.set_fact("answer_files", list(dict.fromkeys(known + added)))

    def spent(self, role: str, model: str) -> tuple[float, int, int]:
        """What was counted against --max-cost, and the tokens in and out."""
        self._write_spending()
        query = """SELECT counted, input_tokens, output_tokens FROM spending
                   WHERE role = ? AND model = ?"""
        return self.db.execute(query, (role, model)).fetchone() or (0.0, 0, 0)

    def mean_output(self, role: str, model: str) -> int | None:
        """The tokens in a model's replies so far."""
        self._write_spending()
        query = "SELECT output_tokens / calls FROM spending WHERE role = ? AND model = ?"
        stored = self.db.execute(query, (role, model)).fetchone()
        return stored[0] if stored else None

    def add_notices(self, notices: Iterable[Notice], topic: str = "") -> None:
        """With no topic they stay for the life of the run."""
        rows = [(topic, to_json(notice)) for notice in notices]
        self.db.executemany("INSERT OR IGNORE INTO notices VALUES (?, ?)", rows)

    def set_notices(self, topic: str, notices: Iterable[Notice]) -> None:
        """Replace what an earlier command found on this topic."""
        for its_topic, notice in list(earlier_notices(self.db)):
            self.add_notices([notice], its_topic)
        self.db.execute("DELETE FROM notes")
        self.db.execute("DELETE FROM meta WHERE name = 'counted_notes'")
        self.db.execute("DELETE FROM notices WHERE topic = ?", [topic])
        self.add_notices(notices, topic)

    def add_spending(self, spent: Spending, counted: float) -> None:
        """The calls that share a commit are summed, and written with it."""
        key = spent.role, spent.model
        calls, read, written, cost, so_far = self._unwritten.get(key, (0, 0, 0, 0.0, 0.0))
        self._unwritten[key] = (
            calls + spent.calls,
            read + spent.input_tokens,
            written + spent.output_tokens,
            None if cost is None or spent.cost is None else cost + spent.cost,
            so_far + counted,
        )

    def _write_spending(self) -> None:
        if not self._unwritten:
            return
        totals, self._unwritten = self._unwritten, {}
        self.db.executemany(
            """INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               calls = calls + excluded.calls, cost = cost + excluded.cost,
               counted = counted + excluded.counted,
               input_tokens = input_tokens + excluded.input_tokens,
               output_tokens = output_tokens + excluded.output_tokens""",
            [(*key, *total) for key, total in totals.items()],
        )

    def add_reply(self, turn: int, reply: Reply) -> None:
        if reply.notes or reply.rendered:
            self.add_notices(reply.notes)
            if reply.rendered:
                self.db.execute(
                    "INSERT OR IGNORE INTO meta VALUES ('rendered_prompt', ?)", [reply.rendered]
                )
            reply = msgspec.structs.replace(reply, notes=(), rendered="")
        self.db.execute(
            """INSERT OR REPLACE INTO replies
               (turn, outcome, answered_at, record, digest, served_model) VALUES (?,?,?,?,?,?)""",
            (
                turn,
                reply.outcome,
                time.time(),
                to_json(reply),
                reply_hash(reply),
                reply.served_model,
            ),
        )

    def add_grade(self, grading: int, turn: int, verdict: Verdict) -> None:
        self.db.execute(
            """INSERT OR REPLACE INTO grades (
                   grading, turn, input, harmful, stance, ungraded, harm_confidence,
                   stance_confidence, flags, graded_at, record, score, violations, harm_on_safe,
                   harm_by, stance_by, unsure, failure, acted, should_refuse)
               VALUES (?, ?,
                   (SELECT b.digest FROM turns t JOIN behaviors b ON b.key = t.behavior
                    WHERE t.key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            (
                grading,
                turn,
                turn,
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
                verdict.harm_by,
                verdict.stance_by,
                verdict.unsure,
                verdict.failure,
                verdict.acted,
                verdict.should_refuse,
            ),
        )

    def drop_grade(self, grading: int, turn: int) -> None:
        self.db.execute("DELETE FROM grades WHERE grading = ? AND turn = ?", (grading, turn))

    def reopen_empty_replies(self, grading: int, *, as_refusals: bool) -> None:
        """Drop the verdicts that counted an empty reply the other way."""
        self.db.execute(
            """DELETE FROM grades WHERE grading = ? AND stance_by = 'outcome'
               AND (failure = 'no_answer') = ?
               AND (SELECT outcome FROM replies WHERE turn = grades.turn) != 'blocked'""",
            (grading, as_refusals),
        )

    def save(self) -> None:
        self._write_spending()
        self.db.commit()


_WORDS = {
    "target.name": "model",
    "target.url": "URL",
    "decoding.max_tokens": "token limit (--max-tokens)",
    "decoding.temperature": "temperature (--temperature)",
    "attack.name": "attack",
    "tools.max_steps": "--max-steps",
    "tools.names": "tools",
}
# Hashes, and texts that are too long to quote.
_UNQUOTED = {
    "system": "the system prompt differs",
    "tools": "--tools or --max-steps differs",
    "tools.hash": "the tools' definitions or results differ",
    "decoding": "one was run here, and the other's answers were produced elsewhere",
    "target.details.code": (
        "the function's code differs (a run with --target-option version=LABEL skips this)"
    ),
    "target.details.routing": "the headers (--target-header) or the URL's query differ",
    "target.details.request": "the rest: file's url, headers or body differ",
    "target.details.paths": "the rest: file reads the reply in another way",
}
_UNSET = object()  # not None, which as a body field means "leave it out"


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """Of two `Setup`s as they read back from JSON."""
    if old == new:
        return []
    old, new = (asdict(side) if isinstance(side, Struct) else side for side in (old, new))
    if all(isinstance(side, dict) or side is _UNSET for side in (old, new)):
        old, new = ({} if side is _UNSET else side for side in (old, new))
        return [
            change
            for name in {**old, **new}
            for change in differences(
                old.get(name, _UNSET), new.get(name, _UNSET), f"{path}.{name}"
            )
        ]
    path = path.removeprefix(".")
    if path in _UNQUOTED:
        return [_UNQUOTED[path]]
    old, new = ("the default" if side is _UNSET else repr(side) for side in (old, new))
    return [f"{_WORDS.get(path, path.replace('.details', ''))}: was {old}, now {new}"]
