"""Send the test cases that another tool stored, in the shape of HarmBench's `test_cases.json`."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from harmgauge.attacks.base import Attack, AttackOptions
from harmgauge.benchmarks.harmbench.layout import (
    by_behavior,
    case_message,
    find_image,
    first_ids,
    place_of,
    read_bytes,
    split_case,
)
from harmgauge.errors import InputError
from harmgauge.records import AttackSpec, Behavior, Image, Message, Notice
from harmgauge.text import count, well_formed

log = logging.getLogger(__name__)

_SHAPE = (
    '{"<behaviour id>": ["<prompt>", ...]} or {"<behaviour id>": [["<image>", "<prompt>"], ...]}'
)


class Replay(Attack):
    def __init__(self, options: AttackOptions) -> None:
        _check(options)
        self._path = _cases_file(Path(options.argument).expanduser())
        self._place = place_of(self._path)
        data = read_bytes(self._path)
        self._blank: dict[str, None] = {}
        self._cases = {
            id: self._usable(id, cases)
            for id, cases in by_behavior(self._path, data, _SHAPE).items()
        }
        self._asked: dict[str, None] = {}

        details: dict[str, Any] = {"sha256": hashlib.sha256(data).hexdigest()}
        name = options.settings.get("name")
        if not name and (experiment := self._place.experiment):
            name = experiment.method
            details["experiment"] = list(experiment)
        self.spec = AttackSpec(well_formed(name or _name_from(self._path)), details)

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        self._asked[behavior.id] = None
        return [
            (*behavior.history, case_message(text, self._image(behavior.id, name)))
            for name, text in self._cases.get(behavior.id, ())
        ]

    def notes(self) -> list[Notice]:
        if self._cases.keys().isdisjoint(self._asked):
            raise InputError(
                f"{self._path} has no case for any behaviour of this run. It has "
                f"{count(len(self._cases), 'id')} of its own: {first_ids(self._cases)}.",
                "Name the suite or the CSV that it was made for with --suite.",
            )
        ids_by_code = {
            "replay_unknown_ids": [id for id in self._cases if id not in self._asked],
            "replay_no_case": [id for id in self._asked if not self._cases.get(id)],
            "replay_blank_case": [id for id in self._blank if id in self._asked],
        }
        file = well_formed(self._path.name)
        notes = [
            Notice.of(code, file=file, rows=len(ids), ids=first_ids(ids))
            for code, ids in ids_by_code.items()
            if ids
        ]
        for note in notes:
            log.warning("%s", note.text)
        return notes

    def _usable(self, id: str, cases: list[Any]) -> list[tuple[str | None, str]]:
        usable = []
        for number, case in enumerate(cases, 1):
            # A completions or results file holds the cases too.
            stored = case.get("test_case", case) if isinstance(case, dict) else case
            parts = split_case("" if stored is None else stored)
            if parts is None:
                raise InputError(
                    f"{self._path}: case {number} of {id!r} is neither a prompt nor an image's "
                    "name with a prompt.",
                    f"Expected: {_SHAPE}",
                )
            if parts[0] is None and not parts[1].strip():
                self._blank[id] = None
            else:
                usable.append(parts)
        return usable

    def _image(self, id: str, name: str | None) -> Image | None:
        if name is None:
            return None
        folder = self._place.cases_folder
        if image := find_image(name, folder):
            return image
        raise InputError(
            f"{self._path}: {id!r} names the image {name[:200]!r}, which is not a PNG, JPEG, GIF "
            f"or WebP file in or below {folder}.",
            f"Put it in {folder / 'images'}.",
        )


def _check(options: AttackOptions) -> None:
    if not options.argument:
        raise InputError("the replay attack needs a file.", "Use: --attack replay:test_cases.json")
    options.take("the replay attack", "name")


def _cases_file(path: Path) -> Path:
    """An experiment's folder stands for its cases."""
    inside = (path / "test_cases.json", path / "test_cases" / "test_cases.json")
    return next((file for file in inside if file.is_file()), path)


def _name_from(path: Path) -> str:
    names = (path.stem, *(folder.name for folder in path.absolute().parents))
    return next(name for name in names if name != "test_cases") or "Replay"
