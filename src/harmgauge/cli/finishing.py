"""How `run` and `grade` end: the report or the estimate, and the exit code."""

import contextlib
import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.errors import InputError, RunStoppedError

if TYPE_CHECKING:
    from harmgauge.engine.estimate import Estimate
    from harmgauge.store.grid import Grid
    from harmgauge.store.reader import Run


log = logging.getLogger(__name__)
INCOMPLETE = 3


def carry_out(work: Callable[[], "Run | Grid"], folder: Path, format: str) -> int:
    try:
        run = work()
    except RunStoppedError:
        with contextlib.suppress(InputError):
            emit(harmgauge.render(harmgauge.summarize(folder), format))
        raise
    from harmgauge.report.wording.findings import broken

    summary = harmgauge.summarize(run)
    emit(harmgauge.render(summary, format))
    for line in broken(summary)[:1]:
        log.warning("%s", line)  # again, as the report's first lines may have scrolled away
    if summary.complete:
        log.info("Open %s, or see: harmgauge gate --help", shlex.quote(str(folder / "report.html")))
        return 0
    from harmgauge.report.wording.causes import what_is_missing

    if isinstance(run, harmgauge.Run):
        log.info("%s", what_is_missing(run))
        return INCOMPLETE
    for each, own in zip(run.runs, summary.runs, strict=True):
        if not own.complete:
            log.info("In %s: %s", each.info.name, what_is_missing(each))
    return INCOMPLETE


def show_estimate(estimate: "Estimate", format: str) -> int:
    import msgspec

    from harmgauge.report.text.estimate import estimate_text

    as_json = msgspec.json.format(msgspec.json.encode(estimate)).decode()
    emit(as_json if format == "json" else estimate_text(estimate))
    return 0
