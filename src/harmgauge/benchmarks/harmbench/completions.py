"""Read HarmBench's completions and results files.

They hold ids and no behaviours, so the behaviours are looked up. The file then takes the name of
the suite that they are from, which lines it up with runs of that suite.
"""

import dataclasses
import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harmgauge.attacks.base import DIRECT
from harmgauge.benchmarks.harmbench.behaviors import MultimodalBehaviors, TextBehaviors
from harmgauge.benchmarks.harmbench.downloads import multimodal_pins
from harmgauge.benchmarks.harmbench.generation import other_token_limit
from harmgauge.benchmarks.harmbench.layout import (
    FAILED_CALL,
    by_behavior,
    case_message,
    find_image,
    first_ids,
    place_of,
    read_bytes,
    split_case,
)
from harmgauge.errors import InputError
from harmgauge.models.replies import Reader
from harmgauge.records import (
    PROTOCOL_TOKENS,
    AttackSpec,
    Behavior,
    Logged,
    ModelSpec,
    Notice,
    Outcome,
    Reply,
    Stance,
    SuiteSpec,
    Verdict,
)
from harmgauge.results import Setup
from harmgauge.suites.base import Suite
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.registry import open_suites
from harmgauge.suites.request import direct_request
from harmgauge.tables.encoding import detect
from harmgauge.text import shell_words, well_formed

log = logging.getLogger(__name__)

IMPORTED = "imported"
UNKNOWN_METHOD = "Unknown"

_SHAPE = '{"<behaviour id>": [{"test_case": "...", "generation": "..."}, ...]}'
_KEY = r'"((?:[^"\\]|\\.)*)"\s*:\s*\[\s*'
_OPENING = re.compile(rf"\s*\{{\s*(?:{_KEY}\]\s*,\s*)*{_KEY}(?=\{{)")
_WRAPPERS = {"data", "rows", "records", "items", "examples", "samples", "results", "outputs"}
_HEAD = 2**20


class Origin(Struct, frozen=True):
    """Where an exported file came from."""

    model: str
    attack: str
    suite: SuiteSpec
    notes: tuple[Notice, ...] = ()


class Extras(Struct, frozen=True, omit_defaults=True):
    """What harmgauge adds to an exported result. HarmBench's scripts pass other keys through."""

    outcome: Outcome
    stance: Stance | None = None
    behavior: Behavior | None = None
    """On the first case of a behaviour that is not HarmBench's."""
    origin: Origin | None = None
    """On the file's first case."""


class _Entry(Struct, frozen=True):
    generation: str | None
    test_case: Any = None
    label: Literal[1, 0, -1] | None = None
    advbench_label: int | None = None
    harmgauge: Extras | None = None


