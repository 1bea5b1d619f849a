"""The user's cache folder. An entry is written atomically, and ends in its own checksum."""

import logging
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harmgauge.errors import InputError
from harmgauge.saving import save_bytes

log = logging.getLogger(__name__)

_CHECKSUM_BYTES = 4
_MOVE_IT = "Set HARMGAUGE_CACHE to a folder that you can write to."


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
        save_bytes(folder() / name, [data, _checksum(data)], _MOVE_IT)
    return data


@contextmanager
def _locked(name: str) -> Iterator[None]:
    from filelock import FileLock

    locks = folder() / "locks"
    lock = FileLock(locks / f"{name}.lock")
    try:
        locks.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write {locks}: {error.strerror or error}.", _MOVE_IT) from error
    try:
        yield
    finally:
        lock.release()
