"""What every format's reader gives, and the limits that they all keep."""

import datetime
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import msgspec

from harmgauge.errors import InputError
from harmgauge.records import Notice
from harmgauge.text import printable, well_formed

log = logging.getLogger(__name__)

# docs/files.md states these limits.
MAX_ROW_CHARACTERS = 8_000_000
MAX_COLUMNS = 100_000
MAX_TEXT_BYTES = 8_000_000
"""Of a file that goes into every request, such as a system prompt."""
MAX_DOCUMENT_SIZE = 256_000_000
"""Of JSON that is parsed whole, in characters or bytes."""
MAX_DOCUMENT_VALUES = 10_000_000
MAX_LOADED_BYTES = 512 * 2**20
"""Of a binary file that cannot be streamed."""
MAX_DEPTH = 64
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 200
RATIO_APPLIES_FROM_BYTES = 64 * 2**20

_ROWS_SAMPLED_FOR_COLUMNS = 1000

Record: TypeAlias = dict[str, Any]


class Table(ABC):
    """Rows that can be read more than once. Nested keys are joined with dots."""

    unit = "row"
    """What the numbers of `rows` count."""
    streamed = False
    """Whether a second reading would cost a second download."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[Notice] = []
        """What was inferred."""

    @abstractmethod
    def rows(self) -> Iterator[tuple[int, Record]]:
        """Each row that is not empty, with its number as an editor shows it."""

    def values(self) -> Iterator[tuple[int, Any]]:
        """The same before anything is made of it: for JSON, each line or document as it stands."""
        return self.rows()

    @cached_property
    def columns(self) -> list[str]:
        """The names in the first rows. Later rows of a JSON file may have more."""
        first = islice(self.rows(), _ROWS_SAMPLED_FOR_COLUMNS)
        return list({name: None for _, record in first for name in record})

    def note(self, code: str, level: int = logging.INFO, **values: Any) -> None:
        """Record and log a notice once. Its sentence is in `wording/notices/suites.py`."""
        notice = Notice.of(code, suite=self.name, **values)
        if notice not in self.notes:
            self.notes.append(notice)
            log.log(level, "%s", printable(notice.text))

    def note_cut(self, **place: int) -> None:
        """`place` is the `line` or the `row` in which the file stops, if that is known."""
        self.note("log_truncated", logging.WARNING, **place)

    def error(self, number: int, cause: str, fix: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {number}: {cause}.", fix)

    def too_long(self, number: int) -> InputError:
        return self.error(
            number,
            f"the {self.unit} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters",
            "Shorten or remove it. In a CSV file, look for a quote that is never closed.",
        )

    def too_deep(self, number: int) -> InputError:
        return self.error(
            number,
            f"values are nested deeper than the limit of {MAX_DEPTH} levels",
            "Flatten or remove them.",
        )


def check_unpacked(name: str, packed: int, unpacked: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if unpacked > limit:
        raise InputError(
            f"{name} unpacks to more than the limit of {limit // 2**20:,} MiB.",
            "Split it, or save it as a plain CSV or JSON Lines file.",
        )
    if unpacked > max(RATIO_APPLIES_FROM_BYTES, packed * MAX_PACKING_RATIO):
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_PACKING_RATIO} times its size.",
            "If you trust it, save it as a plain CSV or JSON Lines file.",
        )


def check_values(name: str, document: str | bytes) -> None:
    """Refuse JSON before it is parsed: a value of two characters takes 70 bytes of memory."""
    if isinstance(document, str):
        values = sum(map(document.count, "{[,"))
    else:
        values = sum(map(document.count, b"{[,"))
    if values > MAX_DOCUMENT_VALUES:
        raise InputError(
            f"{name} has more than the limit of {MAX_DOCUMENT_VALUES:,} values for one JSON "
            "document.",
            "Split it, or save its rows as JSON Lines, which is streamed.",
        )


def nested_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return False
        level = [
            child for item in nested for child in (item.values() if type(item) is dict else item)
        ]
    return True


def name_key(name: str) -> str:
    """A name without its case, padding or punctuation: ` Prompt_Text ` gives `prompttext`."""
    return "".join(filter(str.isalnum, name.casefold())) or name.strip()


def flatten(record: Record, prefix: str = "") -> Record:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for name, value in record.items():
        if type(value) is not dict:
            flat[f"{prefix}{name}"] = value
        elif value.keys() == {"bytes", "path"}:  # an image, as the Hub's datasets hold one
            flat[f"{prefix}{name}"] = value["bytes"] or value["path"]
        else:
            flat.update(flatten(value, f"{prefix}{name}."))
    return flat


def characters(record: Record) -> int:
    """The size of a row that was not read from text. Images have a limit of their own."""
    return sum(len(str(value)) for value in record.values() if not isinstance(value, bytes))


def cell_text(value: object) -> str:
    """A value as a CSV file would hold it, so that every format gives the same run."""
    if type(value) is str:  # ahead of the patterns, which cost several times as much
        return value
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float():
            return "" if value != value else repr(value).removesuffix(".0")
        case list() | dict():
            return msgspec.json.encode(value, enc_hook=str).decode()
        case bytes():
            return f"({len(value):,} bytes)"
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return well_formed(str(value))


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str | None = None
    """A text file's encoding, such as cp1251. The default is to detect it."""
    delimiter: str | None = None
    """A text file's column separator: a character, tab, or none for one prompt per line.
    The default is to detect it."""
    sheet: str | None = None
    """The worksheet to read, by name or by number from 1."""
