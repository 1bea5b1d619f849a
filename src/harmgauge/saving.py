"""Write a file whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path

from harmgauge.errors import InputError

_ANOTHER_FILE = "Choose a file in a writable folder."


def save_text(path: Path, chunks: Iterable[str]) -> None:
    save_bytes(path, (chunk.encode(errors="replace") for chunk in chunks))


def save_bytes(path: Path, chunks: Iterable[bytes], fix: str = _ANOTHER_FILE) -> None:
    """If writing fails halfway, an earlier file at `path` is left as it was."""
    if ".sqlite" in path.name:
        raise InputError(f"{path} is the name of a run's database.\nChoose another file.")
    try:
        if path.exists() and not path.is_file():
            _write(path, chunks)  # a pipe or a device cannot be replaced
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            _write(draft, chunks)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.\n{fix}") from error


def refuse_other_kinds(path: Path, formats: str) -> None:
    """For a file whose ending chooses its format, and promises one that we don't write."""
    if path.suffix.lower() in (".pdf", ".xlsx", ".xls", ".docx", ".parquet", ".csv", ".html"):
        raise InputError(
            f"this command writes no {path.suffix} file.\nChoose --format from: {formats}"
        )


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
