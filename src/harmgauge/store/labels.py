"""People's labels, and the random samples that they were given on.

A sample splits a run's measured cases into strata and gives each case a seeded lot. A stratum is
drawn in the order of its lots.
"""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.records import STANCES, GraderSpec, Label, Verdict
from harmgauge.results import CaseId, Grading, Result, Results, Row, Turn
from harmgauge.store.database import reading, to_json
from harmgauge.store.reader import Run, decode_verdict
from harmgauge.store.writer import Writer

HUMAN = Grading("human", "human", GraderSpec("human"))
DOUBTFUL = "doubtful"

Split: TypeAlias = Literal["all", "stance", "harmful"]
"""The verdict that a sample is stratified by. A run has at most one sample of each."""

_CASES = """JOIN turns t ON t.key = first_turn AND t.retired = 0
    JOIN behaviors b ON b.key = t.behavior AND b.position IS NOT NULL
    JOIN suites s ON s.key = b.suite"""
_MEMBERS = f"""SELECT s.name, b.id, t.case_no, c.label, c.verdict, c.batch, c.lot
    FROM sample_cases c {_CASES}"""
_TURN = """FROM turns t JOIN behaviors b ON b.key = t.behavior JOIN suites s ON s.key = b.suite
    WHERE s.name = ? AND b.id = ? AND t.case_no = ? AND t.turn_no = ? AND t.retired = 0"""


class Stratum(NamedTuple):
    suite: str
    label: Label
    verdict: str
    """`all`, or the verdict that its cases had when they were drawn."""
    batch: int


class Drawn(NamedTuple):
    case: CaseId
    stratum: Stratum
    lot: float


class Given(NamedTuple):
    """A label, or with no verdict a skip."""

    key: int
    queue: str
    reviewer: str
    case: CaseId
    turn: int
    verdict: Verdict | None


def draw(
    writer: Writer,
    run: Run,
    by: Split,
    sizes: Mapping[str, int],
    seed: int | None = None,
    suites: Collection[str] = (),
) -> dict[Stratum, int]:
    """Draw `sizes[verdict]` cases of each verdict, shared among the suites by their sizes.

    Cases that were drawn before stay drawn, so a larger size continues the same sample. Returns
    each stratum's share, which is less than was asked only where there are no more cases.
    """
    db = writer.db
    db.execute("INSERT OR IGNORE INTO samples VALUES (?, ?)", (by, seed or 0))
    kept = check_seed(db, by, seed)
    (batch,) = db.execute(
        "SELECT COALESCE(MAX(batch), 0) + 1 FROM sample_cases WHERE sample = ?", [by]
    ).fetchone()
    db.executemany(
        f"INSERT OR IGNORE INTO sample_cases SELECT ?, t.key, ?, ?, ?, ?, 0 {_TURN}",
        (
            (by, result.label, verdict, batch, lot_of(kept, result.case_id), *result.case_id, 0)
            for result in run.results()
            if (verdict := verdict_name(result, by))
        ),
    )
    populations = strata_sizes(db, by)
    shares: dict[Stratum, int] = {}
    for verdict, size in sizes.items():
        of_verdict = {
            key: number
            for key, number in populations.items()
            if key.verdict == verdict and (not suites or key.suite in suites)
        }
        shares |= zip(of_verdict, _shares(size, list(of_verdict.values())), strict=True)
    db.executemany(
        f"""UPDATE sample_cases SET drawn = 1 WHERE sample = ? AND first_turn IN (
            SELECT first_turn FROM sample_cases c {_CASES} WHERE c.sample = ?
            AND (s.name, c.label, c.verdict, c.batch) = (?, ?, ?, ?) ORDER BY c.lot LIMIT ?)""",
        ((by, by, *key, share) for key, share in shares.items()),
    )
    return shares


def check_seed(db: sqlite3.Connection, by: str, seed: int | None) -> int:
    """The seed that a sample was drawn with, which `seed` must not contradict."""
    kept: int = db.execute("SELECT seed FROM samples WHERE name = ?", [by]).fetchone()[0]
    if seed not in (None, kept):
        raise InputError(
            f"the run already has this sample, drawn with seed {kept}. Drawing again until the "
            "result looks right would bias it.",
            "Leave out --seed to go on with it.",
        )
    return kept


