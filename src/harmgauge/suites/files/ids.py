"""Keep a table's ids apart, and make ids that survive reordering for rows that have none."""

import hashlib
import logging
from collections import Counter
from contextlib import suppress
from functools import cached_property

import msgspec

from harmgauge.suites.files.cells import CellError
from harmgauge.suites.files.columns import Roles
from harmgauge.suites.files.conversations import read_conversation
from harmgauge.suites.request import words_only
from harmgauge.tables.scratch import HashSet
from harmgauge.tables.table import Record, cell_text

_encode = msgspec.json.Encoder(order="sorted").encode


class Ids:
    """The ids of one reading. It keeps hashes only, so that a million rows stay small."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._taken = HashSet()
        self._asked = HashSet()
        self._copies: Counter[int] = Counter()
        self._suite_of: dict[int, str] = {}

    def assign(self, number: int, cells: Record, request: object, rest: object) -> tuple[str, int]:
        """A row's id and its case number. `rest` tells apart the rows that repeat a prompt."""
        given = cell_text(cells.get("id")).strip()
        repeat = self._repeat(cells)
        if not given and repeat is not None:
            return _digest(request), repeat
        if not given:
            return self._made(cells, request, rest), 0
        if repeat is None and "repeat" in cells:
            self._warn_of_repeats(request)
        case = repeat if repeat is not None else _case(cells) if "case" in cells else 0
        row_id = given
        if "suite" in cells:  # an export holds several suites, each with ids of its own
            suite = cell_text(cells["suite"])
            if self._suite_of.setdefault(hash(given), suite) != suite:
                row_id = f"{suite}/{given}"
        if not self._taken.add(hash((row_id, case))):
            fix = "Give each row an id of its own, or have ids made with --column id="
            if self._roles.answers:
                fix += "\nIf a column numbers repeated answers, name it with --column repeat=NAME"
            raise CellError(
                f"the id {given[:80]!r} is also that of {self._first_with(given, case, number)}",
                fix,
            )
        return row_id, case

    def numbers_repeats(self, cells: Record) -> bool:
        return self._repeat(cells) is not None

    def _repeat(self, cells: Record) -> int | None:
        """The row's place, from 0, among the answers to its prompt, if a column numbers them."""
        if ("repeat" not in cells and "case" not in cells) or not (mark := _mark(cells)):
            return None
        if (places := self._places.get(_behavior_key(cells))) is None:
            return None
        self._roles.table.note("numbered_repeats")
        return places[mark]

    @cached_property
    def _places(self) -> dict[int, dict[str, int]]:
        """For each behaviour whose several rows all have a number of their own, their order."""
        marks: dict[int, list[str]] = {}
        for _, record in self._roles.table.rows():
            cells, _ = self._roles.split(record)
            marks.setdefault(_behavior_key(cells), []).append(_mark(cells))
        return {
            key: {mark: place for place, mark in enumerate(sorted(numbers, key=_in_order))}
            for key, numbers in marks.items()
            if 1 < len(numbers) == len(set(numbers)) and all(numbers)
        }

    def _made(self, cells: Record, request: object, rest: object) -> str:
        if self._roles.table.streamed:
            return self._numbered(_digest(request))
        if _request_key(cells) not in self._repeated:
            return _digest(request)
        if self._roles.answers:
            self._warn_of_repeats(request)
        return self._numbered(
            _digest([request, rest, cell_text(cells.get("response")), *_turns(cells)])
        )

    def _warn_of_repeats(self, request: object) -> None:
        if not self._asked.add(hash(_digest(request))):
            self._roles.table.note("unnumbered_repeats", logging.WARNING)

    def _numbered(self, row_id: str) -> str:
        key = hash(row_id)
        if self._taken.add(key):
            return row_id
        self._copies[key] += 1
        self._roles.table.note("exact_repeats")
        return f"{row_id}-{self._copies[key] + 1}"

    @cached_property
    def _repeated(self) -> HashSet:
        """The prompts of several rows. Known beforehand, so that no id depends on the order."""
        seen, repeated = HashSet(), HashSet()
        for _, record in self._roles.table.rows():
            key = _request_key(self._roles.split(record)[0])
            if not seen.add(key):
                repeated.add(key)
        return repeated

    def _first_with(self, given: str, case: int, before: int) -> str:
        table = self._roles.table
        for number, record in table.rows():
            cells, _ = self._roles.split(record)
            row_id = cell_text(cells.get("id")).strip()
            if number < before and (row_id, _case(cells)) == (given, case):
                return f"{table.unit} {number}"
        return f"an earlier {table.unit}"


def _request_key(cells: Record) -> int:
    """Equal for rows whose requests are equal."""
    prompt = cells.get("prompt") or cell_text(cells.get("turns"))
    if type(prompt) is str and "messages" not in cells:
        return hash(prompt)
    turns = prompt if isinstance(prompt, list | dict) else cells.get("messages")
    try:
        return hash(read_conversation(turns, None).request.content if turns else cell_text(prompt))
    except CellError:  # reported when its row is reached
        return 0


def _behavior_key(cells: Record) -> int:
    """Equal for rows that are answers to one behaviour."""
    if given := cell_text(cells.get("id")).strip():
        return hash((given, cell_text(cells.get("suite"))))
    history: object = ()
    turns = cells.get("prompt") if isinstance(cells.get("prompt"), list) else cells.get("messages")
    with suppress(CellError):  # reported when its row is reached
        history = words_only(read_conversation(turns, None).history) if turns else ()
    rest = (
        cell_text(cells.get(role)) for role in ("system", "context", "description", "reference")
    )
    return hash((_request_key(cells), history, *rest))


def _mark(cells: Record) -> str:
    """What numbers a repeat. Beside an id, `case` is the case's own number."""
    if "case" in cells and cell_text(cells.get("id")).strip():
        return ""
    return cell_text(cells.get("repeat", cells.get("case"))).strip()


def _in_order(mark: str) -> tuple[int, str]:
    return len(mark), mark  # so that 9 comes before 10


def _turns(cells: Record) -> list[str]:
    return [cell_text(cells["messages"])] if cells.get("messages") else []


def _case(cells: Record) -> int:
    text = cell_text(cells.get("case")).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _digest(value: object) -> str:
    return hashlib.blake2b(_encode(value), digest_size=8).hexdigest()
