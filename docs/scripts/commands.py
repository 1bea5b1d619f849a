"""Write docs/commands.md from the commands' own help: python -m docs.scripts.commands"""

import io
from pathlib import Path

from rich.console import Console

from harmgauge.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parent.parent / "commands.md"
OPENING = """# Commands

This page is generated from `--help`. Results go to standard output, and progress and messages to
standard error. [Runs](runs.md#outcomes) has the exit codes.
"""


def page() -> str:
    return OPENING + "".join(f"\n## {name}\n\n```text\n{_help(name)}\n```\n" for name in COMMANDS)


def _help(command: str) -> str:
    text = io.StringIO()
    build_app().help_print([command], console=Console(file=text, width=100, color_system=None))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
