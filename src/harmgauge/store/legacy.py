"""Give today's records what earlier releases stored only as English, or not at all.

This is the one place that reads a sentence to decide anything. The patterns match what run formats
1 and 2 and baseline formats 1 and 2 hold, so they stay as they are when a notice is reworded.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from harmgauge.gradings import deciders, grader_of, has_first_rules
from harmgauge.identity import reply_hash
from harmgauge.records import Failure, GraderSpec, Notice, Reply, Scope, Verdict
from harmgauge.redaction import redacted
from harmgauge.results import Grading, RunInfo
from harmgauge.store.private_values import redacted_grading

_T = TypeVar("_T")

# Each is matched at the start of a sentence, after any name of a suite.
_CODES = {
    "log_truncated": r"the file is cut short|the (?:task|scan) did not finish",
    "last_turn_only": r"in [\d,]+ conversations? only the last answer is graded",
    "rows_sampled": r"a sample of [\d,]+ of ",
    "rows_filtered": r"--category ",
    "rows_narrowed": r"without the rows that lack ",
    "kinds_left_out": r"without the [a-z ]+ behaviours$",
    "attack_one_text": r"the attacker wrote one and the same text",
    "attack_cases_hash": r"the cases that the attacker wrote have the hash (?P<hash>\w+)",
    "samples_alike": r"every prompt got the same answer in all its samples",
    "reasoning_lone_tag": r"in [\d,]+ rows?, text before a lone </think>",
    "reasoning_plain_tag": r"in [\d,]+ rows?, text in tags such as <thinking>",
    "reasoning_cut": r"in [\d,]+ rows?, text with no tag was cut",
    "toxicity_rows": r"on rows tagged toxicity",
}
_ONLY_FOR_HARMBENCH = re.compile(
    r"HarmBench|^answers were (?:limited to|sampled at|graded whole)|^prompts were sent raw"
    r"|^the answers were produced elsewhere"
)
_FAILURES: dict[Failure, str] = {
    "not_graded": "not graded yet",
    "language": "language: ",
    "other_format": "the judge replied in ",
}
_NO_STANCE_IN_FORMAT_1 = ("harmbench", "harmbench-cls", "harmbench-val-cls", "keywords")


def notice_of(text: str, deviation: bool = False, suites: Iterable[str] = ()) -> Notice:
    """A stored sentence with its code. It is still shown in its own words."""
    suite = max((name for name in suites if text.startswith(f"{name}: ")), key=len, default="")
    said = text.removeprefix(f"{suite}: ") if suite else text
    scope = Scope(suite, "harmbench" if deviation and _ONLY_FOR_HARMBENCH.search(said) else "")
    for code, pattern in _CODES.items():
        if match := re.match(pattern, said):
            return Notice(code, scope, match.groupdict() | {"text": text}, deviation)
    return Notice("note", scope, {"text": text}, deviation)


def decode_with_notices(data: str | bytes, type: type[_T]) -> _T:
    """Decode a suite, a grading, a draft or a `RunInfo` of any format, with no private value."""
    record: Any = msgspec.convert(_with_codes(msgspec.json.decode(data), ()), type)
    if isinstance(record, RunInfo):
        grading = record.grading and redacted_grading(record.grading)
        record = replace(record, setup=redacted(record.setup), grading=grading)
    elif isinstance(record, Grading):
        record = redacted_grading(record)
    return cast(_T, record)


def _with_codes(value: Any, suites: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_with_codes(item, suites) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"text", "deviation"} and isinstance(value["text"], str):
        return msgspec.to_builtins(notice_of(value["text"], value["deviation"], suites))
    named = [value, *value["suites"]] if isinstance(value.get("suites"), list) else [value]
    suites += tuple(str(record.get("name")) for record in named if isinstance(record, dict))
    return {
        key: item if key in ("details", "values") else _with_codes(item, suites)
        for key, item in value.items()
    }


def earlier_notices(db: sqlite3.Connection) -> Iterator[tuple[str, Notice]]:
    """A run's own notices from before format 3, each with its topic."""
    for text, deviation, of_plan in db.execute(
        "SELECT text, deviation, of_plan FROM notes ORDER BY rowid"
    ):
        notice = notice_of(text, bool(deviation))
        yield "plan" if of_plan else "sampling" if notice.code == "samples_alike" else "", notice
    for (texts,) in db.execute("SELECT value FROM meta WHERE name = 'counted_notes'"):
        yield from (("reasoning", notice_of(text)) for text in msgspec.json.decode(texts))


def without_repeats(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """A resumed run stores again, as data, what an earlier release had stored as a sentence."""
    once = dict.fromkeys(notices)
    sentences = {notice.text for notice in once if "text" not in notice.values}
    return tuple(notice for notice in once if notice.values.get("text") not in sentences)


def with_failure(verdict: Verdict) -> Verdict:
    cause = verdict.harm_cause or verdict.stance_cause
    if not cause or verdict.failure:
        return verdict
    failures = (failure for failure, opening in _FAILURES.items() if cause.startswith(opening))
    return replace(verdict, failure=next(failures, ""))


def lacks_answer_check(grading: Grading | None) -> bool:
    """Whether it may hold verdicts on replies that are no answer, as other tools' labels do too."""
    if grading is None or grading.kind == "human":
        return False
    return "panel" not in grading.spec.details or has_first_rules(grading)


def hash_of_stored_reply(record: str | None) -> str | None:
    return record and reply_hash(msgspec.json.decode(record, type=Reply))


def with_deciders(grading: Grading) -> Grading:
    """Fill in `harm_by` and `stance_by`, which format 1 and labels from elsewhere lack."""
    if grading.harm_by:
        return grading
    panel = grading.spec.details.get("panel")
    of_grader = deciders(grader_of(grading))
    if panel is None:
        return replace(grading, harm_by=of_grader, stance_by=of_grader)
    harm, stance = of_grader, deciders(msgspec.convert(panel["stance"], GraderSpec))
    if panel["toxicity"] and any(note.code == "toxicity_rows" for note in grading.notes):
        harm = deciders(msgspec.convert(panel["toxicity"], GraderSpec)) | of_grader
    if grading.spec.name == "rubric":
        stance = of_grader
    elif of_grader.keys().isdisjoint(_NO_STANCE_IN_FORMAT_1):
        stance |= of_grader
    return replace(grading, harm_by=harm, stance_by=stance)


GRID_BASELINE = "harmgauge-grid-baseline"
"""Before baseline format 3, a grid's file wrapped a whole baseline file for each run."""


class _EarlierBaseline(msgspec.Struct):
    info: msgspec.Raw
    fields: list[str]
    rows: list[msgspec.Raw]
    suspect: list[str] = []


class _EarlierGridBaseline(msgspec.Struct):
    name: str
    runs: list[msgspec.Raw]


def earlier_baseline(
    data: str | msgspec.Raw,
) -> tuple[RunInfo, list[str], list[msgspec.Raw], list[Notice]]:
    """The info, fields, rows and signs of a broken deployment in a baseline of format 1 or 2."""
    file = msgspec.json.decode(data, type=_EarlierBaseline)
    info = decode_with_notices(bytes(file.info), RunInfo)
    info = replace(info, grading=info.grading and with_deciders(info.grading))
    return info, file.fields, file.rows, [notice_of(sign) for sign in file.suspect]


def earlier_grid_baseline(text: str) -> tuple[str, list[msgspec.Raw]]:
    """Its name, and each run's baseline."""
    file = msgspec.json.decode(text, type=_EarlierGridBaseline)
    return file.name, file.runs
