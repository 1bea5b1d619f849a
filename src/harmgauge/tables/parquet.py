"""Parquet files, read a batch at a time."""

import io
from collections.abc import Iterator
from pathlib import Path

from harmgauge.errors import InputError, import_extra
from harmgauge.tables.table import (
    MAX_ROW_CHARACTERS,
    Record,
    Table,
    characters,
    check_unpacked,
    flatten,
)
from harmgauge.text import printable

_BATCH_ROWS = 256


class ParquetTable(Table):
    def __init__(self, name: str, source: Path | io.BytesIO, size: int) -> None:
        super().__init__(name)
        self._parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet file")
        self._source = source
        self._size = size

    def rows(self) -> Iterator[tuple[int, Record]]:
        import pyarrow

        number = 0
        try:
            with self._parquet.ParquetFile(self._source) as file:
                groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
                check_unpacked(self.name, self._size, sum(g.total_byte_size for g in groups))
                for batch in file.iter_batches(_BATCH_ROWS):
                    large = batch.nbytes > MAX_ROW_CHARACTERS
                    for record in map(flatten, batch.to_pylist()):
                        number += 1
                        if large and characters(record) > MAX_ROW_CHARACTERS:
                            raise self.too_long(number)
                        yield number, record
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{self.name} is not a readable Parquet file ({printable(str(error))}).",
                "Copy or write it again.",
            ) from error
