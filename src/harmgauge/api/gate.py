"""Decide whether a model may ship."""

from typing import Any

from harmgauge.api.folders import PathLike, Source, open_runs
from harmgauge.config.expected import require_run_of
from harmgauge.config.gate_table import gate_options
from harmgauge.config.settings import open_settings
from harmgauge.errors import InputError
from harmgauge.gates.decision import Decision, decide, gate_tables
from harmgauge.gates.options import GateOptions
from harmgauge.results import RunSet
from harmgauge.store.ladder import by_highest_grader


def gate(run: Source, *, config: PathLike | None = None, **keywords: Any) -> Decision:
    """Judge a run or a grid against limits, as in `max={"asr": 0.05}`, and against a `baseline`.

    The decision is true only if it passed. `keywords` are the flags of `harmgauge gate`, with
    underscores, as in `where={"team": "red"}`. They override those of the TOML file `config`.
    """
    file = open_settings(config) if config else None
    options = gate_options(file, keywords)
    new = by_highest_grader(open_runs(run, options.grading))
    if file and keywords.get("baseline") is None and options.baseline_is_missing:
        raise InputError(
            f"the baseline {options.baseline} does not exist.",
            "Fix the path, or make it with: harmgauge export OLD_RUN --format baseline --output "
            "FILE",
        ).at(f"{file.place(('gate', 'baseline'))}: ")
    if file:
        require_run_of(file, new, options)
    return decide(new, open_baseline_of(options), options, gate_tables(options))


def open_baseline_of(options: GateOptions) -> RunSet | None:
    if options.baseline is None:
        return None
    grading = options.baseline_grading or options.grading
    return by_highest_grader(open_runs(options.baseline, grading))
