"""What is known of a grader's error: its last calibration, which the user's cache remembers."""

import logging
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.gradings import gives_stance, grader_of
from harmgauge.identity import digest
from harmgauge.records import GraderSpec
from harmgauge.saving import save_bytes
from harmgauge.sources import cache
from harmgauge.stats.calibration import Calibration, Figure, Question

log = logging.getLogger(__name__)


class Remembered(Struct, frozen=True):
    labels: str
    """The set or the file that the grader was scored against."""
    date: str
    n: int
    ungraded: int
    accuracy: Figure
    false_alarm_rate: Figure
    miss_rate: Figure


def remember(calibration: Calibration) -> None:
    """For the very grader that was scored: another judge, URL or policy is another grader."""
    grading = calibration.grading
    if grading is None or (spec := grader_of(grading)).name == "builtin":
        return  # the built-in grader's own figures are from rows that it never saw
    known = recall(spec)
    gave_stance = gives_stance(grading)
    today = datetime.now(UTC).date().isoformat()
    for each in calibration.questions:
        if each.n and (each.question == "harmful" or (each.question == "refused" and gave_stance)):
            figures = (each.accuracy, each.false_alarm_rate, each.miss_rate)
            counts = (each.n, len(each.ungraded))
            known[each.question] = Remembered(calibration.name, today, *counts, *figures)
    try:
        save_bytes(_file(spec), [msgspec.json.encode(known)])
    except InputError as error:
        log.warning("reports will not quote this calibration: %s", str(error).partition("\n")[0])


def recall(spec: GraderSpec) -> dict[Question, Remembered]:
    try:
        return msgspec.json.decode(_file(spec).read_bytes(), type=dict[Question, Remembered])
    except (OSError, msgspec.DecodeError):
        return {}


def _file(spec: GraderSpec) -> Path:
    return folder() / f"{digest('grader', spec)}.json"


def folder() -> Path:
    return cache.folder() / "calibrations"
