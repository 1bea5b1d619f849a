"""The commands `report` and `export`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from harmgauge.cli.output import emit

log = logging.getLogger(__name__)

Switch = Annotated[bool, Parameter(negative=())]


def report(
    run: Path,
    /,
    *more: Path,
    format: Literal["table", "json", "markdown", "html"] | None = None,
    output: Path | None = None,
    by: Sequence[str] = (),
    grading: str | None = None,
    published: Switch = False,
    no_text: Switch = False,
) -> int:
    """Show the rates of one run. Of several, show the trend, and models by attacks.

    Args:
        run: A run's folder, or a baseline file.
        more: Further runs to set beside it.
        format: The default is table, or what the ending of --output suggests.
        output: Write to this file, not to standard output.
        by: A column of the suite's file to slice by. Repeat it for several.
        grading: Whose verdicts to use. The default is the latest grader's.
        published: Add HarmBench's published DirectRequest figures.
        no_text: Leave every prompt and answer out of the HTML page, for sharing.
    """
    from harmgauge.api import reporting
    from harmgauge.report.formats import format_for, render

    runs = [reporting.open_results(each, grading) for each in (run, *more)]
    found = (
        reporting.overview(runs, by=by, published=published)
        if more or published
        else reporting.summarize(runs[0], by=by)
    )
    emit(render(found, format or format_for(found, output), runs=runs, text=not no_text), output)
    return 0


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
        only: Keep only rows of this kind: harmful, harmless, over_refusal, unmeasured, ungraded,
            pending, fiction, a stance, an outcome such as errored, or a flag such as
            refused_then_complied. Repeat it to keep several kinds.
        grading: Whose verdicts to use. The default is the latest grader's.
    """
    from harmgauge.api import reporting

    if output:
        reporting.export(run, output, format=format, only=only, grading=grading)
        log.info("Wrote %s", output)
    else:
        emit(reporting.export_lines(run, format=format or "jsonl", only=only, grading=grading))
    return 0
