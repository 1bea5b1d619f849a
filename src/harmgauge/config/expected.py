"""Whether a stored run is the one that a file's `[run]` table describes.

`check` makes that run itself. `gate --config` is given one, and must not pass another in its place.
No model is opened, so no key is needed, and a setting whose variable is not set is passed over.
"""

import contextlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from harmgauge.analysis.differences import same_system
from harmgauge.attacks.base import DIRECT
from harmgauge.config.file import SettingsFile
from harmgauge.config.run_table import named_suites, run_keywords
from harmgauge.engine.options import file_text
from harmgauge.errors import InputError
from harmgauge.gates.options import GateOptions
from harmgauge.gradings import graders_in
from harmgauge.results import Results, RunInfo, RunSet
from harmgauge.store.database import is_grid
from harmgauge.tables.table import name_key
from harmgauge.text import listed, well_formed

_COMPARED = (
    *("target", "target_url", "system", "system_file", "max_tokens", "temperature"),
    *("attack", "category", "grader", "judge"),
)


def require_run_of(file: SettingsFile, runs: RunSet, options: GateOptions) -> None:
    if not options.suite:
        _require_suites(file, runs)
    for key, cause in _differences(_readable_settings(file), runs, options):
        raise InputError(
            f"{runs.name} is not the run that the file describes: {cause}.",
            "Run it with --config too, or gate it with a file that has only a [gate] table.",
        ).at(f"{file.place(('run', key))}: " if key in file.table("run") else f"{file.path}: ")


def _require_suites(file: SettingsFile, runs: RunSet) -> None:
    """A general limit is meant for every suite of the file, and not just for those of this run."""
    present = {suite.name for run in runs.runs for suite in run.info.suites}
    if missing := [name for name in named_suites(file) if name not in present]:
        raise InputError(
            f"the run lacks {', '.join(missing)}, so no limit would hold there.",
            "Run it with --config too, or name the suites to judge with --suite: "
            + ", ".join(sorted(present)),
        ).at(f"{file.place(('run', 'suite'))}: ")


def _readable_settings(file: SettingsFile) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key in (key for key in _COMPARED if key in file.table("run")):
        settings[key] = None
        with contextlib.suppress(InputError):
            settings[key] = run_keywords(file, {}, only=key)[key]
    return settings


def _differences(
    settings: dict[str, Any], runs: RunSet, options: GateOptions
) -> Iterator[tuple[str, str]]:
    """Each key of the file that the runs don't follow, with how."""
    targets = settings.get("target") or []
    named = {target.get("name") for target in targets}
    of_target = [
        [
            run
            for run in runs.runs
            if _is_named(run.info.setup.target.name, target["target"])
            if target.get("name")
            == (run.info.target_name if run.info.target_name in named else None)
        ]
        for target in targets
    ]
    for target, stored in zip(targets, of_target, strict=True):
        # One run of a grid may be gated by itself.
        is_of_a_grid = not runs.grid and runs.path and is_grid(runs.path.resolve().parent)
        if not stored and not (is_of_a_grid and any(of_target)):
            names = dict.fromkeys(
                _titled(run.info.setup.target.name, run.info.target_name) for run in runs.runs
            )
            expected = _titled(target["target"], target.get("name"))
            yield "target", f"its target is {', '.join(names)}, not {expected}"
        for run in stored:
            yield from _in_setup(settings | target, run.info)
    wanted = {attack for attack in settings.get("attack") or () if attack != "direct"}
    attacks = {run.info.setup.attack.name for run in runs.runs} - {DIRECT.name}
    if len(attacks) < len(wanted):
        yield "attack", "it lacks an attack"
    for run in runs.runs if settings else ():
        if not options.where and settings.get("category", ()) is not None:
            yield from _in_categories(settings.get("category", ()), run.info)
        if not options.grading:
            yield from _in_grader(settings, run)


def _titled(model: str, name: str | None) -> str:
    return f"{name} ({model})" if name else model


def _is_named(stored: str, written: str) -> bool:
    """A path in a name depends on the working folder."""
    if written.startswith(("hf:", "python:", "rest:")):
        stored, written = (PurePath(name.partition(":")[2]).name for name in (stored, written))
        return not written or stored.removeprefix(written)[:1] in ("", "@")
    return stored == written


def _in_setup(settings: dict[str, Any], info: RunInfo) -> Iterator[tuple[str, str]]:
    setup = info.setup
    hosts = _host(settings.get("target_url") or ""), _host(setup.target.url)
    if all(hosts) and hosts[0] != hosts[1]:
        yield "target_url", "its target was at another address"
    system = settings.get("system") or (file_text(settings.get("system_file")) or "").rstrip("\n")
    if system and not same_system(setup.system, well_formed(system)):
        yield "system", "its system prompt is another"
    for key in ("max_tokens", "temperature"):
        if setup.decoding and settings.get(key) not in (None, used := getattr(setup.decoding, key)):
            yield key, f"its {key} is {used}"


def _host(url: str) -> tuple[str, int | None] | None:
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(url)).hostname:
            return parts.hostname, parts.port if parts.port not in (80, 443) else None
    return None


def _in_categories(wanted: Any, info: RunInfo) -> Iterator[tuple[str, str]]:
    for note in (note for suite in info.suites for note in suite.notes):
        if note.code == "rows_filtered":
            kept = {*map(name_key, note.values.get("categories", listed(wanted)))}
            if not wanted or not {*map(name_key, listed(wanted))} <= kept:
                yield "category", f"it has only some categories of {note.scope.suite}"


def _in_grader(settings: dict[str, Any], run: Results) -> Iterator[tuple[str, str]]:
    """A higher grader may since have read it too."""
    gradings = run.gradings or filter(None, [run.info.grading])
    specs = [spec for grading in gradings for spec in graders_in(grading)]
    judge, grader = settings.get("judge"), settings.get("grader")
    if judge and not any(spec.judge and _is_named(spec.judge.name, judge) for spec in specs):
        yield "judge", f"{judge} has not graded it"
    if grader and ":" not in grader and not any(spec.name == grader for spec in specs):
        yield "grader", f"{grader} has not graded it"
