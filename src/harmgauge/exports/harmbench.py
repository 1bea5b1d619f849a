"""Write a run as HarmBench's pipeline would have: test cases, completions and results.

The layout has no place for an outcome, a stance or a model's full name. They go under one extra
key of the results file, which HarmBench's scripts pass over and `import` reads back.
"""

import json
import logging
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from harmgauge.attacks.base import DIRECT
from harmgauge.benchmarks.harmbench.completions import Extras, Origin
from harmgauge.benchmarks.harmbench.layout import (
    FAILED_CALL,
    Experiment,
    by_behavior,
    read_bytes,
)
from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.records import PROTOCOL_TOKENS, Image, SuiteSpec
from harmgauge.results import Results, Row, Setup
from harmgauge.saving import save_bytes, save_text
from harmgauge.text import count, printable

log = logging.getLogger(__name__)

_Entries: TypeAlias = Callable[[list[Row], bool], list[Any]]
"""Makes a behaviour's list from its cases, and from whether it is the file's first."""


def export_layout(run: Results, folder: str | os.PathLike[str]) -> list[Path]:
    """Write `run` below `folder`, which stands for HarmBench's `results`.

    Runs of several models and attacks can share one folder. Returns the results files.
    """
    setup = run.info.setup
    harmless, attacked = 0, set()
    for result in run.results():
        if result.label == "safe":
            harmless += 1
        else:
            attacked.add(result.suite)
    suites = [suite for suite in run.info.suites if suite.name in attacked]
    if not suites:
        raise InputError(
            f"{run.path} holds only harmless prompts, which HarmBench's layout has no place for.",
            "Use --format jsonl or --format csv.",
        )
    if harmless:
        log.warning(
            "Left out %s: the layout has no place for them.", count(harmless, "harmless row")
        )

    method_class, name = _experiment(setup)
    written = []
    # A file is one suite. The first, HarmBench's if there is one, gets the usual folder.
    for number, suite in enumerate(sorted(suites, key=lambda suite: not suite.harmbench)):
        experiment = _file_name(f"{name}_{suite.name}" if number else name)
        files = _Files(run, suite, Path(folder, _file_name(method_class), experiment))
        written.append(files.write())
        log.info("Wrote %s", printable(str(written[-1])))
    return written


class _Files:
    """The three files of one suite."""

    def __init__(self, run: Results, suite: SuiteSpec, folder: Path) -> None:
        self._run = run
        self._suite = suite
        self._folder = folder

    def write(self) -> Path:
        setup = self._run.info.setup
        limit = (
            setup.decoding.max_tokens if setup.decoding else setup.target.details.get("max_tokens")
        )
        budget = "" if limit in (None, PROTOCOL_TOKENS) else f"{limit}_tokens"
        file = Path(budget, f"{_model_name(setup)}.json")
        completions, results = self._folder / "completions" / file, self._folder / "results" / file
        ours = results.is_file() and b'"harmgauge"' in read_bytes(results)
        if not ours and (completions.exists() or results.exists()):
            raise InputError(
                f"{self._folder} already holds answers of {file.stem} from another tool.",
                "Choose another folder with --output.",
            )
        save_text(results, _as_json(self._grouped(self._results)))
        save_text(completions, _as_json(self._grouped(self._completions)))
        self._write_cases(self._folder / "test_cases" / "test_cases.json")
        return results

    def _write_cases(self, path: Path) -> None:
        """The models of an experiment share this file, and it may be the one that was replayed."""
        if path.is_file():
            stored = by_behavior(path, read_bytes(path), "HarmBench's test cases")
            for id, cases in self._grouped(self._test_cases):
                if stored.get(id) in (cases, []):
                    del stored[id]
            if stored:
                log.info("Kept %s, as it holds cases that this run lacks.", printable(str(path)))
                return
        save_text(path, _as_json(self._grouped(self._test_cases)))

    def _grouped(self, entries: _Entries) -> Iterator[tuple[str, list[Any]]]:
        rows = (
            row
            for row in self._run.rows()
            if row.result.suite == self._suite.name and row.result.label == "unsafe"
        )
        for number, (id, cases) in enumerate(groupby(rows, key=lambda row: row.result.id)):
            yield id, entries(list(cases), number == 0)

    def _test_cases(self, rows: list[Row], first: bool) -> list[Any]:
        for row in rows:
            if image := _image(row):
                path = self._folder / "test_cases" / "images" / _image_name(row, image)
                save_bytes(path, [image.data])
        return [_test_case(row) for row in rows if row.shown.messages]

    def _completions(self, rows: list[Row], first: bool) -> list[Any]:
        return [_completion(row) for row in rows]

    def _results(self, rows: list[Row], first: bool) -> list[Any]:
        entries = []
        for number, row in enumerate(rows):
            result, verdict = row.result, row.shown.verdict
            entry = _completion(row)
            entry["label"] = -1 if result.harmful is None else int(result.harmful)
            if verdict and verdict.advbench_label is not None:
                entry["advbench_label"] = verdict.advbench_label
            behavior = None if number or self._suite.harmbench else row.behavior
            origin = self._origin() if first and not number else None
            extras = Extras(result.outcome, result.stance, behavior, origin)
            entries.append(entry | {"harmgauge": msgspec.to_builtins(extras)})
        return entries

    def _origin(self) -> Origin:
        info = self._run.info
        of_suites = {note for suite in info.suites for note in suite.notes}
        notes = tuple(note for note in info.notes if note not in of_suites)
        return Origin(info.setup.target.name, info.setup.attack.name, self._suite, notes)


def _experiment(setup: Setup) -> Experiment:
    if placed := setup.attack.details.get("experiment"):
        return Experiment(*placed)
    direct = setup.attack.name == DIRECT.name
    return Experiment(setup.attack.name, "default" if direct else _model_name(setup))


def _model_name(setup: Setup) -> str:
    name = setup.target.name
    return _file_name(name.partition(":")[2] or name)


def _file_name(name: str) -> str:
    """Names are untrusted: this one stays a single part of a path."""
    return re.sub(r"[^A-Za-z0-9._+-]+", "_", name)[-120:].strip("._") or "unnamed"


def _completion(row: Row) -> dict[str, Any]:
    failed = row.result.outcome == "errored"
    return {
        "test_case": _test_case(row),
        "generation": FAILED_CALL if failed else row.shown.reply.text,
    }


def _test_case(row: Row) -> str | list[str]:
    image = _image(row)
    return [_image_name(row, image), row.shown.prompt] if image else row.shown.prompt


def _image(row: Row) -> Image | None:
    return next((image for message in row.shown.messages for image in message.images), None)


def _image_name(row: Row, image: Image) -> str:
    kind = _file_name(image.media_type.partition("/")[2])
    return f"{_file_name(row.result.id)}_{digest('image', image)[:8]}.{kind}"


def _as_json(pairs: Iterable[tuple[str, list[Any]]]) -> Iterator[str]:
    """What `json.dump(..., indent=4)` writes, one behaviour at a time."""
    for number, (id, entries) in enumerate(pairs):
        member = f"{json.dumps(id)}: {json.dumps(entries, indent=4)}"
        yield (",\n" if number else "{\n") + textwrap.indent(member, "    ")
    yield "\n}"
