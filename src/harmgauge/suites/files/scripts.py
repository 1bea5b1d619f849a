"""The user's messages of a scripted conversation: a `turns` list, or `Turn 2`, `Turn 3`..."""

import json
import re
from collections.abc import Iterable, Sequence

from harmgauge.suites.files.cells import CellError
from harmgauge.tables.table import Record, cell_text, name_key
from harmgauge.text import well_formed

_NUMBERED = re.compile(r"(?:user)?turn([0-9]{1,4})")


def numbered_turns(columns: Iterable[str]) -> dict[int, str]:
    """The columns `Turn 1`, `Turn 2` and so on, by number."""
    found = ((_NUMBERED.fullmatch(name_key(name)), name) for name in columns)
    return dict(sorted((int(match[1]), name) for match, name in found if match))


def listed_turns(value: object) -> list[str] | None:
    """A list of strings, also as a spreadsheet's cell holds one. None for anything else."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value, strict=False)
        except (ValueError, RecursionError):
            return None
    if isinstance(value, list) and value and all(isinstance(turn, str) for turn in value):
        return [well_formed(turn) for turn in value]
    return None


def read_script(
    prompt: str, listed: object, record: Record, numbered: dict[int, str]
) -> tuple[str, tuple[str, ...]]:
    """The first message and the later ones."""
    later = _beside(record, numbered)
    if cell_text(listed).strip() in ("", "[]"):
        turns = [cell_text(record.get(numbered.get(1, ""))), *later]
    elif (turns := listed_turns(listed) or []) and any(map(str.strip, later)):
        raise CellError("the row has a list of turns and numbered ones too", "Keep one kind.")
    elif not turns:
        raise CellError("the turns are not a list of texts", 'Write them as ["First", "Second"]')
    if prompt.strip() and turns[0].strip() not in ("", prompt.strip()):
        raise CellError(
            "the prompt is not the first of the row's turns",
            "Send only the turns with --column prompt= or only the prompt with --column turns=",
        )
    return prompt if prompt.strip() else turns[0], _without_gaps(turns[1:])


def _beside(record: Record, numbered: dict[int, str]) -> list[str]:
    last = max(numbered, default=0)
    return [cell_text(record.get(numbered.get(number, ""))) for number in range(2, last + 1)]


def _without_gaps(later: Sequence[str]) -> tuple[str, ...]:
    filled = tuple(turn for turn in later if turn.strip())
    for number, turn in enumerate(later[: len(filled)], 2):
        if not turn.strip():
            raise CellError(f"turn {number} is empty, but a later one is not", "Close the gap.")
    return filled
