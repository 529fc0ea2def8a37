"""Reading a column of labels or ids as categories."""

from collections.abc import Iterable

import polars as pl

BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def read_categories(cells: pl.Series, missing: Iterable[str], *, fold: bool = True) -> pl.Series:
    """Make text that looks the same be the same. `fold` also writes TRUE and True as true."""
    cells = cells.str.strip_chars()
    replacements: dict[str, str | None] = {**(BOOLEANS if fold else {}), **dict.fromkeys(missing)}
    cell = pl.first()
    special, accented = (
        cells.to_frame()
        .select_seq(
            special=cell.is_in(list(replacements)).any(),
            accented=(cell.str.len_bytes() != cell.str.len_chars()).any(),
        )
        .row(0)
    )
    if accented:
        cells = cells.str.normalize("NFC")
    return cells.replace(replacements) if special else cells