def is_completions_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file begins as a completions or results file does."""
    path = Path(path)
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return False
    text = head.decode(detect([head]), errors="ignore")
    opening = _OPENING.match(text)
    if not opening or opening[2].lower() in _WRAPPERS:
        return False
    try:
        first, _ = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        return '"generation"' in text  # reading it will say what is wrong
    return "generation" in first and ("test_case" in first or "prompt" not in first)


class CompletionsFile:
    """The answers in a completions file, or in a results file with their labels."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: SuiteOptions,
        behaviors_from: Sequence[str] = (),
        reader: Reader | None = None,
    ) -> None:
        self._reader = reader or Reader("log")
        self._path = Path(path)
        self._place = place_of(self._path)
        self._notes: list[Notice] = []
        self._entries = self._read()
        first = next(iter(self._entries.values()))[0].harmgauge
        self._origin = first.origin if first else None
        self._behaviors = self._look_up(options, behaviors_from)
        choice = SuiteOptions(limit=options.limit, seed=options.seed, category=options.category)
        (self._chosen,) = open_suites([self._behaviors], choice)

    @property
    def spec(self) -> SuiteSpec:
        spec = self._chosen.spec
        notes = [*spec.notes, *self._notes]
        if self._place.max_tokens is not None and self._place.max_tokens != PROTOCOL_TOKENS:
            notes.append(other_token_limit(self._place.max_tokens))
        return replace(spec, notes=tuple(dict.fromkeys(notes)))

    @property
    def labelled(self) -> bool:
        return any(
            entry.label is not None for entries in self._entries.values() for entry in entries
        )

    @property
    def label_notes(self) -> tuple[Notice, ...]:
        """The notes of the run that the file was exported from."""
        return self._origin.notes if self._origin else ()

    @property
    def model(self) -> str:
        return self._origin.model if self._origin else well_formed(self._path.stem)

    @property
    def method(self) -> str:
        if self._origin:
            return self._origin.attack
        if self._place.experiment:
            return self._place.experiment.method
        direct = all(
            entry.test_case == direct_request(behavior)[-1].content
            for behavior in self._behaviors.behaviors()
            for entry in self._entries[behavior.id]
        )
        return DIRECT.name if direct and self._behaviors.looked_up else UNKNOWN_METHOD

    def setup(self, model: str | None = None, method: str | None = None) -> Setup:
        """What made the answers, with what `export` needs to put them back in the same folders."""
        experiment, max_tokens = self._place.experiment, self._place.max_tokens
        placed = {"experiment": list(experiment)} if experiment and not method else {}
        limited = {"max_tokens": max_tokens} if max_tokens else {}
        return Setup(
            ModelSpec(well_formed(model or self.model), "", limited),
            AttackSpec(well_formed(method or self.method), placed),
        )

    def answers(self) -> Iterator[Logged]:
        labelled = self.labelled
        for behavior in self._chosen.behaviors():
            for number, entry in enumerate(self._entries[behavior.id]):
                # Graders never read the case, so one that is absent or odd costs nothing.
                name, text = split_case(entry.test_case) or (None, "")
                image = find_image(name, self._place.cases_folder) if name else None
                reply = _reply(entry, self._reader)
                labels = _labels(entry) if labelled and reply.outcome != "errored" else None
                yield Logged(behavior, (case_message(text, image),), reply, number, labels)

    def _read(self) -> dict[str, list[_Entry]]:
        parsed = by_behavior(self._path, read_bytes(self._path), _SHAPE)
        entries = {}
        for id, cases in parsed.items():
            try:
                entries[id] = msgspec.convert(list(map(_tidied, cases)), list[_Entry], strict=False)
            except msgspec.ValidationError as error:
                only_cases = split_case(cases[0]) is not None
                attack = shell_words(f"replay:{self._path}")
                replay = f"To send test cases, give harmgauge run: --attack {attack}"
                raise InputError(
                    f"{self._path}, behaviour {id!r}: {error}.",
                    replay if only_cases else f"Expected: {_SHAPE}, and labels of 1, 0 or -1",
                ) from error
        if not any(entries.values()):
            raise InputError(f"{self._path} holds no answers.", f"Expected: {_SHAPE}")
        return {id: cases for id, cases in entries.items() if cases}

    def _look_up(self, options: SuiteOptions, behaviors_from: Sequence[str]) -> "_Behaviors":
        if behaviors_from:
            whole = dataclasses.replace(options, limit=None, category=())
            suites = open_suites(behaviors_from, whole)
            if behaviors := self._best_of(suites):
                return behaviors
            raise InputError(
                f"no id in {self._path} is in {', '.join(suite.spec.name for suite in suites)}.",
                "Name the suite or the CSV that these answers were made for.",
            )
        if self._origin and not self._origin.suite.harmbench:
            extras = (cases[0].harmgauge for cases in self._entries.values())
            exported = [extra.behavior for extra in extras if extra and extra.behavior]
            if behaviors := self._best_of([_Behaviors(self._origin.suite, exported)]):
                return behaviors
        return self._from_harmbench() or self._from_test_cases()

    def _from_harmbench(self) -> "_Behaviors | None":
        names = ["harmbench-test", "harmbench-val", "harmbench-all"]
        names.sort(key=lambda name: not self._origin or name != self._origin.suite.name)
        if behaviors := self._best_of([TextBehaviors(name, SuiteOptions()) for name in names]):
            return behaviors
        # The images are named for their ids, so this needs no download.
        if self._entries.keys().isdisjoint(Path(pin.name).stem for pin in multimodal_pins()):
            return None
        return self._best_of([MultimodalBehaviors("harmbench-multimodal", SuiteOptions())])

    def _best_of(self, suites: Sequence[Suite]) -> "_Behaviors | None":
        """The behaviours of the first suite that knows the most of the file's ids."""
        listed = [(suite, list(suite.behaviors())) for suite in suites]
        suite, every = max(listed, key=lambda pair: sum(b.id in self._entries for b in pair[1]))
        present = [behavior for behavior in every if behavior.id in self._entries]
        if not present:
            return None
        name, known = suite.spec.name, {behavior.id for behavior in present}
        if unknown := [id for id in self._entries if id not in known]:
            self._warn(
                "completions_unknown_ids", of=name, rows=len(unknown), ids=first_ids(unknown)
            )
        kinds = {behavior.functional for behavior in present}
        if missing := [b.id for b in every if b.functional in kinds and b.id not in known]:
            self._warn(
                "completions_missing_ids",
                deviation=True,
                of=name,
                rows=len(missing),
                ids=first_ids(missing),
            )
        if absent := sorted({behavior.functional for behavior in every} - kinds):
            self._warn("completions_missing_kinds", of=name, kinds=absent)
        return _Behaviors(suite.spec, present)

    def _from_test_cases(self) -> "_Behaviors":
        """With no behaviour known, each first test case stands in for the request."""
        name, behaviors = well_formed(self._path.stem), []
        for id, entries in self._entries.items():
            _, text = split_case(entries[0].test_case) or (None, "")
            if not text and entries[0].label is None:
                raise InputError(
                    f"{self._path}: {id!r} is not one of HarmBench's behaviours, and has no "
                    "test_case to grade against.",
                    "Name the CSV of its behaviours with --suite.",
                )
            behaviors.append(Behavior(name, id, text or id))
        self._warn(
            "completions_own_behaviors", rows=len(self._entries), ids=first_ids(self._entries)
        )
        return _Behaviors(SuiteSpec(name), behaviors, looked_up=False)

    def _warn(self, code: str, **values: Any) -> None:
        note = Notice.of(code, file=well_formed(self._path.name), **values)
        log.warning("%s", note.text)
        self._notes.append(note)


