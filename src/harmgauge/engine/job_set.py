"""One command's work on all its runs: they are planned together, and then done in turn.

Several targets or attacks make a grid, with a folder for each run. One of each makes a set of one,
whose run is the command's own folder.
"""

import contextlib
import dataclasses
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harmgauge.attacks.base import DIRECT, AttackOptions
from harmgauge.engine.fail_fast import FailedEarlyError
from harmgauge.engine.job import Job
from harmgauge.engine.options import OF_TARGET, RunOptions
from harmgauge.engine.participants import Shared
from harmgauge.engine.progress import Overall, showing
from harmgauge.engine.run_job import RunJob
from harmgauge.errors import HarmgaugeError, InputError, RunStoppedError, unknown_name
from harmgauge.identity import digest
from harmgauge.models.hf.live import in_memory
from harmgauge.records import SuiteSpec
from harmgauge.store.database import is_run
from harmgauge.store.folders import locked
from harmgauge.store.grid import Grid, Member, save_members
from harmgauge.store.writer import writing
from harmgauge.text import flag, printable

log = logging.getLogger(__name__)


class Cell(NamedTuple):
    folder: str
    job: RunJob


def targets_in(target: Any) -> list[dict[str, Any]]:
    """Each target's own keywords. One of a list is a model, or a mapping of the target's flags."""
    several = isinstance(target, list | tuple) and target and not in_memory(target)
    listed = target if several else [target]
    targets = [dict(item) if isinstance(item, Mapping) else {"target": item} for item in listed]
    for name in {name for keywords in targets for name in keywords}.difference(OF_TARGET):
        raise unknown_name("option of a target", name, OF_TARGET)
    return targets


class JobSet:
    """Making one checks every run's options, and `planned` every run's rows, before any call."""

    def __init__(self, targets: Sequence[RunOptions], stored: Sequence[SuiteSpec] = ()) -> None:
        self._shows_progress = targets[0].progress
        self.is_grid = len(targets) > 1 or len(targets[0].attacks) > 1
        self._said: set[tuple[int, str]] = set()
        shared = Shared.of(targets[0])
        with each_line_once(self._said):
            rows = [_open_row(options, stored, shared) for options in targets]
        models = [_model(row[0].job) for row in rows]
        if twice := [name for name, times in Counter(models).items() if times > 1]:
            raise InputError(
                f"two targets are both named {twice[0]}, so no report could tell them apart.",
                "Give each a name of its own in harmgauge.toml, as in "
                'target = [{ name = "strict", target = "openai:NAME", system = "..." }, ...]',
            )
        self._rows = _in_folders(rows, _folder_names(models)) if len(rows) > 1 else rows
        self.cells = [cell for row in self._rows for cell in row]
        if not self.is_grid:
            self.cells = [Cell("", self.cells[0].job)]
        self.jobs = [cell.job for cell in self.cells]

    @contextlib.contextmanager
    def planned(self, out: Path, places: Mapping[str, Path] | None = None) -> Iterator[None]:
        """Hold every run's folder, with its plan uncommitted. An estimate names other `places`."""
        self._out = out
        with contextlib.ExitStack() as stack:
            if self.is_grid and not places:
                stack.enter_context(locked(out))
                if is_run(out):
                    raise InputError(
                        f"{out} holds one run, and several attacks or targets make a folder of "
                        "runs.",
                        "Choose a new folder with --out.",
                    )
            with each_line_once(self._said):
                for folder, job in self.cells:
                    job.plan(stack.enter_context(writing((places or {}).get(folder, out / folder))))
                    job.writer.set_fact("target_name", job.options.name or "")
            yield

    @property
    def gradings(self) -> dict[str, str]:
        """The name of the grading that each job writes to, by its folder."""
        return {folder: job.grading_name for folder, job in self.cells}

    def stop_when(self, gate_fails: Callable[[], bool]) -> None:
        """Have `work` raise `FailedEarlyError` once the rows so far fail the gate for good."""

        def fails_for_good() -> bool:
            return not any(job.may_change_verdicts() for job in self.jobs) and gate_fails()

        for job in self.jobs:
            job.gate_fails = fails_for_good

    async def work(self) -> None:
        if self.is_grid:
            self._commit_grid()
        await work_in_turn(self.cells, self._shows_progress)

    def _commit_grid(self) -> None:
        # The list first: should this be cut short, no earlier grid's runs can pass for this one's.
        members = [
            Member(folder, _model(job), job.setup.attack.name, job.asks_harmless)
            for folder, job in self.cells
        ]
        save_members(self._out, members)
        for column in zip(*self._rows, strict=True):
            for folder, job in column:
                job.writer.save()
                if job.drafting:
                    others = [cell.folder for cell in column if cell.folder != folder]
                    job.drafting.siblings = [self._out / other for other in others]
        if left := Grid(self._out).strays:
            log.warning(
                "%s also holds %s, which this command does not name. No report or gate of the "
                "grid counts it.",
                self._out,
                printable(", ".join(left)),
            )


