"""Fetch the suites' data for a closed network."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harmgauge.benchmarks.mirror import PARTS, fill
from harmgauge.errors import unknown_name
from harmgauge.sources.pinned import UnreachableError
from harmgauge.text import listed


class Fetched(Struct, frozen=True):
    """One part of the data: its files, or why they could not be had."""

    part: str
    files: tuple[Path, ...] = ()
    failure: str = ""


def fetch(folder: str | os.PathLike[str], only: Sequence[str] = ()) -> list[Fetched]:
    """Fill a folder for HARMGAUGE_DATA. A source that is out of reach doesn't stop the others.

    `only` picks among the parts that docs/suites.md lists, such as `harmbench` or `strongreject`.
    """
    parts = listed(only) or PARTS
    for part in parts:
        if part not in PARTS:
            raise unknown_name("part of the data", part, PARTS)
    fetched = []
    for part in dict.fromkeys(parts):
        try:
            fetched.append(Fetched(part, tuple(fill(Path(folder).expanduser(), part))))
        except UnreachableError as error:
            fetched.append(Fetched(part, failure=error.reason))
    return fetched
