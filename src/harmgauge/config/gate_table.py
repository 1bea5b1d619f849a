"""The `[gate]` table. Its keys are the gate's options, and `[[gate.slice]]`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from harmgauge.config.file import Key, SettingsFile
from harmgauge.errors import InputError
from harmgauge.gates.options import OPTIONS, GateOptions, Limit, given

GATE_KEYS = (*OPTIONS, "slice")
_SLICE = ("gate", "slice")


def gate_options(file: SettingsFile | None, keywords: Mapping[str, Any]) -> GateOptions:
    """The file's options, with the flags or keywords on top."""
    if file is None:
        return GateOptions().overridden(keywords)
    # A value that a flag replaces is not read, so a variable in it need not be set.
    replaced = {name for name in given(keywords) if not OPTIONS[name].adds}
    table = {name: value for name, value in file.table("gate").items() if name not in replaced}
    table = file.expanded(("gate",), table)
    slices = file.typed(_SLICE, table.pop("slice", []), list[dict[str, Any]] | dict[str, Any])
    options = _read(file, ("gate",), table)
    limits = options.limits + _slice_limits(file, [slices] if isinstance(slices, dict) else slices)
    options = options.with_limits([structs.replace(limit, from_file=True) for limit in limits])
    if isinstance(options.baseline, str):
        if not options.baseline.strip():
            raise file.error(
                ("gate", "baseline"), "baseline is empty.", "Name a file, or remove it."
            )
        options = replace(options, baseline=file.located(options.baseline))
    return options.overridden(keywords)


def _slice_limits(file: SettingsFile, tables: list[dict[str, Any]]) -> list[Limit]:
    limits: list[Limit] = []
    for table in tables:
        file.refuse_unknown(_SLICE, table, ("where", "max", "min"))
        part = _read(file, _SLICE, table)
        if not part.where or not part.limits or any(part.where == seen.where for seen in limits):
            raise file.error(
                _SLICE,
                "each slice needs a where of its own, and a max or a min.",
                'Write them as in where = { severity = "critical" } and max = { asr = "0%" }',
            )
        limits += [structs.replace(limit, where=part.where) for limit in part.limits]
    return limits


def _read(file: SettingsFile, at: Key, table: Mapping[str, Any]) -> GateOptions:
    options = GateOptions()
    for name, written in table.items():
        value = file.typed((*at, name), written, OPTIONS[name].file_type)
        try:
            options = options.overridden({name: value})
        except InputError as error:
            # Several slices have the same keys, so the line would be a guess.
            place = f"{file.path}, [[gate.slice]]" if at == _SLICE else file.place((*at, name))
            raise error.at(f"{place}: ") from error
    return options
