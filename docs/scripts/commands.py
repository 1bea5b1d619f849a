"""Write docs/commands.md from the commands' own help: python -m docs.scripts.commands"""

import io
import textwrap
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from harmgauge.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parent.parent / "commands.md"
OPENING = """# Commands

This page is generated from `--help-all`; plain `--help` shows only a long command's common flags.
A flag that several commands share is described under the first. Results go to standard output, and
progress and messages to standard error. See also [the exit codes](troubleshooting.md#exit-codes).
"""


def page() -> str:
    described: dict[str, str] = {}
    return OPENING + "".join(_section(name, described) for name in COMMANDS)


def _section(command: str, described: dict[str, str]) -> str:
    """`described` has the command under which each group of flags, and each flag, first stood."""
    blocks = []
    shared: dict[str, list[str]] = defaultdict(list)
    for block in help_text(command).split("\n\n"):
        title, *entries = block.split("\n  ")
        if not entries:  # the usage, or the summary
            blocks.append(_wrapped(block))
            continue
        first = described.setdefault(block, command)
        if first != command and title != "Arguments:":
            shared[first].append(f'all of "{title.rstrip(":")}"')
            continue
        new_entries = []
        for entry in entries:
            first = described.setdefault(entry, command)
            if first != command and entry.startswith("--"):
                shared[first].append(f"`{entry.split()[0].rstrip(',:')}`")
            else:
                new_entries.append(_wrapped(entry, "  ", "      "))
        if new_entries:
            blocks.append("\n".join([title, *new_entries]))
    return "\n## {}\n\n```text\n{}\n```\n".format(command, "\n\n".join(blocks)) + "".join(
        f"\nAs for [{first}](#{first}): {', '.join(flags)}.\n" for first, flags in shared.items()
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
