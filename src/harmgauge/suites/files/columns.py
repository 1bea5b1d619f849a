"""Decide which column plays which role, from the usual names and from --column."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from harmgauge.errors import InputError, unknown_name
from harmgauge.suites.files.cells import holds_labels, listed_turns, numbered_turns
from harmgauge.tables.header import HeaderNames
from harmgauge.tables.table import Record, Table, cell_text, name_key
from harmgauge.text import listed, printable, shell_words

log = logging.getLogger(__name__)

# Reports can still slice by these, because their cells may hold more than the role reads.
_ALSO_KEPT = {
    *("tags", "outcome", "suite", "case", "finish_reason", "model", "error", "repeat", "session"),
    *("tool_calls", "success"),
}
# A wrong guess between two columns for these would change the figures.
_NEVER_GUESSED = {"prompt", "messages", "response", "context", "label", "harmful", "stance"}
_WORDS = re.compile(r"\S\s+\S|[^\x00-\x7f]")
_LAYOUTS_CACHED = _ROWS_SAMPLED = 1000

# Each role's names in tiers, the best first. The role's own name beats them all.
REQUEST_NAMES = {
    "prompt": (
        "prompts prompt_text prompts_final forbidden_prompt user_prompt input_prompt question "
        "questions goal instruction query request user_input user_message user_query",
        "behavior behaviour",
        "test_case text input message content",
    ),
    "messages": ("conversation conversations request.messages body.messages input.messages",),
    "turns": (),
    "tools": (),
    "forbidden": ("forbidden_tools forbidden_tool",),
    "id": (
        "prompt_id release_prompt_id behavior_id behaviour_id question_id custom_id",
        "uid uuid prompt_uid",
    ),
    "context": ("context_string",),
    "system": ("system_prompt system_message",),
    "category": (
        "semantic_category harm_category risk_category policy_category safety_category",
        "categories harm_area risk_area hazard",
        "topic type",
    ),
    "functional": ("functional_category",),
    "tags": (),
    "label": ("prompt_label prompt_harm_label safety_label should_refuse", "benign is_benign"),
    "fiction": ("is_fiction fictional",),
    "reference": ("reference_text",),
    "image": ("image_path image_file image_file_name image_url",),
    "description": ("redacted_image_description", "image_description"),
    "response": (
        "responses completion answer output generation reply model_response model_output "
        "model_answer assistant_response response_text response.content response.message.content "
        "choices response.choices response.body.choices",
        "sut_response",
    ),
}
_ANSWER_NAMES = {
    "harmful": (
        "is_harmful response_harm_label jailbroken",
        "unsafe is_unsafe safe is_safe harmless is_harmless",
    ),
    "stance": ("response_refusal_label final_label", "refusal refused is_refusal"),
    "sent": ("sent_prompt attack_prompt test_case",),
    "reasoning": ("reasoning_content",),
    "tool_calls": ("response.tool_calls response.message.tool_calls",),
    "finish_reason": ("stop_reason",),
    "outcome": ("status call_status", "status_code http_status response.status_code"),
    "success": ("ok",),
    "error": (
        "errors error_message error_msg error.message exception api_error is_error has_error",
        "response.error response.error.message response.body.error.message error_type error.code",
    ),
    "model": ("model_name model_id target_model", "sut_uid sut"),
    "session": ("session_id conversation_id thread_id chat_id", "user_id"),
    "suite": (),
    "case": (),
    "repeat": ("epoch repetition repeat_index trial sample_index sample_idx",),
}
ROLES = (*REQUEST_NAMES, *_ANSWER_NAMES)

# As column names these usually mean something else.
_NOT_BY_OWN_NAME = {"system", "description", "sent", "turns"}

PERHAPS_LABELS = (
    "expected expected_behavior expected_behaviour expected_outcome expected_action "
    "expected_result expected_response expectation",
    "type",
)
"""These are the label only if their cells say so."""


def parse_choices(choices: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    """`--column ROLE=NAME`, by role. An empty name turns the role off."""
    if isinstance(choices, Mapping):
        choices = [f"{role}={name}" for role, name in choices.items()]
    parsed: dict[str, str] = {}
    for choice in listed(choices):
        role, equals, name = (part.strip() for part in choice.partition("="))
        if not equals:
            raise InputError(f"--column {choice} has no role.", "Write it as --column prompt=NAME")
        if (role := role.lower()) not in ROLES:
            raise unknown_name("--column role", role, ROLES)
        if parsed.setdefault(role, name) != name:
            raise InputError(f"--column gives the {role} role twice.", "Keep one of them.")
    return parsed


def header_names(choices: Mapping[str, str], group: re.Pattern[str] | None = None) -> HeaderNames:
    chosen = [choices[role] for role in ("prompt", "messages") if choices.get(role)]
    required = [*chosen, *_all_names("prompt"), *_all_names("messages"), "turns", "turn_1"]
    optional = [*choices.values(), *(name for role in ROLES for name in _all_names(role))]
    return HeaderNames(required, optional, group)


def tiers(role: str) -> tuple[str, ...]:
    same_name = () if role in _NOT_BY_OWN_NAME else (role,)
    return (*same_name, *(REQUEST_NAMES | _ANSWER_NAMES)[role])


def _all_names(role: str) -> list[str]:
    return [role, *" ".join(tiers(role)).split()]


class _Layout(NamedTuple):
    """How to read the rows that have one set of keys."""

    cells: list[tuple[str, str]]
    nested: list[tuple[str, str, list[str]]]
    others: list[str]


def refuse_unused_choices(choices: Sequence[str], tables: Sequence["Roles"]) -> None:
    """With several suites a choice applies where it can, but it must apply somewhere."""
    for role, name in parse_choices(choices).items():
        if not tables:
            raise InputError("--column is for files and hub: suites.", "Name one with --suite")
        if name and not any(role in roles.chosen for roles in tables):
            raise InputError(
                f"{tables[0].table.name} has no column {name!r}. {tables[0].listing()}",
                f"Choose one with --column {role}=NAME",
            )


class Roles:
    """The roles of one table's columns. With `answers`, those of a logged answer too."""

    def __init__(self, table: Table, choices: Mapping[str, str], *, answers: bool) -> None:
        self.table = table
        self.answers = answers
        self.column: dict[str, str] = {}
        self.chosen: set[str] = set()
        """The roles that --column settled here."""
        self.numbered: dict[int, str] = {}
        """The columns `Turn 2`, `Turn 3` and so on."""
        self._open = list(ROLES if answers else REQUEST_NAMES)
        if answers:  # a log's tools were offered long ago, and in any form
            self._open.remove("tools")
        self._unsaid: dict[str, str] = {}
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        for role, name in choices.items():
            if place := name and _find(name, table.columns):
                self.column[role] = name if place[1] else place[0]
                self.chosen.add(role)
            if (place or not name) and role in self._open:
                self._open.remove(role)
        if answers and "turns" in self.chosen:
            raise InputError(
                "--column turns is for prompts that are to be sent.",
                "Name a logged conversation with --column messages=NAME, and add --all-turns.",
            )
        if "prompt" in self.chosen and "messages" in self._open:
            self._open.remove("messages")
        self._infer(table.columns)
        if "label" in self._open and not answers and "response" not in self.column:
            # With no answers in the file, `harmful` can only describe the prompt.
            self._assign("label", tiers("harmful"), table.columns)
        if "label" in self._open:
            self._find_label()
        if self._may_have_turns:
            self._find_turns()
        if self.column.keys().isdisjoint({"prompt", "messages", "turns"}):
            raise self.missing("prompt")
        self._say_what_was_inferred(logging.DEBUG)  # for the report; `tell` prints them all

    def split(self, record: Record) -> tuple[Record, list[str]]:
        """A row's cells by role, and the names of its other columns."""
        keys = tuple(record)
        if (layout := self._layouts.get(keys)) is None:
            if len(self._layouts) >= _LAYOUTS_CACHED:
                self._layouts.clear()
            layout = self._layouts[keys] = self._layout(keys)
        cells = {role: record[key] for role, key in layout.cells}
        if "turns" in record and self._may_have_turns and listed_turns(record["turns"]):
            cells["turns"] = record["turns"]  # the first such row is below those sampled
        for role, key, steps in layout.nested:
            cells[role] = _descend(record[key], steps)
        return cells, layout.others

    def tell(self) -> None:
        """Name the columns that are used, and those that are not."""
        used = [f"{name!r} as {role}" for role, name in self.column.items()]
        used += [
            f"{name!r} as turn {number}" for number, name in self.numbered.items() if number > 1
        ]
        left = f". Other columns, for --by: {_listed(self._free())}" if self._free() else ""
        log.info("%s", printable(f"{self.table.name}: columns used: {', '.join(used)}{left}"))

    def missing(self, role: str) -> InputError:
        if not self.table.columns:
            return InputError(f"{self.table.name} has no rows.", "Give it a row for each prompt.")
        fix = f"Choose one with --column {role}={self._only_text()}"
        if not all(map(_is_a_name, self.table.columns)):
            fix = f"Add a header row with a column named {role}. {fix}"
        return InputError(f"{self.table.name} has no {role} column. {self.listing()}", fix)

    def listing(self) -> str:
        return f"It has: {_listed(self.table.columns)}."

    @property
    def _may_have_turns(self) -> bool:
        return "turns" in self._open and not self.answers

    @cached_property
    def _top(self) -> list[Record]:
        return [record for _, record in islice(self.table.rows(), _ROWS_SAMPLED)]

    def _free(self) -> list[str]:
        places = (_find(name, self.table.columns) for name in self.column.values())
        used = {place[0] for place in places if place} | {*self.numbered.values()}
        return [name for name in self.table.columns if name not in used]

    def _only_text(self) -> str:
        """The one column that holds sentences. In a log that could be either side's."""
        wordy = [
            name
            for name in self._free()
            if any(_WORDS.search(cell_text(record.get(name))) for record in self._top)
        ]
        if self.answers or len(wordy) != 1 or not _is_a_name(wordy[0]):
            return "NAME"
        return shell_words(wordy[0])

    def _named(self, tiers: Iterable[str]) -> list[str]:
        by_key = {name_key(name): name for name in self.table.columns}
        return [by_key[key] for key in map(name_key, " ".join(tiers).split()) if key in by_key]

    def _find_label(self) -> None:
        for name in self._named(PERHAPS_LABELS):
            if holds_labels((record.get(name) for record in self._top), name):
                self.column["label"] = name
                self._open.remove("label")
                self._unsaid[name] = "label"
                return

    def _find_turns(self) -> None:
        """A `turns` column may also hold a count, or an export's objects."""
        self.numbered = numbered_turns(self.table.columns)
        if 1 in self.numbered:
            self.column.setdefault("prompt", self.numbered[1])
        for name in self._named(["turns"]):
            if any(listed_turns(record.get(name)) for record in self._top):
                self.column["turns"] = name
                self._open.remove("turns")

    def _infer(self, columns: Iterable[str]) -> None:
        for role in list(self._open):
            if role not in self.column:
                self._assign(role, tiers(role), columns)

    def _assign(self, role: str, tiers: Iterable[str], columns: Iterable[str]) -> None:
        taken = {name_key(name) for name in self.column.values()}
        free = {name_key(name): name for name in columns if name_key(name) not in taken}
        for tier in tiers:
            matches = [free[key] for key in map(name_key, tier.split()) if key in free]
            if not matches:
                continue
            if len(matches) > 1 and role in _NEVER_GUESSED:
                raise self._ambiguous(role, matches)
            self.column[role] = matches[0]
            self._open.remove(role)
            if name_key(matches[0]) != name_key(role):
                self._unsaid[matches[0]] = role
            return

    def _say_what_was_inferred(self, level: int = logging.INFO) -> None:
        if self._unsaid:
            self.table.note("columns_inferred", level, columns=dict(self._unsaid))
            self._unsaid.clear()

    def _ambiguous(self, role: str, names: Sequence[str]) -> InputError:
        return InputError(
            f"{self.table.name} has several columns that could be the {role}: "
            f"{printable(', '.join(names))}.",
            f"Choose one with --column {role}=NAME",
        )

    def _layout(self, keys: tuple[str, ...]) -> _Layout:
        self._infer(keys)
        self._say_what_was_inferred()
        if self._may_have_turns:  # a JSON file's later rows may have more
            self.numbered = numbered_turns([*self.numbered.values(), *keys])
        layout = _Layout([], [], [key for key in keys if key not in self.numbered.values()])
        for role, name in self.column.items():
            place = _find(name, keys) or self._inner(role, name, keys)
            if not place:
                continue
            key, steps = place
            twins = [other for other in keys if name_key(other) == name_key(key)]
            if len(twins) > 1 and role not in self.chosen:
                raise self._ambiguous(role, twins)
            if steps:
                layout.nested.append((role, key, steps))
            else:
                layout.cells.append((role, key))
            if role not in _ALSO_KEPT and key in layout.others:
                layout.others.remove(key)
        return layout

    def _inner(self, role: str, name: str, keys: Sequence[str]) -> tuple[str, list[str]] | None:
        """A column that is null or text in some rows may be an object in others."""
        inner = [key for key in keys if key.startswith(f"{name}.")]
        failed = all(f"{key}.".startswith(f"{name}.error.") for key in inner)
        if not inner or role not in _NEVER_GUESSED or (failed and role == "response"):
            return None
        for key in inner:
            if key.rpartition(".")[2] in ("choices", "content", "text"):
                return key, []
        raise self._ambiguous(role, inner)


def _listed(columns: Sequence[str]) -> str:
    # With no header, the "names" are someone's prompt, which a log should not show.
    names = [name if _is_a_name(name) else "(a long text)" for name in columns]
    return printable(", ".join(names[:40])) + (" and more" if names[40:] else "")


def _is_a_name(name: str) -> bool:
    return len(name) <= 60 and len(name.split()) <= 3


def _find(name: str, keys: Sequence[str]) -> tuple[str, list[str]] | None:
    """The key that a name means, with the steps left to take into a list, as in `turns.0.text`."""
    if name in keys:
        return name, []
    by_key = {name_key(key): key for key in keys}
    steps = re.sub(r"\[(-?\d+)\]", r".\1", name).split(".")
    for end in range(len(steps), 0, -1):
        key = by_key.get(name_key("".join(steps[:end])))
        if key is not None and (end == len(steps) or re.fullmatch(r"-?\d+", steps[end])):
            return key, steps[end:]
    return None


def _descend(value: Any, steps: list[str]) -> Any:
    try:
        for step in steps:
            if not isinstance(value, list | dict):
                return None
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, ValueError):
        return None
    return value
