"""logfmt: `level=info msg="all done" took=12 cached`."""

import polars as pl

from streamtree.formats.decoded import MAX_FIELDS, MAX_NAME_LENGTH, frame_of_cells
from streamtree.formats.line_format import LineFormat
from streamtree.formats.spellings import COLOUR_CODE

_GAP = r" \t\xa0"
_KEY = rf'[^{_GAP}="]+'
_VALUE = rf'(?:"(?:[^"\\]|\\.)*"|[^{_GAP}"][^ \t]*)?'
_PAIR = rf"{_KEY}(?:={_VALUE})?"
# At least one key has a value, or any sentence would be a record.
LOGFMT_LINE = rf"^[{_GAP}]*(?:{_KEY}[{_GAP}]+)*{_KEY}={_VALUE}(?:[{_GAP}]+{_PAIR})*[{_GAP}]*$"
_ESCAPES = {'\\"': '"', "\\\\": "\\", "\\n": "\n", "\\t": "\t", "\\r": "\r"}
_PAST_LIMIT = (pl.len().over("row") > MAX_FIELDS) | (
    pl.col("key").str.len_chars() > MAX_NAME_LENGTH
)
_TOO_LARGE = (
    f"the record has more than the limit of {MAX_FIELDS:,} fields, "
    f"or a name of over {MAX_NAME_LENGTH:,} characters"
)


class Logfmt(LineFormat):
    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        text = text.str.replace_all(COLOUR_CODE, "")
        valid = text.str.contains(LOGFMT_LINE)
        reasons = dict.fromkeys((~valid).arg_true(), "the line is not made of key=value pairs")
        pairs = _pairs(pl.DataFrame({"line": text}).with_row_index("row").filter(valid))
        # Only a long line can pass either limit.
        if max(map(len, records)) > MAX_NAME_LENGTH:
            refused = pairs.filter(_PAST_LIMIT)["row"].unique()
            reasons |= dict.fromkeys(refused, _TOO_LARGE)
            pairs = pairs.filter(~pl.col("row").is_in(refused.implode()))
        # Of a repeated key the last value counts, as in JSON.
        pairs = pairs.unique(["row", "key"], keep="last", maintain_order=True)
        return frame_of_cells(len(records), *pairs.get_columns()), reasons


def _pairs(lines: pl.DataFrame) -> pl.DataFrame:
    """Return the columns row, key and value."""
    value = pl.col("value")
    unquoted = value.str.strip_prefix('"').str.strip_suffix('"').str.replace_many(_ESCAPES)
    return (
        lines.lazy()
        .select("row", pair=pl.col("line").str.extract_all(_PAIR))
        .explode("pair")
        .with_columns(pl.col("pair").str.splitn("=", 2).struct.rename_fields(["key", "value"]))
        .unnest("pair")
        .with_columns(
            value=pl.when(value.str.starts_with('"'))
            .then(unquoted)
            .otherwise(value)
            .fill_null("true")
        )
        .collect(engine="in-memory")
    )
