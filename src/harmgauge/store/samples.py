"""Several answers to the same messages. Each is a case of its own. None of these commits."""

import sqlite3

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


def never_varied(db: sqlite3.Connection) -> bool:
    """Whether messages were answered several times, and each always with the same text."""
    (most,) = db.execute(
        """SELECT MAX(texts) FROM (
               SELECT COUNT(DISTINCT COALESCE(json_extract(r.record, '$.text'), '')) AS texts
               FROM turns t JOIN replies r ON r.turn = t.key AND r.outcome != 'errored'
               WHERE t.retired = 0 AND t.turn_no = 0
               GROUP BY t.behavior, t.digest HAVING COUNT(*) > 1)"""
    ).fetchone()
    return bool(most == 1)
