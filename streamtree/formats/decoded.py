"""Decoded records, together with what their input says about how to read the cells."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from streamtree.base.records import Decoded
from streamtree.formats.options import ReadOptions

# Rows times columns in one batch: about 64 MB of text cells.
MAX_CELLS = 4_000_000
# Characters in a field's name. Nested names repeat their parents', so this bounds their memory.
MAX_NAME_LENGTH = 1_000


@dataclass(frozen=True, eq=False)
class Context:
    """What holds for a whole input, and so is the same whatever the size of a batch."""

    options: ReadOptions = field(default_factory=ReadOptions)
    # Whether the format tells numbers from strings, as JSON does and CSV does not.
    typed: bool = False
    # "numeric" or "nominal", for the fields whose kind the format declares.
    kinds: Mapping[str, str] = field(default_factory=dict)
    # The format's own spellings of a missing value, if it has any.
    missing: tuple[str, ...] | None = None
    # The decimal mark, or None if nothing shows which it is.
    decimal: str | None = "."
    # The input's first good records. A topic has none: what is there at the start is chance.
    sample: pl.DataFrame | None = None


@dataclass(frozen=True)
class Records(Decoded):
    context: Context


class TooWide(Exception):
    """These records have too many different fields to share a batch. Fewer of them will fit."""


def check_width(rows: int, columns: int, max_cells: float) -> None:
    if rows > 1 and rows * columns > max_cells:
        raise TooWide


class RowCap:
    """How many records to offer a decoder, so that wide ones are not parsed again and again."""

    def __init__(self) -> None:
        self.rows = sys.maxsize

    def note(self, offered: int, decoded: Decoded) -> None:
        count = len(decoded)
        if count < offered:
            self.rows = count
        elif count >= self.rows:
            # A tenth is left for the fields that more records will bring.
            fitting = int(0.9 * MAX_CELLS) // max(decoded.fields.width, 1)
            self.rows = max(count, min(2 * count, fitting))


def context_of(decoded: Decoded) -> Context:
    return decoded.context if isinstance(decoded, Records) else Context()


def take(decoded: Decoded, rows: Any) -> Decoded:
    """Return some of the records. `rows` is a slice, or a list or array of row numbers."""
    if not isinstance(rows, slice):
        rows = pl.Series(rows, dtype=pl.Int64)
    fields = decoded.fields[rows] if decoded.fields.width else decoded.fields
    return replace(decoded, fields=fields, errors=decoded.errors[rows], raw=decoded.raw[rows])


def nulls(length: int, dtype: Any = pl.String) -> pl.Series:
    return pl.Series([None], dtype=dtype).new_from_index(0, length)


def with_reasons(errors: pl.Series, reasons: Mapping[int, str]) -> pl.Series:
    """Return `errors` with a reason added for each of these rows that has none yet."""
    if not reasons:
        return errors
    rows = sorted(reasons)
    added = nulls(len(errors)).scatter(rows, [reasons[row] for row in rows])
    return errors.fill_null(added)
