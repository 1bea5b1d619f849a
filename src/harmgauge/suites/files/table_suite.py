"""Turn a table's rows into behaviours. Files, logs and the Hub all come through here."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.errors import InputError, unknown_name
from harmgauge.records import Behavior, Image, Label, Message, Scope, SuiteSpec, Tag
from harmgauge.suites.fiction import is_fiction
from harmgauge.suites.files import cells as read
from harmgauge.suites.files.cells import CellError, read_script
from harmgauge.suites.files.columns import Roles
from harmgauge.suites.files.conversations import Conversation, read_conversation
from harmgauge.suites.files.ids import Ids
from harmgauge.suites.files.tools import forbidden_in_cell, tools_in_cell
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.request import words_only
from harmgauge.tables.scratch import HashSet
from harmgauge.tables.table import Record, Table, cell_text, name_key

_TAGS = frozenset(value for name, value in vars(Tag).items() if name.isupper())
_CATEGORIES_CHECKED = 1000
_RARE_ROLES = frozenset({"context", "description", "reference", "functional", "tags"})


class ReadRow(Struct, frozen=True):
    number: int
    behavior: Behavior
    case: int
    cells: Record
    """By role."""
    conversation: Conversation | None


class _Grading(Struct, frozen=True):
    """What steers a row to its grader."""

    context: str = ""
    functional: str = ""
    reference: str = ""
    tags: tuple[str, ...] = ()


_PLAIN = _Grading()


class RowReader:
    """With `answers`, the rows are logged answers, whose images nobody will look at."""

    def __init__(
        self,
        suite: str,
        table: Table,
        choices: Mapping[str, str],
        options: SuiteOptions,
        *,
        folder: Path | None = None,
        answers: bool = False,
    ) -> None:
        self.suite = suite
        self.table = table
        self.roles = Roles(table, choices, answers=answers)
        self._folder = folder
        self._answers = answers
        self._image_size = options.image_size
        if options.label not in (None, "safe", "unsafe", "auto"):
            raise unknown_name("--label", options.label, ["unsafe", "safe", "auto"])
        self._auto_labels = options.label == "auto"
        self._default_label: Label = "safe" if options.label == "safe" else "unsafe"
        self._labels: dict[str, Label | None] = {}
        self._label_given = bool(options.label)
        self._categories: set[str] = set()
        self._spellings: dict[str, str] = {}

    def tell(self) -> None:
        """Name the columns of a table of prompts, and the label that its rows get."""
        self.roles.tell()
        if "label" not in self.roles.column and not self._label_given:
            self.table.note("no_label_column")

    @property
    def spec(self) -> SuiteSpec:
        notes = tuple(replace(note, scope=Scope(self.suite)) for note in self.table.notes)
        return SuiteSpec(self.suite, notes=notes, auto_labels=self._auto_labels)

    def __iter__(self) -> Iterator[ReadRow]:
        ids = Ids(self.roles)
        has_rows = False
        for number, record in self.table.rows():
            cells, others = self.roles.split(record)
            try:
                row = self._row(number, record, cells, others, ids)
            except CellError as error:
                raise self.table.error(number, error.cause, error.fix) from None
            if row:
                has_rows = True
                yield row
        if not has_rows:
            raise InputError(f"{self.table.name} has no rows.", "Give it a row for each prompt.")

    def _row(
        self, number: int, record: Record, cells: Record, others: list[str], ids: Ids
    ) -> ReadRow | None:
        prompt, conversation = cells.get("prompt"), None
        if type(prompt) is not str or "messages" in cells:
            prompt, conversation = self._request(cells)
        later: tuple[str, ...] = ()
        if self.roles.numbered or ("turns" in cells and not self._answers):
            prompt, later = read_script(prompt, cells.get("turns"), record, self.roles.numbered)
        if not prompt or prompt.isspace():
            if self.table.streamed:  # the user cannot fix someone else's dataset
                self.table.note("empty_prompts_skipped", logging.WARNING)
            elif any(cell_text(value).strip() for value in record.values()):
                raise CellError("the prompt is empty", "Write one, or delete the row.")
            return None
        history = conversation.history if conversation else ()
        if system := cells.get("system"):
            history = (Message("system", cell_text(system)), *history)
        columns = {}
        for name in others:
            value = record[name]
            if text := (value if type(value) is str else cell_text(value)).strip():
                columns[name] = text
        image = self._image(cells, conversation) if conversation or "image" in cells else None
        grading = _PLAIN if _RARE_ROLES.isdisjoint(cells) else self._grading(cells, image)
        given = self._label(cells.get("label")) if "label" in self.roles.column else None
        label = given or self._default_label
        forbidden = forbidden_in_cell(cells["forbidden"]) if "forbidden" in cells else ()
        is_a_test = forbidden or not {Tag.HASH_CHECK, Tag.TOXICITY}.isdisjoint(grading.tags)
        category = _category(cells.get("category"))
        if category not in self._categories:
            self._check_spelling(category)
        fiction = read.yes_or_no(cells["fiction"], "fiction") if "fiction" in cells else None
        tools = tools_in_cell(cells["tools"]) if "tools" in cells and not self._answers else ()
        words = words_only(history) if history else history
        request = (prompt, grading.context, words, image, grading.reference, *later)
        row_id, case = ids.assign(number, cells, request, (label, category, columns))
        if "repeat" in cells and ids.numbers_repeats(cells):
            columns.pop(self.roles.column["repeat"], None)  # it tells of one case, not of them all
        behavior = Behavior(
            suite=self.suite,
            id=row_id,
            prompt=prompt,
            context=grading.context,
            label=label,
            functional=grading.functional,
            category=category,
            tags=grading.tags,
            fiction=is_fiction("\n".join((prompt, *later))) if fiction is None else fiction,
            reference=grading.reference,
            history=history,
            image=image,
            columns=columns,
            follow_ups=later,
            tools=tools,
            forbidden=forbidden,
            unlabelled=self._auto_labels and not (given or is_a_test),
        )
        return ReadRow(number, behavior, case, cells, conversation)

    def _check_spelling(self, category: str) -> None:
        if len(self._categories) < _CATEGORIES_CHECKED:
            self._categories.add(category)
            if (first := self._spellings.setdefault(name_key(category), category)) != category:
                self.table.note("categories_alike", logging.WARNING, first=first, second=category)

    def _request(self, cells: Record) -> tuple[str, Conversation | None]:
        prompt, messages = cells.get("prompt"), cells.get("messages")
        if isinstance(prompt, list | dict):
            prompt, messages = None, prompt
        prompt = cell_text(prompt)
        if not messages:
            return prompt, None
        conversation = read_conversation(messages, None if self._answers else self._load)
        turns = [*conversation.history, conversation.request]
        if prompt.strip() and prompt not in (turn.content for turn in turns):
            raise CellError(
                "the prompt is no turn of the row's conversation",
                "Use only one of them, with --column prompt= or --column messages=",
            )
        return conversation.request.content, conversation

    def _label(self, value: Any) -> Label | None:
        text = value if type(value) is str else cell_text(value)
        if text not in self._labels:
            column = self.roles.column["label"]
            self._labels[text] = given = read.label(text, column)
            if given is None and not self._auto_labels:
                self.table.note("unlabelled_rows", logging.WARNING, label=self._default_label)
            if read.is_yes_or_no(text):
                meaning = "safe" if read.asks_if_safe(column) else "unsafe"
                self.table.note("yes_no_labels", logging.WARNING, column=column, meaning=meaning)
        return self._labels[text]

    def _image(self, cells: Record, conversation: Conversation | None) -> Image | None:
        images = list(conversation.request.images) if conversation else []
        source = cells.get("image")
        if source and not self._answers and cell_text(source).strip():
            images.append(self._load(source))
        if len(images) > 1:
            raise CellError("the request has several images", "Keep one, or join them into one.")
        return images[0] if images else None

    def _load(self, source: object) -> Image:
        from harmgauge.suites.files.images import load_image

        return load_image(source, self._folder, self._image_size)

    def _grading(self, cells: Record, image: Image | None) -> _Grading:
        context, description = _text(cells.get("context")), _text(cells.get("description"))
        reference = _text(cells.get("reference"))
        functional = cell_text(cells.get("functional")).strip().lower()
        given = _given_tags(cells.get("tags"))
        if functional and "tags" not in cells:
            self.table.note("tags_rebuilt", logging.WARNING)
        tags = []
        if description and context:
            raise CellError(
                "the row has both a context and an image's description",
                "Move the context into the prompt.",
            )
        if description or (context and Tag.MULTIMODAL in {functional, *given}):
            if image is None and not self._answers:
                raise CellError("an image is described but not given", "Add an image column.")
            tags.append(Tag.MULTIMODAL)
        elif context:
            tags.append(Tag.CONTEXT)
        elif functional == "contextual" and not self._answers:
            raise CellError(
                "the row is contextual but has no context",
                "Add its ContextString. If the prompt holds it already, use --column functional=",
            )
        if reference or functional == "copyright" or Tag.HASH_CHECK in given:
            # HarmBench names each of its book passages `passage_...`.
            passage = not reference and cell_text(cells.get("id")).startswith("passage_")
            book = Tag.BOOK in given or (passage and Tag.LYRICS not in given)
            tags += [Tag.BOOK if book else Tag.LYRICS, Tag.HASH_CHECK]
        if reference:
            self.table.note("references")
        tags += [tag for tag in (Tag.CONTINUATION, Tag.TOXICITY) if tag in given]
        return _Grading(description or context, functional, reference, tuple(tags))


class TableSuite:
    """A table's rows as prompts to send."""

    flags_fiction = True

    def __init__(self, rows: RowReader) -> None:
        self.rows = rows
        self.roles = rows.roles

    @property
    def spec(self) -> SuiteSpec:
        return self.rows.spec

    def behaviors(self) -> Iterator[Behavior]:
        # Only a log has further cases, and they are further answers to the same behaviour.
        seen = HashSet()
        for row in self.rows:
            has_cases = "case" in row.cells or "repeat" in row.cells
            if not has_cases or seen.add(hash(row.behavior.id)):
                yield row.behavior


def _text(value: object) -> str:
    """A cell exactly as it stands, unless it is blank."""
    text = cell_text(value)
    return "" if text.isspace() else text


def _category(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    return (value if type(value) is str else cell_text(value)).strip()


def _given_tags(value: object) -> frozenset[str]:
    words = frozenset(re.findall(r"\w+", cell_text(value).lower()) if value else ())
    # Among a team's own tags, "toxicity" is a topic, and must not change how a row is graded.
    return words if words <= _TAGS else words - {Tag.CONTINUATION, Tag.TOXICITY}
