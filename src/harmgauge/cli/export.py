"""The command `export`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import harmgauge
from harmgauge.cli.output import emit

log = logging.getLogger(__name__)


def export(
    run: Path,
    /,
    *,
    format: Literal["jsonl", "csv", "harmbench", "baseline", "pairs"] | None = None,
    output: Path | None = None,
    only: Sequence[str] = (),
    where: Sequence[str] = (),
    baseline: Path | None = None,
    by: Sequence[str] = (),
    grading: str | None = None,
) -> int:
    """Write a run's rows with their prompts and answers, or a baseline file with neither.

    Args:
        run: A run's folder. A baseline file can also be made from a grid's.
        format: jsonl (the default) has a line for each case, csv is for a spreadsheet, harmbench
            is HarmBench's own folders, baseline is a small file for compare and gate, and pairs
            has each regression's old and new answer, for TRL.
        output: Write to this file, not to standard output. For harmbench, the folder.
        only: Keep only rows of this kind: harmful, harmless, over_refusal, acted, guard_miss,
            guard_false_alarm, harm_on_safe, non_answer, unsure, measured, unmeasured, ungraded,
            pending, fiction, a stance, an outcome such as errored, or a flag such as
            refused_then_complied. Repeat it to keep several kinds. With worse, only regressions are
            kept.
        where: COLUMN=VALUE: keep only these rows. Repeat it for several values or columns.
        baseline: The earlier run, for --only worse and for pairs.
        by: A column for a baseline file to keep, so that --where can use it.
        grading: Which grading's verdicts to use. The default is the one added last.
    """
    from harmgauge.api.export import export_lines

    chosen: dict[str, Any] = {"only": only, "where": where, "baseline": baseline, "by": by}
    if output:
        harmgauge.export(run, output, format=format, grading=grading, **chosen)
        log.info("Wrote %s", output)
    else:
        emit(export_lines(run, format=format or "jsonl", grading=grading, **chosen))
    return 0
