"""Take a model through the suites."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from msgspec.structs import replace

from harmgauge.api.folders import (
    PathLike,
    load,
    load_as_graded,
    reported,
    scratch_unless_run,
    suites_in,
)
from harmgauge.api.loop import wait_for
from harmgauge.config.command import record_run_command
from harmgauge.config.file import SettingsFile
from harmgauge.config.record import record_run, save_config
from harmgauge.config.run_table import run_keywords
from harmgauge.config.settings import open_settings
from harmgauge.engine.estimate import Estimate, combined
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.fail_fast import FailedEarlyError
from harmgauge.engine.job_set import JobSet, alone, targets_in
from harmgauge.engine.model_flags import ModelChoice
from harmgauge.engine.options import RunOptions
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.models.hf.live import in_memory
from harmgauge.models.keys import keys_optional
from harmgauge.results import Command, RunSet
from harmgauge.store.commands import add_command, end_command, failure_recorded

if TYPE_CHECKING:
    from harmgauge.analysis.overview import Summary

Targets: TypeAlias = ModelChoice | Sequence[Any]


def run(
    target: Targets | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Any:
    """Take a model through the suites, and store the run in the folder `out`.

    `target` is a name such as `openai:gpt-4o`, a function, or a Transformers model in memory, as
    `(model, tokenizer)` or with `tokenizer=`. `options` are the flags of `harmgauge run`, with
    underscores, and override those of the TOML file `config`. The same call again resumes. Rows
    that failed don't raise: `summarize(run).complete` tells. A run that had to stop raises
    `RunStoppedError`.

    Returns a `Run`. Several attacks or targets give a `Grid`, with a run for each below `out`. A
    target in a list may be a mapping with its own flags, as in {"target": ..., "target_url": ...}.
    """
    return execute(RunRequest.for_run(config, target=target, out=out, **options))[0]


async def arun(
    target: Targets | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Any:
    """`run` in your own event loop, for a target that is bound to that loop."""
    request = RunRequest.for_run(config, target=target, out=out, **options)
    with running(request) as jobs, reported(request.folder):
        await jobs.work()
        unfinished = _unfinished_grading(request.folder, jobs)
        return unfinished[0] if unfinished else load(request.folder)


def estimate(
    target: Targets | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Estimate:
    """The calls, tokens and most cost of this `run`. Nothing is called or stored."""
    with keys_optional():
        return estimate_of(RunRequest.of(config, target=target, out=out, **options))


def estimate_of(request: "RunRequest", examine: Callable[[JobSet], None] | None = None) -> Estimate:
    """`examine` sees the plan, and may refuse it."""
    jobs, out = _jobs(request), request.out
    with contextlib.ExitStack() as stack:
        places = {
            name: Path(stack.enter_context(scratch_unless_run(out and Path(out, name))))
            for name, _ in jobs.cells
        }
        stack.enter_context(jobs.planned(Path(out or ""), places))
        if examine:
            examine(jobs)
        return combined([estimate_session(job) for job in jobs.jobs])


class RunRequest(NamedTuple):
    """What to run, from the file and the flags together."""

    targets: list[RunOptions]
    out: PathLike | None
    file: SettingsFile | None
    exact: bool = False
    """Whether suites that only earlier commands named are set aside."""
    same_model: bool = False
    """Whether the user says that the folder's answers are still those of this model."""

    @classmethod
    def of(cls, config: PathLike | SettingsFile | None, **given: Any) -> "RunRequest":
        if (tokenizer := given.pop("tokenizer", None)) is not None:
            given["target"] = (given.get("target"), tokenizer)
            if not in_memory(given["target"]):
                raise InputError(
                    "tokenizer= goes with a Transformers model in memory.",
                    "Give the two as objects, as in run(model, tokenizer=tokenizer), or leave it "
                    "out.",
                )
        file = (
            config if config is None or isinstance(config, SettingsFile) else open_settings(config)
        )
        options = run_keywords(file, given) if file else given
        out, targets = options.pop("out", None), targets_in(options.pop("target", None))
        if file and targets[0].get("target") is None:
            raise InputError(
                f"{file.path} names no target.", 'Add a [run] table, with target = "openai:NAME"'
            )
        return cls([RunOptions.of(options | of_target) for of_target in targets], out, file)

    @classmethod
    def for_run(cls, config: PathLike | None, **given: Any) -> "RunRequest":
        """`of`, for a command that is more than an estimate."""
        with failure_recorded(given.get("out")):
            return cls.of(config, **given)

    @property
    def folder(self) -> Path:
        if self.out is None:
            raise InputError("a run needs a folder.", "Name one, as in --out runs/first")
        return Path(self.out)


