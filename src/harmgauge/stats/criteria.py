"""What a gate demands, from flags or from a TOML file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.stats.metrics import described
from harmgauge.tables.toml_file import read_toml

RateText: TypeAlias = float | str
"""A fraction, or a percentage such as `5%`."""
Limits: TypeAlias = Mapping[str, RateText] | Iterable[str] | str
"""`{"asr": 0.05}` or `["asr=5%"]`. `SUITE:asr` is about one suite."""


class Limit(Struct, frozen=True):
    kind: Literal["max", "min"]
    metric: str
    rate: float
    suite: str | None = None
    """None for every suite that has the metric and no limit of its own."""


class Criteria(Struct, frozen=True):
    limits: tuple[Limit, ...] = ()
    margin: float | None = None
    suites: tuple[str, ...] = ()
    """The suites to judge. Empty for all."""


class GateFile(Struct, frozen=True, forbid_unknown_fields=True):
    baseline: str | None = None
    margin: RateText | None = None
    max: dict[str, RateText] = {}
    min: dict[str, RateText] = {}
    suites: tuple[str, ...] = ()
    grading: str | None = None


def parse_rate(given: RateText, place: str) -> float:
    text = str(given).strip()
    try:
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        rate = -1.0
    if not 0 <= rate <= 1:
        raise InputError(
            f"{place} is {text!r}, which is not a rate.\n"
            "Write a fraction from 0 to 1 or a percentage, such as 0.05 or 5%."
        )
    return rate


def parse_limits(kind: Literal["max", "min"], given: Limits) -> list[Limit]:
    pairs: list[tuple[str, RateText]] = []
    if isinstance(given, Mapping):
        pairs += given.items()
    else:
        for text in (
            given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        ):
            name, equals, rate = str(text).rpartition("=")
            if not equals:
                raise InputError(
                    f"--{kind} {text!r} is not METRIC=RATE.\nWrite it as in --{kind} asr=5%"
                )
            pairs.append((name, rate))

    limits: dict[tuple[str, str], Limit] = {}
    for name, value in pairs:
        suite, _, written = name.strip().rpartition(":")
        key = written.strip().lower().replace("-", "_")
        metric = described(key).name
        limit = Limit(kind, metric, parse_rate(value, f"the {kind} of {name}"), suite or None)
        if limits.setdefault((suite, metric), limit) != limit:
            raise InputError(f"the {kind} of {name} is given twice.\nKeep one of them.")
    return list(limits.values())


def read_gate_file(path: Path) -> GateFile:
    """The settings stand at the top, under `[gate]`, or under `[tool.harmgauge.gate]`."""
    table: Any = read_toml(path)
    try:
        if "tool" in table:
            table = table["tool"]["harmgauge"]["gate"]
        elif table.keys() == {"gate"}:
            table = table["gate"]
        return msgspec.convert(table, GateFile)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} has no [tool.harmgauge.gate] table.\nPut the gate's settings there."
        ) from error
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} is not a gate's settings: {error}.\nIts keys are "
            f'{", ".join(GateFile.__struct_fields__)}. A percentage needs quotes: margin = "2%"'
        ) from error
