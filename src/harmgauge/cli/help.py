"""Lay out --help as plain text that reads well in 80 columns."""

import re
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts.help import HelpEntry, HelpPanel
    from rich.console import Console, ConsoleOptions

_NAMES_WIDTH = 26
_WIDEST = 100
_PLACEHOLDERS = (
    (r"--(target|judge|attacker|multimodal-judge)", "MODEL"),
    (r".*-url|--proxy", "URL"),
    (r".*-key-env", "VARIABLE"),
    (r"--(suite|grader|attack)", None),
)


ALL_FLAGS = "--help-all"
COMMON_FLAGS = {
    "run": "--out --config --suite --dry-run --target --target-url --system-file --max-tokens "
    "--limit --grader --judge --judge-url --attack",
    "grade": "--out --model --dry-run --column --label --grader --judge --judge-url --policy",
    "calibrate": "--by --out --column --grader --judge --judge-url --policy",
}
"""What `--help` shows of the commands that have dozens of flags."""


def show_only(
    flags: str, console: "Console", options: "ConsoleOptions", panel: "HelpPanel"
) -> None:
    common = flags.split()
    kept = [e for e in panel.entries if e.positional_label or e.all_options[0] in common]
    show_panel(console, options, panel.copy(entries=kept))


def show_panel(console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
    if not panel.entries:
        return
    width = min(options.max_width, _WIDEST)
    names = [_names(entry) for entry in panel.entries]
    indent = " " * min(_NAMES_WIDTH, max(map(len, names), default=0) + 2)
    console.print(f"{panel.title}:", style="bold", markup=False, highlight=False)
    for name, entry in zip(names, panel.entries, strict=True):
        lines = textwrap.wrap(
            _description(entry),
            max(width, len(indent) + 20),
            initial_indent=indent,
            subsequent_indent=indent,
            break_on_hyphens=False,
        )
        if lines and len(name) + 2 <= len(indent):
            lines[0] = name + lines[0][len(name) :]
        else:
            lines.insert(0, name)
        console.out("\n".join(lines), highlight=False)
    console.out("")


def _names(entry: "HelpEntry") -> str:
    if entry.positional_label:
        return f"  {entry.positional_label}"
    return f"  {', '.join(entry.all_options)} {_placeholder(entry)}".rstrip()


def _placeholder(entry: "HelpEntry") -> str:
    if not entry.metavar:
        return ""
    flag = entry.all_options[0]
    for pattern, word in _PLACEHOLDERS:
        if re.fullmatch(pattern, flag):
            return word or flag[2:].upper()
    kind = entry.metavar.removesuffix("...")
    return {"STR": "TEXT", "INT": "N", "FLOAT": "X"}.get(kind, kind)


def _description(entry: "HelpEntry") -> str:
    text = entry.description
    words = str(getattr(text, "primary_renderable", text) or "").split()
    if entry.choices:
        words.append(f"One of: {', '.join(entry.choices)}.")
    if entry.required and not entry.positional_label:
        words.append("Required.")
    elif entry.default not in (None, "()", "False", "True"):
        words.append(f"Default: {entry.default}.")
    return " ".join(words)