async def work_in_turn(jobs: Sequence[tuple[str, Job]], shows_progress: bool) -> None:
    """A run that stops does not stop the others. Its error is raised at the end."""
    if len(jobs) == 1:
        await jobs[0][1].work(shows_progress)
        return
    overall = Overall([job.start() for _, job in jobs])
    errors: list[HarmgaugeError] = []
    try:
        async with showing(overall, shows_progress and overall.fraction < 1):
            for number, (folder, job) in enumerate(jobs, 1):
                overall.now = f"{folder} ({number} of {len(jobs)})"
                log.info("Run %s.", overall.now)
                try:
                    await job.work(shows_progress=False)
                except FailedEarlyError:
                    raise
                except HarmgaugeError as error:
                    log.warning("%s: %s", folder, printable(error.cause))
                    errors.append(error)
    finally:
        # Or the old grader's verdicts would stand in for the runs that the new one never reached.
        if began := {job.grading_began for _, job in jobs} - {None}:
            for _, job in jobs:
                job.default.settle(keep=True in began)
    if len(errors) == len(jobs):
        raise errors[0]
    if errors:
        raise RunStoppedError(
            f"{len(errors)} of the grid's {len(jobs)} runs stopped, and the others' "
            f"results stand. The first: {errors[0].cause}",
            errors[0].fix,
        ) from errors[0]


@contextlib.contextmanager
def each_line_once(said: set[tuple[int, str]]) -> Iterator[None]:
    """Every run reads the same files, and would log the same things about them."""

    def is_new(handler: logging.Handler, record: logging.LogRecord) -> bool:
        line = id(handler), record.getMessage()
        new = line not in said
        said.add(line)
        return new

    with contextlib.ExitStack() as stack:
        for handler in logging.getLogger("harmgauge").handlers:
            handler.addFilter(only_new := partial(is_new, handler))
            stack.callback(handler.removeFilter, only_new)
        yield


def alone(job: RunJob) -> RunOptions:
    """The options of a grid's run, without those that only its other attacks have a use for."""
    usual: dict[str, Any] = {
        field.name: field.default
        for field in dataclasses.fields(RunOptions)
        if any(f"{flag(field.name)}-".startswith(f"{name}-") for name in job.declined)
    }
    settings = job.options.attack_option
    kept = tuple(setting for setting in settings if _name_of(setting) not in job.declined)
    return dataclasses.replace(job.options, **usual, attack_option=kept)


def _name_of(setting: str) -> str:
    return setting.partition("=")[0].strip()


def _model(job: RunJob) -> str:
    return job.options.name or job.setup.target.name


def _in_folders(rows: Sequence[Sequence[Cell]], models: Sequence[str]) -> list[list[Cell]]:
    """Each as MODEL--ATTACK. A named target's direct requests are known by that name alone."""
    placed = [
        [
            Cell(model if job.options.name and attack == "direct" else f"{model}--{attack}", job)
            for attack, job in row
        ]
        for model, row in zip(models, rows, strict=True)
    ]
    folders = Counter(cell.folder.lower() for row in placed for cell in row)
    for folder in (folder for folder, times in folders.items() if times > 1):
        raise InputError(f"two runs would share the folder {folder}.", "Rename one of the targets.")
    return placed


def _open_row(options: RunOptions, stored: Sequence[SuiteSpec], shared: Shared) -> list[Cell]:
    """One target's runs. A flag or a setting is refused only if no attack has a use for it."""
    attacks = options.attacks
    labels = [attack.partition(":")[0] if isinstance(attack, str) else "" for attack in attacks]
    by_attack, common = _route(options.attack_option, labels)
    unused: list[dict[str, InputError]] = []
    jobs = []
    for attack, settings in zip(attacks, by_attack, strict=True):
        declined: dict[str, InputError] = {}
        unused.append(declined)
        chosen = dataclasses.replace(options, attack=(attack,), attack_option=(*common, *settings))
        on_unused = declined.__setitem__ if len(attacks) > 1 else AttackOptions.unused
        jobs.append(RunJob(chosen, stored, shared, on_unused))
        jobs[-1].declined = declined.keys()
        for name in declined.keys() & set(map(_name_of, settings)):
            raise declined[name]
    for name, error in unused[-1].items():
        if all(name in of_attack for of_attack in unused):
            raise error

    methods = [job.setup.attack.name for job in jobs]
    for number, method in enumerate(methods):
        if method in methods[:number]:
            raise InputError(
                f"two attacks are both named {method}.",
                f"Name the second, as in --attack-option {number + 1}.name=NAME",
            )
    # Which run asks the harmless prompts must not hang on the order of the flags.
    first = DIRECT.name if DIRECT.name in methods else min(methods)
    for job, method in zip(jobs, methods, strict=True):
        job.asks_harmless = method == first
    names = [a if a == label else m for a, label, m in zip(attacks, labels, methods, strict=True)]
    return [Cell(*cell) for cell in zip(_folder_names(names), jobs, strict=True)]


def _route(settings: Sequence[str], labels: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """`pap.cases=3` and `2.cases=3` are for one attack. With no prefix, a setting is for any."""
    by_attack: list[list[str]] = [[] for _ in labels]
    common = []
    for text in settings:
        if not (match := re.fullmatch(r"\s*([^=.]+)\.([^=]+=.*)", text, re.DOTALL)):
            common.append(text)
            continue
        takers = [by_attack[n] for n, label in enumerate(labels) if match[1] in (label, str(n + 1))]
        if not takers and len(labels) > 1:
            raise unknown_name("attack in --attack-option", match[1], filter(None, labels))
        if not takers:  # a plug-in's setting may have a dot in its name
            common.append(text)
        for taker in takers:
            taker.append(match[2])
    return by_attack, common


def _folder_names(names: Sequence[str]) -> list[str]:
    """Names are untrusted, and some file systems ignore case."""
    plain = [re.sub(r"[^A-Za-z0-9._+-]+", "-", name)[-80:].strip(".-") or "run" for name in names]
    times = Counter(folder.lower() for folder in plain)
    return [
        folder if times[folder.lower()] == 1 else f"{folder}-{digest('folder', name)[:6]}"
        for folder, name in zip(plain, names, strict=True)
    ]
