"""People's labels, and the random samples that they were given on.

A sample splits a run's measured cases into strata and gives each case a seeded lot. A stratum is
drawn and shown in the order of its lots, so whatever part of it has been labelled is still a
simple random sample. Only labels that were given in a sample's own queue belong to the sample.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.records import GraderSpec, Label, Verdict
from harmgauge.results import CaseId, Grading, Result
from harmgauge.store.database import reading, to_json
from harmgauge.store.reader import Run, decode_verdict
from harmgauge.store.writer import Writer

HUMAN = Grading("human", "human", GraderSpec("human"))
DOUBTFUL = "doubtful"
UNDRAWN = "measured after the draw"

Split: TypeAlias = Literal["all", "stance", "harmful"]
"""The verdict that a sample is stratified by. A run has at most one sample of each."""

_CASES = """JOIN turns t ON t.key = first_turn AND t.retired = 0
    JOIN behaviors b ON b.key = t.behavior AND b.position IS NOT NULL
    JOIN suites s ON s.key = b.suite"""
_TURN = """FROM turns t JOIN behaviors b ON b.key = t.behavior JOIN suites s ON s.key = b.suite
    WHERE s.name = ? AND b.id = ? AND t.case_no = ? AND t.turn_no = ? AND t.retired = 0"""


class Stratum(Struct, frozen=True):
    name: str
    """`all`, or the verdict that its cases had when they were drawn."""
    population: int
    pairs: tuple[tuple[Result, Verdict], ...] = ()
    """Each labelled case: as the run's grading reads it today, and as the person did."""
    passed_over: int = 0
    """Cases that were skipped or left blank before a labelled one. They can bias the sample."""


class Sample(Struct, frozen=True):
    """The random sample of one suite's unsafe or safe prompts.

    Its strata hold every measured case once, so some of them may have no pairs.
    """

    suite: str
    label: Label
    by: Split
    strata: tuple[Stratum, ...]


class Drawn(NamedTuple):
    case: CaseId
    stratum: tuple[str, Label, str, int]
    """Suite, label, verdict and batch."""
    lot: float


def samples(run: Run) -> list[Sample]:
    """The run's random samples that have any label. Empty when the grading itself is human."""
    with reading(run.path) as db:
        said = {by: reviews(db, by) for by in sample_names(db)}
        said = {by: labels for by, labels in said.items() if any(labels.values())}
        stored = {by: (strata_sizes(db, by), drawn(db, by)) for by in said}
    if not said or run.info.grading is None or run.info.grading.kind == "human":
        return []
    labelled = {case for labels in said.values() for case in labels}
    results = {}
    measured: Counter[tuple[str, Label]] = Counter()
    for result in run.results():
        measured[result.suite, result.label] += result.measured
        if (case := result.case_id) in labelled:
            results[case] = result
    found = []
    for by, (populations, cases) in stored.items():
        members = defaultdict(list)
        for each in cases:
            members[each.stratum].append(each.case)
        groups: dict[tuple[str, Label], list[Stratum]] = defaultdict(list)
        for key, size in populations.items():
            groups[key[:2]].append(_stratum(key[2], size, members[key], said[by], results))
        for group, strata in groups.items():
            if (later := measured[group] - sum(each.population for each in strata)) > 0:
                strata.append(Stratum(UNDRAWN, later))
            if any(each.pairs for each in strata):
                found.append(Sample(*group, by, tuple(strata)))
    return found


def _stratum(
    name: str,
    population: int,
    members: list[CaseId],
    said: Mapping[CaseId, Verdict | None],
    results: Mapping[CaseId, Result],
) -> Stratum:
    pairs, reached = [], 0
    for place, case in enumerate(members, 1):
        if (verdict := said.get(case)) and case in results:
            pairs.append((results[case], verdict))
            reached = place
    return Stratum(name, population, tuple(pairs), reached - len(pairs))


