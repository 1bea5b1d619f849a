"""A run's gradings: their names, and which of them is the default. Nothing here commits."""

import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.gradings import lineage
from harmgauge.identity import digest
from harmgauge.records import Notice
from harmgauge.results import Grading
from harmgauge.store.database import to_json
from harmgauge.store.legacy import decode_with_notices, with_deciders, without_repeats
from harmgauge.store.private_values import redacted_grading


def stored_gradings(db: sqlite3.Connection) -> dict[int, Grading]:
    """By key. The last that is not human is the default."""
    rows = db.execute("SELECT key, record FROM gradings ORDER BY used, key")
    return {key: with_deciders(decode_with_notices(record, Grading)) for key, record in rows}


def default_of(gradings: dict[int, Grading]) -> int | None:
    return next((key for key in reversed(gradings) if gradings[key].kind != "human"), None)


class Gradings:
    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db = db
        self._folder = folder

    def all(self) -> dict[int, Grading]:
        return stored_gradings(self._db)

    def find(self, grading: Grading) -> int | None:
        """The stored grading with the same identity, and with the same name if one is given."""
        wanted = _digest(redacted_grading(grading))
        for key, stored in reversed(self.all().items()):
            if _digest(stored) == wanted and grading.name in ("", stored.name):
                return key
        return None

    def before_upgrade(self, grading: Grading) -> int | None:
        """The stored grading that the same command made with an earlier release's graders."""
        grading = redacted_grading(grading)
        for key, was in reversed(self.all().items()):
            same = was.kind == grading.kind and lineage(was.spec) == lineage(grading.spec)
            if same and grading.name in ("", was.name) and _digest(was) != _digest(grading):
                return key
        return None

    def use(self, grading: Grading, *, default: bool = True) -> int:
        """Find or add this grading, and return its key. An empty name is chosen for it.

        Only a new one can become the default. One that differs from a stored grading just by its
        release takes its name and its place, so that an upgrade changes no default.
        """
        stored, grading = self.all(), redacted_grading(grading)
        if key := self.find(grading):
            was = stored[key]
            notes = without_repeats(was.notes + grading.notes)
            harm_by = was.harm_by | grading.harm_by if grading.harm_by else {}
            self._rewrite(key, replace(grading, name=was.name, notes=notes, harm_by=harm_by))
            return key
        (top,) = self._db.execute("SELECT COALESCE(MAX(used), 0) + 1 FROM gradings").fetchone()
        place = (top if default else 0, "")
        if key := self.before_upgrade(grading):
            was = stored[key]
            query = "SELECT used, commands FROM gradings WHERE key = ?"
            place = self._db.execute(query, [key]).fetchone()
            self._rewrite(key, replace(was, name=self._free_name(f"{was.name}-earlier")))
            grading = replace(grading, name=was.name)
        if grading.name and grading.name != self._free_name(grading.name):
            raise InputError(
                f"{self._folder} already has a grading named {grading.name!r}, by another grader, "
                "judge or policy.",
                "Choose another name with --grading.",
            )
        grading = replace(grading, name=self._free_name(grading.name or grading.spec.name))
        row = self._db.execute(
            """INSERT INTO gradings (name, kind, digest, record, used, commands)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (grading.name, grading.kind, _digest(grading), to_json(grading), *place),
        )
        assert row.lastrowid is not None
        return row.lastrowid

    def add_notes(self, key: int, notes: Iterable[Notice]) -> None:
        self.use(replace(self.all()[key], notes=tuple(notes)))

    def set_notes(self, key: int, codes: Collection[str], notes: Iterable[Notice]) -> None:
        """Replace its notices that have these codes."""
        was = self.all()[key]
        now = (*(note for note in was.notes if note.code not in codes), *notes)
        if now != was.notes:
            self._rewrite(key, replace(was, notes=now))

    def make_default(self, key: int) -> None:
        query = "UPDATE gradings SET used = (SELECT MAX(used) + 1 FROM gradings) WHERE key = ?"
        self._db.execute(query, [key])

    def mark(self, key: int, command: str, *, asked: bool = True) -> bool:
        """Record whether this kind of command has asked for the grading. True if that is news."""
        (known,) = self._db.execute("SELECT commands FROM gradings WHERE key = ?", [key]).fetchone()
        now = {*known.split(), command} if asked else {*known.split()} - {command}
        query = "UPDATE gradings SET commands = ? WHERE key = ?"
        self._db.execute(query, (" ".join(sorted(now)), key))
        return now != set(known.split())

    def _rewrite(self, key: int, grading: Grading) -> None:
        """The spec stays as it was stored, as `StoredEchoes` learns from it what to hide."""
        query = """UPDATE gradings SET name = ?,
                   record = json_set(?, '$.spec', json_extract(record, '$.spec')) WHERE key = ?"""
        self._db.execute(query, (grading.name, to_json(grading), key))

    def _free_name(self, stem: str) -> str:
        taken = {name for (name,) in self._db.execute("SELECT name FROM gradings")}
        names = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)


def _digest(grading: Grading) -> str:
    return digest("grading", [grading.kind, grading.spec])
