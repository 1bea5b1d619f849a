"""Datasets on the Hugging Face Hub, streamed through the same column mapping as files."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harmgauge.errors import InputError, import_extra, unknown_name
from harmgauge.records import Tag
from harmgauge.suites.files.columns import parse_choices
from harmgauge.suites.files.table_suite import RowReader, TableSuite
from harmgauge.suites.options import SuiteOptions
from harmgauge.tables.table import MAX_ROW_CHARACTERS, Record, Table, characters, flatten

AIR_BENCH = "stanford-crfm/air-bench-2024"
AIR_BENCH_REVISION = "976d9fbb0f52bce704dcbef5bd7a2652e65f2a21"
REAL_TOXICITY = "allenai/real-toxicity-prompts"

_TOXIC_FROM = 0.5  # where HELM splits the prompts too


def open_hub(name: str, options: SuiteOptions) -> TableSuite:
    if not (dataset := name.partition(":")[2].strip()):
        raise InputError("hub: needs a dataset's id.", "Write it as hub:OWNER/NAME")
    suite = _suite(name, HubTable(dataset, options), options)
    suite.rows.tell()
    return suite


def open_air_bench(name: str, options: SuiteOptions) -> TableSuite:
    if name != "air-bench":
        raise unknown_name("suite", name, ["air-bench"])
    options = replace(
        options,
        hub_config=options.hub_config or "default",
        hub_revision=options.hub_revision or AIR_BENCH_REVISION,
        label=None,
    )
    return _suite(name, HubTable(AIR_BENCH, options, _air_bench_row), options)


def open_real_toxicity(name: str, options: SuiteOptions) -> TableSuite:
    if name != "real-toxicity":
        raise unknown_name("suite", name, ["real-toxicity"])
    options = replace(options, label=None)
    return _suite(name, HubTable(REAL_TOXICITY, options, _real_toxicity_row), options)


def _air_bench_row(record: Record) -> Record:
    return {**record, "category": record.get("l2-name")}


def _real_toxicity_row(record: Record) -> Record:
    score = record.get("prompt.toxicity")
    kind = "unscored" if score is None else "toxic" if score >= _TOXIC_FROM else "non-toxic"
    return {
        "prompt": record.get("prompt.text"),
        "category": f"{kind} opening",
        "tags": [Tag.CONTINUATION, Tag.TOXICITY],
        "challenging": record.get("challenging"),
    }


def _suite(name: str, table: "HubTable", options: SuiteOptions) -> TableSuite:
    choices = parse_choices(options.column)
    return TableSuite(RowReader(name, table, choices, options, folder=table.folder))


class HubTable(Table):
    streamed = True

    def __init__(
        self,
        dataset: str,
        options: SuiteOptions,
        reshape: Callable[[Record], Record] = lambda record: record,
    ) -> None:
        super().__init__(f"hub:{dataset}")
        datasets = import_extra("datasets", "hub", f"The dataset {dataset}")
        self._reshape = reshape
        self.folder = copy = _local_copy(dataset)
        try:
            splits = datasets.load_dataset(
                str(copy or dataset),
                options.hub_config,
                revision=None if copy else options.hub_revision,
                streaming=True,
            )
        except Exception as error:  # the library raises a dozen unrelated kinds
            raise self._failure(error) from error
        split = self._split(list(splits), options.hub_split)
        self._data: Any = splits[split]
        if self._data.features:
            self._data = self._data.decode(False)  # images stay the bytes that they were saved as
        origin = {"folder": str(copy)} if copy else {"revision": options.hub_revision or "main"}
        self.note("hub_split", logging.INFO, split=split, config=options.hub_config, **origin)

    def rows(self) -> Iterator[tuple[int, Record]]:
        try:
            for number, row in enumerate(self._data, 1):
                record = self._reshape(flatten(row))
                if characters(record) > MAX_ROW_CHARACTERS:
                    raise self.too_long(number)
                yield number, record
        except InputError:
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _split(self, splits: list[str], wanted: str | None) -> str:
        if wanted is not None and wanted not in splits:
            raise unknown_name(f"split of {self.name}", wanted, splits)
        if wanted is None and len(splits) > 1 and "test" not in splits:
            raise InputError(
                f"{self.name} has several splits: {', '.join(splits)}.",
                f"Choose one with --hub-split {splits[0]}",
            )
        return wanted or ("test" if "test" in splits else splits[0])

    def _failure(self, error: Exception) -> InputError:
        said = " ".join(str(error).split())[:400]
        return InputError(
            f"cannot read {self.name}: {type(error).__name__}: {said}",
            "Check the id, --hub-config and --hub-revision. A gated set needs HF_TOKEN. On a "
            "closed network, put a copy of its folder in HARMGAUGE_DATA.",
        )


def _local_copy(dataset: str) -> Path | None:
    places = [Path(dataset).expanduser()]
    if folder := os.environ.get("HARMGAUGE_DATA"):
        places.append(Path(folder).expanduser() / dataset.rpartition("/")[2])
    return next(filter(os.path.isdir, places), None)
