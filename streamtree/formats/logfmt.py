"""logfmt: `level=info msg="all done" took=12 cached`."""

import polars as pl

from streamtree.base.limits import MAX_FEATURES
from streamtree.formats.decoded import MAX_NAME_LENGTH, check_width, nulls
from streamtree.formats.line_format import LineFormat

_KEY = r'[^ \t="]+'
_VALUE = r'(?:"(?:[^"\\]|\\.)*"|[^ \t"][^ \t]*)?'
_PAIR = rf"{_KEY}(?:={_VALUE})?"
# At least one key has a value, or any sentence would be a record.
LOGFMT_LINE = rf"^[ \t]*(?:{_KEY}[ \t]+)*{_KEY}={_VALUE}(?:[ \t]+{_PAIR})*[ \t]*$"
_ESCAPES = {'\\"': '"', "\\\\": "\\", "\\n": "\n", "\\t": "\t", "\\r": "\r"}


class Logfmt(LineFormat):
    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        valid = text.str.contains(LOGFMT_LINE)
        reasons = dict.fromkeys((~valid).arg_true(), "the line is not made of key=value pairs")
        pairs = _pairs(pl.DataFrame({"line": text}).with_row_index("row").filter(valid))
        past_limit = (pl.len().over("row") > 2 * MAX_FEATURES) | (
            pl.col("key").str.len_chars() > MAX_NAME_LENGTH
        )
        # Only a long line can pass either limit.
        if max(map(len, records)) > MAX_NAME_LENGTH:
            refused = pairs.filter(past_limit)["row"].unique()
            reason = (
                f"the record has more than the limit of {MAX_FEATURES:,} fields, "
                f"or a name of over {MAX_NAME_LENGTH:,} characters"
            )
            reasons |= dict.fromkeys(refused, reason)
            pairs = pairs.filter(~pl.col("row").is_in(refused.implode()))
        check_width(len(records), pairs["key"].n_unique(), max_cells)
        columns = {}
        for (key,), found in pairs.group_by("key", maintain_order=True):
            # Of a repeated key the last value counts, as in JSON.
            last = found.filter(found["row"].is_last_distinct())
            columns[key] = nulls(len(records)).scatter(last["row"], last["value"])
        return pl.DataFrame(columns), reasons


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
