"""Write a harmgauge.toml to start from."""

import os
from importlib.resources import files
from pathlib import Path

from harmgauge.config.file import DEFAULT_NAME
from harmgauge.errors import InputError
from harmgauge.saving import save_text


def init(file: str | os.PathLike[str] = DEFAULT_NAME) -> Path:
    """Write a short, commented file for `check`. One that exists is never replaced."""
    path = Path(file).expanduser()
    if path.is_dir():
        path /= DEFAULT_NAME
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and was left as it is.", "Name another file.")
    save_text(path, [files("harmgauge.config").joinpath("starter.toml").read_text("utf-8")])
    return path
