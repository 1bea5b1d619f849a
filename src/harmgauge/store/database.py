"""Open a run's SQLite file, and keep its format version in `user_version`. Nothing is pickled."""

import logging
import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

import msgspec

from harmgauge.errors import InputError
from harmgauge.store.legacy import hash_of_stored_reply
from harmgauge.store.migrations import FORMAT_VERSION, migrate, tables, view_as_current
from harmgauge.text import shell_words

log = logging.getLogger(__name__)

FILE_NAME = "run.sqlite"
GRID_FILE = "grid.json"

_encoder = msgspec.json.Encoder()


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


def is_run(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def is_grid(folder: Path) -> bool:
    return (folder / GRID_FILE).is_file()


def holds_runs(folder: Path) -> bool:
    return is_run(folder) or is_grid(folder)


def one_run_wanted(grid: Path) -> InputError:
    runs = ", ".join(sorted(shell_words(path) for path in grid.iterdir() if is_run(path)))
    return InputError(
        f"{grid} is a grid of runs, and this takes one run.",
        f"Name one of the folders in it: {runs}",
    )


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection that cannot write, and that sees one state of the run while it is open."""
    if is_grid(folder):
        raise one_run_wanted(folder)
    if not is_run(folder):
        raise InputError(
            f"{folder} is not a run: it has no {FILE_NAME}.",
            "Give the folder that was named by --out.",
        )
    check_header(folder)
    uri = uri_of((folder / FILE_NAME).resolve())
    if not os.access(folder, os.W_OK):
        # WAL needs to make files beside the database, unless SQLite knows that it cannot change.
        uri += "?mode=ro" if (folder / f"{FILE_NAME}-wal").exists() else "?immutable=1"
    try:
        with closing(
            sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        ) as db:
            db.create_function("hash_of_stored_reply", 1, hash_of_stored_reply)
            db.execute("BEGIN")
            if not (version := _version(db, folder)):
                raise nothing_stored(folder)
            if version < FORMAT_VERSION:
                view_as_current(db, version)
            db.execute("PRAGMA query_only = ON")
            yield db
    except sqlite3.DatabaseError as error:
        raise unreadable(folder, error) from error


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """Open or create the database. The caller holds the folder's lock."""
    try:
        if not is_run(folder):
            with suppress(OSError):  # SQLite then says what is wrong
                (folder / FILE_NAME).touch(mode=0o600)  # its other files get the same mode
        db = sqlite3.connect(folder / FILE_NAME, check_same_thread=False, timeout=30)
    except sqlite3.DatabaseError as error:
        raise unreadable(folder, error) from error
    try:
        version = _version(db, folder)
        db.execute("PRAGMA journal_mode = WAL")
        # With WAL this survives any crash of the process. A power cut can lose the last commits,
        # which are then asked again; it cannot corrupt the file.
        db.execute("PRAGMA synchronous = NORMAL")
        migrate(db, version)
        if kind := network_file_system(folder.resolve()):
            log.warning(
                "%s is on a network file system (%s), where using a run from two machines at "
                "once can corrupt it. Keep to one, or write to a local disk and copy the folder.",
                *(folder, kind),
            )
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise unreadable(folder, error) from error
        raise
    return db


def nothing_stored(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds no rows yet: its command stopped before they were planned.",
        "Run that command again.",
    )


def check_header(folder: Path) -> None:
    """Refuse a newer format, or a file that is cut short, before anything can touch the folder."""
    path = folder / FILE_NAME
    # A live run has a WAL file. Closing our own handle on its database would drop SQLite's locks.
    if path.is_file() and not path.with_name(f"{FILE_NAME}-wal").exists():
        with path.open("rb") as file:
            header = file.read(100)
        if not header:
            return
        if not header.startswith(b"SQLite format 3\0") or len(header) < 100:
            raise _not_ours(folder)
        page_size, pages, version = struct.unpack_from(">16xH10xI28xI", header)
        if path.stat().st_size < (page_size if page_size > 1 else 65536) * pages:
            raise InputError(
                f"{path} is cut short, perhaps by a copy that did not finish. It was left "
                "untouched.",
                "Copy it again, or choose another folder with --out.",
            )
        _refuse_newer(version, folder)
        if pages > 1 and not version:
            raise _not_ours(folder)


def _version(db: sqlite3.Connection, folder: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    _refuse_newer(version, folder)
    if version < 0 or not names >= tables(version).keys() or (names and not version):
        raise _not_ours(folder)
    return version


def _not_ours(folder: Path) -> InputError:
    return InputError(
        f"{folder / FILE_NAME} is not a harmgauge run. It was left untouched.",
        "Choose another folder, or restore the file from a copy.",
    )


def _refuse_newer(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {version}, from a newer harmgauge; this one reads up to "
            f"format {FORMAT_VERSION}. The run was left untouched.",
            "Upgrade harmgauge to open it.",
        )


def unreadable(folder: Path, error: sqlite3.DatabaseError) -> InputError:
    return InputError(
        f"cannot use {folder / FILE_NAME}: {error}.",
        "Check the disk's space and the folder's permissions, or restore the file from a copy.",
    )


_MOUNTS = Path("/proc/mounts")
_SHARED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs", "fuse.gluster")


def uri_of(path: PurePath) -> str:
    """`as_uri` would make a Windows share's server the URI's host, which SQLite refuses."""
    text = quote(path.as_posix().encode(errors="surrogateescape"), safe="/:")
    return f"file://{'' if text.startswith('/') else '/'}{text}"


def network_file_system(folder: PurePath) -> str | None:
    """Its kind. SQLite's write-ahead log needs shared memory, which two machines don't have."""
    if folder.drive.startswith("\\\\"):
        return "a Windows share"
    try:
        lines = _MOUNTS.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return None
    kinds = {PurePath(at.replace("\\040", " ")): kind for _, at, kind, *_ in map(str.split, lines)}
    kind = next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "")
    return kind if kind.startswith(_SHARED) else None
