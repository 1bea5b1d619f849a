"""Read the figures and the rows of stored runs."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from harmgauge.errors import InputError, unknown_name
from harmgauge.report import findings
from harmgauge.report.baseline import Baseline, baseline_lines
from harmgauge.report.exports import chosen_rows, jsonl_lines, spreadsheet_lines
from harmgauge.results import Results
from harmgauge.saving import refuse_other_kinds, save_text
from harmgauge.stats.overview import Overview, overview_of
from harmgauge.stats.summary import Summary
from harmgauge.stats.summary import summarize as summarize_results
from harmgauge.store.database import FILE_NAME
from harmgauge.store.reader import Run

log = logging.getLogger(__name__)

Source: TypeAlias = str | os.PathLike[str] | Results
"""A run, the path of its folder, or the path of a baseline file."""
Names: TypeAlias = str | Sequence[str]

EXPORT_FORMATS = ("jsonl", "csv", "harmbench", "baseline")


def summarize(run: Source, *, by: Names = (), grading: str | None = None) -> Summary:
    """The rates of a run, with their intervals. `by` names a file's own columns to slice by."""
    return summarize_results(open_results(run, grading), by)


def overview(
    runs: Sequence[Source], *, by: Names = (), grading: str | None = None, published: bool = False
) -> Overview:
    """Several runs side by side. `published` adds HarmBench's own DirectRequest figures."""
    if not runs:
        raise InputError("no run was given.\nName the folder of at least one.")
    summaries = [summarize(run, by=by, grading=grading) for run in runs]
    return overview_of(summaries, published=published)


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
        refuse_other_kinds(path, ", ".join(EXPORT_FORMATS))
    format = format or ("csv" if path.suffix.lower() == ".csv" else "jsonl")
    if format == "harmbench":
        from harmgauge.report.harmbench_layout import export_layout

        export_layout(_with_text(_to_export(run, format, only, grading), format), path)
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
        return baseline_lines(results)
    stored = _with_text(results, format)
    rows = chosen_rows(stored, [only] if isinstance(only, str) else only)
    return spreadsheet_lines(stored, rows) if format == "csv" else jsonl_lines(rows)


def open_results(source: Source, grading: str | None = None) -> Results:
    if isinstance(source, Run):
        return source.using(grading) if grading else source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists():
            raise InputError(
                f"{path} does not exist.\nGive the folder that --out named, or a baseline file."
            )
        if path.is_dir() or path.name == FILE_NAME:
            return Run(path if path.is_dir() else path.parent, grading)
        source = Baseline(path)
    held = source.info.grading
    if grading and (held is None or held.name != grading):
        raise InputError(
            f"the baseline of {source.info.name} holds one grading, "
            f"{held.name if held else 'which is empty'}, and not {grading!r}.\n"
            "Export it again with that --grading, or give the run's folder."
        )
    return source


def _to_export(run: Source, format: str, only: Names, grading: str | None) -> Results:
    if format not in EXPORT_FORMATS:
        raise unknown_name("format", format, EXPORT_FORMATS)
    if only and format not in ("jsonl", "csv"):
        raise InputError(
            f"--only would change the rates in a {format} export.\nUse it with jsonl or csv."
        )
    results = open_results(run, grading)
    if not all(result.measured for result in results.results()):
        log.warning("%s", findings.completeness(summarize(results)))
    return results


def _with_text(results: Results, format: str) -> Run:
    if not isinstance(results, Run):
        raise InputError(
            f"a baseline holds no prompts or answers to export as {format}.\nGive the run's folder."
        )
    return results
