"""The user's cache folder. An entry is written atomically, and ends in its own checksum."""

import logging
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harmgauge.errors import InputError

log = logging.getLogger(__name__)

_CHECKSUM_BYTES = 4


def folder() -> Path:
    if chosen := os.environ.get("HARMGAUGE_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("harmgauge", appauthor=False)


def holds(name: str) -> bool:
    """Whether the entry exists. Only `load` checks it."""
    return (folder() / name).is_file()


def load(name: str) -> bytes | None:
    """The entry, or None if it is missing or damaged."""
    try:
        with (folder() / name).open("rb") as file:
            data = file.read(max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES))
            checksum = file.read()
    except OSError:
        return None
    return data if _checksum(data) == checksum else None


def _checksum(data: bytes) -> bytes:
    """Against damage. What is downloaded has passed its SHA-256 before it gets here."""
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "big")


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """The entry, made first if need be. Of two processes, one makes it and the other waits."""
    if (data := load(name)) is not None:
        return data
    with _locked(name):
        if (data := load(name)) is not None:
            return data
        if holds(name):
            log.warning("the cached %s is damaged; getting it again", name)
        data = make()
        with _writing():
            write_atomically(folder() / name, data + _checksum(data))
    return data


def write_atomically(path: Path, data: bytes) -> None:
    # A file made inside a temporary folder gets the usual permissions, which mkstemp's would not.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(data)
        partial.replace(path)


@contextmanager
def _locked(name: str) -> Iterator[None]:
    from filelock import FileLock

    locks = folder() / "locks"
    lock = FileLock(locks / f"{name}.lock")
    with _writing():
        locks.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to the cache folder {folder()}: {error.strerror or error}.\n"
            "Set HARMGAUGE_CACHE to a folder that you can write to."
        ) from error
