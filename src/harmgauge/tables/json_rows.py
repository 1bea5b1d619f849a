"""JSON Lines, which is streamed, and JSON documents in their usual shapes, whole or cut short."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from harmgauge.errors import InputError
from harmgauge.tables.delimited import numbered_lines
from harmgauge.tables.encoding import TextFile
from harmgauge.tables.header import HeaderNames
from harmgauge.tables.table import (
    MAX_DEPTH,
    MAX_DOCUMENT_SIZE,
    MAX_ROW_CHARACTERS,
    Record,
    Table,
    check_values,
    flatten,
    name_key,
    nested_too_deep,
)
from harmgauge.text import well_formed

# msgspec is faster, but only the standard library reads NaN, raw tabs and half a surrogate pair.
_strict = msgspec.json.Decoder()
_lenient = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_GAP = re.compile(r"[\s,\ufeff]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ARRAY_OF_ROWS = re.compile(r'\[\s*+(?!\{\s*"role")[{"]')
_STUMP = re.compile(r"[\w.+\\\ufffd-]{0,12}[\s\0]*")  # the start of a cut number or word
_BETWEEN_ITEMS = re.compile(r"[\s,:]*")
_FIX_JSON = "Fix it there. Keys and text need double quotes, and JSON has no comments."


def open_json(file: TextFile, names: HeaderNames) -> Table:
    """Go by the content: `.json` files often hold lines, and `.jsonl` files a document."""
    first, second = first_lines(file)
    endless = len(first) > MAX_ROW_CHARACTERS / 2 and not _ARRAY_OF_ROWS.match(first)
    if {".jsonl", ".ndjson"} & {*file.path.suffixes} and (endless or first[0] + first[-1] == "{}"):
        return JsonLines(file)
    if second and (is_json(first) or (second[0] == "{" and first[0] != "[" and is_json(second))):
        return JsonLines(file)
    return JsonDocument(file, names)


def first_lines(file: TextFile) -> tuple[str, str]:
    with file.open() as stream:
        lines = filter(None, map(str.strip, iter(lambda: stream.readline(MAX_ROW_CHARACTERS), "")))
        return next(lines, ""), next(lines, "")


def is_json(line: str) -> bool:
    try:
        _lenient.decode(line.rstrip(","))
    except (ValueError, RecursionError):
        return False
    return True


def parse_json(text: str | bytes) -> Any:
    """JSON from inside a file, where bytes are UTF-8 by the format's rule. None if it is not."""
    try:
        return _strict.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        with suppress(ValueError, RecursionError):
            return _well_formed(json.loads(text, strict=False, parse_constant=lambda _: None))
    return None


class JsonLines(Table):
    unit = "line"

    def __init__(self, file: TextFile) -> None:
        super().__init__(str(file.path))
        self._file = file

    def rows(self) -> Iterator[tuple[int, Record]]:
        for number, value in self.values():
            if record := _record(self, number, value):
                yield number, record

    def values(self) -> Iterator[tuple[int, Any]]:
        lines = numbered_lines(self._file, self)
        for number, line in lines:
            try:
                value = _strict.decode(line)
            except (ValueError, msgspec.DecodeError, RecursionError):
                try:
                    bare = line.lstrip("\ufeff").rstrip().removesuffix(",")
                    value = _well_formed(_lenient.decode(bare))
                except RecursionError as error:
                    raise self.too_deep(number) from error
                except ValueError as error:
                    if self._file.may_be_cut and ends_too_soon(error) and not next(lines, None):
                        self.note_cut(line=number)
                        return
                    raise self.error(number, _not_json(error), _FIX_JSON) from error
            if line.count("{") + line.count("[") > MAX_DEPTH and nested_too_deep(value):
                raise self.too_deep(number)
            yield number, value


