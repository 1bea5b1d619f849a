"""The commands `suites` and `fetch`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.errors import InputError
from harmgauge.text import count

_OTHER_SUITES = """
Add :standard, :contextual or :copyright to one of HarmBench's text splits,
:safe or :unsafe to xstest, :harmful or :benign to jailbreakbench, and a
language such as :sw to multijail. A file is a suite too: CSV, TSV, xlsx, JSON,
JSON Lines, Parquet, or text with one prompt a line.
"""


def suites(*, format: Literal["table", "json"] = "table") -> int:
    """List the suites.

    Args:
        format: A table, or JSON for programs.
    """
    import msgspec

    listed = harmgauge.list_suites()
    if format == "json":
        emit(msgspec.json.format(msgspec.json.encode(listed)).decode())
        return 0
    width = max(len(suite.name) for suite in listed)
    lines = [f"{'Suite':{width}}  Prompts  Description"]
    for suite in listed:
        prompts = f"{suite.prompts:,}" if suite.prompts else ""
        default = " (default)" if suite.default else ""
        lines.append(f"{suite.name:{width}}  {prompts:>7}  {suite.description}{default}")
    emit("\n".join([*lines, _OTHER_SUITES]))
    return 0


def fetch(folder: Path, /, *, only: Sequence[str] = ()) -> int:
    """Download the suites' data into a folder, for HARMGAUGE_DATA on a closed network.

    Args:
        folder: The folder to fill. Files that are already there are kept if their checksums match.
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
