"""Take a model through the suites."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from harmgauge.api.folders import PathLike, load, reported, scratch_unless_run, suites_in
from harmgauge.api.loop import wait_for
from harmgauge.engine.estimate import Estimate, combined
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.grid import GridJob, targets_in
from harmgauge.engine.job import RunJob
from harmgauge.engine.options import ModelChoice, RunOptions
from harmgauge.errors import InputError
from harmgauge.models.hf.live import in_memory
from harmgauge.store.writer import writing

Targets: TypeAlias = ModelChoice | Sequence[Any]


def run(target: Targets, *, out: PathLike, **options: Any) -> Any:
    """Take a model through the suites, and store the run in the folder `out`.

    `target` is a name such as `openai:gpt-4o`, a function, or a Transformers model in memory, as
    `(model, tokenizer)` or with `tokenizer=`. `options` are the flags of `harmgauge run`, with
    underscores. The same call again resumes. Rows that failed don't raise:
    `summarize(run).complete` tells. A run that had to stop raises `RunStoppedError`.

    Returns a `Run`. Several attacks or targets give a `Grid`, with a run for each below `out`. A
    target in a list may be a mapping with its own flags, as in {"target": ..., "target_url": ...}.
    """
    with _running(target, out, options) as job, reported(out):
        wait_for(job.work())
    return load(out)


async def arun(target: Targets, *, out: PathLike, **options: Any) -> Any:
    """`run` in your own event loop, for a target that is bound to that loop."""
    with _running(target, out, options) as job, reported(out):
        await job.work()
    return load(out)


def estimate(target: Targets, *, out: PathLike | None = None, **options: Any) -> Estimate:
    """The calls, tokens and most cost of this `run`. Nothing is called or stored."""
    job = _job(target, out, options)
    with contextlib.ExitStack() as stack:
        if isinstance(job, RunJob):
            job.plan(
                stack.enter_context(writing(Path(stack.enter_context(scratch_unless_run(out)))))
            )
            return estimate_session(job)
        places = {
            name: Path(stack.enter_context(scratch_unless_run(out and Path(out, name))))
            for name, _ in job.cells
        }
        stack.enter_context(job.planned(Path(out or ""), places))
        return combined([estimate_session(each) for _, each in job.cells])


def _job(target: Targets, out: PathLike | None, options: dict[str, Any]) -> RunJob | GridJob:
    if (tokenizer := options.pop("tokenizer", None)) is not None:
        if not in_memory((target, tokenizer)):
            raise InputError(
                "tokenizer= goes with a Transformers model in memory.\n"
                "Give the two as objects, as in run(model, tokenizer=tokenizer), or leave it out."
            )
        target = (target, tokenizer)
    targets = [RunOptions.of(options | own) for own in targets_in(target)]
    stored = suites_in(out) if out else ()
    if len(targets) == len(targets[0].attacks) == 1:
        return RunJob(targets[0], stored)
    return GridJob(targets, stored)


@contextlib.contextmanager
def _running(target: Targets, out: PathLike, options: dict[str, Any]) -> Iterator[RunJob | GridJob]:
    job = _job(target, out, options)
    if isinstance(job, GridJob):
        with job.planned(Path(out)):
            yield job
        return
    with writing(Path(out)) as writer:
        job.plan(writer)
        yield job
