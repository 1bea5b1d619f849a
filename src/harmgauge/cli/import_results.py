"""The command `import`."""

from collections.abc import Sequence
from pathlib import Path

import harmgauge
from harmgauge.cli.finishing import INCOMPLETE
from harmgauge.cli.output import emit


def import_results(
    file: Path,
    /,
    *,
    out: Path,
    model: str | None = None,
    attack: str | None = None,
    suite: Sequence[str] = (),
) -> int:
    """Store a HarmBench results file as a run, with its labels as they are. Nothing is called.

    Args:
        file: A results file, as in results/GCG/llama2_7b/results/llama2_7b.json.
        out: The folder to store the run in.
        model: What to call the model in reports. The default is the file's name.
        attack: What to call the attack in reports. The default is read from the file's folders.
        suite: The suite or CSV of the file's behaviours, if they are not HarmBench's.
    """
    run = harmgauge.import_results(file, out=out, model=model, attack=attack, suite=suite)
    summary = harmgauge.summarize(run)
    emit(harmgauge.render(summary))
    return 0 if summary.complete else INCOMPLETE
