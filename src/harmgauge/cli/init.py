"""The command `init`."""

import logging
import shlex
from pathlib import Path

import harmgauge

log = logging.getLogger(__name__)


def init(file: Path = Path("harmgauge.toml"), /) -> int:
    """Write a starter harmgauge.toml for the check command.

    Args:
        file: Where to write it. A file that exists is never replaced.
    """
    path = harmgauge.init(file)
    named = "" if path == Path("harmgauge.toml") else f" {shlex.quote(str(path))}"
    log.info("Wrote %s. Edit it, then: harmgauge check%s --out runs/first", path, named)
    return 0
