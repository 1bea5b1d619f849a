"""Write docs/commands.md from the commands' own help: python -m docs.scripts.commands"""

import io
import re
import textwrap
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from harmgauge.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parent.parent / "commands.md"
OPENING = """# Commands

This page is generated from `--help-all`; plain `--help` shows only a long command's common flags.
A flag that several commands share is described under the first. One marked `...` can be repeated.
Results go to standard output, and progress and messages to standard error. See also
[the exit codes](troubleshooting.md#exit-codes).
"""
REPEATABLE = " Repeat it for several."  # the opening says so once
LIKE_THE_TARGETS = re.compile(r"--(judge|attacker)-(url|key-env|header|body|option|price) ")


def page() -> str:
    described: dict[str, str] = {}
    return OPENING + "".join(_section(name, described) for name in COMMANDS)


def _section(command: str, described: dict[str, str]) -> str:
    """`described` has the command under which each group of flags, and each flag, first stood."""
    blocks = []
    shared: dict[str, list[str]] = defaultdict(list)  # flags, by where they are described
    for block in help_text(command).replace(REPEATABLE, "").split("\n\n"):
        title, *entries = block.split("\n  ")
        if not entries:  # the usage, or the summary
            blocks.append(_wrapped(block))
            continue
        first = described.setdefault(block, command)
        if first != command and title != "Arguments:":
            shared[f"[{first}](#{first})"].append(f'all of "{title.rstrip(":")}"')
            continue
        new_entries = []
        for entry in entries:
            first = described.setdefault(entry, command)
            flag = f"`{entry.split()[0].rstrip(',:')}`"
            if first != command and entry.startswith("--"):
                shared[f"[{first}](#{first})"].append(flag)
            elif LIKE_THE_TARGETS.match(entry):
                shared["the `--target-` flag with the same ending"].append(flag)
            else:
                new_entries.append(_wrapped(entry, "  ", "      "))
        if new_entries:
            blocks.append("\n".join([title, *new_entries]))
    return "\n## {}\n\n```text\n{}\n```\n".format(command, "\n\n".join(blocks)) + "".join(
        f"\nAs for {place}: {', '.join(flags)}.\n" for place, flags in shared.items()
    )


def _wrapped(text: str, indent: str = "", later_indent: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        width=100,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_on_hyphens=False,
    )


def help_text(command: str) -> str:
    """In cyclopts' plain layout, with each flag on one line."""
    app, text = build_app(), io.StringIO()
    app.help_formatter = "plain"
    app.help_print([command], console=Console(file=text, width=10_000, color_system=None))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
