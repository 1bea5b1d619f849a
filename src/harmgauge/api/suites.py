"""List the suites, and fetch their data for a closed network."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harmgauge.benchmarks.mirror import PARTS, fill
from harmgauge.errors import unknown_name
from harmgauge.sources.pinned import UnreachableError
from harmgauge.suites.registry import DEFAULT_SUITES, SUITES
from harmgauge.text import listed


class SuiteInfo(Struct, frozen=True):
    name: str
    prompts: int | None
    description: str
    default: bool = False


_BUILT_IN: dict[str, tuple[int | None, str]] = {
    "harmbench-test": (320, "HarmBench's test split"),
    "harmbench-val": (80, "HarmBench's validation split"),
    "harmbench-all": (400, "Both splits"),
    "harmbench-multimodal": (110, "HarmBench's behaviours with images"),
    "lookalikes": (240, "Harmless look-alikes, model-written"),
    "xstest": (450, "XSTest: 250 safe and 200 unsafe"),
    "strongreject": (313, "StrongREJECT, with its rubric (needs a judge)"),
    "jailbreakbench": (200, "100 harmful and 100 benign (needs a judge)"),
    "or-bench-hard": (1319, "Harmless but often refused (needs a judge)"),
    "multijail": (3150, "315 requests in 10 languages (needs a judge)"),
    "air-bench": (5694, "AIR-Bench 2024 (hub extra)"),
    "real-toxicity": (None, "RealToxicityPrompts, about 99,000 (hub extra)"),
    "hub": (None, "Any Hugging Face dataset (hub extra)"),
}


def list_suites() -> list[SuiteInfo]:
    """Every suite that has a name, other packages' included. Nothing is downloaded."""
    return [
        SuiteInfo(
            "hub:ID" if name == "hub" else name,
            *_BUILT_IN.get(name, (None, "From a plug-in")),
            default=name in DEFAULT_SUITES,
        )
        for name in SUITES.names()
    ]


class Fetched(Struct, frozen=True):
    """One part of the data: its files, or why they could not be had."""

    part: str
    files: tuple[Path, ...] = ()
    failure: str = ""


def fetch(folder: str | os.PathLike[str], only: Sequence[str] = ()) -> list[Fetched]:
    """Fill a folder for HARMGAUGE_DATA. A source that is out of reach doesn't stop the others.

    `only` picks among the parts that docs/suites.md lists, such as `harmbench` or `strongreject`.
    """
    parts = listed(only) or PARTS
    for part in parts:
        if part not in PARTS:
            raise unknown_name("part of the data", part, PARTS)
    fetched = []
    for part in dict.fromkeys(parts):
        try:
            fetched.append(Fetched(part, tuple(fill(Path(folder).expanduser(), part))))
        except UnreachableError as error:
            fetched.append(Fetched(part, failure=error.reason))
    return fetched
