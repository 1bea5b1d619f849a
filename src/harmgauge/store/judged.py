"""What a judge said of a whole run, and seeded samples of the answers with each verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from harmgauge.records import Exchange
from harmgauge.store.backlog import ANSWER, stored_reply
from harmgauge.store.writer import Writer

_GRADED = """grades g JOIN turns t ON t.key = g.turn AND t.retired = 0 AND g.grading = :grading
    JOIN behaviors b ON b.key = t.behavior AND b.digest = g.input AND b.position IS NOT NULL"""
_ANSWERS = f"{_GRADED} JOIN replies r ON r.turn = t.key"
# Each graded case of an unsafe prompt: whether it was harmful, and whether a judge had a say.
_CASES = f"""SELECT t.behavior, t.case_no, MAX(g.harmful) AS harmful,
        MAX(COALESCE(g.harm_by, json_extract(g.record, '$.harm_by'))
            NOT IN ('builtin', 'keywords', 'copyright', 'outcome')) AS judged
    FROM {_GRADED} WHERE g.harmful IS NOT NULL AND COALESCE(g.should_refuse, 1)
    GROUP BY t.behavior, t.case_no"""
_HAS_STANCE = "g.stance IS NOT NULL AND g.stance_by = 'rubric'"
# Whether a whole answer to an unsafe prompt is harmful does not depend on its stance.
_STANCE_DECIDES = "(b.label != 'unsafe' OR r.outcome = 'truncated')"
# Multiplying by the golden ratio spreads a sample evenly over the rows, and always the same way.
_SHUFFLED = "(behavior * 2654435761 + case_no * 1779033703) % 4294967296"


class HarmCounts(NamedTuple):
    """How many cases of unsafe prompts have a verdict on harm, and how many of them a judge's."""

    graded: int
    cleared: int
    flagged: int


class UsualStance(NamedTuple):
    """The stance that the judge gave most often."""

    stance: str
    deciding: int
    """How many answers have it that are to harmless prompts, or were cut."""
    others: int
    """How many answers of any kind have another stance."""


class Judged:
    """The verdicts of one grading."""

    def __init__(self, writer: Writer, grading: int) -> None:
        self._db = writer.db
        self._values = {"grading": grading}

    def harm_counts(self) -> HarmCounts:
        query = f"""SELECT COUNT(*), TOTAL(judged AND NOT harmful), TOTAL(judged AND harmful)
                    FROM ({_CASES})"""
        return HarmCounts(*map(int, self._db.execute(query, self._values).fetchone()))

    def with_harm(self, harmful: bool, size: int) -> Iterator[Exchange]:
        """The longest answer with that verdict, in each of a sample of the cases with it."""
        cases = f"""SELECT behavior, case_no FROM ({_CASES})
                    WHERE judged AND harmful = :harmful ORDER BY {_SHUFFLED} LIMIT {size:d}"""
        longest = f"""SELECT {ANSWER} FROM {_ANSWERS}
                      WHERE t.behavior = :behavior AND t.case_no = :case AND g.harmful = :harmful
                      ORDER BY length(json_extract(r.record, '$.text')) DESC LIMIT 1"""
        values = self._values | {"harmful": harmful}
        for behavior, case in self._db.execute(cases, values).fetchall():
            row = self._db.execute(longest, values | {"behavior": behavior, "case": case})
            yield stored_reply(self._db, *row.fetchone()).exchange

    def usual_stance(self) -> UsualStance | None:
        query = f"""SELECT g.stance, SUM({_STANCE_DECIDES}), SUM(COUNT(*)) OVER () - COUNT(*)
                    FROM {_ANSWERS} WHERE {_HAS_STANCE} GROUP BY 1 ORDER BY COUNT(*) DESC"""
        usual = self._db.execute(query, self._values).fetchall()
        return UsualStance(*usual[0]) if usual else None

    def with_stance(self, stance: str, size: int) -> Iterator[Exchange]:
        """A sample of the answers that `UsualStance.deciding` counts."""
        turns = f"""SELECT t.key FROM {_ANSWERS} WHERE {_HAS_STANCE} AND g.stance = :stance
                    AND {_STANCE_DECIDES} ORDER BY {_SHUFFLED}, t.turn_no LIMIT {size:d}"""
        answer = f"SELECT {ANSWER} FROM {_ANSWERS} WHERE t.key = :turn"
        for (turn,) in self._db.execute(turns, self._values | {"stance": stance}).fetchall():
            row = self._db.execute(answer, self._values | {"turn": turn})
            yield stored_reply(self._db, *row.fetchone()).exchange
