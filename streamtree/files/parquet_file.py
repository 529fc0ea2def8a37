"""Reading the rows of one Parquet file, a block at a time."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.escape import printable
from streamtree.base.records import Batch
from streamtree.errors import StreamtreeError
from streamtree.files.globs import fingerprint
from streamtree.files.text_file import HEAD_LINES, batch_of
from streamtree.formats.decoded import MAX_CELLS, Records, nulls
from streamtree.formats.detect import new_context
from streamtree.formats.options import ReadOptions
from streamtree.formats.parquet import MAGIC, flatten, type_to_read

# Rows read to learn how wide the file is once its lists are spread over columns.
_PROBED_ROWS = 100


def is_parquet(path: str, options: ReadOptions) -> bool:
    if options.format is not None or not Path(path).is_file():
        return options.format == "parquet"
    with open(path, "rb") as file:
        return path.lower().endswith(".parquet") or file.read(5) == MAGIC + b"\x15"


class ParquetFile:
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name
        self._fingerprint = fingerprint(name)
        self._row = 0
        self._block = pl.DataFrame()  # the rows from `_row` on that have been read ahead
        # Polars panics at a zone such as +05:30 without this. Only the instants are used.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        # An absolute path, which polars cannot take for the address of a cloud store.
        scan = partial(pl.scan_parquet, Path(name).resolve(), glob=False, hive_partitioning=False)
        with _explained():
            # In nanoseconds, which is the default, Spark's INT96 times would end in the year 2262.
            schema = scan().collect_schema()
            self._scan = scan(
                schema={column: type_to_read(column, dtype) for column, dtype in schema.items()},
                cast_options=pl.ScanCastOptions(datetime_cast="nanosecond-downcast"),
            )
        probed = self._load(0, _PROBED_ROWS)
        # Each read decodes whole row groups, so blocks are much larger than batches.
        self._block_rows = max(MAX_CELLS // max(probed.width, 1), 1)
        sample = self._load(0, min(HEAD_LINES, self._block_rows))
        self._names = sample.columns
        self._context = replace(new_context(options), typed=True, sample=sample)

    def field_names(self) -> list[str]:
        return self._names

    def has_fixed_fields(self) -> bool:
        return True

    def read(self, limit: int) -> Batch | None:
        if self._block.is_empty():
            if fingerprint(self.name) != self._fingerprint:
                raise StreamtreeError("the file was changed while it was being read")
            self._block = self._load(
                self._row, max(self._block_rows // limit, 1) * min(limit, self._block_rows)
            )
        fields, self._block = self._block.head(limit), self._block.slice(limit)
        count = len(fields)
        if not count:
            return None
        records = Records(fields, nulls(count), nulls(count, pl.Binary), self._context)
        self._row += count
        return batch_of(records, self.name, np.arange(self._row - count, self._row) + 1)

    def position(self) -> dict[str, Any]:
        return {"row": self._row, "checksum": self._fingerprint}

    def seek(self, position: dict[str, Any]) -> bool:
        self._row = position.get("row", 0)
        return "row" in position and position["checksum"] == self._fingerprint

    def close(self) -> None:
        self._block = pl.DataFrame()

    def _load(self, start: int, count: int) -> pl.DataFrame:
        with _explained():
            return flatten(self._scan.slice(start, count).collect())


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = printable(str(error).partition("\n")[0])
        if "must end with PAR1" in cause or "header and footer" in cause:
            cause = "it is cut short, still being written, or not Parquet"
        raise StreamtreeError(f"the Parquet file cannot be read: {cause}") from None
