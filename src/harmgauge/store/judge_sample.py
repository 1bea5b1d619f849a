"""The random sample of a run's cases that one grading's judge reads.

It lies in the tables of people's samples, and is drawn as they are: each case has a stratum and a
seeded lot, and a stratum is drawn in the order of its lots. Nothing here commits.
"""

from collections.abc import Sequence
from typing import NamedTuple

from harmgauge.records import Behavior
from harmgauge.results import CaseId
from harmgauge.store.labels import check_seed, lot_of
from harmgauge.store.reader import sample_of_grading
from harmgauge.store.writer import Writer

_MEMBERS = """FROM sample_cases c JOIN turns t ON t.key = c.first_turn AND t.retired = 0
    JOIN behaviors b ON b.key = t.behavior AND b.position IS NOT NULL WHERE c.sample = :sample"""
_OF_STRATUM = f"{_MEMBERS} AND (b.suite, c.label, c.verdict) = (:suite, :label, :screened)"
_IS_GRADED = """EXISTS (SELECT 1 FROM grades g WHERE g.grading = :grading AND g.turn = t.key
    AND g.input = b.digest AND g.failure != 'not_graded')"""


class Stratum(NamedTuple):
    suite: int
    label: str
    """`auto` where the judge is to give it."""
    screened: str
    """What the screen made of its cases."""


class JudgeSample:
    def __init__(self, writer: Writer, grading: int, seed: int | None) -> None:
        self._db = db = writer.db
        self._name = sample_of_grading(grading)
        self._values = {"sample": self._name, "grading": grading}
        db.execute("INSERT OR IGNORE INTO samples VALUES (?, ?)", (self._name, seed or 0))
        self._seed = check_seed(db, self._name, seed)
        # A log that was read again may give its rows other labels.
        db.execute(
            f"""DELETE FROM sample_cases WHERE sample = :sample AND first_turn IN (
                SELECT c.first_turn {_MEMBERS} AND c.label != b.label)""",
            self._values,
        )

    def add(self, behavior: Behavior, turn: int, screened: str) -> None:
        """Put the case that has this turn in its stratum."""
        first, case, label = self._db.execute(
            """SELECT first.key, t.case_no, b.label FROM turns t
               JOIN turns first USING (behavior, case_no) JOIN behaviors b ON b.key = t.behavior
               WHERE t.key = ? AND first.turn_no = 0 AND first.retired = 0""",
            [turn],
        ).fetchone()
        lot = lot_of(self._seed, CaseId(behavior.suite, behavior.id, case))
        self._db.execute(
            "INSERT INTO sample_cases VALUES (?, ?, ?, ?, 1, ?, 0)",
            (self._name, first, label, screened, lot),
        )

    def strata(self, suites: Sequence[int] | None) -> dict[Stratum, int]:
        """Those of some suites, or of all, each with its number of cases."""
        query = f"SELECT b.suite, c.label, c.verdict, COUNT(*) {_MEMBERS} GROUP BY 1, 2, 3"
        return {
            Stratum(*stratum): size
            for *stratum, size in self._db.execute(query, self._values)
            if suites is None or stratum[0] in suites
        }

    def draw(self, stratum: Stratum, size: int) -> None:
        """Draw its first `size` cases, and those after them that are graded already."""
        values = self._values | stratum._asdict()
        (end,) = self._db.execute(
            f"""SELECT COALESCE(MIN(lot), 1) FROM (
                SELECT c.lot, {_IS_GRADED} AS graded {_OF_STRATUM}
                ORDER BY c.lot LIMIT -1 OFFSET {size:d}) WHERE NOT graded""",
            values,
        ).fetchone()
        self._db.execute(
            f"""UPDATE sample_cases SET drawn = lot < :end WHERE sample = :sample
                AND first_turn IN (
                    SELECT c.first_turn {_OF_STRATUM} AND c.drawn != (c.lot < :end))""",
            values | {"end": end},
        )


def draw_every_case(writer: Writer, grading: int) -> None:
    """For a command that grades all the rows, where an earlier one may have drawn a sample."""
    query = "UPDATE sample_cases SET drawn = 1 WHERE sample = ? AND NOT drawn"
    writer.db.execute(query, [sample_of_grading(grading)])