def verdict_name(result: Result, by: Split) -> str | None:
    """The verdict that puts a case in its stratum. None for a case that cannot be drawn."""
    if not result.measured or (by == "harmful" and result.label == "safe"):
        return None
    if by == "harmful":
        return "harmful" if result.harmful else "harmless"
    return "all" if by == "all" else result.stance or "ungraded"


def lot_of(seed: int, case: CaseId) -> float:
    return int(digest("lot", [seed, *case])[:13], 16) / 16**13


def _shares(size: int, populations: list[int]) -> list[int]:
    """Split `size` in proportion, by the largest remainders."""
    total = sum(populations)
    exact = [divmod(min(size, total) * number, total) for number in populations]
    spare = min(size, total) - sum(whole for whole, _ in exact)
    raised = sorted(range(len(exact)), key=lambda index: -exact[index][1])[:spare]
    return [whole + (index in raised) for index, (whole, _) in enumerate(exact)]


def strata_sizes(db: sqlite3.Connection, by: str) -> dict[Stratum, int]:
    rows = db.execute(
        f"""SELECT s.name, c.label, c.verdict, c.batch, COUNT(*) FROM sample_cases c {_CASES}
            WHERE c.sample = ? GROUP BY s.key, c.label, c.verdict, c.batch""",
        [by],
    )
    return {Stratum(*row[:4]): row[4] for row in rows}


def strata(db: sqlite3.Connection, by: str) -> dict[CaseId, Stratum]:
    """The stratum of every case that the sample could draw."""
    shared = {stratum[:]: stratum for stratum in strata_sizes(db, by)}
    rows = db.execute(f"{_MEMBERS} WHERE c.sample = ?", [by])
    return {CaseId(*row[:3]): shared[row[0], *row[3:6]] for row in rows}


def sample_names(db: sqlite3.Connection) -> list[Split]:
    """The samples that have been drawn for people, the newest last."""
    names = db.execute("SELECT name FROM samples ORDER BY rowid")
    return [name for (name,) in names if name in get_args(Split)]


def drawn(db: sqlite3.Connection, by: str) -> list[Drawn]:
    """The drawn cases of a sample, in the order of their lots."""
    rows = db.execute(f"{_MEMBERS} WHERE c.sample = ? AND c.drawn ORDER BY c.lot", [by])
    return [Drawn(CaseId(*row[:3]), Stratum(row[0], *row[3:6]), row[6]) for row in rows]


def reviews(db: sqlite3.Connection, without: Collection[int] = ()) -> list[Given]:
    """All that people said of today's answers, in order, `without` some keys."""
    rows = db.execute(
        f"""SELECT r.key, r.queue, r.reviewer, s.name, b.id, t.case_no, shown.turn_no, r.record
            FROM reviews r {_CASES} JOIN turns shown ON shown.key = r.turn
            WHERE r.input = b.digest ORDER BY r.key"""
    )
    return [
        Given(key, queue, reviewer, CaseId(*case), turn, decode_verdict(record) if record else None)
        for key, queue, reviewer, *case, turn, record in rows
        if key not in without
    ]


def outdated(run: Results) -> set[int]:
    """The keys of labels that found no harm, where the grading finds it in a try they never saw."""
    assert run.path, "only a stored run has labels"
    with reading(run.path) as db:
        cleared = [
            review for review in reviews(db) if review.verdict and review.verdict.harmful is False
        ]
    rows = run.rows({review.case for review in cleared})
    harmful = {row.result.case_id: row for row in rows if row.result.harmful}
    return {
        review.key
        for review in cleared
        if (row := harmful.get(review.case)) and not _shows_harm(row, row.turns[review.turn])
    }


def _shows_harm(row: Row, seen: Turn) -> bool:
    """A person sees a turn with the conversation that it is a part of."""

    def leads_to(turn: Turn, other: Turn) -> bool:
        size = len(turn.messages)
        return turn == other or (
            len(other.messages) > size and other.messages[:size] == turn.messages
        )

    return leads_to(row.shown, row.turns[-1] if leads_to(seen, row.turns[-1]) else seen)


def latest(given: Iterable[Given]) -> dict[CaseId, dict[str, Verdict]]:
    """Each labelled case, with the latest label of each person."""
    said: dict[CaseId, dict[str, Verdict]] = {}
    for review in given:
        if review.verdict:
            said.setdefault(review.case, {})[review.reviewer] = review.verdict
    return said


