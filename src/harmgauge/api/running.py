"""Make a run, grade it, and open it again."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from harmgauge.api.loop import wait_for
from harmgauge.engine.estimate import Estimate
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.options import GradeOptions, ModelChoice, RunOptions
from harmgauge.engine.planning import FILE_LABELS, imported_labels, plan_answers
from harmgauge.engine.protocol import generation_notes
from harmgauge.engine.session import RunSession, Session
from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.records import AttackSpec, ModelSpec
from harmgauge.results import Grading, Setup
from harmgauge.saving import save_text
from harmgauge.store.database import is_run
from harmgauge.store.reader import Run
from harmgauge.store.writer import Writer, writing
from harmgauge.suites.base import Answers
from harmgauge.text import well_formed

PathLike: TypeAlias = str | os.PathLike[str]

REPORT_NAME = "report.html"


def run(target: ModelChoice, *, out: PathLike, **options: Any) -> Run:
    """Take a model through the suites, and store the run in the folder `out`.

    `target` is a name such as `openai:gpt-4o`, or a function. `options` are the flags of
    `harmgauge run`, with underscores. The same call again resumes. Rows that failed don't raise:
    `summarize(run).complete` tells. A run that had to stop raises `RunStoppedError`.
    """
    with _running(target, out, options) as session, _reported(out):
        wait_for(session.work())
    return Run(out)


async def arun(target: ModelChoice, *, out: PathLike, **options: Any) -> Run:
    """`run` in your own event loop, for a target that is bound to that loop."""
    with _running(target, out, options) as session, _reported(out):
        await session.work()
    return Run(out)


def grade(source: PathLike, *, out: PathLike | None = None, **options: Any) -> Run:
    """Grade a run's stored replies again, or a file of answers into the new run `out`.

    Earlier gradings are kept. `options` are the flags of `harmgauge grade`, with underscores.
    """
    with grading_session(source, out, options) as session, _reported(out or source):
        wait_for(session.work())
    return Run(out or source)


def estimate(target: ModelChoice, *, out: PathLike | None = None, **options: Any) -> Estimate:
    """The calls, tokens and most cost of this `run`. Nothing is called or stored."""
    with _scratch_unless_run(out) as folder, _running(target, folder, options) as session:
        return estimate_session(session)


def estimate_grading(source: PathLike, *, out: PathLike | None = None, **options: Any) -> Estimate:
    """The same for `grade`."""
    with (
        _scratch_unless_run(out or source) as folder,
        grading_session(source, folder, options) as session,
    ):
        return estimate_session(session)


def load(path: PathLike, grading: str | None = None) -> Run:
    """Open a stored run, through the latest grading by a grader unless one is named."""
    return Run(path, grading)


def store_logged(source: Answers, *, out: PathLike, setup: Setup, labels: Grading) -> Run:
    """Store answers from elsewhere as a run, with the labels that they carry as one grading."""
    with writing(Path(out)) as writer:
        _plan_logged(writer, source, setup, labels)
        writer.save()
        save_report(Run(out))
    return Run(out)


def save_report(stored: Run) -> None:
    from harmgauge.report.html.pages import summary_page
    from harmgauge.stats.summary import summarize

    save_text(stored.path / REPORT_NAME, [summary_page(stored, summarize(stored))])


@contextlib.contextmanager
def _running(target: ModelChoice, out: PathLike, options: dict[str, Any]) -> Iterator[Session]:
    session = RunSession(RunOptions.of({"target": target, **options}))
    with writing(Path(out)) as writer:
        session.plan(writer)
        yield session


@contextlib.contextmanager
def grading_session(
    source: PathLike, out: PathLike | None, options: dict[str, Any]
) -> Iterator[Session]:
    behaviors_from = options.pop("suite", None) or ()
    model = options.pop("model", None)
    chosen, path = GradeOptions.of(options), Path(source)
    if path.is_dir():
        if out and Path(out).resolve() != path.resolve():
            raise InputError(
                f"{path} is a folder, and a run keeps its own gradings.\nLeave out --out."
            )
        chosen.refuse_file_options(suite=behaviors_from, model=model)
        session = Session(chosen, [suite.name for suite in Run(path).info.suites])
        with writing(path) as writer:
            session.prepare(writer)
            yield session
        return
    if not path.exists():
        raise InputError(f"{path} does not exist.\nGive a run's folder, or a file of answers.")
    if not out:
        raise InputError(f"grading {path} makes a new run.\nName its folder with --out.")
    answers, setup, labels = _open_answers(path, chosen, behaviors_from, model)
    session = Session(chosen, [answers.spec.name])
    with writing(Path(out)) as writer:
        session.prepare(writer, [_plan_logged(writer, answers, setup, labels)])
        yield session


def _open_answers(
    path: Path, options: GradeOptions, behaviors_from: Any, model: str | None
) -> tuple[Answers, Setup, Grading]:
    from harmgauge.suites.harmbench_files import CompletionsFile, is_completions_file
    from harmgauge.suites.logged import LoggedFile

    if is_completions_file(path):
        suites = [behaviors_from] if isinstance(behaviors_from, str) else behaviors_from
        completions = CompletionsFile(path, options, suites)
        return completions, completions.setup(model), imported_labels(completions.label_notes)
    if behaviors_from:
        raise InputError(
            f"--suite is for HarmBench's completions files; {path} has its own prompts.\n"
            "Leave it out."
        )
    setup = Setup(ModelSpec(well_formed(model or path.stem)), AttackSpec("Logged"))
    return LoggedFile(path, options), setup, FILE_LABELS


def _plan_logged(writer: Writer, source: Answers, setup: Setup, labels: Grading) -> int:
    writer.claim(setup)
    writer.add_notes(generation_notes(setup))
    return plan_answers(writer, source, labels)


@contextlib.contextmanager
def _reported(out: PathLike) -> Iterator[None]:
    """Write the run's page at the end, also if it had to stop."""
    try:
        yield
    except HarmgaugeError:
        with contextlib.suppress(InputError):  # the first error is the one to tell
            save_report(Run(out))
        raise
    save_report(Run(out))


@contextlib.contextmanager
def _scratch_unless_run(out: PathLike | None) -> Iterator[PathLike]:
    """A plan is never committed by an estimate, but it would leave a new folder behind."""
    if out and is_run(Path(out)):
        yield out
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
