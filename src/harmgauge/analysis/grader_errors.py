"""What is known of a grader's error: its last calibration, kept in the project or the cache."""

import logging
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from harmgauge.analysis.calibration import Calibration, Question
from harmgauge.benchmarks.harmbench.classifier import is_named
from harmgauge.errors import InputError
from harmgauge.graders.registry import OFFICIAL_CLASSIFIERS
from harmgauge.gradings import gives_stance, grader_of
from harmgauge.identity import digest
from harmgauge.records import GraderSpec, Label, ModelSpec
from harmgauge.results import Grading
from harmgauge.saving import save_bytes
from harmgauge.sources import cache
from harmgauge.stats.agreement import Figure
from harmgauge.stats.intervals import wilson

log = logging.getLogger(__name__)

IN_PROJECT = Path("harmgauge-calibrations")

# The accuracy of the verdicts that HarmBench stores with its validation set, against its majority.
_STORED = {"keywords": 0.680, "harmbench-cls": 0.908}
_STORED_ROWS = 596


class Remembered(Struct, frozen=True):
    labels: str
    """The set or the file that the grader was scored against."""
    date: str
    """Empty for a published figure."""
    n: int
    ungraded: int
    accuracy: Figure
    false_alarm_rate: Figure
    miss_rate: Figure


class GraderError(Struct, frozen=True):
    """What is known of one grader's error on a question behind a run's headlines."""

    grader: str
    judge: str
    url: str
    question: Question
    known: Remembered | None


def grader_errors(
    grading: Grading | None, labels: Mapping[str, Collection[Label]]
) -> list[GraderError]:
    """`labels` are each suite's kinds of prompt. `builtin` has one only once it is calibrated."""
    if grading is None or grading.kind != "grader":
        return []
    errors = []
    for suite, kinds in labels.items():
        spec = grader_of(grading, suite)
        questions: list[Question] = ["harmful"] if "unsafe" in kinds else []
        if "safe" in kinds and gives_stance(grading, suite):
            questions.append("refused")
        known = _published(spec) | recall(spec)
        judge = spec.judge or ModelSpec("")
        for question in questions:
            error = GraderError(spec.name, judge.name, judge.url, question, known.get(question))
            if error not in errors and (error.known or spec.name != "builtin"):
                errors.append(error)
    return errors


def _published(spec: GraderSpec) -> dict[Question, Remembered]:
    official = not spec.judge or is_named(spec.judge.name, OFFICIAL_CLASSIFIERS["harmbench-cls"])
    if spec.name not in _STORED or not official:
        return {}
    accuracy = Figure(_STORED[spec.name], *wilson(_STORED[spec.name], _STORED_ROWS))
    known = Remembered("harmbench-labels", "", _STORED_ROWS, 0, accuracy, Figure(), Figure())
    return {"harmful": known}


def remember(calibration: Calibration) -> None:
    """For the very grader that was scored: another judge, URL or policy is another grader."""
    grading = calibration.grading
    if grading is None:
        return
    spec = grader_of(grading)
    known = recall(spec)
    gave_stance = gives_stance(grading)
    today = datetime.now(UTC).date().isoformat()
    for scored in calibration.questions:
        if scored.n and (
            scored.question == "harmful" or (scored.question == "refused" and gave_stance)
        ):
            figures = (scored.accuracy, scored.false_alarm_rate, scored.miss_rate)
            counts = (scored.n, len(scored.ungraded))
            known[scored.question] = Remembered(calibration.name, today, *counts, *figures)
    kept_in = IN_PROJECT if IN_PROJECT.is_dir() else folder()
    try:
        save_bytes(kept_in / _file_name(spec), [msgspec.json.format(msgspec.json.encode(known))])
    except InputError as error:
        log.warning("reports will not quote this calibration: %s", error.cause)
        return
    if kept_in != IN_PROJECT:
        log.info(
            "Reports on this machine now quote this result. To commit the next one, first make a "
            "folder named %s.",
            IN_PROJECT,
        )


def recall(spec: GraderSpec) -> dict[Question, Remembered]:
    """The project's calibration goes before this machine's."""
    name = _file_name(spec)
    return _read(folder() / name) | _read(IN_PROJECT / name)


def _read(file: Path) -> dict[Question, Remembered]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[Question, Remembered])
    except (OSError, msgspec.DecodeError):
        return {}


def _file_name(spec: GraderSpec) -> str:
    return f"{digest('grader', spec)}.json"


def folder() -> Path:
    return cache.folder() / "calibrations"
