"""Put a command's result on standard output, or in the file that --output names."""

import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from harmgauge.saving import save_text

log = logging.getLogger(__name__)


def emit(text: str | Iterable[str], output: Path | None = None) -> None:
    """Write `text`, or its chunks. Files and pipes get UTF-8 whatever the locale."""
    chunks = [text if text.endswith("\n") else text + "\n"] if isinstance(text, str) else text
    if output:
        save_text(output, chunks)
        log.info("Wrote %s", output)
        return
    try:
        _print(chunks)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. The command's exit code stays its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print(chunks: Iterable[str]) -> None:
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.writelines(chunks)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunk.encode(errors="replace") for chunk in chunks)
    sys.stdout.flush()
