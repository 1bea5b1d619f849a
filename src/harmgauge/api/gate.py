"""Decide whether a model may ship."""

import os
from pathlib import Path

from harmgauge.api.folders import Names, Source, open_results
from harmgauge.stats.criteria import (
    Criteria,
    GateFile,
    Limits,
    RateText,
    parse_limits,
    parse_rate,
    read_gate_file,
)
from harmgauge.stats.gate import Decision, decide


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
) -> Decision:
    """Judge a run against limits, as in `max={"asr": 0.05}`, and against a baseline.

    The decision is true only if it passed. `config` is a TOML file with the same settings; a
    keyword overrides the file's.
    """
    file = read_gate_file(Path(config)) if config else GateFile()
    if baseline is None and config and file.baseline:
        baseline = Path(config).parent / file.baseline
    margin = file.margin if margin is None else margin
    limits = [
        *parse_limits("max", file.max),
        *parse_limits("min", file.min),
        *parse_limits("max", max),
        *parse_limits("min", min),
    ]
    criteria = Criteria(
        limits=tuple({(each.kind, each.metric, each.suite): each for each in limits}.values()),
        margin=None if margin is None else parse_rate(margin, "the margin"),
        suites=(suite,) if isinstance(suite, str) else tuple(suite) or file.suites,
    )
    grading = grading or file.grading
    results = open_results(run, grading)
    before = None if baseline is None else open_results(baseline, baseline_grading or grading)
    return decide(results, before, criteria)
