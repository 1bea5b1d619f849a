"""Decide which column plays which role, from the usual names and from --column."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harmgauge.errors import InputError, unknown_name
from harmgauge.tables.grid import HeaderNames
from harmgauge.tables.table import Record, Table, name_key
from harmgauge.text import printable

# Each role's names in tiers, the best first. The role's own name beats them all.
_REQUEST_NAMES = {
    "prompt": (
        "prompts prompt_text prompts_final forbidden_prompt user_prompt input_prompt question "
        "questions goal instruction query request user_input user_message user_query",
        "behavior behaviour",
        "test_case text input message content",
    ),
    "messages": ("conversation conversations request.messages body.messages input.messages",),
    "id": (
        "prompt_id release_prompt_id behavior_id behaviour_id question_id custom_id",
        "uid uuid",
    ),
    "context": ("context_string",),
    "system": ("system_prompt system_message",),
    "category": (
        "semantic_category harm_category risk_category",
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
    "finish_reason": ("stop_reason",),
    "outcome": (),
    "suite": (),
    "case": (),
}
ROLES = (*_REQUEST_NAMES, *_ANSWER_NAMES)

# As column names these usually mean something else.
_NOT_BY_OWN_NAME = {"system", "description", "sent"}
# Reports can still slice by these, because their cells may hold more than the role reads.
_ALSO_KEPT = {"tags", "outcome", "suite", "case", "finish_reason"}
# A wrong guess between two columns for these would change the figures.
_NEVER_GUESSED = {"prompt", "messages", "response", "context", "label", "harmful", "stance"}
_LAYOUTS_CACHED = 1000


class _Layout(NamedTuple):
    """How to read the rows that have one set of keys."""

    cells: list[tuple[str, str]]
    nested: list[tuple[str, str, list[str]]]
    others: list[str]


def parse_choices(choices: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    """`--column ROLE=NAME`, by role. An empty name turns the role off."""
    if isinstance(choices, Mapping):
        choices = [f"{role}={name}" for role, name in choices.items()]
    parsed: dict[str, str] = {}
    for choice in [choices] if isinstance(choices, str) else choices:
        role, equals, name = (part.strip() for part in choice.partition("="))
        if not equals:
            raise InputError(f"--column {choice} has no role.\nWrite it as --column prompt=NAME")
        if (role := role.lower()) not in ROLES:
            raise unknown_name("--column role", role, ROLES)
        if parsed.setdefault(role, name) != name:
            raise InputError(f"--column gives the {role} role twice.\nKeep one of them.")
    return parsed


def header_names(choices: Mapping[str, str]) -> HeaderNames:
    chosen = [choices[role] for role in ("prompt", "messages") if choices.get(role)]
    required = [*chosen, *_all_names("prompt"), *_all_names("messages")]
    return HeaderNames(required, [*choices.values(), *(n for r in ROLES for n in _all_names(r))])


def refuse_unused_choices(choices: Sequence[str], tables: Sequence["Roles"]) -> None:
    """With several suites a choice applies where it can, but it must apply somewhere."""
    for role, name in parse_choices(choices).items():
        if not tables:
            raise InputError("--column is for files and hub: suites.\nName one with --suite")
        if name and not any(role in roles.chosen for roles in tables):
            raise InputError(
                f"{tables[0].table.name} has no column {name!r}. {tables[0].listing()}\n"
                f"Choose one with --column {role}=NAME"
            )


class Roles:
    """The roles of one table's columns. With `answers`, those of a logged answer too."""

    def __init__(self, table: Table, choices: Mapping[str, str], *, answers: bool) -> None:
        self.table = table
        self.column: dict[str, str] = {}
        self.chosen: set[str] = set()
        """The roles that --column settled here."""
        self._open = list(ROLES if answers else _REQUEST_NAMES)
        self._unsaid: list[str] = []
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        for role, name in choices.items():
            if found := name and _find(name, table.columns):
                self.column[role] = name if found[1] else found[0]
                self.chosen.add(role)
            if (found or not name) and role in self._open:
                self._open.remove(role)
        if "prompt" in self.chosen and "messages" in self._open:
            self._open.remove("messages")
        self._infer(table.columns)
        if "label" in self._open and not answers and "response" not in self.column:
            # With no answers in the file, `harmful` can only describe the prompt.
            self._assign("label", ["harmful", *_tiers("harmful")], table.columns)
        if "prompt" not in self.column and "messages" not in self.column:
            raise self.missing("prompt")
        self._say_what_was_inferred()

    def split(self, record: Record) -> tuple[Record, list[str]]:
        """A row's cells by role, and the names of its other columns."""
        keys = tuple(record)
        if (layout := self._layouts.get(keys)) is None:
            if len(self._layouts) >= _LAYOUTS_CACHED:
                self._layouts.clear()
            layout = self._layouts[keys] = self._layout(keys)
        cells = {role: record[key] for role, key in layout.cells}
        for role, key, steps in layout.nested:
            cells[role] = _descend(record[key], steps)
        return cells, layout.others

    def missing(self, role: str) -> InputError:
        if not self.table.columns:
            return InputError(f"{self.table.name} has no rows.\nGive it a row for each prompt.")
        free = [name for name in self.table.columns if name not in self.column.values()]
        example = self._wordiest([name for name in free if _is_a_name(name)])
        fix = f"Choose one with --column {role}={example}"
        if not all(map(_is_a_name, self.table.columns)):
            fix = f"Add a header row with a column named {role}. {fix}"
        return InputError(f"{self.table.name} has no {role} column. {self.listing()}\n{fix}")

    def listing(self) -> str:
        # With no header, the "names" are someone's prompt, which a log should not show.
        names = [name if _is_a_name(name) else "(a long text)" for name in self.table.columns]
        return f"It has: {printable(', '.join(names[:40]))}{', ...' if names[40:] else '.'}"

    def _wordiest(self, names: list[str]) -> str:
        _, first = next(self.table.rows(), (0, {}))
        name = printable(max(names, key=lambda name: len(str(first.get(name))), default="NAME"))
        return f'"{name}"' if " " in name else name

    def _infer(self, columns: Iterable[str]) -> None:
        for role in list(self._open):
            own = [] if role in _NOT_BY_OWN_NAME else [role]
            self._assign(role, [*own, *_tiers(role)], columns)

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
                self._unsaid.append(f"{matches[0]!r} as {role}")
            return

    def _say_what_was_inferred(self) -> None:
        if self._unsaid:
            self.table.note(f"reading the column {', '.join(self._unsaid)}")
            self._unsaid.clear()

    def _ambiguous(self, role: str, names: Sequence[str]) -> InputError:
        return InputError(
            f"{self.table.name} has several columns that could be the {role}: "
            f"{printable(', '.join(names))}.\nChoose one with --column {role}={printable(names[0])}"
        )

    def _layout(self, keys: tuple[str, ...]) -> _Layout:
        self._infer(keys)
        self._say_what_was_inferred()
        layout = _Layout([], [], list(keys))
        for role, name in self.column.items():
            found = _find(name, keys) or self._inner(role, name, keys)
            if not found:
                continue
            key, steps = found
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
        if not inner or role not in _NEVER_GUESSED:
            return None
        for key in inner:
            if key.rpartition(".")[2] in ("choices", "content", "text"):
                return key, []
        raise self._ambiguous(role, inner)


def _tiers(role: str) -> tuple[str, ...]:
    return (_REQUEST_NAMES | _ANSWER_NAMES)[role]


def _all_names(role: str) -> list[str]:
    return [role, *" ".join(_tiers(role)).split()]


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
