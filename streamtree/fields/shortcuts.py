"""What `Field.read` gives for the usual cells, a column at a time. Other cells are left null."""

from typing import Any

import numpy as np
import polars as pl

from streamtree.fields.conventions import Conventions
from streamtree.fields.field import Field
from streamtree.fields.kinds import CODE, NOMINAL
from streamtree.fields.times import epoch_microseconds, is_epoch, time_parts, times_in
from streamtree.fields.units import ratio
from streamtree.formats.cells import as_text
from streamtree.formats.decoded import nulls

_WHOLE = "0|[1-9][0-9]*"
# For each decimal mark, a number with a unit on one side and perhaps with grouped thousands.
_QUANTITIES = {
    mark: rf"^([$£€]?)(-?(?:{whole})(?:[{mark or '.'}][0-9]+)?) ?([A-Za-zµ%$£€]{{0,4}})$"
    for mark, whole in {
        ".": _WHOLE + "|[1-9][0-9]{0,2}(?:,[0-9]{3})+",
        ",": _WHOLE + r"|[1-9][0-9]{0,2}(?:\.[0-9]{3})+",
        None: _WHOLE,
    }.items()
}
_MAX_QUANTITY = 40  # bytes
# Ids that are no number, time, path or word: u123, UUIDs, hashes, e-mail and IP addresses.
_ID = (
    r"^(?:[A-Za-z][A-Za-z_.-]*[0-9@][A-Za-z0-9_.@-]*"
    r"|[0-9]+(?:[a-df]|e[0-9]*[a-f])[a-f]*[0-9]+[a-f][0-9a-f-]*"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?:[12]?[0-9]?[0-9]\.){3}[12]?[0-9]?[0-9])$"
)


def plain_numbers(cells: pl.Series, conventions: Conventions) -> pl.Series:
    """Read a column of numbers, or of text that spells them plainly."""
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
    else:
        text = pl.DataFrame({"cell": as_text(cells)})
        numbers = text.select_seq(_PLAIN[conventions.decimal]).to_series()
    return _unmarked(numbers, conventions).fill_nan(None)


def _plain(mark: str) -> pl.Expr:
    cell = pl.col("cell")
    # The cast must not take 1.234 for a fraction where the mark is a comma.
    number = cell.str.replace_many([".", ","], ["_", "."]) if mark == "," else cell
    may_be_code = (
        cell.str.starts_with("0") & ~cell.str.starts_with("0" + mark) & (cell.str.len_bytes() > 1)
    )
    return pl.when(~may_be_code).then(number.cast(pl.Float64, strict=False))


_PLAIN = {".": _plain("."), ",": _plain(","), None: _plain(".")}


def _unmarked(numbers: pl.Series, conventions: Conventions) -> pl.Series:
    if not conventions.markers:
        return numbers
    return numbers.zip_with(~numbers.is_in([*conventions.markers]), nulls(len(numbers), pl.Float64))


def quantities(field: Field, cells: pl.Series, conventions: Conventions) -> pl.Series:
    """Read the text of a numeric field that has spaces, units or grouped thousands."""
    cells, mark = as_text(cells).str.strip_chars(" "), conventions.decimal
    before, digits, after = cells.str.extract_groups(_QUANTITIES[mark]).struct.unnest()
    if mark is not None:
        digits = digits.str.replace_many({".": "", ",": "."} if mark == "," else {",": ""})
    units = before + after
    scales = {unit: ratio(unit, field.kind.unit) for unit in units.unique().drop_nulls()}
    times, per = (
        units.replace_strict(
            {unit: float(scale[side]) for unit, scale in scales.items() if scale},
            default=None,
            return_dtype=pl.Float64,
        ).to_numpy()
        for side in (0, 1)
    )
    numbers = digits.cast(pl.Float64).to_numpy() * times / per
    is_odd = (cells.str.len_bytes() > _MAX_QUANTITY) | ((before != "") & (after != ""))
    numbers[_or_stated_missing(is_odd, cells, conventions).to_numpy()] = np.nan
    return _unmarked(pl.Series(numbers, nan_to_null=True), conventions)


def _or_stated_missing(is_odd: pl.Series, cells: pl.Series, conventions: Conventions) -> pl.Series:
    return (is_odd | cells.str.to_lowercase().is_in([*conventions.no_number])).fill_null(True)


def moments(field: Field, cells: pl.Series, conventions: Conventions) -> dict[str, pl.Series]:
    """Return the faces of a time field."""
    if cells.dtype == pl.Datetime:
        times = cells.dt.epoch("us")
    elif cells.dtype.is_numeric():
        times = _epochs(plain_numbers(cells, conventions))
    else:
        text = as_text(cells)
        times = times_in(text, conventions.dates or field.kind.order, field.kind.style)
        if times.null_count() > text.null_count():
            times = times.fill_null(_epochs(plain_numbers(text, conventions)))
        if conventions.dates_as_missing:
            is_missing = _or_stated_missing(times.is_null(), text.str.strip_chars(), conventions)
            times = times.zip_with(~is_missing, nulls(len(times), pl.Int64))
    parts: tuple[Any, ...] = time_parts(times.fill_null(0).to_numpy())
    if times.has_nulls():
        parts = tuple(np.where(times.is_null().to_numpy(), np.nan, part) for part in parts)
    return {
        name: pl.Series(values=part, nan_to_null=True)
        for name, part in zip(field.times, parts, strict=False)
    }


def _epochs(numbers: pl.Series) -> pl.Series:
    counts = numbers.to_numpy()
    times = epoch_microseconds(np.where(is_epoch(counts), counts, 0.0))
    return pl.Series(np.where(times > 0, times, np.nan), nan_to_null=True).cast(pl.Int64)


def ids(field: Field, cells: pl.Series, conventions: Conventions) -> dict[str, pl.Series]:
    """Return the faces of the ids among categories, which are too many to read one by one."""
    if field.kind.name not in (NOMINAL, CODE) or conventions.markers:
        return {}
    text = as_text(cells)
    has_numbers = field.kind.name == CODE or not field.kind.judged
    is_whole = text.str.contains("^[0-9]{1,18}$") & has_numbers
    is_id = (is_whole | text.str.contains(_ID)) & ~text.is_in([*conventions.no_category()])
    faces = {field.category: text.zip_with(is_id.fill_null(False), nulls(len(text)))}
    if field.kind.name == CODE:
        digits = text.zip_with((is_whole & is_id).fill_null(False), nulls(len(text)))
        faces[field.number] = plain_numbers(digits, conventions)
    return faces