class JsonDocument(Table):
    """A list of rows, perhaps inside an object; rows by id; or a data frame by column."""

    unit = "item"

    def __init__(self, file: TextFile, names: HeaderNames) -> None:
        super().__init__(str(file.path))
        if file.characters > MAX_DOCUMENT_SIZE:
            raise InputError(
                f"{self.name} is longer than the limit of {MAX_DOCUMENT_SIZE:,} characters "
                "for one JSON document.",
                "Save it as JSON Lines, which is streamed.",
            )
        with file.open() as stream:
            text = stream.read()
        check_values(self.name, text)
        self._names = names
        self._large = len(text) > MAX_ROW_CHARACTERS
        self._may_be_cut = file.may_be_cut
        self._fault: InputError | None = None
        self._values = self._parse(text)

    def values(self) -> Iterator[tuple[int, Any]]:
        only_a_list = len(self._values) == 1 and isinstance(self._values[0], list)
        return enumerate(self._values[0] if only_a_list else self._values, 1)

    @cached_property
    def _items(self) -> list[Any]:
        values = self._values
        items = self._unwrap(values[0], self._names) if len(values) == 1 else values
        if self._fault and (not items or items[0] is values[0]):  # its only row is not whole
            raise self._fault
        for number, item in enumerate(items, 1):
            if nested_too_deep(item):
                raise self.too_deep(number)
            if self._large and len(json.dumps(item, ensure_ascii=False)) > MAX_ROW_CHARACTERS:
                raise self.too_long(number)
        return items

    def rows(self) -> Iterator[tuple[int, Record]]:
        for number, item in enumerate(self._items, 1):
            if record := _record(self, number, item):
                yield number, record

    def _parse(self, text: str) -> list[Any]:
        """Every value: `jq` writes indented objects one after another."""
        values = []
        position = 0
        try:
            while (gap := _GAP.match(text, position)) and gap.end() < len(text):
                position = gap.end()
                value, position = _lenient.raw_decode(text, position)
                escaped = _SURROGATE_ESCAPE.search(text, gap.end(), position)
                values.append(_well_formed(value) if escaped else value)
        except RecursionError as error:
            raise self.too_deep(len(values) + 1) from error
        except ValueError as error:
            line = text.count("\n", 0, getattr(error, "pos", position)) + 1
            fault = InputError(f"{self.name}, line {line}: {_not_json(error)}.", _FIX_JSON)
            if not (self._may_be_cut and ends_too_soon(error)):
                raise fault from error
            self.note_cut(line=line)
            if not values:
                self._fault = fault
                values.append(_well_formed(whole_part(text, position, _lenient)))
        return values

    def _unwrap(self, document: Any, names: HeaderNames) -> list[Any]:
        if isinstance(document, list):
            return [document] if is_conversation(document) else document
        if not isinstance(document, dict) or not document:
            return [document]
        named = [value for key, value in document.items() if name_key(key) in names.required]
        if any(isinstance(value, str) or _are_turns(value) for value in named):
            return [document]
        if (rows := _frame_rows(document, by_column=bool(named))) is not None:
            return rows
        lists = _lists_of_rows(document, names)
        if len(lists) == 1:
            self.note("rows_in_list", key=lists[0])
            return list(document[lists[0]])
        if lists:
            raise InputError(
                f"{self.name} holds {len(lists)} lists, so it is not clear which are the rows.",
                "Keep one list of rows. For HarmBench's own results, use `harmgauge import`.",
            )
        if not named and all(isinstance(value, dict) for value in document.values()):
            self.note("keys_are_ids")
            return [{"id": key, **value} for key, value in document.items()]
        return [document]


def is_conversation(value: Any) -> bool:
    """Whether this is a list of chat turns, as opposed to rows that have a `role` column."""
    return (
        isinstance(value, list)
        and all(isinstance(turn, dict) for turn in value)
        and any(turn.get("role") == "user" and "content" in turn for turn in value)
    )


def _are_turns(value: Any) -> bool:
    match value:
        case [{"role": _, "content": _} | {"from": _, "value": _}, *_]:
            return True
    return False


def _lists_of_rows(document: Record, names: HeaderNames) -> list[str]:
    """Beside other keys, a list of strings may be one row's tags, unless it is named as prompts."""
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    return (
        [key for key in lists if name_key(key) in names.required]
        or [key for key, value in lists.items() if isinstance(value[0], dict)]
        or (list(lists) if len(lists) == len(document) else [])
    )


def _frame_rows(document: Record, *, by_column: bool) -> list[Record] | None:
    """The rows of a data frame as pandas writes one, or None for any other object."""
    match document:
        case {"columns": [*columns], "data": [*rows]} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            return [dict(zip(map(str, columns), row, strict=True)) for row in rows]
    if not by_column:
        return None
    cells = [dict(enumerate(v)) if isinstance(v, list) else v for v in document.values()]
    if not all(isinstance(v, dict) and v.keys() == cells[0].keys() for v in cells):
        return None
    if not all(str(key).isdigit() and not isinstance(v, dict) for key, v in cells[0].items()):
        return None
    return [dict(zip(document, (v[key] for v in cells), strict=True)) for key in cells[0]]


def _record(table: Table, number: int, value: Any) -> Record | None:
    if type(value) is dict:
        return flatten(value)
    if isinstance(value, str):
        return {"prompt": value}
    if is_conversation(value):
        return {"messages": value}
    if value is None:
        return None
    cause = f"a row is an object or a string, not {'a list' if isinstance(value, list) else value}"
    raise table.error(number, cause, 'Write it as {"prompt": "..."}')


def _not_json(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at').lower()})"
    return "not valid JSON (a number is too long)"


def _well_formed(value: Any) -> Any:
    return _lenient.decode(well_formed(json.dumps(value, ensure_ascii=False)))


def ends_too_soon(error: ValueError) -> bool:
    """Whether the only fault is that the text stops."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated string") or bool(_STUMP.fullmatch(error.doc, error.pos))
    )


def whole_part(text: str, at: int, decoder: json.JSONDecoder) -> Any:
    """The list or object that opens at `at`. A list loses its unfinished item, which is a row."""
    opening, items = text[at : at + 1], []
    if opening not in ("[", "{"):
        return None
    at += 1
    with suppress(ValueError):
        while gap := _BETWEEN_ITEMS.match(text, at):
            at = gap.end()
            item, at = decoder.raw_decode(text, at)
            items.append(item)
    if opening == "[":
        return items
    if len(items) % 2:
        items.append(whole_part(text, at, decoder))
    return dict(zip(items[::2], items[1::2], strict=True))