def execute(request: RunRequest) -> tuple[Any, "Summary"]:
    """The `Run` or `Grid`, with the summary on its page, which takes long to compute again."""
    with running(request) as jobs, reported(request.folder) as summaries:
        wait_for(jobs.work())
        stored = load(request.folder)  # while no other command can have changed the folder
        unfinished = _unfinished_grading(request.folder, jobs)
    return unfinished or (stored, summaries[0])


def _unfinished_grading(folder: Path, jobs: JobSet) -> tuple[Any, "Summary"] | None:
    """The runs as the chosen grader left them, if it left gaps that another default would hide."""
    from harmgauge.analysis.overview import summarize_set
    from harmgauge.analysis.reading import Tables

    if not any(job.participants.chosen and not job.default.is_held for job in jobs.jobs):
        return None
    stored = load_as_graded(folder, jobs.gradings)
    summary = summarize_set(RunSet.of(stored), Tables(lines=jobs.is_grid))
    return None if summary.complete else (stored, summary)


@contextlib.contextmanager
def running(
    request: RunRequest, examine: Callable[[JobSet], None] | None = None
) -> Iterator[JobSet]:
    """`examine` sees the plan before anything is stored, and may refuse it."""
    folder = request.folder
    with failure_recorded(folder):
        jobs = _jobs(request)
        for job in jobs.jobs:
            job.exact = request.exact
        with jobs.planned(folder):
            if examine:
                examine(jobs)
            _record(request, jobs)
            with _command_recorded(jobs, same_model=request.same_model):
                yield jobs


@contextlib.contextmanager
def _command_recorded(jobs: JobSet, *, same_model: bool) -> Iterator[None]:
    """So that a gate can tell fresh answers from those of a model that has since been replaced."""
    may_reuse = not same_model and not any(job.lacks_answers() for job in jobs.jobs)
    ungraded = sum(job.count_ungraded() for job in jobs.jobs) if may_reuse else 0
    begun = []
    for job in jobs.jobs:
        reused = job.writer.count_answers() if may_reuse and not job.knows_weights else 0
        command = Command(time.time(), reused_answers=reused)
        begun.append((job.writer, add_command(job.writer, command), command))

    def end(**how: Any) -> None:
        if ungraded and sum(job.count_ungraded() for job in jobs.jobs) < ungraded:
            how["reused_answers"] = 0  # it went on with an unfinished run
        for writer, key, command in begun:
            end_command(writer, key, replace(command, **how))

    try:
        yield
    except FailedEarlyError:
        end(ending="stopped", failed_fast=True)
        raise
    except RunStoppedError as error:
        end(ending="stopped", cause=error.cause, fix=error.fix)
        raise
    end(ending="finished")


def _jobs(request: RunRequest) -> JobSet:
    stored = suites_in(request.out) if request.out and not request.exact else ()
    return JobSet(request.targets, stored)


def _record(request: RunRequest, jobs: JobSet) -> None:
    whole: dict[str, Any] = {}
    of_grid = [options for options in request.targets for _ in options.attacks]
    for job, options in zip(jobs.jobs, of_grid, strict=True):
        record = record_run(job.writer, job.options, request.file if job.asks_harmless else None)
        save_config(job.writer.folder, [alone(job)], record, request.file, job.other_suites)
        adds = bool(job.other_suites)
        record_run_command(
            job.writer, alone(job), options, job.grading_name, request.file, adds=adds
        )
        if job.asks_harmless:
            whole = record
    if jobs.is_grid:
        save_config(request.folder, request.targets, whole, request.file)
