"""Write a file whole or not at all."""

import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from harmgauge.errors import InputError

_TEXT_KINDS = (".csv", ".html")
_OTHER_KINDS = (
    ".png .jpg .jpeg .gif .svg .webp .bmp .tif .tiff .eps .pdf .doc .docx .odt .rtf .ppt .pptx "
    ".xls .xlsx .ods .parquet .arrow .feather .pkl .db .zip .gz .tgz .tar .7z .ipynb"
)
_ANOTHER_FILE = "Choose a file in a writable folder."


def save_text(path: Path, chunks: Iterable[str]) -> None:
    refuse_other_kinds(path, (".txt", ".md", ".json", ".jsonl", *_TEXT_KINDS))
    save_bytes(path, (chunk.encode(errors="replace") for chunk in chunks))


def save_bytes(
    path: Path, chunks: Iterable[bytes], fix: str = _ANOTHER_FILE, *, mode: int | None = None
) -> None:
    """If writing fails halfway, an earlier file at `path` is left as it was.

    With no `mode`, a file that is replaced keeps its permissions.
    """
    if ".sqlite" in path.name:
        raise InputError(f"{path} is the name of a run's database.", "Choose another file.")
    try:
        if path.exists() and not path.is_file():
            _write(path, chunks)  # a pipe or a device cannot be replaced
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            if mode is None and path.exists():
                mode = stat.S_IMODE(path.stat().st_mode)
            if mode is not None:
                draft.touch(mode=0o600)
            _write(draft, chunks)
            if mode is not None:
                draft.chmod(mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.", fix) from error


def refuse_other_kinds(path: Path, endings: Sequence[str]) -> None:
    """Refuse a name that promises a kind of file other than those with these `endings`."""
    suffix = path.suffix.lower()
    if suffix not in endings and suffix in (*_TEXT_KINDS, *_OTHER_KINDS.split()):
        raise InputError(
            f"this command writes no {suffix} file.",
            f"End its name in one of: {', '.join(endings)}",
        )


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
