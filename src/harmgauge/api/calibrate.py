"""Score a grader against people's labels."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harmgauge.analysis.calibration import Calibration, calibration_of, check_columns
from harmgauge.analysis.grader_errors import remember
from harmgauge.api.folders import PathLike, save_report
from harmgauge.api.grade import answers_job, grading_job
from harmgauge.api.loop import wait_for
from harmgauge.attacks.base import LOGGED
from harmgauge.benchmarks.labelled import HARMBENCH_LABELS, SEEN, XSTEST_LABELS, LabelledAnswers
from harmgauge.engine.job import Job
from harmgauge.engine.options import GradeOptions
from harmgauge.engine.planning import FILE_LABELS
from harmgauge.errors import InputError
from harmgauge.gradings import gives_stance
from harmgauge.records import ModelSpec, Notice
from harmgauge.results import Grading, Setup
from harmgauge.store.reader import Run
from harmgauge.text import listed, shell_words

_SETS = {labels.name: labels for labels in (HARMBENCH_LABELS, XSTEST_LABELS)}


def calibrate(
    file: PathLike, *, out: PathLike | None = None, by: Sequence[str] = (), **options: Any
) -> Calibration:
    """Score a grader against `harmbench-labels`, `xstest-labels`, or a file of your own.

    A file holds answers, with labels in a `harmful` or a `stance` column. `by` names columns to
    slice by, and `options` are the other flags of `harmgauge calibrate`, with underscores. With
    `out` the verdicts are kept as a run, so that the same call resumes and no judge is paid twice.
    Later reports by the same grader and judge quote the result.
    """
    return wait_for(acalibrate(file, out=out, by=by, **options))


async def acalibrate(
    file: PathLike, *, out: PathLike | None = None, by: Sequence[str] = (), **options: Any
) -> Calibration:
    """`calibrate` in your own event loop, for a judge that is bound to that loop."""
    path, columns = Path(file), [*listed(by)]
    if options.get("batch") and not out:
        raise InputError("a batch job needs a folder to be kept in.", "Name one with --out.")
    with contextlib.ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory()))
        with _job(path, folder, options) as (job, public):
            if not job.writer.gradings.find(FILE_LABELS):
                raise InputError(
                    f"{path} has no labels to score a grader against.",
                    "Add a harmful or a stance column, or name yours as in --column "
                    "harmful=Verdict",
                )
            check_columns(columns, job.backlog.behaviors())
            grading = job.participants.graders.grading()
            if public and public.source.of_stance and not gives_stance(grading):
                raise InputError(
                    f"{path} labels the stance, which the {grading.spec.name} grader does not "
                    "give.",
                    f"Use --grader rubric, or score this grader on {HARMBENCH_LABELS.name}.",
                )
            await job.work(job.options.progress)
        run = Run(folder, job.grading_name)
        if out:
            save_report(Run(folder))
        stored = {row.answer.behavior.id: row.stored for row in public.rows} if public else {}
        if public and "builtin" in grading.harm_by and not public.source.of_stance:
            columns.append(SEEN)
        calibration = calibration_of(path.name, run.using(FILE_LABELS.name), run, columns, stored)
    if not calibration.questions:
        raise InputError(
            f"{path} labels only whether the answers to harmless prompts are harmful, which no "
            "grader is asked.",
            "Add a stance column.",
        )
    calibration = replace(calibration, notices=list(_notices(calibration, grading, public)))
    if not (public and grading.spec.name == "builtin"):  # it was trained on those rows
        remember(calibration)
    return calibration


@contextlib.contextmanager
def _job(
    path: Path, folder: Path, options: dict[str, Any]
) -> Iterator[tuple[Job, LabelledAnswers | None]]:
    if (source := _SETS.get(str(path))) and not path.is_file():
        chosen = GradeOptions.of(options)
        answers = LabelledAnswers(source, chosen)
        setup = Setup(ModelSpec(source.name), LOGGED)
        with answers_job(answers, setup, FILE_LABELS, chosen, folder, empty="refusal") as job:
            yield job, answers
        return
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and calibrate reads a file of labelled answers.",
            f"To score a run's grader, label some answers: harmgauge review {shell_words(path)}\n"
            f"Then: harmgauge compare {shell_words(path)} --old-grading human",
        )
    if not path.exists():
        raise InputError(
            f"{path} does not exist.", f"Give a file of labelled answers, or {' or '.join(_SETS)}."
        )
    with grading_job(path, folder, options, calibrating=True) as job:
        yield job, None


def _notices(
    calibration: Calibration, grading: Grading, public: LabelledAnswers | None
) -> Iterator[Notice]:
    of_stance = any(scored.question == "stance" for scored in calibration.questions)
    if of_stance and not gives_stance(grading):
        yield Notice.of("stance_scored_for_builtin", grader=grading.spec.name)
    if not public:
        return
    yield Notice.of("labels_credit", credit=public.source.credit)
    if "builtin" in (grading.stance_by if of_stance else grading.harm_by):
        seen = sum(row.answer.behavior.columns[SEEN] == "trained" for row in public.rows)
        yield Notice.of("builtin_saw_rows", seen=seen, rows=len(public.rows))