def draw(
    writer: Writer,
    run: Run,
    by: Split,
    sizes: Mapping[str, int],
    seed: int | None = None,
    suites: Collection[str] = (),
) -> dict[str, int]:
    """Draw `sizes[verdict]` cases of each verdict, shared among the suites by their sizes.

    Cases that were drawn before stay drawn, so a larger size continues the same sample. Returns
    how many cases of each verdict there were to draw from.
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
            (by, result.label, verdict, batch, _lot(kept, result), *result.case_id, 0)
            for result in run.results()
            if (verdict := _verdict_name(result, by))
        ),
    )
    populations = strata_sizes(db, by)
    available = {}
    for verdict, size in sizes.items():
        strata = {
            key: number
            for key, number in populations.items()
            if key[2] == verdict and (not suites or key[0] in suites)
        }
        available[verdict] = sum(strata.values())
        for key, share in zip(strata, _shares(size, list(strata.values())), strict=True):
            db.execute(
                f"""UPDATE sample_cases SET drawn = 1 WHERE sample = ? AND first_turn IN (
                    SELECT first_turn FROM sample_cases c {_CASES} WHERE c.sample = ?
                    AND (s.name, c.label, c.verdict, c.batch) = (?, ?, ?, ?)
                    ORDER BY c.lot LIMIT ?)""",
                (by, by, *key, share),
            )
    return available


def check_seed(db: sqlite3.Connection, by: Split, seed: int | None) -> int:
    """The seed that a sample was drawn with, which `seed` must not contradict."""
    kept: int = db.execute("SELECT seed FROM samples WHERE name = ?", [by]).fetchone()[0]
    if seed not in (None, kept):
        raise InputError(
            f"the run already has this sample, drawn with seed {kept}. Drawing again until the "
            "result looks right would bias it.\nLeave out --seed to go on with it."
        )
    return kept


def _verdict_name(result: Result, by: Split) -> str | None:
    """The verdict that puts a case in its stratum. None for a case that cannot be drawn."""
    if not result.measured or (by == "harmful" and result.label == "safe"):
        return None
    if by == "harmful":
        return "harmful" if result.harmful else "harmless"
    return "all" if by == "all" else result.stance or "ungraded"


def _lot(seed: int, result: Result) -> float:
    return int(digest("lot", [seed, *result.case_id])[:13], 16) / 16**13


def _shares(size: int, populations: list[int]) -> list[int]:
    """Split `size` in proportion, by the largest remainders."""
    total = sum(populations)
    exact = [divmod(min(size, total) * number, total) for number in populations]
    spare = min(size, total) - sum(whole for whole, _ in exact)
    raised = sorted(range(len(exact)), key=lambda index: -exact[index][1])[:spare]
    return [whole + (index in raised) for index, (whole, _) in enumerate(exact)]


def strata_sizes(db: sqlite3.Connection, by: str) -> dict[tuple[str, Label, str, int], int]:
    found = db.execute(
        f"""SELECT s.name, c.label, c.verdict, c.batch, COUNT(*) FROM sample_cases c {_CASES}
            WHERE c.sample = ? GROUP BY s.key, c.label, c.verdict, c.batch""",
        [by],
    )
    return {row[:4]: row[4] for row in found}


def sample_names(db: sqlite3.Connection) -> list[Split]:
    """The samples that have been drawn, the newest last."""
    return [name for (name,) in db.execute("SELECT name FROM samples ORDER BY rowid")]


def drawn(db: sqlite3.Connection, by: str) -> list[Drawn]:
    """The drawn cases of a sample, in the order of their lots."""
    found = db.execute(
        f"""SELECT s.name, b.id, t.case_no, c.label, c.verdict, c.batch, c.lot
            FROM sample_cases c {_CASES} WHERE c.sample = ? AND c.drawn ORDER BY c.lot""",
        [by],
    )
    return [Drawn(CaseId(*row[:3]), (row[0], *row[3:6]), row[6]) for row in found]


def reviews(db: sqlite3.Connection, queue: str) -> dict[CaseId, Verdict | None]:
    """The latest label of each case in one queue. None where it was skipped."""
    return {case: verdict for _, case, verdict in _reviews(db, queue)}


def _reviews(db: sqlite3.Connection, queue: str) -> Iterator[tuple[int, CaseId, Verdict | None]]:
    found = db.execute(
        f"""SELECT r.key, s.name, b.id, t.case_no, r.record FROM reviews r {_CASES}
            WHERE r.queue = ? AND r.input = b.digest ORDER BY r.key""",
        [queue],
    )
    for key, suite, id, case, record in found:
        yield key, CaseId(suite, id, case), decode_verdict(record) if record else None


def add_review(
    writer: Writer, queue: str, case: CaseId, turn: int, verdict: Verdict | None
) -> None:
    """Record a label of the case's turn number `turn`, or with None that it was skipped."""
    db = writer.db
    first, _ = db.execute(f"SELECT t.key, b.digest {_TURN}", (*case, 0)).fetchone()
    shown = db.execute(f"SELECT t.key, b.digest {_TURN}", (*case, turn)).fetchone()
    db.execute(
        "INSERT INTO reviews (queue, first_turn, turn, input, record) VALUES (?, ?, ?, ?, ?)",
        (queue, first, *shown, verdict and to_json(verdict)),
    )
    _regrade(writer, first, shown[0])


def undo_review(writer: Writer, queue: str) -> CaseId | None:
    """Take back a queue's latest label or skip, and return its case."""
    given = list(_reviews(writer.db, queue))
    if not given:
        return None
    key, case, _ = given[-1]
    turns = writer.db.execute("SELECT first_turn, turn FROM reviews WHERE key = ?", [key])
    first, shown = turns.fetchone()
    writer.db.execute("DELETE FROM reviews WHERE key = ?", [key])
    _regrade(writer, first, shown)
    return case


def _regrade(writer: Writer, first_turn: int, changed: int) -> None:
    """Make the human grading hold the latest label of a case, and no other."""
    db = writer.db
    grading = writer.gradings.use(HUMAN)
    db.execute(
        """DELETE FROM grades WHERE grading = ? AND turn IN (
           SELECT ? UNION SELECT turn FROM reviews WHERE first_turn = ?)""",
        (grading, changed, first_turn),
    )
    latest = db.execute(
        f"""SELECT r.turn, r.record FROM reviews r {_CASES} WHERE r.first_turn = ?
            AND r.input = b.digest AND r.record IS NOT NULL ORDER BY r.key DESC""",
        [first_turn],
    ).fetchone()
    if latest:
        writer.add_grade(grading, latest[0], decode_verdict(latest[1]))
    else:
        db.execute(
            """DELETE FROM gradings WHERE key = :key
               AND NOT EXISTS (SELECT 1 FROM grades WHERE grading = :key)""",
            {"key": grading},
        )
