"""What a reader keeps while it reads, in ways that stay small for millions of rows."""

import sqlite3
import weakref
from array import array
from bisect import bisect_left
from collections import defaultdict

_BUCKETS = 4096


class HashSet:
    """A set of `hash()` values at 8 bytes each, where a `set` takes about 70."""

    def __init__(self) -> None:
        self._sorted: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def __contains__(self, key: int) -> bool:
        bucket = self._sorted[key % _BUCKETS]
        place = bisect_left(bucket, key)
        return place < len(bucket) and bucket[place] == key

    def add(self, key: int) -> bool:
        """Returns whether the key is new."""
        if key in self:
            return False
        bucket = self._sorted[key % _BUCKETS]
        bucket.insert(bisect_left(bucket, key), key)
        return True


def scratch_database(owner: object, schema: str) -> sqlite3.Connection:
    """A database in a temporary file that nobody else can open. It ends with `owner`."""
    db = sqlite3.connect("", check_same_thread=False)
    weakref.finalize(owner, db.close)
    db.executescript(f"PRAGMA journal_mode = OFF; {schema}")
    return db
