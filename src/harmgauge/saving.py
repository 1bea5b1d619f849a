"""Write a file whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path

from harmgauge.errors import InputError


def save_text(path: Path, chunks: Iterable[str]) -> None:
    """Write UTF-8 to `path`. If that fails halfway, an earlier file there is left as it was."""
    if ".sqlite" in path.name:
        raise InputError(f"{path} is the name of a run's database.\nChoose another file.")
    try:
        if path.exists() and not path.is_file():
            _write(path, chunks)  # a pipe or a device cannot be replaced
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            _write(draft, chunks)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}.\nChoose a file in a writable folder."
        ) from error


def refuse_other_kinds(path: Path, formats: str) -> None:
    """For a file whose ending chooses its format, and promises one that we don't write."""
    if path.suffix.lower() in (".pdf", ".xlsx", ".xls", ".docx", ".parquet", ".csv", ".html"):
        raise InputError(
            f"this command writes no {path.suffix} file.\nChoose --format from: {formats}"
        )


def _write(path: Path, chunks: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(chunks)