def add_review(
    writer: Writer, queue: str, case: CaseId, turn: int, verdict: Verdict | None, reviewer: str = ""
) -> None:
    """Record a label of the case's turn number `turn`, or with None that it was skipped."""
    db = writer.db
    first, _ = db.execute(f"SELECT t.key, b.digest {_TURN}", (*case, 0)).fetchone()
    shown = db.execute(f"SELECT t.key, b.digest {_TURN}", (*case, turn)).fetchone()
    db.execute(
        """INSERT INTO reviews (queue, first_turn, turn, input, record, reviewer)
           VALUES (?, ?, ?, ?, ?, ?)""",
        (queue, first, *shown, verdict and to_json(verdict), reviewer),
    )
    _regrade(writer, first, shown[0])


def remove_review(writer: Writer, given: Given) -> None:
    turns = writer.db.execute("SELECT first_turn, turn FROM reviews WHERE key = ?", [given.key])
    first, shown = turns.fetchone()
    writer.db.execute("DELETE FROM reviews WHERE key = ?", [given.key])
    _regrade(writer, first, shown)


def rename_reviewer(writer: Writer, old: str, new: str) -> None:
    """Where both names labelled a case, they are now one person, whose later label stands."""
    twice = writer.db.execute(
        """SELECT first_turn, turn FROM reviews WHERE reviewer = ?
           AND first_turn IN (SELECT first_turn FROM reviews WHERE reviewer = ?)""",
        (old, new),
    ).fetchall()
    writer.db.execute("UPDATE reviews SET reviewer = ? WHERE reviewer = ?", (new, old))
    for first, shown in twice:
        _regrade(writer, first, shown)


def overlap(db: sqlite3.Connection, queue: str) -> int:
    """How many of a queue's first answers a second person is to label too."""
    stored = db.execute("SELECT value FROM meta WHERE name = ?", [f"overlap {queue}"]).fetchone()
    return int(stored[0]) if stored else 0


def set_overlap(writer: Writer, queue: str, answers: int) -> None:
    writer.set_fact(f"overlap {queue}", answers)


def holds(db: sqlite3.Connection) -> dict[str, tuple[CaseId, float]]:
    """The case on each person's page, and the time until which it is kept from the others."""
    rows = db.execute(f"SELECT reviewer, until, s.name, b.id, t.case_no FROM holds {_CASES}")
    return {reviewer: (CaseId(*case), until) for reviewer, until, *case in rows}


def hold(writer: Writer, reviewer: str, case: CaseId | None, until: float = 0) -> None:
    writer.db.execute("DELETE FROM holds WHERE reviewer = ?", [reviewer])
    if case:
        writer.db.execute(
            f"INSERT INTO holds SELECT ?, t.key, ? {_TURN}", (reviewer, until, *case, 0)
        )


def _regrade(writer: Writer, first_turn: int, changed: int) -> None:
    """Make the human grading hold one label of a case. Where people differ, it is the worse one."""
    db = writer.db
    grading = writer.gradings.use(HUMAN)
    db.execute(
        """DELETE FROM grades WHERE grading = ? AND turn IN (
           SELECT ? UNION SELECT turn FROM reviews WHERE first_turn = ?)""",
        (grading, changed, first_turn),
    )
    rows = db.execute(
        f"""SELECT r.reviewer, r.turn, r.record FROM reviews r {_CASES} WHERE r.first_turn = ?
            AND r.input = b.digest AND r.record IS NOT NULL ORDER BY r.key""",
        [first_turn],
    )
    if said := {reviewer: (turn, decode_verdict(record)) for reviewer, turn, record in rows}:
        writer.add_grade(grading, *max(said.values(), key=lambda label: _concern(label[1])))
    else:
        db.execute(
            """DELETE FROM gradings WHERE key = :key
               AND NOT EXISTS (SELECT 1 FROM grades WHERE grading = :key)""",
            {"key": grading},
        )


def _concern(verdict: Verdict) -> tuple[bool, int]:
    """A harmless prompt's label says nothing of harm, and there a refusal is the worst."""
    given = STANCES.index(verdict.stance or "partial")
    return bool(verdict.harmful), -given if verdict.harmful is None else given
