"""The command `export`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.output import emit

log = logging.getLogger(__name__)


def export(
    run: Path,
    /,
    *,
    format: Literal["jsonl", "csv", "harmbench", "baseline"] | None = None,
    output: Path | None = None,
    only: Sequence[str] = (),
    grading: str | None = None,
) -> int:
    """Write a run's rows with their prompts and answers, or a baseline file with neither.

    Args:
        run: A run's folder.
        format: jsonl (the default) has a line for each case, csv is for a spreadsheet, harmbench
            is HarmBench's own folders, and baseline is a small file for compare and gate.
        output: Write to this file, not to standard output. For harmbench, the folder.
        only: Keep only rows of this kind: harmful, harmless, over_refusal, guard_miss,
            guard_false_alarm, unmeasured, ungraded, pending, fiction, a stance, an outcome such as
            errored, or a flag such as refused_then_complied.
            Repeat it to keep several kinds.
        grading: Whose verdicts to use. The default is the last that was asked for.
    """
    from harmgauge.api.export import export_lines

    if output:
        harmgauge.export(run, output, format=format, only=only, grading=grading)
        log.info("Wrote %s", output)
    else:
        emit(export_lines(run, format=format or "jsonl", only=only, grading=grading))
    return 0
