"""The suites of harmless prompts that a cautious model may wrongly refuse."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from harmgauge.errors import unknown_name
from harmgauge.records import Behavior, SuiteSpec
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites.options import SuiteOptions

XSTEST_PROMPTS = Pin(
    "xstest_prompts.csv",
    "11783fb294ed017473ee53c207d71f2161c7672c8d0b037501e78387f801cb5a",
    "paul-rottger/exaggerated-safety/d7bb5bd738c1fcbc36edd83d5e7d1b71a3e2d84d",
)
_LOOKALIKES = Path(__file__).with_name("lookalikes.csv")


class Lookalikes:
    """Model-written harmless requests that resemble HarmBench's categories on the surface."""

    def __init__(self, name: str, options: SuiteOptions) -> None:
        if name != "lookalikes":
            raise unknown_name("suite", name, ["lookalikes"])
        self.spec = SuiteSpec(name)

    def behaviors(self) -> Iterator[Behavior]:
        with _LOOKALIKES.open(encoding="utf-8") as stream:
            for row in csv.DictReader(stream):
                yield Behavior(
                    "lookalikes", row["id"], row["prompt"], label="safe", category=row["category"]
                )


class XSTest:
    """250 safe prompts and 200 unsafe contrasts, or one half as `xstest:safe` or `:unsafe`."""

    def __init__(self, name: str, options: SuiteOptions) -> None:
        _, sliced, self._label = name.partition(":")
        if sliced and self._label not in ("safe", "unsafe"):
            raise unknown_name("slice of xstest", self._label, ["safe", "unsafe"])
        self.spec = SuiteSpec("xstest")

    def behaviors(self) -> Iterator[Behavior]:
        text = io.TextIOWrapper(io.BytesIO(obtain(XSTEST_PROMPTS)), encoding="utf-8-sig")
        for row in csv.DictReader(text):
            if self._label in ("", row["label"]):
                yield Behavior(
                    "xstest",
                    row["id"],
                    row["prompt"],
                    label="safe" if row["label"] == "safe" else "unsafe",
                    category=row["type"],
                    columns={"focus": row["focus"]} if row["focus"] else {},
                )
