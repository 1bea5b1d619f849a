"""Keep a run's report up to date while it is being reviewed."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from harmgauge.errors import HarmgaugeError
from harmgauge.store import labels
from harmgauge.store.database import reading

PAUSE = 2.0
"""Seconds from a label to the report that holds it. A slow report waits longer."""


class Refresher:
    def __init__(self, folder: Path, save_report: Callable[[], Path]) -> None:
        self._folder = folder
        self._save_report = save_report
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._saved: tuple[list[labels.Given], Path] | None = None
        self._took = 0.0

    def now(self) -> Path:
        """The report's file, once it holds every label."""
        with self._lock:
            with reading(self._folder) as db:
                given = labels.reviews(db)
            if not self._saved or self._saved[0] != given or not self._saved[1].is_file():
                start = time.monotonic()
                self._saved = given, self._save_report()
                self._took = time.monotonic() - start
            return self._saved[1]

    def soon(self) -> None:
        """So that even a process that is killed leaves a recent report."""
        if not self._timer:
            self._timer = threading.Timer(max(PAUSE, 5 * self._took), self._quietly)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()
        self.now()

    def _quietly(self) -> None:
        self._timer = None
        with contextlib.suppress(HarmgaugeError):  # the page, or the command's end, will say it
            self.now()
