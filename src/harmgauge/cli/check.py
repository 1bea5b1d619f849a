"""The command `check`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import harmgauge
from harmgauge.cli.finishing import show_estimate
from harmgauge.cli.flags import (
    AttackFlags,
    CallFlags,
    JudgeFlags,
    SuiteFlags,
    Switch,
    TargetFlags,
    Unlisted,
    keywords,
)
from harmgauge.cli.gate import CheckFlags
from harmgauge.cli.output import emit
from harmgauge.saving import save_text

log = logging.getLogger(__name__)


def check(
    file: Path = Path("harmgauge.toml"),
    /,
    *,
    out: Path | None = None,
    resume: Switch = False,
    fail_fast: Switch = False,
    dry_run: Switch = False,
    no_text: Switch = False,
    format: Literal["brief", "table", "json", "markdown", "junit"] = "brief",
    markdown: Path | None = None,
    junit: Path | None = None,
    gate: CheckFlags = None,
    suite: Annotated[Sequence[str], Unlisted] = (),
    model: Annotated[TargetFlags, Unlisted] = None,
    files: Annotated[SuiteFlags, Unlisted] = None,
    judging: Annotated[JudgeFlags, Unlisted] = None,
    calls: Annotated[CallFlags, Unlisted] = None,
    attacking: Annotated[AttackFlags, Unlisted] = None,
) -> int:
    """Measure a model and gate it, as harmgauge.toml says. The exit code is the gate's.

    Args:
        file: The file that harmgauge init wrote. The flags of run and gate override it.
        out: The folder for the run, check.html and check.md. Use a new one for each model.
        resume: Confirm that the model is unchanged, so that answers already in --out can pass.
        fail_fast: Send the prompts in a random order, and stop once the gate can only fail.
        dry_run: Print the calls, the tokens and the most that they could cost. Call nothing.
        no_text: Leave every prompt and answer out of the pages, for sharing.
        format: How to print the result. table lists every check.
        markdown: Also write the summary to this file, for a pull request.
        junit: Also write JUnit XML to this file.
    """
    of_run = keywords(model, files, judging, calls, attacking, suite=suite)
    of_gate = vars(gate) if gate else {}
    if dry_run:
        from harmgauge.api.check import estimate_check

        estimate = estimate_check(file, out=out, fail_fast=fail_fast, **of_gate, **of_run)
        return show_estimate(estimate, format)
    checked = harmgauge.check(
        file,
        out=out,
        resume=resume,
        fail_fast=fail_fast,
        no_text=no_text,
        **of_gate,
        **of_run,
    )
    shown = checked.decision if format == "table" else checked
    emit(harmgauge.render(shown, format, text=not no_text))
    for name, path in (("markdown", markdown), ("junit", junit)):
        if path:
            save_text(path, [harmgauge.render(checked, name, text=not no_text)])
    if format != "brief":  # the first lines may have scrolled away
        from harmgauge.store.folders import CHECK_PAGE

        page = checked.run.path / CHECK_PAGE
        log.info("%s. For the rates and the rows, open %s", checked.status.upper(), page)
    return checked.exit_code
