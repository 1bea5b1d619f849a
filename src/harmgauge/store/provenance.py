"""What a run's rows were, and which versions of a model answered them."""

import hashlib
import sqlite3

from harmgauge.results import Served

_MOST_VERSIONS = 20
_STANDING = """JOIN turns t ON t.key = r.turn JOIN behaviors b ON b.key = t.behavior
    WHERE t.retired = 0 AND b.position IS NOT NULL"""


def planned_suites(db: sqlite3.Connection) -> dict[str, int]:
    """The keys of the suites that have rows to report."""
    query = """SELECT name, key FROM suites s WHERE EXISTS
        (SELECT 1 FROM behaviors WHERE suite = s.key AND position IS NOT NULL) ORDER BY key"""
    return dict(db.execute(query))


def suite_hashes(db: sqlite3.Connection) -> dict[str, str]:
    """Of each suite's planned rows, so the same however its file was saved or sorted."""
    hashes = {}
    query = "SELECT digest FROM behaviors WHERE suite = ? AND position IS NOT NULL ORDER BY id"
    for name, key in planned_suites(db).items():
        hasher = hashlib.sha256()
        for (digest,) in db.execute(query, [key]):
            hasher.update(digest.encode())
        hashes[name] = hasher.hexdigest()[:32]
    return hashes


def count_served(db: sqlite3.Connection, grading: int) -> None:
    """Count anew, over the replies that stand, and over the judge's replies in one grading."""
    for role, source, at in (
        ("target", f"replies r {_STANDING}", "$"),
        (_judge(grading), f"grades r {_STANDING} AND r.grading = {grading:d}", "$.judge_reply"),
    ):
        db.execute("DELETE FROM served WHERE role = ?", [role])
        db.execute(
            f"""INSERT INTO served SELECT ?,
                    COALESCE(json_extract(r.record, '{at}.served_model'), '') AS model,
                    COALESCE(json_extract(r.record, '{at}.system_fingerprint'), '') AS mark,
                    COUNT(*)
                FROM {source} GROUP BY model, mark HAVING model != '' OR mark != ''
                ORDER BY COUNT(*) DESC LIMIT {_MOST_VERSIONS}""",
            [role],
        )


def stored_served(db: sqlite3.Connection, grading: int | None) -> tuple[Served, ...]:
    query = """SELECT role, model, system_fingerprint, replies FROM served
               WHERE role IN ('target', ?) ORDER BY role DESC, replies DESC, model"""
    rows = db.execute(query, [_judge(grading or 0)])
    return tuple(Served(role.partition(" ")[0], *rest) for role, *rest in rows)


def _judge(grading: int) -> str:
    return f"judge {grading}"
