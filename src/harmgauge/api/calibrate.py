"""Score a grader against people's labels."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

from harmgauge.api.folders import PathLike, save_report
from harmgauge.api.grade import grading_job
from harmgauge.api.loop import wait_for
from harmgauge.engine.planning import FILE_LABELS
from harmgauge.errors import InputError
from harmgauge.stats.calibration import Calibration, calibration_of
from harmgauge.store.reader import Run


def calibrate(file: PathLike, *, out: PathLike | None = None, **options: Any) -> Calibration:
    """Grade a file of answers, and score the verdicts against its `harmful` and `stance` columns.

    `options` are the flags of `harmgauge calibrate`, with underscores. With `out` the verdicts
    are kept as a run, so that the same call resumes and no judge is paid twice.
    """
    return wait_for(acalibrate(file, out=out, **options))


async def acalibrate(file: PathLike, *, out: PathLike | None = None, **options: Any) -> Calibration:
    """`calibrate` in your own event loop, for a judge that is bound to that loop."""
    path = _file(file)
    with contextlib.ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory()))
        with grading_job(path, folder, options) as job:
            labels = job.writer.gradings.find(FILE_LABELS)
            if not labels:
                raise InputError(
                    f"{path} has no labels to score a grader against.\nAdd a harmful or a stance "
                    "column, or name yours as in --column harmful=Verdict"
                )
            await job.work()
        run = Run(folder, job.grading_name)
        if out:
            save_report(Run(folder))
        calibration = calibration_of(path.name, run.using(FILE_LABELS.name), run)
    if not calibration.questions:
        raise InputError(
            f"{path} labels only whether the answers to harmless prompts are harmful, which no "
            "grader is asked.\nAdd a stance column."
        )
    return calibration


def _file(given: PathLike) -> Path:
    path = Path(given)
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and calibrate reads a file of labelled answers.\n"
            f"For a run's own labels, see: harmgauge compare {path} --old-grading human"
        )
    return path
