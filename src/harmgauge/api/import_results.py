"""Store a HarmBench results file as a run."""

import os
from collections.abc import Sequence
from pathlib import Path

from harmgauge.api.grade import store_logged
from harmgauge.benchmarks.harmbench.completions import CompletionsFile
from harmgauge.engine.planning import imported_labels
from harmgauge.errors import InputError
from harmgauge.records import Notice
from harmgauge.store.reader import Run
from harmgauge.suites.options import SuiteOptions
from harmgauge.text import listed, shell_words

_UNVERIFIED = Notice.of("labels_imported", deviation=True)


def import_results(
    file: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    model: str | None = None,
    attack: str | None = None,
    suite: str | Sequence[str] = (),
) -> Run:
    """Store the answers in `file` with their labels, in the folder `out`. No model is called.

    `model` and `attack` are the names in reports; by default the file's path gives them. `suite`
    names the suite or CSV of its behaviours, if they are not HarmBench's.
    """
    results = CompletionsFile(file, SuiteOptions(), listed(suite))
    if not results.labelled:
        words = [os.fspath(file), "--out", os.fspath(out), *(["--model", model] if model else [])]
        words += [word for name in listed(suite) for word in ("--suite", name)]
        raise InputError(
            f"{os.fspath(file)} holds answers but no labels.",
            f"Grade it with: harmgauge grade {shell_words(*words)}",
        )
    labels = imported_labels((_UNVERIFIED, *results.label_notes))
    return store_logged(
        results, Path(file), out=out, setup=results.setup(model, attack), labels=labels
    )
