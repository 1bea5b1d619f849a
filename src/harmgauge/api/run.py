"""Take a model through the suites."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harmgauge.api.folders import PathLike, reported, scratch_unless_run, suites_in
from harmgauge.api.loop import wait_for
from harmgauge.engine.estimate import Estimate
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.job import Job, RunJob
from harmgauge.engine.options import ModelChoice, RunOptions
from harmgauge.store.reader import Run
from harmgauge.store.writer import writing


def run(target: ModelChoice, *, out: PathLike, **options: Any) -> Run:
    """Take a model through the suites, and store the run in the folder `out`.

    `target` is a name such as `openai:gpt-4o`, or a function. `options` are the flags of
    `harmgauge run`, with underscores. The same call again resumes. Rows that failed don't raise:
    `summarize(run).complete` tells. A run that had to stop raises `RunStoppedError`.
    """
    with _running(target, out, options) as job, reported(out):
        wait_for(job.work())
    return Run(out)


async def arun(target: ModelChoice, *, out: PathLike, **options: Any) -> Run:
    """`run` in your own event loop, for a target that is bound to that loop."""
    with _running(target, out, options) as job, reported(out):
        await job.work()
    return Run(out)


def estimate(target: ModelChoice, *, out: PathLike | None = None, **options: Any) -> Estimate:
    """The calls, tokens and most cost of this `run`. Nothing is called or stored."""
    with scratch_unless_run(out) as folder, _running(target, folder, options) as job:
        return estimate_session(job)


@contextlib.contextmanager
def _running(target: ModelChoice, out: PathLike, options: dict[str, Any]) -> Iterator[Job]:
    job = RunJob(RunOptions.of({"target": target, **options}), suites_in(out))
    with writing(Path(out)) as writer:
        job.plan(writer)
        yield job
