"""The command `review`."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import harmgauge
from harmgauge.cli.flags import Switch
from harmgauge.cli.output import emit
from harmgauge.errors import InputError
from harmgauge.text import count, shell_words

if TYPE_CHECKING:
    from harmgauge.api.review import Review

log = logging.getLogger(__name__)


def review(
    run: Path,
    /,
    *,
    sample: Sequence[str] = (),
    doubtful: Switch = False,
    suite: Sequence[str] = (),
    seed: int | None = None,
    grading: str | None = None,
    overlap: int | None = None,
    reviewer: str = "",
    port: int = 0,
    browser: bool = True,
    to_sheet: Path | None = None,
    from_sheet: Path | None = None,
) -> int:
    """Label answers on a local page or in a spreadsheet, blind to the grader's verdicts.

    Labels on a random sample give every report a corrected rate. With no options, this goes on
    with the run's newest sample, or draws 100 rows.

    Args:
        run: The run's folder.
        sample: How many rows to draw at random: N, or VERDICT=N, as in refusal=200. The verdicts
            are refusal, partial and full, or harmful and harmless. Repeat it for several.
        doubtful: Review the rows that the grader is least sure of, the unsure verdicts first.
            Your labels settle those rows, but don't measure the grader's error.
        suite: Take rows from this suite only. Repeat it for several.
        seed: The seed of a new sample. The default is 0.
        grading: The grading whose verdicts choose the rows. The default is the latest.
        overlap: Have a second person label the first N answers too, to measure their agreement.
            It is remembered until you give 0.
        reviewer: Who fills in the sheet. On the page, each person gives their own name.
        port: The port on 127.0.0.1. With 0, a free one is chosen.
        browser: Open the page in a browser, as well as printing its URL.
        to_sheet: Write the queue to this CSV file, in place of serving the page.
        from_sheet: Read the labels from a filled-in sheet.
    """

    if from_sheet:
        if sample or doubtful or suite or grading or to_sheet or (seed, overlap) != (None, None):
            raise InputError("a sheet already names its rows.", "Give --from-sheet by itself.")
        added = harmgauge.import_labels(run, from_sheet, reviewer=reviewer)
        log.info("Stored %s.", count(added, "new label"))
        log.info("See the rates with: harmgauge report %s", shell_words(run))
        return 0
    if reviewer and not to_sheet:
        raise InputError(
            "--reviewer is for a sheet.", "Leave it out, and give your name on the page."
        )
    queue = harmgauge.review(
        run,
        sample=sample or None,
        doubtful=doubtful,
        seed=seed,
        suite=suite,
        grading=grading,
        reviewer=reviewer,
        overlap=overlap,
    )
    is_finished = next(queue.unlabelled(), None) is None if to_sheet else _is_finished(queue)
    if is_finished:
        _tell_how_to_label_more(queue, suite, to_sheet, reviewer)
    if not queue.progress().total or (is_finished and to_sheet):
        return 0
    if to_sheet:
        log.info("Wrote %s to %s.", count(queue.to_sheet(to_sheet), "row"), to_sheet)
        words = ["harmgauge", "review", str(run), "--from-sheet", str(to_sheet)]
        if reviewer:
            words += ["--reviewer", reviewer]
        log.info("Fill it in from the top, then: %s", shell_words(*words))
    else:
        _serve(queue, port, browser=browser)
    return 0


def _is_finished(queue: "Review") -> bool:
    progress = queue.progress()
    return progress.labelled == progress.total and not queue.second_labels_left()


def _command_on(queue: "Review", name: str, *words: object) -> str:
    from harmgauge.wording.steps import command, grading_flag

    return command(name, queue.run.path, *grading_flag(queue.run), *words)


def _tell_how_to_label_more(
    queue: "Review", suites: Sequence[str], sheet: Path | None, reviewer: str
) -> None:
    if not (size := queue.size_for_more(suites)):
        log.info("Nothing is left to label: every measured answer has a label.")
        return
    words = ["--sample", size, *(word for name in suites for word in ("--suite", name))]
    words += ["--to-sheet", sheet] if sheet else []
    words += ["--reviewer", reviewer] if reviewer else []
    more = _command_on(queue, "review", *words)
    log.info("Nothing is left in this queue. To label more, at random: %s", more)


def _serve(queue: "Review", port: int, *, browser: bool) -> None:
    import webbrowser

    try:
        with _ending_as_on_ctrl_c(), queue.page(port) as url:
            progress = queue.progress()
            left = count(progress.total - progress.labelled, "answer")
            seconds = queue.second_labels_left()
            overlap = f", and {seconds:,} for a second person (--overlap)" if seconds else ""
            log.info("%s to label%s. Each label is saved at once; stop with Ctrl-C.", left, overlap)
            emit(url)
            if browser and _has_desktop():
                webbrowser.open(url)
            while True:
                time.sleep(3600)
    except KeyboardInterrupt:
        progress = queue.progress()
        skipped = f", {progress.skipped:,} skipped" if progress.skipped else ""
        log.info("%s of %s labelled%s.", f"{progress.labelled:,}", f"{progress.total:,}", skipped)
        log.info("See the rates with: %s", _command_on(queue, "report"))
        if progress.left:
            raise


@contextlib.contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """So that closing the terminal still writes the report. `nohup` keeps its say."""
    endings = [
        number
        for name in ("SIGHUP", "SIGTERM", "SIGBREAK")
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL
        if threading.current_thread() is threading.main_thread()
    ]

    def stop(*_: object) -> None:
        for number in endings:  # a terminal and its shell each send one
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in endings:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, displays))
