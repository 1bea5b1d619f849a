"""The folder of a run or a grid: who may write to it, who may read it, and which files are its own.

It holds harmful text, so a new one is its owner's alone and hidden from Git. A folder that already
holds other files keeps its permissions, and only the run's own files are protected.
"""

import contextlib
import filecmp
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from harmgauge.errors import InputError
from harmgauge.saving import save_bytes
from harmgauge.store.database import FILE_NAME, GRID_FILE, holds_runs, is_grid, is_run

REPORT_PAGE, CHECK_PAGE, CHECK_SUMMARY = "report.html", "check.html", "check.md"
SETTINGS = "config.toml"

_LOCK = "run.lock"
_OWN_FILES = (f"{FILE_NAME}*", _LOCK, REPORT_PAGE, CHECK_PAGE)
# A run's copies of prompt, policy and tools files are named by a hash.
_COPY = re.compile(r".+-[0-9a-f]{8}\.(toml|txt)|tools-[0-9a-f]{8}\.json")
_DEPENDED_ON = re.compile(
    rf"run\.(sqlite.*|lock)|grid\.json|\.gitignore|config(-\d+)?\.toml|{_COPY.pattern}"
)
# Every release has begun its pages like this.
_OUR_PAGE = (
    b'<!doctype html><html lang="en"><head><meta charset="utf-8">'
    b'<meta http-equiv="Content-Security-Policy" content="default-src &#39;none&#39;; base-uri'
)
_ANOTHER_FOLDER = "Choose a writable folder with --out."


@contextlib.contextmanager
def locked(folder: Path, wait: float = 0) -> Iterator[None]:
    """Be the folder's one writer, creating it if need be."""
    lock = FileLock(folder / _LOCK, timeout=wait, thread_local=False)
    try:
        _refuse_strangers(folder)
        if not holds_runs(folder):
            _make_private(folder)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another harmgauge command is writing to {folder}.",
            "Wait for it to end, or choose another folder with --out.",
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.", _ANOTHER_FOLDER) from error
    try:
        yield
    finally:
        lock.release()


def save_page(folder: Path, name: str, text: str) -> Path:
    """Whoever may read the run may read its page, and nobody else."""
    _refuse_strangers(folder)
    stored = folder / (GRID_FILE if is_grid(folder) else FILE_NAME)
    mode = stat.S_IMODE(stored.stat().st_mode)
    save_bytes(folder / name, [text.encode(errors="replace")], _ANOTHER_FOLDER, mode=mode)
    return folder / name


def remove_check_pages(folder: Path) -> None:
    """An earlier check's "passed" must not outlive a check that ends in an error."""
    if holds_runs(folder):
        (folder / CHECK_SUMMARY).unlink(missing_ok=True)
        if not is_foreign_page(folder / CHECK_PAGE):
            (folder / CHECK_PAGE).unlink(missing_ok=True)


def is_file_of_run(path: Path) -> bool:
    """Whether a run or a grid depends on it. Its pages can be made again, so they don't count."""
    path = path.resolve()
    in_a_run = holds_runs(path.parent)
    return in_a_run and bool(_DEPENDED_ON.fullmatch(path.name))


def is_copy_of(copy: Path, original: Path) -> bool:
    """Whether this is a run's copy of that file. A run keeps no path to its prompt and policy."""
    return bool(_COPY.fullmatch(copy.name)) and filecmp.cmp(copy, original, shallow=False)


def is_foreign_page(path: Path) -> bool:
    """Whether it has the name of a run's page, and someone else wrote it."""
    if path.name not in (REPORT_PAGE, CHECK_PAGE) or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OUR_PAGE)) not in (b"", _OUR_PAGE)


def _refuse_strangers(folder: Path) -> None:
    foreign = [name for name in (REPORT_PAGE, CHECK_PAGE) if is_foreign_page(folder / name)]
    if not holds_runs(folder) and (folder / CHECK_SUMMARY).is_file():
        foreign.append(CHECK_SUMMARY)
    if is_grid(folder) and not any(is_run(path) or path.name == _LOCK for path in folder.iterdir()):
        foreign.append(GRID_FILE)
    if foreign:
        raise InputError(
            f"{folder / foreign[0]} is not harmgauge's, and a run in that folder would replace it.",
            "Move that file, or choose another folder with --out.",
        )


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    shared = any(folder.iterdir())
    if not shared:
        with contextlib.suppress(PermissionError):  # someone else's, such as a mounted volume
            folder.chmod(0o700)
    patterns = _OWN_FILES if shared else ("*",)
    with (
        contextlib.suppress(FileExistsError),
        (folder / ".gitignore").open("x", encoding="utf-8") as file,
    ):
        file.write("# A run holds harmful text. Commit a baseline file instead.\n")
        file.writelines(f"{pattern}\n" for pattern in patterns)
