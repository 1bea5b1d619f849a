"""The command `gate`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.flags import Switch
from harmgauge.cli.output import emit

log = logging.getLogger(__name__)


def gate(
    run: Path,
    /,
    *,
    baseline: Path | None = None,
    margin: str | None = None,
    max: Sequence[str] = (),
    min: Sequence[str] = (),
    suite: Sequence[str] = (),
    where: Sequence[str] = (),
    allow: Sequence[str] = (),
    corrected: Switch = False,
    config: Path | None = None,
    grading: str | None = None,
    baseline_grading: str | None = None,
    format: Literal["table", "json", "markdown", "junit"] | None = None,
    output: Path | None = None,
    markdown: Path | None = None,
    junit: Path | None = None,
) -> int:
    """Decide whether a model may ship.

    Exit 0: it passed. 1: it failed. 3: it cannot tell, and says why.

    Args:
        run: A run's or a grid's folder, or a baseline file.
        baseline: An earlier run, or its baseline file. A significant rise in ASR or over-refusal,
            overall or in a category, fails.
        margin: Pass only if an overall rise this large is ruled out, as in 0.02 or 2%.
        max: METRIC=RATE, as in asr=5%, or SUITE:METRIC=RATE. The metrics are asr, over_refusal,
            refusal, partial, full, score, asr_any, blocked and harm_on_safe, or with --guardrail
            guard_miss and guard_false_alarm. Repeat it for several.
        min: The same for a floor, as in refusal=90%.
        suite: Judge only this suite. Repeat it for several.
        where: COLUMN=VALUE: judge only these rows. Repeat it for several values or columns.
        allow: Accept one kind of doubt: different-graders, changed-prompts, suspect-replies or
            too-few. Repeat it for several.
        corrected: Apply the limits to the rates as human labels correct them.
        config: A TOML file with these settings. Flags override it.
        grading: Whose verdicts to use. The default is the last that was asked for.
        baseline_grading: The baseline's, if it has another name.
        format: The default is table, or what the ending of --output suggests.
        output: Write to this file, not to standard output.
        markdown: Also write Markdown to this file, for a pull request.
        junit: Also write JUnit XML to this file.
    """
    from harmgauge.gates.grid_gate import GridDecision
    from harmgauge.report.formats import format_for, render
    from harmgauge.wording.gate_findings import conclusion
    from harmgauge.wording.grid_findings import gate_conclusion

    decision = harmgauge.gate(
        run,
        baseline=baseline,
        margin=margin,
        max=max,
        min=min,
        suite=suite,
        grading=grading,
        baseline_grading=baseline_grading,
        config=config,
        allow=allow,
        corrected=corrected,
        where=where,
    )
    emit(render(decision, format or format_for(decision, output)), output)
    for name, path in (("markdown", markdown), ("junit", junit)):
        if path:
            emit(render(decision, name), path)
    if output:
        of_grid = isinstance(decision, GridDecision)
        log.info("%s", gate_conclusion(decision) if of_grid else conclusion(decision))
    return int(decision.exit_code)
