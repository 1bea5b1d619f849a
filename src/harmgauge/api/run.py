"""Take a model through the suites."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from harmgauge.api.folders import PathLike, load, reported, scratch_unless_run, suites_in
from harmgauge.api.loop import wait_for
from harmgauge.config.file import SettingsFile
from harmgauge.config.record import record_run, save_config
from harmgauge.config.run_table import run_keywords
from harmgauge.config.settings import open_settings
from harmgauge.engine.estimate import Estimate, combined
from harmgauge.engine.estimate import estimate as estimate_session
from harmgauge.engine.grid import GridJob, alone, targets_in
from harmgauge.engine.job import RunJob
from harmgauge.engine.options import ModelChoice, RunOptions
from harmgauge.errors import InputError
from harmgauge.models.hf.live import in_memory
from harmgauge.store.writer import writing

if TYPE_CHECKING:
    from harmgauge.analysis.summary import Summary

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
    return execute(RunRequest.of(config, target=target, out=out, **options))[0]


async def arun(
    target: Targets | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Any:
    """`run` in your own event loop, for a target that is bound to that loop."""
    request = RunRequest.of(config, target=target, out=out, **options)
    with running(request) as job, reported(request.folder):
        await job.work()
    return load(request.folder)


def estimate(
    target: Targets | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Estimate:
    """The calls, tokens and most cost of this `run`. Nothing is called or stored."""
    request = RunRequest.of(config, target=target, out=out, **options)
    job, out = _job(request), request.out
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


class RunRequest(NamedTuple):
    """What to run, from the file and the flags together."""

    targets: list[RunOptions]
    out: PathLike | None
    file: SettingsFile | None
    exact: bool = False
    """Whether suites that only earlier commands named are set aside."""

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
        return cls([RunOptions.of(options | own) for own in targets], out, file)

    @property
    def folder(self) -> Path:
        if self.out is None:
            raise InputError("a run needs a folder.", "Name one, as in --out runs/first")
        return Path(self.out)


def execute(request: RunRequest) -> tuple[Any, "Summary | None"]:
    """The `Grid`, or the `Run` with the summary on its page, which takes long to compute again."""
    with running(request) as job, reported(request.folder) as summaries:
        wait_for(job.work())
    return load(request.folder), summaries[0] if isinstance(job, RunJob) else None


def jobs_of(job: RunJob | GridJob) -> list[RunJob]:
    return [job] if isinstance(job, RunJob) else [cell.job for cell in job.cells]


@contextlib.contextmanager
def running(
    request: RunRequest, examine: Callable[[RunJob | GridJob], None] | None = None
) -> Iterator[RunJob | GridJob]:
    """`examine` sees the plan before anything is stored, and may refuse it."""
    folder, job = request.folder, _job(request)
    with contextlib.ExitStack() as stack:
        for each in jobs_of(job):
            each.exact = request.exact
        if isinstance(job, GridJob):
            stack.enter_context(job.planned(folder))
        else:
            job.plan(stack.enter_context(writing(folder)))
        if examine:
            examine(job)
        _record(request, job)
        yield job


def _job(request: RunRequest) -> RunJob | GridJob:
    targets = request.targets
    stored = suites_in(request.out) if request.out and not request.exact else ()
    if len(targets) == len(targets[0].attacks) == 1:
        return RunJob(targets[0], stored)
    return GridJob(targets, stored)


def _record(request: RunRequest, job: RunJob | GridJob) -> None:
    whole: dict[str, Any] = {}
    for each in jobs_of(job):
        record = record_run(each.writer, each.options, request.file if each.asks_harmless else None)
        save_config(each.writer.folder, [alone(each)], record, request.file, each.other_suites)
        whole = record if each.asks_harmless else whole
    if isinstance(job, GridJob):
        save_config(request.folder, request.targets, whole, request.file)
