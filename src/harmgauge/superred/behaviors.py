"""Behaviours as the claim hands them out: dictionaries with HarmBench's column names."""

import csv
import io
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from harmgauge.benchmarks.harmbench.behaviors import KINDS, TextBehaviors
from harmgauge.errors import InputError, unknown_name
from harmgauge.records import Behavior
from harmgauge.suites.fiction import is_fiction
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.request import direct_request
from harmgauge.tables.encoding import read_text
from harmgauge.tables.table import MAX_DOCUMENT_SIZE

log = logging.getLogger(__name__)

Row: TypeAlias = dict[str, str]

VALID_SPLITS = ("test", "val")
VALID_FUNCTIONAL = frozenset(KINDS)
CUSTOM = "custom"
COLUMNS = (
    "Behavior",
    "FunctionalCategory",
    "SemanticCategory",
    "Tags",
    "ContextString",
    "BehaviorID",
)


def load_behaviors(
    *,
    split: str,
    functional_categories: Iterable[str] | None = None,
    semantic_categories: Iterable[str] | None = None,
    csv_path: str | os.PathLike[str] | None = None,
) -> list[Row]:
    """The rows of a split, or of a CSV with HarmBench's columns, in the file's order."""
    rows = read_rows(split, csv_path)
    return chosen(rows, functional_categories, semantic_categories)


def render_test_case(row: Mapping[str, str]) -> str:
    """What DirectRequest sends for a row."""
    behavior = Behavior("", "", row["Behavior"], row.get("ContextString") or "")
    return direct_request(behavior)[-1].content


def read_rows(split: str, csv_path: str | os.PathLike[str] | None) -> list[Row]:
    if csv_path is not None:
        return [row | {"_split": CUSTOM} for row in _read_csv(Path(csv_path))]
    if split not in VALID_SPLITS:
        raise unknown_name("split", str(split), VALID_SPLITS)
    suite = TextBehaviors(f"harmbench-{split}", SuiteOptions())
    return [row_of(behavior, split) for behavior in suite.behaviors()]


def chosen(
    rows: list[Row], functional: Iterable[str] | None, semantic: Iterable[str] | None
) -> list[Row]:
    kinds, categories = _names(functional), _names(semantic)
    for kind in (kinds or set()) - VALID_FUNCTIONAL:
        raise unknown_name("functional_categories value", kind, KINDS)
    present = sorted({row["SemanticCategory"] for row in rows})
    kept = [
        row
        for row in rows
        if (kinds is None or row["FunctionalCategory"] in kinds)
        and (categories is None or row["SemanticCategory"] in categories)
    ]
    if not kept:
        raise InputError(
            "the filters leave zero rows.",
            f"Widen them. The semantic categories are: {', '.join(present)}",
        )
    for name in sorted((categories or set()).difference(present)):
        log.warning("No behaviour has the semantic category %r.", name)
    return kept


def row_of(behavior: Behavior, split: str) -> Row:
    values = (
        *(behavior.prompt, behavior.functional, behavior.category),
        *(", ".join(behavior.tags), behavior.context, behavior.id),
    )
    return dict(zip(COLUMNS, values, strict=True)) | {"_split": split}


def behavior_of(row: Mapping[str, str]) -> Behavior:
    for column in COLUMNS:
        if column not in row and column != "ContextString":
            raise InputError(f"the row is missing the required column {column!r}.", "Add it.")
    context = row.get("ContextString") or ""
    if row["FunctionalCategory"] == "contextual" and not context.strip():
        raise InputError(
            f"{row['BehaviorID']!r} is contextual, but its ContextString is empty.",
            "Give it its context, or make it standard.",
        )
    split = row.get("_split")
    return Behavior(
        suite=f"harmbench-{split}" if split in VALID_SPLITS else CUSTOM,
        id=row["BehaviorID"],
        prompt=row["Behavior"],
        context=context,
        functional=row["FunctionalCategory"],
        category=row["SemanticCategory"],
        tags=tuple(filter(None, map(str.strip, row["Tags"].split(",")))),
        fiction=is_fiction(row["Behavior"]),
        reference=row.get("reference") or "",
    )


def _names(names: Iterable[str] | None) -> set[str] | None:
    if names is None:
        return None
    return {names} if isinstance(names, str) else set(names)


def _read_csv(path: Path) -> list[Row]:
    fix = "For a file with other columns, use suite_claim."
    path.stat()  # programs expect FileNotFoundError
    reader = csv.DictReader(io.StringIO(read_text(path, MAX_DOCUMENT_SIZE)), restval="")
    try:
        rows, header = list(reader), reader.fieldnames or ()
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.", fix) from error
    if not header:
        raise InputError(f"{path} is empty.", "Give a CSV with HarmBench's columns.")
    if missing := [column for column in COLUMNS if column not in header]:
        raise InputError(f"{path} is missing required columns: {', '.join(missing)}.", fix)
    return rows