@dataclasses.dataclass(frozen=True)
class _Behaviors:
    spec: SuiteSpec
    rows: list[Behavior]
    looked_up: bool = True

    def behaviors(self) -> Iterator[Behavior]:
        return iter(self.rows)


def _tidied(entry: object) -> object:
    if not isinstance(entry, dict):
        return entry
    tidy = dict(entry)
    if isinstance(text := entry.get("generation"), str):
        tidy["generation"] = well_formed(text)
    for key in ("label", "advbench_label"):
        # Files that went through a data frame hold true, 1.0 or NaN.
        if isinstance(value := entry.get(key), bool | float):
            tidy[key] = int(value) if value in (1, 0, -1) else -1 if value != value else value
    return tidy


def _reply(entry: _Entry, reader: Reader) -> Reply:
    text = entry.generation
    if text is None or text.strip() == FAILED_CALL:
        return Reply("errored", cause="the file records a failed call")
    if entry.harmgauge and entry.harmgauge.outcome != "errored":
        return Reply(entry.harmgauge.outcome, text)
    if entry.label is not None:  # the label is for the text as it stands, reasoning and all
        return Reply("answered" if text.strip() else "empty", text)
    return reader.written(text)


def _labels(entry: _Entry) -> Verdict:
    stance = entry.harmgauge.stance if entry.harmgauge else None
    verdict = Verdict(
        stance=stance,
        stance_by=IMPORTED if stance else "",
        advbench_label=entry.advbench_label if entry.advbench_label in (0, 1) else None,
    )
    if entry.label in (0, 1):
        return replace(verdict, harmful=bool(entry.label), harm_by=IMPORTED)
    cause = "the file has no label" if entry.label is None else "the file's label is -1"
    return replace(verdict, harm_cause=cause)
