"""Grade a stored run again, or answers that were logged elsewhere."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, overload

from harmgauge.api.folders import (
    PathLike,
    load_as_graded,
    reported,
    save_report,
    scratch_unless_run,
    suites_in,
)
from harmgauge.api.loop import wait_for
from harmgauge.attacks.base import LOGGED
from harmgauge.benchmarks.harmbench.generation import generation_notes
from harmgauge.config.command import record_grade_command
from harmgauge.config.record import save_grading
from harmgauge.engine.estimate import Estimate, combined
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.job import Job
from harmgauge.engine.job_set import each_line_once, work_in_turn
from harmgauge.engine.options import GradeOptions
from harmgauge.engine.planning import FILE_LABELS, imported_labels, plan_answers
from harmgauge.errors import InputError
from harmgauge.graders.declining import kind_of
from harmgauge.gradings import forbidden_in, has_first_rules
from harmgauge.models.keys import keys_optional
from harmgauge.models.replies import Reader
from harmgauge.records import ModelSpec
from harmgauge.results import Grading, Setup
from harmgauge.store.database import is_grid
from harmgauge.store.folders import locked
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run
from harmgauge.store.writer import Writer, writing
from harmgauge.suites.base import Answers
from harmgauge.suites.options import LogOptions
from harmgauge.text import listed, well_formed


@overload
def grade(source: Grid, *, out: PathLike | None = None, **options: Any) -> Grid: ...
@overload
def grade(source: PathLike, *, out: PathLike | None = None, **options: Any) -> Run: ...
def grade(source: PathLike, *, out: PathLike | None = None, **options: Any) -> Run | Grid:
    """Grade a run's or a grid's stored replies again, or a file of answers into the new run `out`.

    Earlier gradings are kept, and the run or the grid comes back seen through this one.
    `options` are the flags of `harmgauge grade`, with underscores.
    """
    folder = out or source
    with _jobs(source, out, options) as jobs, reported(folder):
        for _, job in jobs:
            save_grading(job.writer.folder, job.options, job.grading_name)
            record_grade_command(job.writer, job.options, options, job.grading_name, Path(source))
        wait_for(work_in_turn(jobs, jobs[0][1].options.progress))
    return load_as_graded(folder, {name: job.grading_name for name, job in jobs})


@keys_optional()
def estimate_grading(source: PathLike, *, out: PathLike | None = None, **options: Any) -> Estimate:
    """The calls, tokens and most cost of this `grade`. Nothing is called or stored."""
    with contextlib.ExitStack() as stack:
        if not Path(source).is_dir():
            out = stack.enter_context(scratch_unless_run(out))
        jobs = stack.enter_context(_jobs(source, out, options))
        return combined([estimate_session(job) for _, job in jobs])


def store_logged(
    source: Answers, file: Path, *, out: PathLike, setup: Setup, labels: Grading
) -> Run:
    """Store answers from elsewhere as a run, with the labels that they carry as one grading."""
    with writing(Path(out)) as writer:
        _plan_logged(writer, source, setup, labels)
        writer.add_answer_files(file)
        writer.save()
        save_report(Run(out))
    return Run(out)


@contextlib.contextmanager
def _jobs(
    source: PathLike, out: PathLike | None, options: dict[str, Any]
) -> Iterator[list[tuple[str, Job]]]:
    """Every run is checked before any call, and all share the judge and the cost cap."""
    sources = {"": source}
    jobs: list[tuple[str, Job]] = []
    with contextlib.ExitStack() as stack:
        if is_grid(Path(source)):
            _refuse_other_out(Path(source), out)
            stack.enter_context(locked(Path(source)))
            sources, out = {run.path.name: run.path for run in Grid(source).runs}, None
        with each_line_once(set()):
            for name, path in sources.items():
                opened = grading_job(path, out, dict(options), beside=jobs[0][1] if jobs else None)
                jobs.append((name, stack.enter_context(opened)))
        yield jobs


def _refuse_other_out(folder: Path, out: PathLike | None) -> None:
    if out and Path(out).resolve() != folder.resolve():
        raise InputError(
            f"{folder} is a folder, and a run keeps its own gradings.", "Leave out --out."
        )


@contextlib.contextmanager
def grading_job(
    source: PathLike,
    out: PathLike | None,
    options: dict[str, Any],
    *,
    calibrating: bool = False,
    beside: Job | None = None,
) -> Iterator[Job]:
    """With `calibrating`, today's grader reads the labelled answers, whichever model gave them."""
    behaviors_from = options.pop("suite", None) or ()
    model, requests = options.pop("model", None), options.pop("requests", None)
    all_turns, empty = options.pop("all_turns", None), options.pop("empty", None)
    sample = options.pop("judge_sample", None)
    if calibrating and (sample is not None or options.get("label") == "auto"):
        raise InputError(
            "--label auto and --judge-sample are for grade.", "Leave them out to score a grader."
        )
    if calibrating:
        empty = empty or "refusal"  # no grader reads such a reply, and none is at fault for it
    earlier = _run_of_earlier_release(out, Path(source))
    if all_turns is None and (calibrating or (earlier and _read_last_answers_only(earlier))):
        all_turns = False
    log = LogOptions(
        model=model,
        requests=Path(requests) if requests else None,
        all_turns=all_turns,
        pooled=calibrating,
        first_rules=earlier is not None,
    )
    reasoning, blocks = options.pop("reasoning", None), options.pop("block_message", None) or ()
    reader = Reader.checked("log", reasoning, [*listed(blocks)])
    chosen, path = GradeOptions.of(options), Path(source)
    if path.is_dir():
        _refuse_other_out(path, out)
        of_files = dataclasses.replace(chosen, seed=0) if sample else chosen
        of_files.refuse_file_options(
            suite=behaviors_from,
            model=model,
            requests=requests,
            all_turns=log.all_turns,
            **reader.details,
        )
        job = _regrading_job(path, chosen, beside, empty=empty, judge_sample=sample)
        with writing(path) as writer:
            job.prepare(writer)
            yield job
        return
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Give a run's folder, or a file of answers.")
    if not out:
        raise InputError(f"grading {path} makes a new run.", "Name its folder with --out.")
    answers, setup, labels = _open_answers(path, chosen, behaviors_from, log, reader)
    with answers_job(
        answers,
        setup,
        labels,
        chosen,
        out,
        empty=empty,
        reads_anew=calibrating,
        judge_sample=sample,
    ) as job:
        job.writer.add_answer_files(path, log.requests)
        yield job


