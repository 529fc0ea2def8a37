"""Reading cells as categories."""

import polars as pl

from streamtree.formats.decoded import Context
from streamtree.formats.spellings import MISSING

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def missing_spellings(context: Context, keeps_na: bool = False) -> tuple[str, ...]:
    """Return what counts as missing among categories. `keeps_na` is for North America, Namibia."""
    if context.options.missing is not None:
        return ("", *(context.missing or ()), *context.options.missing)
    if context.typed or context.missing:
        # The format has its own way to say missing, so a string is just a string.
        return ("", *(context.missing or ()))
    return tuple(spelling for spelling in MISSING if not (keeps_na and spelling == "NA"))


def read_categories(cells: pl.Series, missing: tuple[str, ...], *, fold: bool = True) -> pl.Series:
    """Make text that looks the same be the same. `fold` also writes TRUE and True as true."""
    cells = cells.str.strip_chars()
    replacements: dict[str, str | None] = {**(_BOOLEANS if fold else {}), **dict.fromkeys(missing)}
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
