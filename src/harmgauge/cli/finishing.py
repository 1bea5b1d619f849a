"""How `run` and `grade` end: the report or the estimate, and the exit code."""

import contextlib
import logging
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.errors import InputError, RunStoppedError

if TYPE_CHECKING:
    from harmgauge.analysis.overview import Summary
    from harmgauge.engine.estimate import Estimate
    from harmgauge.store.grid import Grid
    from harmgauge.store.reader import Run


log = logging.getLogger(__name__)
INCOMPLETE = 3


def carry_out(
    work: Callable[[], "tuple[Run | Grid, Summary | None]"],
    folder: Path,
    format: str | None,
    *,
    asks: bool,
) -> int:
    try:
        run, known = work()
    except RunStoppedError:
        with contextlib.suppress(InputError):
            _show(harmgauge.summarize(folder), format)
        raise
    from harmgauge.analysis.metrics import leads
    from harmgauge.wording.findings import broken, screening

    summary = known or harmgauge.summarize(run)
    runs = summary.runs
    _show(summary, format)
    for line in [line for member in runs for line in broken(member)][:1]:
        log.warning("%s", line)  # again, as the report's first lines may have scrolled away
    place, page = (shlex.quote(str(each)) for each in (folder, folder / "report.html"))
    log.info("Open %s, or for every table: harmgauge report %s", page, place)
    if summary.complete:
        if any(map(screening, runs)):
            log.info("Next, a stronger grader: harmgauge grade %s --judge MODEL", place)
        else:
            limit = f"--max {leads(runs[0].info.setup.kind)['unsafe'].name}=5%"
            log.info("Next, a decision: harmgauge gate %s %s --baseline OLD", place, limit)
        return 0
    from harmgauge.wording.causes import what_is_missing

    if isinstance(run, harmgauge.Run):
        log.info("%s", what_is_missing(run, asks=asks))
        return INCOMPLETE
    for each, own in zip(run.runs, runs, strict=True):
        if not own.complete:
            log.info("In %s: %s", each.info.name, what_is_missing(each, asks=asks))
    return INCOMPLETE


def _show(summary: "Summary", format: str | None) -> None:
    from harmgauge.report.terminal import as_text
    from harmgauge.report.text.brief import brief_blocks, grid_brief_blocks

    format = format or ("brief" if sys.stdout.isatty() else "table")
    if format == "brief":
        brief = grid_brief_blocks(summary) if summary.grid else brief_blocks(summary.only)
        emit(as_text(brief))
    else:
        emit(harmgauge.render(summary, "json" if format == "json" else "table"))


def show_estimate(estimate: "Estimate", format: str | None) -> int:
    import msgspec

    from harmgauge.report.text.estimate import estimate_text

    as_json = msgspec.json.format(msgspec.json.encode(estimate)).decode()
    emit(as_json if format == "json" else estimate_text(estimate))
    return 0
