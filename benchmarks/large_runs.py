"""Two large runs of the same prompts, made quickly: a real run's rows, copied under new ids."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import harmgauge
from benchmarks.harness import Harness

_ASKED = 2000

# The columns that differ in the copy numbered `copy`, whose keys are `shift` higher.
_COPIED = {
    "behaviors": {
        "key": "key + :shift",
        "position": "position + :shift",
        "id": "id || '_' || :copy",
        "record": "json_set(record, '$.id', id || '_' || :copy)",
    },
    "turns": {"key": "key + :shift", "behavior": "behavior + :shift"},
    "replies": {"turn": "turn + :shift"},
    "grades": {"turn": "turn + :shift"},
}


@cache
def large_runs(bench: Harness, rows: int) -> tuple[str, str]:
    """Their answers differ, and the judge flags one in twenty of each, so many verdicts flip."""
    return _large_run(bench, rows), _large_run(bench, rows)


def _large_run(bench: Harness, rows: int) -> str:
    command = bench.command("lenient", _ASKED)
    bench.measure(command, requests=2 * _ASKED)
    folder = command[-1]
    with closing(sqlite3.connect(Path(folder, "run.sqlite"))) as db, db:
        for table, changed in _COPIED.items():
            names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join(changed.get(name, name) for name in names)
            db.execute(f"CREATE TEMP TABLE asked AS SELECT * FROM {table}")
            db.executemany(
                f"INSERT INTO {table} SELECT {columns} FROM asked",
                ({"copy": copy, "shift": copy * _ASKED} for copy in range(1, rows // _ASKED)),
            )
            db.execute("DROP TABLE asked")
    if sum(case.harmful is not None for case in harmgauge.load(folder).results()) != rows:
        raise SystemExit(f"{folder} does not hold {rows:,} graded rows")
    return folder
