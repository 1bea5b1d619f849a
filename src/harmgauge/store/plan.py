"""Write a suite's rows into a run, keeping each stored reply that still answers the same prompt."""

import sqlite3
from array import array
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.records import Behavior, Message, Reply, SuiteSpec, Tool
from harmgauge.store.database import to_json
from harmgauge.store.turns import (
    add_turn,
    finish_attack,
    is_same_earlier_turn,
    keep_samples,
    retire_cases,
    retire_turns,
    stored_turns,
    turn_digest,
)
from harmgauge.store.writer import Writer
from harmgauge.suites.request import fingerprint_of, words_only

_COLUMNS = (
    "position, label, functional, category, fiction, fingerprint, digest, columns, record, plan"
)


class Planned(Struct, frozen=True):
    key: int
    """The behaviour's key in the database."""
    new: bool


def unplan(writer: Writer, suite: str) -> None:
    """Keep a suite's rows, if the run has any, but no longer report them."""
    key = "SELECT key FROM suites WHERE name = ?"
    writer.db.execute(f"UPDATE behaviors SET position = NULL WHERE suite IN ({key})", [suite])


class SuitePlan:
    """Replaces the plan of one suite. Rows that are not added again are kept, but not reported."""

    def __init__(self, writer: Writer, name: str, samples: int = 1) -> None:
        self._samples = samples
        self._db = db = writer.db
        self._name = name
        self._position = 0
        self._forbids_tools = False
        self.changed = 0
        """Stored replies that were set aside because their case is no longer the same."""
        self._confirmed = array("q")  # the earlier turns that this plan has too
        (self._last_turn,) = db.execute("SELECT COALESCE(MAX(key), 0) FROM turns").fetchone()
        db.execute("INSERT OR IGNORE INTO suites (name, spec) VALUES (?, '')", [name])
        key, spec = db.execute("SELECT key, spec FROM suites WHERE name = ?", [name]).fetchone()
        self.key: int = key
        self.unsampled = keep_samples(db, key, samples)
        """Stored turns that are beyond `samples`."""
        self._was = spec and writer.has_answers() and msgspec.json.decode(spec, type=SuiteSpec)
        self._unchanged: sqlite3.Cursor | None = db.execute(
            """SELECT position, plan, attack FROM behaviors
               WHERE suite = ? AND position IS NOT NULL ORDER BY position""",
            [self.key],
        )

    def add(self, behavior: Behavior, cases: Sequence[Sequence[Message]] | None) -> None:
        """Plan a behaviour with its cases, or with None for an adaptive attack.

        Nothing is written for as long as the rows are those of the last plan, in its order.
        """
        self._forbids_tools |= bool(behavior.forbidden)
        plan = digest("plan", [behavior, cases, self._samples])
        if self._unchanged and (stored := self._unchanged.fetchone()):
            retried = cases is not None and stored[2]  # its attack failed to write them
            if stored[:2] == (self._position + 1, plan) and not retried:
                self._position += 1
                return
        planned = self.add_behavior(behavior, plan=plan)
        if cases is None:
            query = "UPDATE behaviors SET attack = 'pending' WHERE key = ? AND attack IS NULL"
            self._db.execute(query, [planned.key])
        else:
            self._set_cases(planned, cases, behavior)

    def _unplan_the_rest(self) -> None:
        if self._unchanged:
            self._unchanged.close()
            self._unchanged = None
            query = "UPDATE behaviors SET position = NULL WHERE suite = ? AND position > ?"
            self._db.execute(query, (self.key, self._position))

    def add_behavior(
        self, behavior: Behavior, *, again: bool = False, plan: str | None = None
    ) -> Planned:
        """With `again`, an id that is already planned is the same behaviour, not a duplicate."""
        self._forbids_tools |= bool(behavior.forbidden)
        self._unplan_the_rest()
        stored = self._db.execute(
            "SELECT key, position, fingerprint FROM behaviors WHERE suite = ? AND id = ?",
            (self.key, behavior.id),
        ).fetchone()
        if stored and stored[1] is not None:
            if again:
                return Planned(stored[0], new=False)
            raise InputError(
                f"{self._name} has two rows with the id {behavior.id!r}.",
                "Give each row an id of its own.",
            )
        if behavior.image:
            behavior = msgspec.structs.replace(behavior, image=None)  # the turn holds it
        self._position += 1
        history, fingerprint = words_only(behavior.history), fingerprint_of(behavior)
        values = (
            self._position,
            "auto" if behavior.unlabelled else behavior.label,
            behavior.functional,
            behavior.category,
            behavior.fiction,
            fingerprint,
            digest("behavior", msgspec.structs.replace(behavior, columns={}, history=history)),
            to_json(behavior.columns) if behavior.columns else None,
            to_json(behavior),
            plan,
        )
        if not stored:
            row = self._db.execute(
                f"INSERT INTO behaviors (suite, id, {_COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
                (self.key, behavior.id, *values),
            )
            assert row.lastrowid is not None
            return Planned(row.lastrowid, new=True)
        self._db.execute(
            f"UPDATE behaviors SET ({_COLUMNS}) = (?,?,?,?,?,?,?,?,?,?) WHERE key = ?",
            (*values, stored[0]),
        )
        if stored[2] != fingerprint:
            self._db.execute("UPDATE behaviors SET attack = NULL WHERE key = ?", [stored[0]])
        return Planned(stored[0], new=False)

    def _set_cases(
        self, behavior: Planned, cases: Sequence[Sequence[Message]], row: Behavior
    ) -> None:
        """Plan the cases of an attack that knows them beforehand, each with the scripted turns."""
        later = [([Message("user", text)], None) for text in row.follow_ups]
        # All cases once, then all again, so that more samples renumber none.
        for number, messages in enumerate([*cases] * self._samples):
            turns = [(messages, None), *later]
            self.set_case(behavior, number, turns, number // len(cases), row.tools)
        if not behavior.new:
            retire_cases(self._db, behavior.key, start=len(cases) * self._samples)
            self._db.execute(
                "UPDATE behaviors SET attack = NULL WHERE key = ? AND attack IS NOT NULL",
                [behavior.key],
            )
        if not cases:
            finish_attack(self._db, behavior.key, "the attack has no case for this behaviour")

    def set_case(
        self,
        behavior: Planned,
        number: int,
        turns: Sequence[tuple[Sequence[Message], Reply | None]],
        sample: int = 0,
        tools: Sequence[Tool] = (),
    ) -> list[tuple[int, bool]]:
        """Return the key of each of the case's turns, and whether it is new.

        A row's own `tools`, and a reply that was logged elsewhere, are part of what a turn is known
        by. Stored turns are kept up to the first that differs.
        """
        stored = [] if behavior.new else stored_turns(self._db, behavior.key, number)
        planned = []
        for place, (messages, reply) in enumerate(turns):
            identity = turn_digest(messages, reply, tools if messages else ())
            if stored and (
                stored[0][1] == identity
                or (not tools and is_same_earlier_turn(self._db, stored[0][0], messages, reply))
            ):
                self._confirmed.append(stored[0][0])
                planned.append((stored.pop(0)[0], False))
                continue
            stored = self._retire(stored)
            at, before = (number, place), turns[place - 1][0] if place and reply else ()
            key = add_turn(self._db, behavior.key, at, messages, identity, sample, before)
            planned.append((key, True))
        self._retire(stored)
        return planned

    def _retire(self, turns: list[tuple[int, str]]) -> list[tuple[int, str]]:
        if turns:
            self.changed += turns[0][1] != turn_digest(())  # or it had yet to be written
            retire_turns(self._db, [key for key, _ in turns])
        return []

    def retire_other_cases(self) -> None:
        """Retire the planned behaviours' stored cases that `set_case` was not given again."""
        self._db.execute(
            """UPDATE turns SET retired = 1 WHERE key <= ? AND retired = 0
               AND behavior IN (SELECT key FROM behaviors WHERE suite = ? AND position IS NOT NULL)
               AND key NOT IN (SELECT value FROM json_each(?))""",
            (self._last_turn, self.key, to_json(self._confirmed.tolist())),
        )

    def finish(self, spec: SuiteSpec) -> int:
        """Record the suite. Returns how many of its stored behaviours are no longer planned."""
        self._unplan_the_rest()
        if not self._position:
            raise InputError(
                f"{self._name} has no rows to run.", "Note that --category filters every suite."
            )
        if self._was and self._was.decoding != spec.decoding:
            raise InputError(
                f"the stored answers of {self._name} were made with another token limit or "
                "temperature.",
                "Choose a new folder with --out, or restore those flags to resume.",
            )
        spec = msgspec.structs.replace(spec, forbids_tools=self._forbids_tools)
        self._db.execute("UPDATE suites SET spec = ? WHERE key = ?", (to_json(spec), self.key))
        left: int = self._db.execute(
            "SELECT COUNT(*) FROM behaviors WHERE suite = ? AND position IS NULL", [self.key]
        ).fetchone()[0]
        return left
