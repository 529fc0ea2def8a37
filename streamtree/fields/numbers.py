"""Reading cells as numbers."""

import re

import polars as pl

from streamtree.formats.cells import shown
from streamtree.formats.decoded import Context, nulls
from streamtree.formats.spellings import NOT_A_VALUE, either_way, grouped


def read_numbers(cells: pl.Series, context: Context, unit: str = "") -> tuple[pl.Series, list[int]]:
    """Return the numbers, null where missing, and the rows of cells that are neither.

    `cells` is text or Float64. Each step after the first sees only the cells still unread.
    """
    numbers = cells if cells.dtype == pl.Float64 else _plain(cells, context.decimal)
    unread: list[int] = []
    if numbers.null_count() > cells.null_count():
        rows = (numbers.is_null() & cells.is_not_null()).arg_true()
        rest = cells.gather(rows).str.strip_chars()
        found = _plain(rest, context.decimal)
        if found.has_nulls() and len(
            odd := (found.is_null() & ~is_absent(rest, context)).arg_true()
        ):
            dressed = _dressed(rest.gather(odd), context.decimal, unit)
            found.scatter(odd, dressed)
            unread = rows.gather(odd).filter(dressed.is_null()).to_list()
        numbers.scatter(rows, found)
    if context.options.missing:
        markers = _plain(pl.Series(context.options.missing), context.decimal).drop_nulls()
        numbers = numbers.zip_with(~numbers.is_in(markers.implode()), nulls(len(cells), pl.Float64))
    return numbers.fill_nan(None), unread


def is_absent(cells: pl.Series, context: Context) -> pl.Series:
    """Say which stripped cells mean that there is no number or time."""
    given = [spelling.lower() for spelling in context.options.missing or ()]
    return cells.str.to_lowercase().is_in([*NOT_A_VALUE, *given])


def not_a_number(name: str, cell: str, context: Context) -> str:
    reason = f"{shown(name)} is numeric, but holds {shown(cell)}"
    if re.fullmatch(r"\s*-?[0-9.]+,[0-9]+\s*", cell) and not context.typed:
        return f"{reason}; name the decimal mark with --decimal"
    return reason


def _plain(cells: pl.Series, decimal: str | None) -> pl.Series:
    if decimal == ",":
        # The cast must not take 1.234 for a fraction.
        cells = cells.str.replace_many([".", ","], ["_", "."])
    return cells.cast(pl.Float64, strict=False)


def _dressed(cells: pl.Series, decimal: str | None, unit: str) -> pl.Series:
    """Read numbers with grouped thousands, a unit, or an accountant's or a typographer's minus."""
    text = pl.first().str.replace(unit, "", literal=True) if unit else pl.first()
    text = text.str.normalize("NFKC").str.replace("\u2212", "-").str.strip_chars()
    text = text.str.replace(r"^\((.*[.,][0-9]+)\)$|^(.*[.,][0-9]+)-$", "-${1}${2}")
    cells = cells.to_frame().select(text).to_series()
    numbers = nulls(len(cells), pl.Float64)
    for mark in {".": ".", ",": ",.", None: ".,"}[decimal]:
        separators = {".": ",", ",": "."}[mark] + " '\u2019"
        fits = cells.str.contains(rf"^[-+]?{grouped(separators)}(?:[{mark}][0-9]+)?$")
        bare = cells.str.replace_all(f"[{separators}]", "").zip_with(fits, cells)
        numbers = numbers.fill_null(_plain(bare, mark))
    if decimal is None:
        certain = ~cells.str.contains(either_way(","))
        numbers = numbers.zip_with(certain, nulls(len(cells), pl.Float64))
    return numbers
