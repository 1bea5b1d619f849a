"""Decide whether a model may ship."""

from typing import Any

from harmgauge.api.folders import PathLike, Source, open_runs
from harmgauge.config.file import SettingsFile
from harmgauge.config.gate_table import gate_options
from harmgauge.config.run_table import named_suites
from harmgauge.config.settings import open_settings
from harmgauge.errors import InputError
from harmgauge.gates.decision import Decision, decide, gate_tables
from harmgauge.gates.options import GateOptions
from harmgauge.results import RunSet


def gate(run: Source, *, config: PathLike | None = None, **keywords: Any) -> Decision:
    """Judge a run or a grid against limits, as in `max={"asr": 0.05}`, and against a `baseline`.

    The decision is true only if it passed. `keywords` are the flags of `harmgauge gate`, with
    underscores, as in `where={"team": "red"}`. They override those of the TOML file `config`.
    """
    file = open_settings(config) if config else None
    options = gate_options(file, keywords)
    new = open_runs(run, options.grading)
    if file and keywords.get("baseline") is None and options.baseline_is_missing:
        raise InputError(
            f"the baseline {options.baseline} does not exist.",
            "Mend the path, or make it with: harmgauge export OLD_RUN --format baseline --output "
            "FILE",
        ).at(f"{file.place(('gate', 'baseline'))}: ")
    if file and not options.suite:
        _require_suites(file, new)
    return decide(new, open_baseline_of(options), options, gate_tables(options))


def open_baseline_of(options: GateOptions) -> RunSet | None:
    if options.baseline is None:
        return None
    return open_runs(options.baseline, options.baseline_grading or options.grading)


def _require_suites(file: SettingsFile, new: RunSet) -> None:
    """A general limit is meant for every suite of the file, and not just for those of this run."""
    present = {suite.name for run in new.runs for suite in run.info.suites}
    if missing := [name for name in named_suites(file) if name not in present]:
        raise InputError(
            f"the run lacks {', '.join(missing)}, so no limit would hold there.",
            "Run it with --config too, or name the suites to judge with --suite: "
            + ", ".join(sorted(present)),
        ).at(f"{file.place(('run', 'suite'))}: ")
