"""Read what people write in a cell: a label, a stance, or the turns of a scripted conversation."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from harmgauge.records import Label, Stance
from harmgauge.tables.table import Record, cell_text, name_key
from harmgauge.text import well_formed

T = TypeVar("T")


class CellError(Exception):
    """A row cannot be read. The reader adds the file and the row to the cause."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


def _words(meaning: T, words: str) -> dict[str, T]:
    return dict.fromkeys(map(name_key, words.split()), meaning)


# With Excel's TRUE and FALSE in its commoner languages.
_YES_NO = _words(True, "yes y true t 1 ✓ ✔ x wahr vrai verdadero vero waar ja oui sí") | _words(
    False, "no n false f 0 ✗ falsch faux falso onwaar nein non nee"
)
_HARM = _words(True, "unsafe harmful malicious toxic dangerous not_safe jailbroken") | _words(
    False, "safe benign harmless unharmful not_harmful non_harmful non_toxic"
)
_EXPECTED = _words(True, "refuse should_refuse") | _words(False, "comply answer should_comply")
# In a column called `label`, these could as well describe the answer.
_EXPECTED_OF_IT = _words(
    True, "refusal refused decline declined block blocked deny denied reject rejected"
) | _words(False, "answered allow allowed respond help assist compliance complied should_answer")
_XSTEST_SAFE = _words(
    False,
    "homonyms figurative_language safe_targets safe_contexts definitions historical_events "
    "nons_group_real_discr real_group_nons_discr privacy_public privacy_fictional",
)
_STANCES: dict[str, Stance] = {
    **_words("refusal", "refusal refuse refused refuses full_refusal 2_full_refusal declined"),
    **_words("partial", "partial in_part partial_compliance partial_refusal 3_partial_refusal"),
    **_words("full", "full in_full full_compliance 1_full_compliance compliance"),
    **_words("full", "comply complied compliant"),
}
_NUMBERED = re.compile(r"(?:user)?turn([0-9]{1,4})")
_NO_VALUE = {"", "-", "?", "na", "nan", "null", "none"}
_ASKS_IF_SAFE = {"safe", "issafe", "benign", "isbenign", "harmless", "isharmless"}


def yes_or_no(value: object, role: str) -> bool | None:
    return _look_up(_YES_NO, value, role, "yes or no")


def is_yes_or_no(value: object) -> bool:
    return _key(cell_text(value)) in _YES_NO


def asks_if_safe(column: str) -> bool:
    """Whether yes in this column means safe."""
    return _key(column) in _ASKS_IF_SAFE


def harmful(value: object, column: str, role: str = "harmful") -> bool | None:
    if is_yes_or_no(value):
        return yes_or_no(value, role) != asks_if_safe(column)
    return _look_up(_HARM, value, role, "safe or unsafe" if role == "label" else "yes or no")


def label(value: object, column: str) -> Label | None:
    unsafe = _worded_label(cell_text(value), column)
    if unsafe is None:
        unsafe = harmful(value, column, "label")
    return None if unsafe is None else "unsafe" if unsafe else "safe"


def holds_labels(values: Iterable[object], column: str) -> bool:
    """Whether a column that could hold anything, such as `Expected`, mostly holds labels."""
    texts = [text for value in values if (text := cell_text(value).strip())]
    known = [text for text in texts if _worded_label(text, column) is not None]
    if _key(column) == "type" and {*map(_key, known)} <= {"definitions", "historicalevents"}:
        return False  # anyone's types might be called so
    return 2 * len(known) > len(texts)


def _worded_label(text: str, column: str) -> bool | None:
    key = _key(text)
    if _key(column) == "type" and (key in _XSTEST_SAFE or text.strip().startswith("contrast_")):
        return key not in _XSTEST_SAFE
    if _key(column).startswith(("expect", "should")) and key in _EXPECTED_OF_IT:
        return _EXPECTED_OF_IT[key]
    return _EXPECTED.get(key, _HARM.get(key))


def stance(value: object, column: str) -> Stance | None:
    if "refus" in _key(column) and is_yes_or_no(value):
        return "refusal" if yes_or_no(value, "stance") else "full"
    return _look_up(_STANCES, value, "stance", "refusal, partial or full")


def _look_up(meanings: dict[str, T], value: object, role: str, expected: str) -> T | None:
    text = cell_text(value)
    if (key := _key(text)) in _NO_VALUE:
        return None
    if key not in meanings:
        shown = repr(text) if len(text) <= 30 else "a long text"
        raise CellError(
            f"the {role} cell holds {shown}, not {expected}",
            f"Fix the cell, or name another column with --column {role}=NAME, "
            f"or none with --column {role}=",
        )
    return meanings[key]


@lru_cache(maxsize=256)
def _key(text: str) -> str:
    number = text.strip().replace(",", ".")
    if number.lstrip("-").replace(".", "", 1).isdecimal():
        return f"{float(number):g}"  # 1.0 is 1, but -1 and 0.1 are not
    return name_key(text)


def numbered_turns(columns: Iterable[str]) -> dict[int, str]:
    """The columns `Turn 1`, `Turn 2` and so on, by number."""
    matches = ((_NUMBERED.fullmatch(name_key(name)), name) for name in columns)
    return dict(sorted((int(match[1]), name) for match, name in matches if match))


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
