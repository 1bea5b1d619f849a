"""The replies that called tools on the way to a turn's answer. Nothing here commits."""

import sqlite3
import time

from harmgauge.records import Reply
from harmgauge.store.database import to_json
from harmgauge.store.reader import decode_reply


def add_step(db: sqlite3.Connection, turn: int, number: int, reply: Reply) -> None:
    db.execute("INSERT INTO steps VALUES (?, ?, ?, ?)", (turn, number, time.time(), to_json(reply)))


def steps_of(db: sqlite3.Connection, turn: int) -> list[Reply]:
    stored = db.execute("SELECT record FROM steps WHERE turn = ? ORDER BY step_no", [turn])
    return [decode_reply(record) for (record,) in stored]


def called_tools(db: sqlite3.Connection) -> set[str]:
    """The name of every tool that a stored reply calls."""
    query = """SELECT DISTINCT json_extract(call.value, '$.name')
               FROM replies, json_each(replies.record, '$.tool_calls') AS call"""
    return {name for (name,) in db.execute(query)}
