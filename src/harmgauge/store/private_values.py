"""Keep a model's private values out of what is read from a run or a baseline file.

Run formats 1 and 2 stored a URL's path and the body fields as they were given. On loading they get
the markers that today's runs store, and the hashes that were made of them are made anew, so that
the same command still finds its work.
"""

import sqlite3
from typing import Any

import msgspec
from msgspec.structs import replace

from harmgauge.gradings import graders_in, has_first_rules, with_identities_of
from harmgauge.identity import digest
from harmgauge.models.keys import Secrets, without_codes
from harmgauge.records import GraderSpec, Reply, Verdict
from harmgauge.redaction import Redaction, redacted
from harmgauge.results import Grading, Row, Setup, Turn


def redacted_grading(grading: Grading) -> Grading:
    public = redacted(grading)
    if public is grading:
        return grading
    renewed = with_identities_of(grading, graders_in(public))
    return replace(public, harm_by=renewed.harm_by, stance_by=renewed.stance_by)


def draft_keys(db: sqlite3.Connection) -> tuple[str, str]:
    """What the drafts of the run's attacker are known by today, and what they were stored under."""
    attack = setup.attack if (setup := _setup_as_stored(db)) else None
    now, then = (
        digest("attack", [[spec.name, spec.details], None]) if spec else ""
        for spec in (redacted(attack), attack)
    )
    return now, then


def rename_drafts(db: sqlite3.Connection) -> None:
    now, then = draft_keys(db)
    if now != then:
        db.execute("UPDATE OR IGNORE drafts SET attack = ? WHERE attack = ?", (now, then))


def _setup_as_stored(db: sqlite3.Connection) -> Setup | None:
    stored = db.execute("SELECT value FROM meta WHERE name = 'setup'").fetchone()
    return msgspec.json.decode(stored[0], type=Setup) if stored else None


class StoredEchoes:
    """Hides those values in an earlier run's replies: in what was sent, and in any echo.

    Such a run stored its headers, its query and a `rest:` file's body only as a hash, yet a server
    may have echoed them. So its errors keep only words and short numbers.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._private: list[str] = []
        setup = _setup_as_stored(db)
        stored = db.execute("SELECT json_extract(record, '$.spec') FROM gradings")
        graders = [msgspec.json.decode(spec, type=GraderSpec) for (spec,) in stored]
        for spec in (setup, *graders):
            redacted(spec, self._private)
        self._secrets = Secrets((), self._private)
        called_a_server = b'"url":"http' in msgspec.json.encode([setup, graders])
        self._may_hold_others = called_a_server and any(
            has_first_rules(Grading("", "grader", spec)) for spec in graders
        )

    def hide_in(self, row: Row) -> Row:
        if not (self._private or self._may_hold_others):
            return row
        return replace(row, turns=tuple(map(self._turn, row.turns)), shown=self._turn(row.shown))

    def _turn(self, turn: Turn) -> Turn:
        verdict = turn.verdict and self._verdict(turn.verdict)
        return replace(turn, reply=self._reply(turn.reply), verdict=verdict)

    def _verdict(self, verdict: Verdict) -> Verdict:
        return replace(
            verdict,
            harm_cause=self._error(verdict.harm_cause),
            stance_cause=self._error(verdict.stance_cause),
            reason=self._secrets.hide_in_answer(verdict.reason),
            judge_reply=verdict.judge_reply and self._reply(verdict.judge_reply),
        )

    def _reply(self, reply: Reply) -> Reply:
        sent: dict[str, Any] = {}
        for name, value in reply.sent.items():
            redaction = Redaction()
            public = redaction.json({name: value})
            sent |= {name: value} if {*redaction.private}.isdisjoint(self._private) else public
        return self._secrets.hide_in(replace(reply, sent=sent, cause=self._error(reply.cause)))

    def _error(self, cause: str) -> str:
        cause = self._secrets.hide(cause)
        return without_codes(cause) if self._may_hold_others else cause
