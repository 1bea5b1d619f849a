"""The command `run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import harmgauge
from harmgauge.cli.finishing import carry_out, show_estimate
from harmgauge.cli.flags import (
    AttackFlags,
    CallFlags,
    DryRun,
    Ending,
    InMain,
    JudgeFlags,
    SuiteFlags,
    TargetFlags,
    keywords,
)


def run(
    *,
    out: Annotated[Path | None, InMain] = None,
    config: Annotated[Path | None, InMain] = None,
    suite: Annotated[Sequence[str], InMain] = (),
    dry_run: DryRun = False,
    format: Ending = None,
    model: TargetFlags = None,
    files: SuiteFlags = None,
    judging: JudgeFlags = None,
    calls: CallFlags = None,
    attacking: AttackFlags = None,
) -> int:
    """Send test prompts to a model, and print its rates. Repeat the command to resume.

    Args:
        out: The folder to store the run in. Required, except for --dry-run.
        config: A TOML file with these flags under [run], or a run's own config.toml. Flags
            override it.
        suite: A name from `harmgauge suites`, or a file of prompts. Repeat it for several.
            The default is harmbench-test and lookalikes.
        dry_run: Print the calls, the tokens and the most that they could cost. Call nothing.
        format: How to print the result. The default is brief on a terminal, and else table.
    """
    from harmgauge.api.run import RunRequest, execute

    options = keywords(model, files, judging, calls, attacking, suite=suite)
    if dry_run:
        return show_estimate(harmgauge.estimate(out=out, config=config, **options), format)
    request = RunRequest.of(config, out=out, **options)
    return carry_out(lambda: execute(request), request.folder, format, asks=True)
