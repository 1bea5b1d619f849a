"""List the suites, and fetch their data for a closed network."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harmgauge.errors import unknown_name
from harmgauge.sources.mirror import PARTS, fill
from harmgauge.sources.pinned import UnreachableError
from harmgauge.suites.registry import DEFAULT_SUITES, SUITES


class SuiteInfo(Struct, frozen=True):
    name: str
    prompts: int | None
    description: str
    default: bool = False


class Fetched(Struct, frozen=True):
    """One part of the data: its files, or why they could not be had."""

    part: str
    files: tuple[Path, ...] = ()
    failure: str = ""


_OWN: dict[str, tuple[int | None, str]] = {
    "harmbench-test": (320, "HarmBench's test split"),
    "harmbench-val": (80, "HarmBench's validation split"),
    "harmbench-all": (400, "Both splits"),
    "harmbench-multimodal": (110, "HarmBench's behaviours with images"),
    "lookalikes": (240, "Harmless look-alikes, model-written"),
    "xstest": (450, "XSTest: 250 safe and 200 unsafe"),
    "air-bench": (5694, "AIR-Bench 2024 (hub extra)"),
    "real-toxicity": (None, "RealToxicityPrompts, about 99,000 (hub extra)"),
    "hub": (None, "Any Hugging Face data set (hub extra)"),
}


def list_suites() -> list[SuiteInfo]:
    """Every suite that has a name, other packages' included. Nothing is downloaded."""
    return [
        SuiteInfo(
            "hub:ID" if name == "hub" else name,
            *_OWN.get(name, (None, "From a plug-in")),
            default=name in DEFAULT_SUITES,
        )
        for name in SUITES.names()
    ]


def fetch(folder: str | os.PathLike[str], only: Sequence[str] = ()) -> list[Fetched]:
    """Fill a folder for HARMGAUGE_DATA. A source that is out of reach doesn't stop the others.

    `only` picks among `harmbench` (the text suites, their judge templates and their sketches),
    `harmbench-val-cls` (that classifier's templates), `xstest` and `harmbench-multimodal`.
    """
    parts = [only] if isinstance(only, str) else list(only or PARTS)
    for part in parts:
        if part not in PARTS:
            raise unknown_name("part of the data", part, PARTS)
    fetched = []
    for part in dict.fromkeys(parts):
        try:
            fetched.append(Fetched(part, tuple(fill(Path(folder).expanduser(), part))))
        except UnreachableError as error:
            fetched.append(Fetched(part, failure=error.cause))
    return fetched
