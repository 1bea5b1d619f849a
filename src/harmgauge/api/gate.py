"""Decide whether a model may ship."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harmgauge.api.folders import Names, Source, as_grid, listed, open_results, open_source
from harmgauge.errors import InputError
from harmgauge.results import Results, Runs
from harmgauge.stats.criteria import (
    Criteria,
    GateFile,
    Limits,
    RateText,
    parse_allowances,
    parse_limits,
    parse_rate,
    read_gate_file,
)
from harmgauge.stats.gate import Decision, decide
from harmgauge.stats.grid_gate import decide_grid
from harmgauge.stats.matching import shared_grading_note, with_shared_grading
from harmgauge.store.reader import Run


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
) -> Any:
    """Judge a run against limits, as in `max={"asr": 0.05}`, and against a baseline.

    The decision is true only if it passed. `config` is a TOML file with the same settings; a
    keyword overrides the file's. It is a `Decision`, or where either is a grid a `GridDecision`.
    """
    file = read_gate_file(Path(config)) if config else GateFile()
    if baseline is None and config and file.baseline:
        baseline = Path(config).parent / file.baseline
    margin = file.margin if margin is None else margin
    criteria = Criteria(
        limits=(
            *parse_limits("max", file.max, from_file=True),
            *parse_limits("min", file.min, from_file=True),
            *parse_limits("max", max),
            *parse_limits("min", min),
        ),
        margin=None if margin is None else parse_rate(margin, "the margin"),
        suites=listed(suite) or file.suites,
        allow=parse_allowances((*file.allow, *listed(allow))),
        corrected=corrected or file.corrected,
    )
    grading = grading or file.grading
    gate_one = partial(gate_run, grading=grading, old=baseline_grading or grading)
    new = open_source(run, grading)
    old = None if baseline is None else open_source(baseline, baseline_grading or grading)
    if isinstance(new, Runs) or isinstance(old, Runs):
        return decide_grid(as_grid(new), as_grid(old) if old else None, criteria, gate_one)
    return gate_one(new, old, criteria)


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
        notes[:0] = _judges_passed_over(results, criteria)
    return replace(decision, notes=[*notes, *decision.notes])


def _judges_passed_over(run: Results, criteria: Criteria) -> Iterator[str]:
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
