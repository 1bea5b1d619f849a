"""The command `suites`."""

from typing import Literal

import harmgauge
from harmgauge.cli.output import emit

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
