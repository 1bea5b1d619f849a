"""What each `run` or `check` found in a run's folder, and how it ended."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harmgauge.errors import HarmgaugeError
from harmgauge.results import Command
from harmgauge.store.database import is_grid, is_run, to_json
from harmgauge.store.grid import members
from harmgauge.store.reader import Run
from harmgauge.store.writer import Writer, writing


def add_command(writer: Writer, command: Command) -> int:
    """Returns its key. It is committed with the plan."""
    query = "INSERT INTO commands (kind, started_at, record) VALUES ('run', ?, ?)"
    key = writer.db.execute(query, (command.started, to_json(command))).lastrowid
    assert key is not None
    return key


def end_command(writer: Writer, key: int, command: Command) -> None:
    writer.db.execute("UPDATE commands SET record = ? WHERE key = ?", (to_json(command), key))
    writer.save()


@contextlib.contextmanager
def failure_recorded(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    """If the block raises, the answers that the folder holds cannot pass for this command's."""
    started = time.time()
    try:
        yield
    except Exception:
        if folder:
            record_failure(Path(folder), started)
        raise


def record_failure(folder: Path, started: float) -> None:
    """A folder that is damaged, in use or read-only stays as it is."""
    with contextlib.suppress(HarmgaugeError, OSError):
        inner = [member.folder for member in members(folder)] if is_grid(folder) else [""]
        for path in filter(is_run, map(folder.joinpath, inner)):
            last = Run(path).last_command
            if last and last.ending and last.started >= started:
                continue  # the command has already said how its run ended
            with writing(path) as writer:
                add_command(writer, Command(started, "error"))
                writer.save()
