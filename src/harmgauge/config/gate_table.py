"""The `[gate]` table. Its keys are the gate's keywords, with `suites` and `[[gate.slice]]`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct, structs

from harmgauge.analysis.where import Where, parse_where
from harmgauge.config.file import Key, SettingsFile
from harmgauge.errors import InputError
from harmgauge.gates.options import Limit, RateText, parse_allowances, parse_limits, parse_rate
from harmgauge.text import listed

_T = TypeVar("_T")
_Names = str | tuple[str, ...]
_Limits = dict[str, RateText] | _Names
_Where = dict[str, Any] | _Names


class GateTable(Struct, frozen=True):
    baseline: str | None = None
    margin: RateText | None = None
    max: _Limits = ()
    min: _Limits = ()
    suite: _Names = ()
    suites: _Names = ()
    grading: str | None = None
    baseline_grading: str | None = None
    allow: _Names = ()
    corrected: bool = False
    where: _Where = ()
    slice: list[dict[str, Any]] | dict[str, Any] = []


class GateSettings(Struct, frozen=True):
    baseline: Path | None = None
    margin: float | None = None
    limits: tuple[Limit, ...] = ()
    suites: tuple[str, ...] = ()
    grading: str | None = None
    baseline_grading: str | None = None
    allow: tuple[str, ...] = ()
    corrected: bool = False
    where: Where = ()


GATE_KEYS = GateTable.__struct_fields__
_KINDS = {each.name: each.type for each in structs.fields(GateTable)}


def gate_settings(file: SettingsFile, overridden: tuple[str, ...] = ()) -> GateSettings:
    written = {name: each for name, each in file.table("gate").items() if name not in overridden}
    table = GateTable(**_checked(file, ("gate",), written))
    limits = _limits(file, ("gate",), table, ())
    seen = set()
    for each in [table.slice] if isinstance(table.slice, dict) else table.slice:
        at = ("gate", "slice")
        file.refuse_unknown(at, each, ("where", "max", "min"))
        part = GateTable(**_checked(file, at, each, expand=False))
        where = _parsed(file, (*at, "where"), parse_where, part.where)
        own = _limits(file, at, part, where)
        if not where or not own or where in seen:
            raise file.error(
                at,
                "each slice needs a where of its own, and a max or a min.\nWrite them as in "
                'where = { severity = "critical" } and max = { asr = "0%" }',
            )
        seen.add(where)
        limits += own
    if table.baseline is not None and not table.baseline.strip():
        raise file.error(("gate", "baseline"), "baseline is empty.\nName a file, or remove it.")
    margin = table.margin
    if margin is not None:
        margin = _parsed(file, ("gate", "margin"), parse_rate, margin, "the margin")
    return GateSettings(
        baseline=file.located(table.baseline) if table.baseline else None,
        margin=margin,
        limits=tuple(limits),
        suites=(*listed(table.suite), *listed(table.suites)),
        grading=table.grading,
        baseline_grading=table.baseline_grading,
        allow=_parsed(file, ("gate", "allow"), parse_allowances, listed(table.allow)),
        corrected=table.corrected,
        where=_parsed(file, ("gate", "where"), parse_where, table.where),
    )


def _checked(
    file: SettingsFile, at: Key, table: dict[str, Any], *, expand: bool = True
) -> dict[str, Any]:
    values = file.expanded(at, table) if expand else table
    return {name: file.typed((*at, name), each, _KINDS[name]) for name, each in values.items()}


def _limits(file: SettingsFile, at: Key, table: GateTable, where: Where) -> list[Limit]:
    # A file for the gate alone only gets a warning, as it always has.
    if file.table("run") and isinstance(table.max, dict):
        for name in (name for name, rate in table.max.items() if rate in (1, "1")):
            raise file.error(
                (*at, "max"),
                f'the max of {name} is 1, which is 100% and cannot fail.\nWrite "1%" or "100%".',
            )
    kinds: tuple[Literal["max", "min"], ...] = ("max", "min")
    return [
        structs.replace(limit, from_file=True, where=where)
        for kind in kinds
        for limit in _parsed(file, (*at, kind), parse_limits, kind, getattr(table, kind))
    ]


def _parsed(file: SettingsFile, key: Key, parse: Callable[..., _T], *arguments: Any) -> _T:
    try:
        return parse(*arguments)
    except InputError as error:
        # Several slices have the same keys, so the line would be a guess.
        place = f"{file.path}, [[gate.slice]]" if "slice" in key else file.place(key)
        raise InputError(f"{place}: {error}") from error
