"""When each record happened, by a field that the user names."""

import polars as pl

from streamtree.base.records import Decoded
from streamtree.fields.conventions import Conventions, conventions_of
from streamtree.fields.envelopes import inner_field
from streamtree.fields.numbers import number_in
from streamtree.fields.shortcuts import plain_numbers
from streamtree.fields.times import epoch_microseconds, style_of, time_in, times_in
from streamtree.formats.cells import as_text
from streamtree.formats.decoded import context_of

# Past this, a count of nanoseconds is no time that 64 bits of microseconds hold.
_MAX_COUNT = 9e21


def event_times(decoded: Decoded, name: str) -> pl.Series:
    """Return microseconds since 1970, or null. Any number is a count of time since then."""
    conventions = conventions_of(context_of(decoded))
    inner, *outer = (_times(cells, conventions) for cells in inner_field(decoded, name))
    return inner.fill_null(outer[0]) if outer else inner


def _times(cells: pl.Series, conventions: Conventions) -> pl.Series:
    if cells.dtype == pl.Datetime:
        return cells.dt.epoch("us")
    numbers = plain_numbers(cells, conventions)
    counts = numbers.zip_with(
        (numbers.abs() < _MAX_COUNT).fill_null(True), numbers.clear(len(cells))
    )
    times = pl.Series(epoch_microseconds(counts.to_numpy()), nan_to_null=True).cast(pl.Int64)
    if cells.dtype.is_numeric() or times.null_count() == cells.null_count():
        return times
    text = as_text(cells)
    times = times.fill_null(times_in(text, conventions.dates, ""))
    rows = (times.is_null() & text.is_not_null()).arg_true()
    odd = [_time(cell.strip(), conventions) for cell in text.gather(rows)]
    return times.scatter(rows, pl.Series(odd, dtype=pl.Int64)) if odd else times


def _time(text: str, conventions: Conventions) -> int | None:
    if (style := style_of(text)) is not None:
        return time_in(text, conventions.dates, style)
    number = number_in(text, conventions.decimal)
    is_count = number is not None and abs(number) < _MAX_COUNT and number not in conventions.markers
    return int(epoch_microseconds(number)) if is_count else None
