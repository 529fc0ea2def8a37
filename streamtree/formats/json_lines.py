"""JSON Lines. Nested objects and lists become dotted names: `user.name`, `scores.0`."""

import json
import re
from dataclasses import replace
from itertools import accumulate, compress, repeat
from typing import Any

import polars as pl

from streamtree.base import jsonio
from streamtree.base.limits import MAX_NESTING
from streamtree.errors import RecordError
from streamtree.formats.cells import stacked
from streamtree.formats.connect import with_schema_applied
from streamtree.formats.decoded import MAX_FIELDS, Context, check_width
from streamtree.formats.json_columns import TOO_DEEP, frame_of
from streamtree.formats.json_shape import shape_of
from streamtree.formats.line_format import LineFormat

_TOO_LARGE = f"the record is past the limit of {MAX_FIELDS:,} fields or {MAX_NESTING} levels"
# Its closing quote is optional, or each quote of a broken record would start a search to the end.
_STRING = r'"(?:[^"\\]|\\.)*"?'
_NOT_A_BRACKET = re.compile(_STRING.replace("*", "*+") + r'|[^][{}"]+')
_NOTHING: dict[str, Any] = {}
# In a smaller batch, working out a shape costs more than it saves.
MIN_SHAPED_RECORDS = 1_000
_PROBED_RECORDS = 64


class JsonLines(LineFormat):
    def __init__(self, context: Context) -> None:
        super().__init__(replace(context, typed=True))

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        if len(records) < MIN_SHAPED_RECORDS:
            return _split_any(records, text, max_cells)
        probed, _ = _parse_all(records[:_PROBED_RECORDS], text.head(_PROBED_RECORDS))
        shape = shape_of(list(filter(None, probed)))
        if shape is None or 2 * (fits := text.str.contains(shape.pattern)).sum() < len(records):
            return _split_any(records, text, max_cells)
        if fits.all():
            return shape.read(records), {}
        usual = shape.read(list(compress(records, fits.to_list())))
        odd_rows = (~fits).arg_true()
        odd_records = [records[row] for row in odd_rows]
        odd, reasons = _split_any(odd_records, text.gather(odd_rows), max_cells, usual)
        check_width(len(records), len({*usual.columns, *odd.columns}), max_cells)
        return _interleave(usual, odd, fits), {odd_rows[row]: why for row, why in reasons.items()}


def _split_any(
    records: list[bytes], text: pl.Series, max_cells: float, beside: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, dict[int, str]]:
    objects, reasons = _parse_all(records, text)
    if any(map(dict.__contains__, objects, repeat("schema"), strict=False)):
        objects = list(map(with_schema_applied, objects))
    return frame_of(objects, max_cells, reasons, beside), reasons


def _interleave(usual: pl.DataFrame, odd: pl.DataFrame, is_usual: pl.Series) -> pl.DataFrame:
    """Put the rows of the two frames back in the order in which they came."""
    first, second = usual.to_dict(), odd.to_dict()
    columns = {}
    for name, column in (second | first).items():
        upper = first[name] if name in first else column.alias("").clear(len(usual))
        lower = (
            second[name] if name in second else column.alias("").clear(len(is_usual) - len(usual))
        )
        columns[name] = stacked(upper, lower)
    order = pl.concat([is_usual.arg_true(), (~is_usual).arg_true()]).arg_sort()
    return pl.DataFrame({name: columns[name] for name in first | second})[order]


def _parse_all(records: list[bytes], text: pl.Series) -> tuple[list[Any], dict[int, str]]:
    reasons = dict.fromkeys(_oversized(text), _TOO_LARGE)
    if reasons:
        records = [b"{}" if row in reasons else record for row, record in enumerate(records)]
    objects: list[Any] = []
    parsed = map(jsonio.loads, records)
    while len(objects) < len(records):
        try:
            objects.extend(parsed)  # keeps what came before a fault, and goes on after it
        except jsonio.UNREADABLE:
            objects.append(None)
    if set(map(type, objects)) == {dict}:
        return objects, reasons
    for row in [row for row, value in enumerate(objects) if type(value) is not dict]:
        try:
            objects[row] = _parse_carefully(records[row])
        except RecordError as error:
            objects[row], reasons[row] = _NOTHING, str(error)
    return objects, reasons


def _parse_carefully(record: bytes) -> dict[str, Any]:
    """Parse with Python's own reader, which names the fault and accepts the NaN it writes."""
    text = record.decode().removeprefix("\ufeff")
    # Python's reader goes as deep as the stack lets it, which differs between machines.
    if _depth(text) > MAX_NESTING:
        raise RecordError(TOO_DEEP)
    try:
        value = json.loads(text)
        if type(value) is not dict:
            raise RecordError("the record is not a JSON object")
        json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise RecordError(f"not valid JSON: {reason} at character {error.pos + 1}") from None
    except UnicodeEncodeError:
        raise RecordError("not valid JSON: a \\u escape is half of a surrogate pair") from None
    except RecordError:
        raise
    except ValueError:
        raise RecordError("a number has too many digits") from None
    return value


def _depth(text: str) -> int:
    steps = (1 if bracket in "[{" else -1 for bracket in _NOT_A_BRACKET.sub("", text))
    return max(accumulate(steps), default=0)


def _oversized(text: pl.Series) -> list[int]:
    """Find the records with too many parts before parsing them, which takes 50 times their size."""
    rows = (text.str.len_bytes() > MAX_FIELDS).arg_true()
    if rows.is_empty():
        return []
    structure = text.gather(rows).str.replace_all(_STRING, "")
    return rows.filter(structure.str.count_matches(r"[,\[{]") > MAX_FIELDS).to_list()
