"""How `run` and `grade` end: the report or the estimate, and the exit code."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.text import count, printable, shell_words

if TYPE_CHECKING:
    from harmgauge.analysis.overview import Summary
    from harmgauge.engine.estimate import Estimate
    from harmgauge.store.grid import Grid
    from harmgauge.store.reader import Run


log = logging.getLogger(__name__)
INCOMPLETE = 3
_BRIEF_LINES = 12
"""The brief finding, with the lines after it that say where to go on."""
_LEAST_ROOM = 8
"""For the finding itself, however long the name of the folder in those lines is."""


def carry_out(
    work: Callable[[], "tuple[Run | Grid, Summary | None]"],
    folder: Path,
    format: str | None,
    *,
    asks: bool,
) -> int:
    format = format or ("brief" if sys.stdout.isatty() else "table")
    try:
        run, known = work()
    except RunStoppedError:
        with contextlib.suppress(InputError):
            _show(harmgauge.summarize(folder), format)
        raise
    from harmgauge.results import RunSet
    from harmgauge.wording import caveats
    from harmgauge.wording.next_steps import next_steps
    from harmgauge.wording.steps import grading_flag

    summary, stored = known or harmgauge.summarize(run), RunSet.of(run).runs
    causes = [
        f"{f'In {member.info.name}: ' if summary.grid else ''}"
        + caveats.why_unmeasured(member, asks=asks)
        for member, figures in zip(stored, summary.runs, strict=True)
        if not figures.complete
    ]
    members = [[str(member.path), *grading_flag(member)] for member in stored]
    # The causes of an incomplete run end with their own fix.
    steps = [] if causes else next_steps(summary.runs, str(folder), members)
    if format == "brief":
        _tell(causes)
        _end_briefly(summary, folder, [*map(str, steps)])
    else:
        _show(summary, format)
        for warning in caveats.broken_among(summary.runs)[:1]:
            log.warning("%s", printable(warning.text))  # the report's top may have scrolled away
        _tell([_where_the_rest_is(folder, "every table"), *causes, *steps])
    return 0 if summary.complete else INCOMPLETE


def _tell(lines: Iterable[object]) -> None:
    for line in lines:
        log.info("%s", line)


def _end_briefly(summary: "Summary", folder: Path, steps: list[str]) -> None:
    from harmgauge.report.documents.brief import brief
    from harmgauge.report.terminal import height

    def ending(left_out: int) -> list[str]:
        rest = count(left_out, "more note") if left_out else "every table"
        if height(_where_the_rest_is(folder, "999 more notes")) == 1:
            return [_where_the_rest_is(folder, rest), *steps]
        return [f"Open {_page(folder)} for {rest}.", *steps[:1]]

    room = _BRIEF_LINES - height("\n".join(ending(999)))
    text, left_out = brief(summary, max(_LEAST_ROOM, room))
    emit(text)
    _tell(ending(left_out))


def _where_the_rest_is(folder: Path, rest: str) -> str:
    return f"Open {_page(folder)}, or for {rest}: harmgauge report {shell_words(folder)}"


def _page(folder: Path) -> str:
    from harmgauge.store.folders import REPORT_PAGE

    return shell_words(folder / REPORT_PAGE)


def _show(summary: "Summary", format: str) -> None:
    from harmgauge.report.documents.brief import brief

    is_brief = format == "brief"
    emit(brief(summary, _BRIEF_LINES).text if is_brief else harmgauge.render(summary, format))


def show_estimate(estimate: "Estimate", format: str | None) -> int:
    from harmgauge.report.documents.estimate import estimate_document
    from harmgauge.report.serializers import to_json, with_sentences
    from harmgauge.report.terminal import as_text

    if format == "json":
        emit(to_json(with_sentences(estimate), indent=2))
    else:
        emit(as_text(estimate_document(estimate)))
    return 0
