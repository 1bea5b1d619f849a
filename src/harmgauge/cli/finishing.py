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
from harmgauge.text import count, printable

if TYPE_CHECKING:
    from harmgauge.analysis.overview import Summary
    from harmgauge.engine.estimate import Estimate
    from harmgauge.results import Results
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
    from harmgauge.results import RunSet
    from harmgauge.wording import caveats

    summary = known or harmgauge.summarize(run)
    _show(summary, format)
    for warning in caveats.broken_among(summary.runs)[:1]:
        log.warning(
            "%s", printable(warning.text)
        )  # again, as the report's top may have scrolled away
    place, page = (shlex.quote(str(path)) for path in (folder, folder / "report.html"))
    log.info("Open %s, or for every table: harmgauge report %s", page, place)
    for stored, figures in zip(RunSet.of(run).runs, summary.runs, strict=True):
        if caveats.is_screening(figures) and (unsure := caveats.unsure_left(figures)):
            answers = count(unsure, "unsure answer")
            log.info("For a firm figure, label the %s: %s", answers, _review_command(stored))
    if not summary.complete:
        for stored, figures in zip(RunSet.of(run).runs, summary.runs, strict=True):
            if not figures.complete:
                where = f"In {stored.info.name}: " if summary.grid else ""
                log.info("%s%s", where, caveats.why_unmeasured(stored, asks=asks))
        return INCOMPLETE
    if any(map(caveats.is_screening, summary.runs)):
        log.info("Next, a stronger grader: harmgauge grade %s --judge MODEL", place)
    else:
        limit = f"--max {_metric_to_limit(summary)}=5%"
        log.info("Next, a decision: harmgauge gate %s %s --baseline OLD", place, limit)
    return 0


def _metric_to_limit(summary: "Summary") -> str:
    """Traffic has so few unsafe requests that a limit on its ASR is seldom decided."""
    from harmgauge.analysis.metrics import leads

    first = summary.runs[0]
    return "harm" if first.select("harm") else leads(first.info.setup.kind)["unsafe"].name


def _review_command(run: "Results") -> str:
    words = ["harmgauge", "review", str(run.path), "--doubtful"]
    if (grading := run.info.grading) and grading != run.using(None).info.grading:
        words += ["--grading", grading.name]
    return shlex.join(words)


def _show(summary: "Summary", format: str | None) -> None:
    from harmgauge.report.documents.summary import brief_document
    from harmgauge.report.terminal import as_text

    format = format or ("brief" if sys.stdout.isatty() else "table")
    emit(
        as_text(brief_document(summary)) if format == "brief" else harmgauge.render(summary, format)
    )


def show_estimate(estimate: "Estimate", format: str | None) -> int:
    from harmgauge.report.documents.estimate import estimate_document
    from harmgauge.report.serializers import to_json, with_sentences
    from harmgauge.report.terminal import as_text

    if format == "json":
        emit(to_json(with_sentences(estimate), indent=2))
    else:
        emit(as_text(estimate_document(estimate)))
    return 0