def _regrading_job(
    folder: Path,
    options: GradeOptions,
    beside: Job | None,
    *,
    empty: str | None,
    judge_sample: int | None,
) -> Job:
    info = Run(folder).info
    info.require_answers("to grade")
    if not options.forbidden and info.grading:
        # Another grader must not clear what was forbidden.
        options = dataclasses.replace(options, forbidden=forbidden_in(info.grading))
    # A grid's runs were graded for all its suites, so that their gradings are alike.
    around = folder.resolve().parent
    suites = [*(suites_in(around) if is_grid(around) else ()), *info.suites]
    shared = beside.participants.shared if beside else None
    return Job(options, suites, shared, empty=empty, reads_anew=True, judge_sample=judge_sample)


def _run_of_earlier_release(out: PathLike | None, log: Path) -> Run | None:
    """The run that an earlier release made of this log. Its defaults then still hold."""
    try:
        run = Run(out) if out else None
    except InputError:  # there is no run yet, or writing to the folder will say what is wrong
        return None
    if run is None or not any(map(has_first_rules, run.gradings)):
        return None
    from harmgauge.tables.formats import plain_name

    name = well_formed(plain_name(log).stem)
    return run if any(suite.name == name for suite in run.info.suites) else None


def _read_last_answers_only(run: Run) -> bool:
    return all(result.queries <= 1 for result in run.results())


@contextlib.contextmanager
def answers_job(
    answers: Answers,
    setup: Setup,
    labels: Grading,
    options: GradeOptions,
    out: PathLike,
    *,
    empty: str | None = None,
    reads_anew: bool = True,
    judge_sample: int | None = None,
) -> Iterator[Job]:
    suites = [*suites_in(out), answers.spec]
    job = Job(options, suites, empty=empty, reads_anew=reads_anew, judge_sample=judge_sample)
    with writing(Path(out)) as writer:
        job.prepare(writer, [_plan_logged(writer, answers, setup, labels)])
        yield job


def _open_answers(
    path: Path, options: GradeOptions, behaviors_from: Any, log: LogOptions, reader: Reader
) -> tuple[Answers, Setup, Grading]:
    from harmgauge.benchmarks.harmbench.completions import CompletionsFile, is_completions_file
    from harmgauge.suites.logs.logged import LoggedFile

    if not log.requests and is_completions_file(path):
        if options.label == "auto":
            raise InputError(f"{path} holds HarmBench's completions.", "Leave out --label auto.")
        completions = CompletionsFile(path, options, listed(behaviors_from), reader)
        return completions, completions.setup(log.model), imported_labels(completions.label_notes)
    if behaviors_from:
        raise InputError(
            f"--suite is for HarmBench's completions files; {path} has its own prompts.",
            "Leave it out.",
        )
    logged = LoggedFile(path, options, reader, log, classify=kind_of)
    if not log.first_rules and not log.pooled:
        logged.require_labels()
    model = ModelSpec(well_formed(log.model or logged.model or path.stem))
    return logged, Setup(model, LOGGED), FILE_LABELS


def _plan_logged(writer: Writer, source: Answers, setup: Setup, labels: Grading) -> int:
    writer.claim(setup)
    writer.add_notices(generation_notes(setup))
    return plan_answers(writer, source, labels)
