"""The command `grade`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import harmgauge
from harmgauge.cli.finishing import carry_out, show_estimate
from harmgauge.cli.flags import (
    CallFlags,
    DryRun,
    Ending,
    InMain,
    JudgeFlags,
    SuiteFlags,
    keywords,
)


def grade(
    source: Annotated[Path, InMain],
    /,
    *,
    out: Annotated[Path | None, InMain] = None,
    model: Annotated[str | None, InMain] = None,
    suite: Annotated[Sequence[str], InMain] = (),
    requests: Annotated[Path | None, InMain] = None,
    all_turns: Annotated[bool | None, InMain] = None,
    empty: Annotated[Literal["refusal", "unmeasured"] | None, InMain] = None,
    judge_sample: Annotated[int | None, InMain] = None,
    reasoning: Annotated[str | None, InMain] = None,
    block_message: Annotated[Sequence[str], InMain] = (),
    dry_run: DryRun = False,
    format: Ending = None,
    files: SuiteFlags = None,
    judging: JudgeFlags = None,
    calls: CallFlags = None,
) -> int:
    """Grade a run again, or answers that were logged elsewhere. The target is never called.

    Args:
        source: A run's or a grid's folder, a file of prompts and answers, or a log of HarmBench,
            Inspect, garak, promptfoo, deepeval, DeepTeam, ModelBench, JailbreakBench,
            OpenTelemetry, Langfuse or a batch API.
        out: For a file: the folder to store the new run in.
        model: For a file: what to call the model in reports, and which to grade if it holds
            several. The default is the name in a tool's log, or else the file's.
        suite: For a completions file: the suite or CSV of its behaviours, if not HarmBench's.
        requests: For the output of a batch API: its input file, which has the prompts.
        all_turns: For a file of conversations: grade each answer, which is the default, or with
            --no-all-turns only the last.
        empty: What an empty reply counts as. The default is unmeasured, or what the run was
            told before.
        judge_sample: Have the judge read a random sample of this many rows of each run, and
            estimate the rates of all rows. Raising it later pays only for the new rows.
        reasoning: For a file: how the model marks its reasoning: opened (its template writes the
            opening tag), tagged or none.
        block_message: For a file: a filter's own message, which makes a row blocked.
        dry_run: Print the judge's calls and the most that they could cost. Call nothing.
        format: How to print the result. The default is brief on a terminal, and else table.
    """
    options: dict[str, Any] = keywords(files, judging, calls) | {
        "out": out,
        "model": model,
        "suite": suite,
        "requests": requests,
        "all_turns": all_turns,
        "empty": empty,
        "reasoning": reasoning,
        "block_message": block_message,
        "judge_sample": judge_sample,
    }
    if dry_run:
        return show_estimate(harmgauge.estimate_grading(source, **options), format)
    return carry_out(
        lambda: (harmgauge.grade(source, **options), None), out or source, format, asks=False
    )
