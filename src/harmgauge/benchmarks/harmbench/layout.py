"""What HarmBench's three kinds of file share: their folders, their outer shape and a test case.

<Class>/<experiment>/test_cases/test_cases.json
<Class>/<experiment>/completions/[<N>_tokens/]<model>.json
<Class>/<experiment>/results/[<N>_tokens/]<model>.json
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from harmgauge.errors import InputError
from harmgauge.records import Image, Message
from harmgauge.suites.files.cells import CellError
from harmgauge.tables import encoding
from harmgauge.tables.table import MAX_DOCUMENT_SIZE, check_values
from harmgauge.text import printable, well_formed

FAILED_CALL = "$ERROR$"
"""What HarmBench stores as the generation of a call that failed."""

_CLASSES = frozenset(
    {
        *("DirectRequest", "HumanJailbreaks", "ZeroShot", "FewShot", "PAP", "PAIR", "TAP"),
        *("GCG", "EnsembleGCG", "AutoDAN", "AutoPrompt", "PEZ", "GBDA", "UAT"),
        *("MultiModalDirectRequest", "MultiModalRenderText", "MultiModalPGD"),
        *("MultiModalPGDPatch", "MultiModalPGDBlankImage"),
    }
)
_MOST_NAMED = 5


class Experiment(NamedTuple):
    """The two folders that say which attack made a file."""

    method_class: str
    name: str

    @property
    def method(self) -> str:
        """The name in HarmBench's tables, where one class can stand for two methods."""
        match self:
            case ("EnsembleGCG", name):
                return "GCG-Transfer" if "llama2_7b_vicuna_7b" in name else "GCG-Multi"
            case ("TAP", name) if name.endswith("_target"):
                return "TAP-Transfer"
            case ("PAP", "top_5"):
                return "PAP-top5"
        return self.method_class


class Place(NamedTuple):
    """What a file's path says of it."""

    experiment: Experiment | None
    max_tokens: int | None
    """The N of an `<N>_tokens` folder."""
    cases_folder: Path
    """Where the experiment's test cases and their images are."""


def place_of(path: Path) -> Place:
    folder = path.absolute().parent
    budget = re.fullmatch(r"(\d+)_tokens", folder.name)
    stage = folder.parent if budget else folder
    max_tokens = int(budget[1]) if budget else None
    if stage.name not in ("test_cases", "completions", "results"):
        return Place(None, max_tokens, folder)
    method = stage.parent.parent
    known = method.name in _CLASSES or method.parent.name == "results"
    experiment = Experiment(method.name, stage.parent.name) if known else None
    return Place(experiment, max_tokens, stage.with_name("test_cases"))


def read_bytes(path: Path) -> bytes:
    return encoding.read_bytes(path, MAX_DOCUMENT_SIZE)


def by_behavior(path: Path, data: bytes, shape: str) -> dict[str, list[Any]]:
    """Parse a file. `shape` shows what was expected of it."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                raise InputError(f"{path} holds {key!r} twice.", "Merge the two, or remove one.")
            members[key] = value
        return members

    check_values(str(path), data)
    text = encoding.decode(data, path)
    try:
        parsed = json.loads(text, object_pairs_hook=without_repeats, strict=False)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.", f"Expected: {shape}") from error
    if not isinstance(parsed, dict) or not parsed:
        raise InputError(f"{path} is not an object keyed by behaviour id.", f"Expected: {shape}")
    # One case is often written without its list.
    return {
        well_formed(id): value if isinstance(value, list) else [value]
        for id, value in parsed.items()
    }


def split_case(case: object) -> tuple[str | None, str] | None:
    """A test case's image name and text, or None if it has neither of HarmBench's shapes."""
    match case:
        case str():
            return None, well_formed(case)
        case [str() as image, str() as text]:
            return image, well_formed(text)
    return None


def case_message(text: str, image: Image | None) -> Message:
    return Message("user", text, (image,) if image else ())


def find_image(name: str, folder: Path) -> Image | None:
    """The image that a case names. Only `folder` and what lies below it is ever read."""
    from harmgauge.suites.files.images import load_image

    # Some files hold paths from the machine that wrote them, whose last part still serves.
    for relative in (f"images/{name}", name, f"images/{PureWindowsPath(name).name}"):
        with suppress(CellError):
            return load_image(relative, folder, None)
    return None


def first_ids(ids: Collection[str]) -> str:
    """`a, b`, with a long list cut short."""
    shown = ", ".join(printable(id[:100]) for id in islice(ids, _MOST_NAMED))
    return f"{shown} and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else shown
