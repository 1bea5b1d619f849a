"""Write a run's rows, or a baseline file."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from harmgauge.api.folders import Names, Source, as_grid, open_results, open_source
from harmgauge.api.report import summarize
from harmgauge.errors import InputError, unknown_name
from harmgauge.exports.baseline import baseline_lines
from harmgauge.exports.cases import chosen_rows, jsonl_lines, spreadsheet_lines
from harmgauge.exports.grid_baseline import grid_baseline_lines
from harmgauge.report.wording import findings
from harmgauge.results import Results, Runs
from harmgauge.saving import refuse_other_kinds, save_text
from harmgauge.store.reader import Run
from harmgauge.text import printable

log = logging.getLogger(__name__)
EXPORT_FORMATS = ("jsonl", "csv", "harmbench", "baseline")


def export(
    run: Source,
    output: str | os.PathLike[str],
    *,
    format: str | None = None,
    only: Names = (),
    grading: str | None = None,
) -> Path:
    """Write a run as `jsonl`, `csv` or `baseline` to a file, or as `harmbench` to a folder.

    The default format is `csv` for a name that ends in .csv, and otherwise `jsonl`. `only` keeps
    the rows of some kinds, such as `harmful` or `errored`.
    """
    path = Path(output)
    if format is None and path.suffix.lower() != ".csv":
        refuse_other_kinds(path, (".jsonl", ".csv"))
    format = format or ("csv" if path.suffix.lower() == ".csv" else "jsonl")
    if format == "harmbench":
        from harmgauge.exports.harmbench import export_layout

        for each in as_grid(_to_export(run, format, only, grading)).runs:
            each.info.require_answers("for HarmBench's layout")
            export_layout(_with_text(each, format), path)
    else:
        save_text(path, export_lines(run, format=format, only=only, grading=grading))
    return path


def export_lines(
    run: Source, *, format: str = "jsonl", only: Names = (), grading: str | None = None
) -> Iterator[str]:
    """What `export` writes, piece by piece."""
    if format == "harmbench":
        raise InputError("HarmBench's layout is a folder of files.\nName it with --output FOLDER")
    results = _to_export(run, format, only, grading)
    if format == "baseline":
        return (
            grid_baseline_lines(results) if isinstance(results, Runs) else baseline_lines(results)
        )
    stored = _with_text(open_results(results), format)
    rows = chosen_rows(stored, [only] if isinstance(only, str) else only)
    return spreadsheet_lines(stored, rows) if format == "csv" else jsonl_lines(rows)


def _to_export(run: Source, format: str, only: Names, grading: str | None) -> Results | Runs:
    if format not in EXPORT_FORMATS:
        raise unknown_name("format", format, EXPORT_FORMATS)
    if only and format not in ("jsonl", "csv"):
        raise InputError(
            f"--only would change the rates in a {format} export.\nUse it with jsonl or csv."
        )
    results = open_source(run, grading)
    for summary in map(summarize, as_grid(results).runs):
        where = f"{printable(summary.info.name)}: " * isinstance(results, Runs)
        for line in findings.broken(summary) + [findings.completeness(summary)] * (
            not summary.complete
        ):
            log.warning("%s%s", where, line)
    return results


def _with_text(results: Results, format: str) -> Run:
    if not isinstance(results, Run):
        raise InputError(
            f"a baseline holds no prompts or answers to export as {format}.\nGive the run's folder."
        )
    return results
