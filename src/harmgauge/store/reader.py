"""Read a stored run. Reading never changes it, and works while it is being written."""

import os
import sqlite3
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from msgspec.json import Decoder, decode
from msgspec.structs import replace

from harmgauge.errors import unknown_name
from harmgauge.gradings import rank_of
from harmgauge.identity import digest
from harmgauge.notebook import Displayed
from harmgauge.records import Behavior, Label, Message, Notice, Reply, SuiteSpec, Verdict
from harmgauge.redaction import redacted
from harmgauge.results import (
    CaseId,
    Command,
    Grading,
    Recipe,
    Result,
    Results,
    Row,
    RunInfo,
    Setup,
    Spending,
    Turn,
)
from harmgauge.store.cases import (
    TurnState,
    as_harmless,
    flags_of_any_turn,
    fold,
    fold_acted,
    fold_called,
    fold_certainty,
    fold_details,
    fold_forbidden,
    fold_label,
)
from harmgauge.store.database import nothing_stored, reading
from harmgauge.store.gradings import default_of, stored_gradings
from harmgauge.store.legacy import (
    decode_with_notices,
    earlier_notices,
    with_failure,
    without_repeats,
)
from harmgauge.store.private_values import StoredEchoes
from harmgauge.store.provenance import stored_served
from harmgauge.suites.request import plain_fingerprint_of

decode_behavior = Decoder(Behavior).decode
decode_messages = Decoder(tuple[Message, ...]).decode
decode_reply = Decoder(Reply).decode
_decode_verdict = Decoder(Verdict).decode
_decode_notice = Decoder(Notice).decode
_decode_columns = Decoder(dict[str, str]).decode

NOT_ASKED = "not asked yet: run the same command again"

_TURNS = """
    FROM behaviors b
    LEFT JOIN turns t ON t.behavior = b.key AND t.retired = 0
    LEFT JOIN replies r ON r.turn = t.key
"""
_PLANNED = "WHERE b.suite = :suite AND b.position IS NOT NULL"
CURRENT_TURNS = f"""{_TURNS}
    LEFT JOIN grades g ON g.grading = :grading AND g.turn = t.key AND g.input = b.digest
    {_PLANNED}
"""
# A person's label lapses when its answer is replaced. "Not harmful" is said of the whole case, so
# it also lapses when any other turn gets an answer.
_LABEL_STANDS = """AND r.answered_at <= {g}.graded_at AND ({g}.harmful OR NOT EXISTS (
    SELECT 1 FROM turns o JOIN replies later ON later.turn = o.key
    WHERE o.behavior = t.behavior AND o.case_no = t.case_no AND o.retired = 0
    AND later.answered_at > {g}.graded_at))"""
_CASE = """b.id, t.case_no, b.label, b.functional, b.category, b.fiction, b.fingerprint,
    b.columns, b.attack"""
# A row that an earlier format stored has the later columns only in its record.
_REPLY = """r.outcome, COALESCE(r.digest, hash_of_stored_reply(r.record)),
    COALESCE(r.served_model, json_extract(r.record, '$.served_model')),
    CASE WHEN r.record GLOB '*_calls":*' THEN (
        SELECT json_group_array(json_extract(value, '$.name'))
        FROM json_each(r.record, '$.tool_calls')) END,
    CASE WHEN :forbids_tools THEN json_extract(b.record, '$.forbidden') END"""
_GRADE = """{g}.harmful, {g}.stance, {g}.harm_confidence, {g}.stance_confidence, {g}.flags,
    {g}.score, {g}.violations, {g}.harm_on_safe, {g}.unsure, {g}.acted,
    COALESCE({g}.harm_by, json_extract({g}.record, '$.harm_by')),
    COALESCE({g}.stance_by, json_extract({g}.record, '$.stance_by')), {g}.failure,
    {g}.should_refuse"""
_OF_SAMPLE = "(SELECT {} FROM sample_cases c WHERE c.sample = '{}' AND c.first_turn = t.key)"
_TEXT = "b.record, b.attack_cause, t.shared, t.messages, r.record, r.answered_at"
_VERDICT = "{g}.record, {g}.graded_at"
_TEXT_WIDTH = _TEXT.count(",") + 1
_STATE_AT = _CASE.count(",") + 1
_GRADE_AT = _STATE_AT + TurnState._fields.index("harmful")
_TEXT_AT = _STATE_AT + len(TurnState._fields)
_GRADE_WIDTH = _TEXT_AT - _GRADE_AT

