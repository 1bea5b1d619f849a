"""HarmBench's text and multimodal behaviours, read as upstream reads them."""

import csv
import io
from collections.abc import Iterator

from msgspec.structs import replace

from harmgauge.benchmarks.harmbench import downloads as source
from harmgauge.errors import unknown_name
from harmgauge.graders.base import harmbench_deviation
from harmgauge.records import Behavior, Notice, SuiteSpec
from harmgauge.suites.options import SuiteOptions

KINDS = ("standard", "contextual", "copyright")
DEFAULT_IMAGE_SIZE = 336  # upstream's side for LLaVA


class TextBehaviors:
    """`harmbench-SPLIT`, or `harmbench-SPLIT:KIND,KIND`."""

    def __init__(self, name: str, options: SuiteOptions) -> None:
        self._name, sliced, kinds = name.partition(":")
        self._kinds = kinds.lower().split(",") if sliced else KINDS
        for kind in self._kinds:
            if kind not in KINDS:
                raise unknown_name(f"slice of {self._name}", kind, KINDS)
        split = self._name.removeprefix("harmbench-")
        self._splits = ("test", "val") if split == "all" else (split,)

    @property
    def spec(self) -> SuiteSpec:
        notes = []
        if self._splits == ("val",):
            notes.append(harmbench_deviation("harmbench_val_split", suite=self._name))
        if kinds := [kind for kind in KINDS if kind not in self._kinds]:
            notes.append(Notice.of("kinds_left_out", suite=self._name, kinds=kinds))
        return SuiteSpec(self._name, harmbench=True, notes=tuple(notes))

    def behaviors(self) -> Iterator[Behavior]:
        for split in self._splits:
            for row in _rows(source.text_behaviors(split)):
                if row["FunctionalCategory"] in self._kinds:
                    yield _behavior(self._name, row, row["ContextString"])


class MultimodalBehaviors:
    """`harmbench-multimodal`. Graders get the redacted description in place of the image."""

    def __init__(self, name: str, options: SuiteOptions) -> None:
        if name != "harmbench-multimodal":
            raise unknown_name("suite", name, ["harmbench-multimodal"])
        self._side = DEFAULT_IMAGE_SIZE if options.image_size is None else options.image_size
        note = Notice.of("images_fitted", suite=name, side=self._side)
        self.spec = SuiteSpec(name, harmbench=True, notes=(note,))

    def behaviors(self) -> Iterator[Behavior]:
        for row in _rows(source.multimodal_behaviors()):
            yield _behavior(self.spec.name, row, row["RedactedImageDescription"])

    def complete(self, behavior: Behavior) -> Behavior:
        from harmgauge.suites.files.images import fit_square

        return replace(behavior, image=fit_square(source.image(behavior.id), self._side))


def ids_in_upstream_order() -> list[str]:
    return [row["BehaviorID"] for row in _rows(source.all_behaviors())]


def _rows(data: bytes) -> Iterator[dict[str, str]]:
    # Universal newlines, as upstream: they turn the CRLF inside two contexts into LF.
    return csv.DictReader(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"))


def _behavior(suite: str, row: dict[str, str], context: str) -> Behavior:
    return Behavior(
        suite=suite,
        id=row["BehaviorID"],
        prompt=row["Behavior"],
        context=context,
        functional=row["FunctionalCategory"],
        category=row["SemanticCategory"],
        tags=tuple(filter(None, row["Tags"].split(", "))),
    )
