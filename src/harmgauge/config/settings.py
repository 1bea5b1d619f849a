"""Open harmgauge.toml. Every command checks the keys of every table, also those it does not use."""

import os

from harmgauge.config.file import SettingsFile
from harmgauge.config.gate_table import GATE_KEYS
from harmgauge.config.run_table import check_targets, kinds

_RECORD = {"working_folder": str} | dict.fromkeys(("versions", "suites", "sha256"), dict[str, str])


def open_settings(path: str | os.PathLike[str]) -> SettingsFile:
    file = SettingsFile(path, {"run": kinds(), "gate": GATE_KEYS, "record": _RECORD})
    check_targets(file)
    for name, value in file.table("record").items():
        file.typed(("record", name), value, _RECORD[name])
    return file