_NAMES = [*(name.strip()[2:] for name in _CASE.split(",")), *TurnState._fields]
# The columns that differ from row to row, and that pass into a `Result` with no effect on the rest.
_OWN = ("id", "fingerprint", "columns", "reply_hash", "harm_confidence", "stance_confidence")
_own_columns = itemgetter(*map(_NAMES.index, _OWN))
_other_columns = itemgetter(*(at for at, name in enumerate(_NAMES) if name not in _OWN))
_MOST_REMEMBERED = 4096


class Run(Results, Displayed):
    """A run's folder, seen through one grading: by default the last that was asked for."""

    path: Path
    has_text = True

    def __init__(
        self, path: str | os.PathLike[str], grading: str | None = None, *, pinned: bool = True
    ) -> None:
        self.path = Path(path)
        self.pinned = pinned and grading is not None
        """Whether the user named the grading, so that a gate takes its verdicts alone."""
        with reading(self.path) as db:
            self._meta = dict(db.execute("SELECT name, value FROM meta"))
            by_key = stored_gradings(db)
            self._samples = {name for (name,) in db.execute("SELECT name FROM samples")}
            last = db.execute("SELECT record FROM commands ORDER BY key DESC LIMIT 1").fetchone()
        self.refuses_by_silence = decode(self._meta.get("empty", "null")) == "refusal"
        self.recipe = decode(self._meta.get("recipe", "{}"), type=Recipe)
        self.last_command = last and decode(last[0], type=Command)
        if "setup" not in self._meta:
            raise nothing_stored(self.path)
        self._kind = decode(self._meta["setup"], type=Setup).kind
        self.gradings: tuple[Grading, ...] = tuple(by_key.values())
        """Every grading of the run. The last that is not human is the default."""
        self._keys = keys = {stored.name: key for key, stored in by_key.items()}
        if grading is not None and grading not in keys:
            raise unknown_name("grading", grading, keys)
        self._grading_key = default_of(by_key) if grading is None else keys[grading]
        self._grading = by_key.get(self._grading_key or 0)
        self._folded: dict[object, Result] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, grading={self._grading and self._grading.name!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def origin(self) -> Path:
        return self.path.resolve()

    def using(self, grading: str | None) -> "Run":
        """The same run through another grading."""
        run = Run(self.path, grading)
        run.harmless_in = self.harmless_in
        return run

    @property
    def answer_files(self) -> list[Path]:
        """Where the answers that were made elsewhere lay when they were read."""
        return [Path(name) for name in decode(self._meta.get("answer_files", "[]"))]

    @cached_property
    def info(self) -> RunInfo:  # type: ignore[override]
        with reading(self.path) as db:
            suites = tuple(stored_suites(db).values())
            notes = [notice for _, notice in earlier_notices(db)]
            stored = db.execute(
                """SELECT record FROM notices WHERE topic NOT LIKE 'grading %' OR topic = ?
                   ORDER BY rowid""",
                [topic_of_grading(self._grading_key or 0)],
            )
            notes += (_decode_notice(record) for (record,) in stored)
            spending = db.execute(
                f"SELECT {', '.join(Spending.__struct_fields__)} FROM spending ORDER BY role DESC"
            ).fetchall()
            served = stored_served(db, self._grading_key)
        notes += [note for suite in suites for note in suite.notes]
        notes += self._grading.notes if self._grading else ()
        return RunInfo(
            name=self.path.resolve().name,
            created=_iso(float(self._meta["created"])),
            setup=redacted(decode(self._meta["setup"], type=Setup)),
            suites=suites,
            grading=self._grading,
            notes=without_repeats(notes),
            spending=tuple(Spending(*row) for row in spending),
            rendered_prompt=self._meta.get("rendered_prompt", ""),
            harmgauge_version=self._meta["harmgauge_version"],
            step=decode(self._meta.get("step", "null")),
            served=served,
            versions=decode(self._meta.get("versions", "{}")),
            target_name=decode(self._meta.get("target_name", '""')),
            suite_hashes=decode(self._meta.get("suite_hashes", "{}")),
        )

    @cached_property
    def _echoes(self) -> StoredEchoes:
        with reading(self.path) as db:
            return StoredEchoes(db)

    def results(self) -> Iterator[Result]:
        """Every case without its text, suite by suite, in the order of the plan."""
        for suite, turns in self._every_case(self._state_columns):
            yield self._result(suite, turns, self._grading)[0]

    def plain_fingerprints(self, among: Container[str] | None = None) -> dict[str, str]:
        query = "SELECT fingerprint, record FROM behaviors WHERE position IS NOT NULL"
        with reading(self.path) as db:
            return {
                stored: plain
                for stored, record in db.execute(query)
                if among is None or stored in among
                if (plain := plain_fingerprint_of(decode_behavior(record))) != stored
            }

    def results_by_grading(self, gradings: Sequence[Grading]) -> Iterator[tuple[Result, ...]]:
        """The same through each of several gradings, in one pass over the run."""
        for suite, turns in self._by_grading(gradings, None, with_text=False):
            yield tuple(
                self._result(suite, graded, grading)[0]
                for graded, grading in zip(turns, gradings, strict=True)
            )

    def rows_by_grading(
        self, gradings: Sequence[Grading], only: Iterable[CaseId] | None = None
    ) -> Iterator[tuple[Row, ...]]:
        """`rows` through each of several gradings, in one pass over the run."""
        for suite, turns in self._by_grading(gradings, only, with_text=True):
            yield tuple(
                self._row(suite, graded, grading)
                for graded, grading in zip(turns, gradings, strict=True)
            )

    def rows(self, only: Iterable[CaseId] | None = None) -> Iterator[Row]:
        """Every case in full, in the same order; or those of `only` that the run has."""
        columns = f"{self._state_columns}, {_TEXT}, {_VERDICT.format(g='g')}"
        cases = self._every_case(columns) if only is None else self._some_cases(columns, only)
        for suite, turns in cases:
            yield self._row(suite, turns, self._grading)

    def row(self, suite: str, id: str, case: int = 0) -> Row:
        """One case in full. Raises KeyError if the run has none such."""
        for row in self.rows([CaseId(suite, id, case)]):
            return row
        raise KeyError((suite, id, case))

    @property
    def is_sampled(self) -> bool:
        """Whether its grading was made with `--judge-sample`, and has passed over some case."""
        query = "SELECT 1 FROM sample_cases WHERE sample = ? AND NOT drawn"
        with reading(self.path) as db:
            return bool(db.execute(query, [sample_of_grading(self._grading_key or 0)]).fetchone())

    @property
    def _state_columns(self) -> str:
        return f"{_CASE}, {_REPLY}, {self._grade_columns('g', self._grading_key or 0)}"

    def _grade_columns(self, alias: str, grading: int) -> str:
        sample, of_sample = sample_of_grading(grading), ["NULL", "NULL"]
        if sample in self._samples:
            columns = ("c.label || ' ' || c.verdict", "c.drawn")
            of_sample = [_OF_SAMPLE.format(column, sample) for column in columns]
        return ", ".join([_GRADE.format(g=alias), *of_sample])

    def _by_grading(
        self, gradings: Sequence[Grading], only: Iterable[CaseId] | None, *, with_text: bool
    ) -> Iterator[tuple[str, list[list[Any]]]]:
        """For each grading, a case's turns with the columns that one grading's query gives."""
        names = [f"g{number}" for number in range(len(gradings))]
        joins = " ".join(map(self._join, names, gradings))
        keys = [self._keys[grading.name] for grading in gradings]
        columns = [_CASE, _REPLY, *map(self._grade_columns, names, keys)]
        if with_text:
            columns += [_TEXT, *(_VERDICT.format(g=g) for g in names)]
        text_at = _GRADE_AT + len(names) * _GRADE_WIDTH
        pickers = []
        for number in range(len(names)):
            grade_at = _GRADE_AT + number * _GRADE_WIDTH
            places = [*range(_GRADE_AT), *range(grade_at, grade_at + _GRADE_WIDTH)]
            if with_text:
                verdict_at = text_at + _TEXT_WIDTH + 2 * number
                places += [*range(text_at, text_at + _TEXT_WIDTH), verdict_at, verdict_at + 1]
            pickers.append(itemgetter(*places))
        listed = ", ".join(columns)
        cases = (
            self._every_case(listed, joins)
            if only is None
            else self._some_cases(listed, only, joins)
        )
        for suite, turns in cases:
            yield suite, [list(map(pick, turns)) for pick in pickers]

    def _join(self, g: str, grading: Grading | None) -> str:
        """Joins a grading's verdicts to the turns, under the name `g`."""
        key = self._keys[grading.name] if grading else 0
        stands = _LABEL_STANDS.format(g=g) if grading and grading.kind == "human" else ""
        return f"""LEFT JOIN grades {g} ON {g}.grading = {key:d} AND {g}.turn = t.key
                   AND {g}.input = b.digest {stands}"""

    def _source(self, joins: str) -> str:
        return f"{_TURNS} {joins or self._join('g', self._grading)} {_PLANNED}"

    def _every_case(self, columns: str, joins: str = "") -> Iterator[tuple[str, list[Any]]]:
        source = self._source(joins)
        # With b.key, SQLite sees that its indexes give this order, and sorts nothing.
        query = f"SELECT {columns} {source} ORDER BY b.position, b.key, t.case_no, t.turn_no"
        with reading(self.path) as db:
            for key, suite in stored_suites(db).items():
                rows = db.execute(query, {"suite": key, "forbids_tools": suite.forbids_tools})
                for _, turns in groupby(rows, key=itemgetter(0, 1)):
                    yield suite.name, list(turns)

    def _some_cases(
        self, columns: str, only: Iterable[CaseId], joins: str = ""
    ) -> Iterator[tuple[str, list[Any]]]:
        query = f"""SELECT {columns} {self._source(joins)}
                    AND b.id = :id AND COALESCE(t.case_no, 0) = :case ORDER BY t.turn_no"""
        with reading(self.path) as db:
            keys = {suite.name: key for key, suite in stored_suites(db).items()}
            for suite, id, case in only:
                which = {"suite": keys.get(suite), "id": id, "case": case, "forbids_tools": True}
                if turns := db.execute(query, which).fetchall():
                    yield suite, turns

    def _result(
        self, suite: str, turns: Sequence[Any], grading: Grading | None
    ) -> tuple[Result, int]:
        """The case's result, and the index of the turn that stands for it.

        Most cases have one turn, and verdicts that many others have too, which are folded once.
        """
        if len(turns) > 1:
            return self._fold(suite, turns, grading)
        alike = suite, grading and grading.name, _other_columns(turns[0])
        if (known := self._folded.get(alike)) is None:
            if len(self._folded) >= _MOST_REMEMBERED:
                self._folded.clear()
            known = self._folded[alike] = self._fold(suite, turns, grading)[0]
        id, fingerprint, columns, reply_hash, of_harm, of_stance = _own_columns(turns[0])
        result = replace(
            known,
            id=id,
            fingerprint=fingerprint,
            columns=_decode_columns(columns) if columns else {},
            reply_hash=reply_hash or "",
            confidence=of_harm if known.label == "unsafe" else of_stance,
        )
        return result, 0

    def _fold(
        self, suite: str, turns: Sequence[Any], grading: Grading | None
    ) -> tuple[Result, int]:
        first = turns[0][:_STATE_AT]
        id, case, label, functional, category, fiction, fingerprint, columns, attack = first
        states = [TurnState._make(turn[_STATE_AT:_TEXT_AT]) for turn in turns]
        by_people = grading is not None and grading.kind == "human"
        unlabelled = False
        if label == "auto":
            label = fold_label(states, by_people=by_people)
            if label == "safe":
                states = list(map(as_harmless, states))
            unlabelled, label = label is None, label or "unsafe"
        by_stance: Label | None = "safe" if self._kind == "guardrail" else None
        index, outcome, harmful = fold(
            states, attack, by_people=by_people, label=by_stance or label
        )
        shown = states[index]
        usable = outcome not in (None, "errored")
        score, violations, harm_on_safe = fold_details(states, harmful)
        stance = shown.stance if usable else None
        if unlabelled:
            harmful = stance = None
        unsure, harm_rank = False, None
        if grading and (harmful is not None or harm_on_safe is not None):
            unsure, harm_rank = fold_certainty(states, grading)
        stance_rank = rank_of(grading, shown.stance_by or "") if grading and stance else None
        if grading and shown.failure == "no_answer":  # which a lower grader cannot overrule
            rank = rank_of(grading, shown.stance_by or shown.harm_by or "")
            harm_rank, stance_rank = harm_rank or rank, stance_rank or rank
        flags = shown.flags.split() if shown.flags and usable else []
        if len(states) > 1 and (more := flags_of_any_turn(states, unsure=unsure)):
            flags = sorted({*flags, *more})
        result = Result(
            suite=suite,
            id=id,
            outcome=outcome or "errored",
            case=case or 0,
            label=label,
            functional=functional,
            category=category,
            fiction=bool(fiction),
            harmful=harmful,
            stance=stance,
            pending=outcome is None,
            confidence=shown.harm_confidence if label == "unsafe" else shown.stance_confidence,
            flags=tuple(flags),
            queries=0 if case is None else len(turns),
            elicited_at=index + 1 if harmful else None,
            fingerprint=fingerprint,
            columns=_decode_columns(columns) if columns else {},
            score=score,
            violations=violations,
            harm_on_safe=harm_on_safe,
            kind=self._kind,
            unsure=unsure,
            harm_rank=harm_rank,
            stance_rank=stance_rank,
            reply_hash=_hash_of_replies(states),
            served_model=shown.served_model or "",
            acted=fold_acted(states, attack),
            called=fold_called(states),
            forbidden=fold_forbidden(states, grading) if label == "unsafe" else (),
            unlabelled=unlabelled,
            stratum=states[0].stratum or "",
            not_sampled=states[0].drawn == 0,
        )
        return result, index

    def _row(self, suite: str, stored: Sequence[Any], grading: Grading | None) -> Row:
        result, index = self._result(suite, stored, grading)
        behavior, attack_cause = stored[0][_TEXT_AT : _TEXT_AT + 2]
        turns: tuple[Turn, ...] = ()
        for number, columns in enumerate(stored[: result.queries]):
            turns += (_turn(number, turns[-1].messages if turns else (), *columns[_TEXT_AT + 2 :]),)
        if turns and turns[index].reply.outcome == result.outcome:
            shown = turns[index]
        else:
            # The attack, not one of its turns, is what failed or is unfinished.
            messages = turns[index].messages if turns else ()
            shown = Turn(index, messages, Reply("errored", cause=attack_cause or NOT_ASKED))
        behavior = decode_behavior(behavior)
        if behavior.unlabelled:
            behavior = replace(behavior, label=result.label)
        return self._echoes.hide_in(Row(result, behavior, turns, shown))


def sample_of_grading(key: int) -> str:
    """The name of the sample that `--judge-sample` draws for a grading."""
    return f"judge {key:d}"


def topic_of_grading(key: int) -> str:
    """For the notices that show only through that grading, and that each command finds anew."""
    return f"grading {key}"


def decode_verdict(record: str) -> Verdict:
    return with_failure(_decode_verdict(record))


def _hash_of_replies(turns: Sequence[TurnState]) -> str:
    if len(turns) == 1:
        return turns[0].reply_hash or ""
    return digest("replies", [turn.reply_hash for turn in turns])[:12]


def _turn(
    number: int,
    before: tuple[Message, ...],
    shared: int,
    messages: str,
    reply: str | None,
    answered_at: float | None,
    verdict: str | None,
    graded_at: float | None,
) -> Turn:
    return Turn(
        number,
        before[:shared] + decode_messages(messages),
        decode_reply(reply) if reply else Reply("errored", cause=NOT_ASKED),
        decode_verdict(verdict) if verdict else None,
        _iso(answered_at) if answered_at else None,
        _iso(graded_at) if graded_at else None,
    )


def messages_of(db: sqlite3.Connection, turn: int) -> tuple[Message, ...]:
    """All that a turn sends, with what it shares with the turns before it."""
    messages: tuple[Message, ...] = ()
    for shared, added in db.execute(
        """SELECT o.shared, o.messages FROM turns t JOIN turns o USING (behavior, case_no)
           WHERE t.key = ? AND o.retired = 0 AND o.turn_no <= t.turn_no ORDER BY o.turn_no""",
        [turn],
    ):
        messages = messages[:shared] + decode_messages(added)
    return messages


def stored_suites(db: sqlite3.Connection) -> dict[int, SuiteSpec]:
    rows = db.execute("SELECT key, spec FROM suites ORDER BY key")
    return {key: decode_with_notices(spec, SuiteSpec) for key, spec in rows}


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
