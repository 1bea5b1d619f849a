"""Write a run's rows, or a baseline file."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from harmgauge.analysis.matching import pair_runs
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.summary import summarize_table
from harmgauge.analysis.where import Where, WhereText, check_columns, check_where, parse_where
from harmgauge.api.folders import Names, Source, one_run, open_runs
from harmgauge.api.outputs import check_export, check_output, is_baseline
from harmgauge.attacks.base import NO_ATTACK
from harmgauge.errors import InputError, unknown_name
from harmgauge.exports.baseline import baseline_lines
from harmgauge.exports.cases import WORSE, chosen_rows, jsonl_lines, kinds_in, spreadsheet_lines
from harmgauge.exports.regressions import SPOILS, Worse, first_cases, pair_lines, worse_cases
from harmgauge.gradings import differing_questions
from harmgauge.records import Notice
from harmgauge.results import Results, RunSet, no_text
from harmgauge.saving import refuse_other_kinds, save_text
from harmgauge.store.ladder import by_highest_grader
from harmgauge.text import count, listed, printable
from harmgauge.wording import caveats

log = logging.getLogger(__name__)

_TAKES = {
    "jsonl": ("only", "where", "baseline"),
    "csv": ("only", "where", "baseline"),
    "harmbench": (),
    "baseline": ("where", "by"),
    "pairs": ("only", "where", "baseline"),
}
EXPORT_FORMATS = tuple(_TAKES)


def export(
    run: Source,
    output: str | os.PathLike[str],
    *,
    format: str | None = None,
    only: Names = (),
    grading: str | None = None,
    baseline: Source | None = None,
    where: WhereText = (),
    by: Names = (),
) -> Path:
    """Write a run as `jsonl`, `csv`, `pairs` or `baseline` to a file, or `harmbench` to a folder.

    The default format is `csv` for a name that ends in .csv, and otherwise `jsonl`. `only` keeps
    the rows of some kinds, such as `harmful`, or `worse` than in `baseline`. `where` keeps those
    with some value in a column. `by` names the columns that a baseline file keeps.
    """
    path = Path(output)
    if format is None and path.suffix.lower() != ".csv":
        refuse_other_kinds(path, (".jsonl", ".csv"))
    format = format or ("csv" if path.suffix.lower() == ".csv" else "jsonl")
    if format == "harmbench":
        from harmgauge.exports.harmbench import export_layout

        _check_flags(format, only=only, baseline=baseline, where=where, by=by)
        runs = open_runs(run, grading)
        _warn_of_gaps(runs, Tables())
        for member in runs.runs:
            member.info.require_answers("for HarmBench's layout")
            export_layout(_with_text(member, format), path)
        return path
    check_output(path, [run, baseline], baseline=format == "baseline")
    runs = open_runs(run, grading)
    check_export(path, runs)
    if format == "baseline" and is_baseline(path):
        _refuse_weaker_baseline(by_highest_grader(runs), path)
    lines = export_lines(
        run, format=format, only=only, grading=grading, baseline=baseline, where=where, by=by
    )
    save_text(path, lines)
    return path


def export_lines(
    run: Source,
    *,
    format: str = "jsonl",
    only: Names = (),
    grading: str | None = None,
    baseline: Source | None = None,
    where: WhereText = (),
    by: Names = (),
) -> Iterator[str]:
    """What `export` writes, piece by piece."""
    if format == "harmbench":
        raise InputError("HarmBench's layout is a folder of files.", "Name it with --output FOLDER")
    _check_flags(format, only=only, baseline=baseline, where=where, by=by)
    kinds, narrowing = kinds_in(listed(only)), parse_where(where)
    if (baseline is None) == (WORSE in kinds or format == "pairs"):
        raise InputError(
            "--baseline goes with --only worse or --format pairs, and those need it.",
            "Write it as in: harmgauge export NEW --baseline OLD --only worse",
        )
    runs = open_runs(run, grading)
    if format == "baseline" or baseline is not None:  # as the gate reads them
        runs = by_highest_grader(runs)
    tables = Tables([*listed(by), *(column for column, _ in narrowing)])
    _warn_of_gaps(runs, tables)
    members = [tables[member] for member in runs.runs]
    if narrowing:
        check_where(members, narrowing, of_answers=format != "baseline")
    if format == "baseline":
        check_columns(members, tables.columns)
        return baseline_lines(runs, tables, tables.columns, narrowing)
    if format == "pairs":
        assert baseline is not None
        old = open_runs(baseline)
        if not all(member.has_text for member in old.runs):
            raise InputError(
                "a pair needs the old answer, and a baseline holds no prompts or answers.",
                "Give the old run's folder as --baseline.",
            )
        return _pairs(_regressions(old, runs), kinds, narrowing)
    stored, among = one_run(runs), None
    if baseline is not None:
        ((_, stored, worse),) = _regressions(open_runs(baseline), runs)
        among = first_cases(worse)
        if (attack := stored.info.setup.attack.name) not in NO_ATTACK:
            log.warning("As a suite these rows lack %s: run them with the same --attack.", attack)
    rows = chosen_rows(stored := _with_text(stored, format), kinds, narrowing, among)
    return spreadsheet_lines(stored, rows) if format == "csv" else jsonl_lines(rows)


def _refuse_weaker_baseline(runs: RunSet, path: Path) -> None:
    """Later gates would be undecided, or would measure a model by a broken one."""

    def soundness(side: RunSet) -> tuple[float, bool]:
        tables = Tables()
        summaries = [summarize_table(tables[run]) for run in side.runs]
        shares = [summary.counts.measured / max(1, summary.counts.wanted) for summary in summaries]
        return min(shares), any(summary.suspect for summary in summaries)

    measured, broken = soundness(runs)
    if measured == 1 and not broken:
        return
    try:
        was_measured, was_broken = soundness(open_runs(path))
    except InputError:  # a damaged file is no sound baseline
        return
    if measured < was_measured or (broken and not was_broken):
        fault = "is incomplete" if measured < was_measured else "looks broken"
        raise InputError(
            f"{runs.name} {fault}, and {path} is a sounder baseline. It was left as it is.",
            "Finish or repeat the run. To replace the file anyway, delete it first.",
        )


def _check_flags(format: str, **given: object) -> None:
    if format not in EXPORT_FORMATS:
        raise unknown_name("format", format, EXPORT_FORMATS)
    for name in (name for name, value in given.items() if value and name not in _TAKES[format]):
        why = "would be ignored by" if name in ("by", "baseline") else "would change the rates in"
        formats = [other for other, taken in _TAKES.items() if name in taken]
        raise InputError(
            f"--{name} {why} a {format} export.", f"Use it with {' or '.join(formats)}."
        )


def _warn_of_gaps(runs: RunSet, tables: Tables) -> None:
    for summary in (summarize_table(tables[run]) for run in runs.runs):
        warnings = caveats.broken(summary)
        if not summary.complete:
            warnings.append(caveats.completeness([summary]))
        for line in caveats.lines(warnings):
            log.warning("%s", f"{printable(summary.info.name)}: {line}" if runs.grid else line)


def _regressions(old: RunSet, new: RunSet) -> list[tuple[Results, Results, Worse]]:
    pairs = pair_runs(by_highest_grader(old), new).pairs
    if not pairs:
        raise InputError(
            "the baseline has no run of the same attack.", "Name one run's folder from each."
        )
    regressions = []
    for before, after in pairs:
        if differing_questions(before.info.grading, after.info.grading):
            log.warning("%s", Notice.of("several_graders"))
        regressions.append((before, after, worse_cases(before, after)))
    rows = sum(len(first_cases(worse)) for _, _, worse in regressions)
    log.info("%s got worse.", count(rows, "row"))
    log.warning("%s", SPOILS)
    return regressions


def _pairs(
    regressions: Sequence[tuple[Results, Results, Worse]], kinds: set[str], where: Where
) -> Iterator[str]:
    parts = []
    for old, new, worse in regressions:
        new.info.require_answers("to pair")
        rows = chosen_rows(_with_text(new, "pairs"), kinds, where, worse)
        parts.append(pair_lines(_with_text(old, "pairs"), rows, worse))
    return chain(*parts)


def _with_text(run: Results, format: str) -> Results:
    if not run.has_text:
        raise no_text(f" to export as {format}")
    return run
