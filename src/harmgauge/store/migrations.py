"""The formats of a run's database, each as the step from the one before.

A new run takes every step. A step only adds tables, and columns with a default, so an older run
can be read as it lies. It is migrated in the transaction of the first command that writes to it,
and a command that is killed or refused leaves it as it was.
"""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

MIGRATIONS = ("format_1.sql", "format_2.sql", "format_3.sql")
FORMAT_VERSION = len(MIGRATIONS)


def migrate(db: sqlite3.Connection, version: int, to: int = FORMAT_VERSION) -> None:
    """Take the steps after `version`, and leave them for the caller to commit."""
    if steps := MIGRATIONS[version:to]:
        sql = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in steps)
        db.executescript(f"BEGIN; {sql} PRAGMA user_version = {to};")


def view_as_current(db: sqlite3.Connection, version: int) -> None:
    """Stand in for what later steps add, with views that only this connection sees."""
    had = tables(version)
    for table, columns in tables(FORMAT_VERSION).items():
        added = [
            f"{default} AS {name}"
            for name, default in columns.items()
            if name not in had.get(table, ())
        ]
        if added:
            rest = f", * FROM main.{table}" if table in had else " WHERE 0"
            db.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(added)}{rest}")


@cache
def tables(version: int) -> dict[str, dict[str, str]]:
    """A format's tables, each with its columns' defaults."""
    columns_by_table: dict[str, dict[str, str]] = {}
    with closing(sqlite3.connect(":memory:")) as db:
        migrate(db, 0, version)
        for table, column, default in db.execute(
            """SELECT t.name, c.name, COALESCE(c.dflt_value, 'NULL')
               FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"""
        ):
            columns_by_table.setdefault(table, {})[column] = default
    return columns_by_table
