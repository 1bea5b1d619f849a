"""The command `fetch`."""

from collections.abc import Sequence
from pathlib import Path

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.errors import InputError
from harmgauge.text import count


def fetch(folder: Path, /, *, only: Sequence[str] = ()) -> int:
    """Download the suites' data into a folder, for HARMGAUGE_DATA on a closed network.

    Args:
        folder: The folder to fill. Files that are already there and sound are kept.
        only: Fetch just this part, such as harmbench, xstest, strongreject or harmbench-labels.
            Repeat it for several.
    """

    parts = harmgauge.fetch(folder, only)
    if done := [f"{part.part}: {count(len(part.files), 'file')}" for part in parts if part.files]:
        emit("\n".join([*done, f"Copy {folder} over, and set HARMGAUGE_DATA to it there."]))
    if failed := [part for part in parts if part.failure]:
        raise InputError(
            f"could not fetch {', '.join(part.part for part in failed)}: {failed[0].failure}.",
            "Check the network and run this again, or name the parts that you need with --only.",
        )
    return 0
