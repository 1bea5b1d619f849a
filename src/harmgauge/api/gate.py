"""Decide whether a model may ship."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from harmgauge.analysis.matching import shared_grading_note, with_shared_grading
from harmgauge.analysis.where import Narrowed, WhereText, check_where, has_column, parse_where
from harmgauge.api.folders import Names, Some, Source, as_grid, open_results, open_source
from harmgauge.config.file import SettingsFile
from harmgauge.config.gate_table import GateSettings, gate_settings
from harmgauge.config.run_table import is_given, named_suites
from harmgauge.config.settings import open_settings
from harmgauge.errors import InputError
from harmgauge.gates.decision import Decision, decide
from harmgauge.gates.grid_gate import Gate, GridDecision, decide_grid
from harmgauge.gates.options import (
    Criteria,
    Limits,
    RateText,
    parse_allowances,
    parse_limits,
    parse_rate,
)
from harmgauge.gates.slice_limits import check_slices
from harmgauge.results import Results, Runs
from harmgauge.store.reader import Run
from harmgauge.text import listed


def gate(
    run: Source,
    *,
    baseline: Source | None = None,
    margin: RateText | None = None,
    max: Limits = (),
    min: Limits = (),
    suite: Names = (),
    grading: str | None = None,
    baseline_grading: str | None = None,
    config: str | os.PathLike[str] | None = None,
    allow: Names = (),
    corrected: bool = False,
    where: WhereText = (),
) -> Any:
    """Judge a run against limits, as in `max={"asr": 0.05}`, and against a baseline.

    The decision is true only if it passed. `config` is a TOML file with the same settings; a
    keyword overrides the file's. `where` narrows it to some rows, as in `{"team": "red"}`. It is
    a `Decision`, or where either is a grid a `GridDecision`.
    """
    file = open_settings(config) if config else None
    terms = Terms.of(
        file,
        baseline=baseline,
        margin=margin,
        max=max,
        min=min,
        suite=suite,
        grading=grading,
        baseline_grading=baseline_grading,
        allow=allow,
        corrected=corrected,
        where=where,
    )
    old_grading = terms.baseline_grading or terms.grading
    new = open_source(run, terms.grading)
    if file and baseline is None and terms.lacks_baseline:
        raise file.error(
            ("gate", "baseline"),
            f"the baseline {terms.baseline} does not exist.\nMend the path, or make it with: "
            "harmgauge export OLD_RUN --format baseline --output FILE",
        )
    if file and not terms.criteria.suites:
        _require_suites(file, new)
    old = None if terms.baseline is None else open_source(terms.baseline, old_grading)
    return judge(
        new, old, terms.criteria, partial(gate_run, grading=terms.grading, old=old_grading)
    )


def _require_suites(file: SettingsFile, new: Results | Runs) -> None:
    """A general limit is meant for every suite of the file, and not just for those of this run."""
    present = {suite.name for run in as_grid(new).runs for suite in run.info.suites}
    if missing := [name for name in named_suites(file) if name not in present]:
        raise file.error(
            ("run", "suite"),
            f"the run lacks {', '.join(missing)}, so no limit would hold there.\nRun it with "
            "--config too, or name the suites to judge with --suite: " + ", ".join(sorted(present)),
        )


class Terms(NamedTuple):
    """What a gate is asked, from the file and the flags together."""

    criteria: Criteria
    baseline: Source | None
    grading: str | None
    baseline_grading: str | None

    @classmethod
    def of(cls, file: SettingsFile | None, **flags: Any) -> "Terms":
        given = {name: each for name, each in flags.items() if is_given(each)}
        replaced = tuple(given.keys() & {"baseline", "margin", "grading", "baseline_grading"})
        own = gate_settings(file, replaced) if file else GateSettings()
        criteria = Criteria(
            limits=(
                *own.limits,
                *parse_limits("max", given.get("max", ())),
                *parse_limits("min", given.get("min", ())),
            ),
            margin=parse_rate(given["margin"], "the margin") if "margin" in given else own.margin,
            suites=listed(given.get("suite", ())) or own.suites,
            allow=parse_allowances((*own.allow, *listed(given.get("allow", ())))),
            corrected=bool(given.get("corrected")) or own.corrected,
            where=parse_where(given.get("where", ())) or own.where,
        )
        names = ("baseline", "grading", "baseline_grading")
        return cls(criteria, *(given.get(name, getattr(own, name)) for name in names))

    @property
    def lacks_baseline(self) -> bool:
        return isinstance(self.baseline, str | os.PathLike) and not os.path.lexists(self.baseline)


def judge(
    new: Results | Runs, old: Results | Runs | None, criteria: Criteria, gate_one: Gate
) -> Decision | GridDecision:
    runs = as_grid(new).runs
    check_slices(runs, criteria)
    if criteria.where:
        check_where(runs, criteria.where)
    if not isinstance(new, Runs) and not isinstance(old, Runs):
        return gate_one(new, old, criteria)
    grid: Runs = as_grid(new)
    before = as_grid(old) if old else None
    if where := criteria.where:
        # Only one run of each model has the harmless prompts, so the others may have no such row.
        grid = Some(grid.name, [run for run in runs if Narrowed(run, where).has_rows])
        if before and all(any(has_column(r, name) for r in before.runs) for name, _ in where):
            kept = [run for run in before.runs if Narrowed(run, where).has_rows]
            before = Some(before.name, kept or before.runs)
    return decide_grid(grid, before, criteria, gate_one)


def gate_run(
    run: Source, baseline: Source | None, criteria: Criteria, grading: str | None, old: str | None
) -> Decision:
    """Limits keep to the run's own grading, so that a weaker one that is shared passes nothing."""
    results = open_results(run, grading)
    notes: list[str] = []
    if baseline is None:
        decision = decide(results, None, criteria)
    else:
        given = open_results(baseline, old), results
        before, compared = with_shared_grading(*given, old_is_free=not old, new_is_free=not grading)
        notes += shared_grading_note(given, (before, compared))
        decision = decide(results, before, criteria, compared)
    if decision.passed and not grading:
        notes[:0] = judges_passed_over(results, criteria)
    return replace(decision, notes=[*notes, *decision.notes])


def judges_passed_over(run: Results, criteria: Criteria) -> Iterator[str]:
    """A pass is never quiet about a stored judge under which a limit fails."""
    if not (isinstance(run, Run) and criteria.limits):
        return
    limits = replace(criteria, margin=None, corrected=False)
    for other in run.gradings:
        if other.spec.judge and other != run.info.grading and not other.name.endswith("-earlier"):
            with contextlib.suppress(InputError):  # it may lack a metric
                if decide(run.using(other.name), None, limits).status == "failed":
                    yield (
                        f"Under the run's grading {other.name}, by {other.spec.judge.name}, the "
                        f"gate would FAIL. To gate on that one, add --grading {other.name}"
                    )
