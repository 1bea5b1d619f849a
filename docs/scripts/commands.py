"""Write docs/commands.md from the commands' own help: python -m docs.scripts.commands"""

import io
import re
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from harmgauge.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parent.parent / "commands.md"
OPENING = """# Commands

This page is generated from `--help-all`; plain `--help` shows only a long command's common flags.
A flag that several commands share is described under the first. Results go to standard output, and
progress and messages to standard error. [Runs](runs.md#outcomes) has the exit codes.
"""


def page() -> str:
    described: dict[str, str] = {}
    return OPENING + "".join(_section(name, described) for name in COMMANDS)


def _section(command: str, described: dict[str, str]) -> str:
    """`described` has the command under which each group of flags, and each flag, first stood."""
    usage, summary, *panels = help_text(command).split("\n\n")
    blocks = [usage, summary]
    shared: dict[str, list[str]] = defaultdict(list)
    for panel in panels:
        title, *entries = re.split(r"\n(?=  \S)", panel.strip())
        first = described.setdefault(panel.strip(), command)
        if first != command and title != "Arguments:":
            shared[first].append(f'all of "{title.rstrip(":")}"')
            continue
        own = []
        for entry in entries:
            words = entry.split()
            first = described.setdefault(" ".join(words), command)
            if first != command and words[0].startswith("--"):
                shared[first].append(f"`{words[0].rstrip(',')}`")
            else:
                own.append(entry)
        if own:
            blocks.append("\n".join([title, *own]))
    return "\n## {}\n\n```text\n{}\n```\n".format(command, "\n\n".join(blocks)) + "".join(
        f"\nAs for [{first}](#{first}): {', '.join(flags)}.\n" for first, flags in shared.items()
    )


def help_text(command: str) -> str:
    text = io.StringIO()
    build_app().help_print([command], console=Console(file=text, width=100, color_system=None))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
