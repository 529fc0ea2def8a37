"""libsvm and SVMlight: a label, then `index:value` for each feature that the record has."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from streamtree.formats.decoded import MAX_FIELDS, Context, frame_of_cells
from streamtree.formats.line_format import LineFormat

_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf))"
_PAIR = rf"(?:[0-9]{{1,20}}|qid):{_NUMBER}"
LIBSVM_LOOK = rf"^{_NUMBER}(?:[ \t]+{_PAIR})+[ \t]*(?:#|$)"
_LINE = rf"^[ \t]*(?:{_NUMBER}|{_PAIR})(?:[ \t]+{_PAIR})*[ \t]*$"
_SEVERAL_LABELS = rf"^{_NUMBER},{_NUMBER}"


class Libsvm(LineFormat):
    def __init__(self, context: Context) -> None:
        super().__init__(replace(context, typed=True))

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        return [line.lstrip()[:1] not in b"#" for line in lines]

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        text = text.str.replace("#.*", "")
        faults = {
            "the line is not a label followed by index:value pairs": ~text.str.contains(_LINE),
            "the record has several labels": text.str.contains(_SEVERAL_LABELS),
            f"the record has over the limit of {MAX_FIELDS:,} fields": (
                text.str.count_matches(":", literal=True) > MAX_FIELDS
            ),
        }
        reasons = {row: reason for reason, found in faults.items() for row in found.arg_true()}
        lines = pl.DataFrame({"line": text}).with_row_index("row")
        pair = pl.col("pair").str.splitn(":", 2).struct.rename_fields(["name", "cell"])
        pairs = (
            lines.filter(~pl.col("row").is_in(list(reasons)))
            .select("row", pair=pl.col("line").str.extract_all(r"[^ \t]+:[^ \t]+"))
            .explode("pair", empty_as_null=False)
            .select("row", pair.struct.unnest())
        )
        repeated = pairs.select("row", "name").is_duplicated()
        reasons |= dict.fromkeys(pairs["row"].filter(repeated), "the record has an index twice")
        rows, names, cells = pairs.filter(~repeated).get_columns()
        fields = frame_of_cells(len(text), rows, names, cells.cast(pl.Float64))
        label = text.str.extract(r"^[ \t]*([^ \t:]+)(?:[ \t]|$)").cast(pl.Float64, strict=False)
        return pl.DataFrame({"label": label, **fields.to_dict()}), reasons
