"""Lines that regular expressions split into fields."""

from collections.abc import Sequence

import polars as pl

from streamtree.base.escape import printable
from streamtree.errors import SettingsError
from streamtree.formats.decoded import Context, field_names, frame_of_cells, nulls
from streamtree.formats.line_format import LineFormat
from streamtree.formats.spellings import COLOUR_CODE


class Pattern(LineFormat):
    """Polars' regex engine takes time in proportion to the line, whatever the pattern."""

    names: list[str]
    mismatch = "the line does not match --pattern"

    def __init__(self, patterns: Sequence[str], context: Context) -> None:
        """A line is split by the first of the patterns that it matches."""
        super().__init__(context)
        self._groups = {pattern: _named_groups(pattern) for pattern in patterns}
        self._usual = self._groups[patterns[0]]
        self.names = self._usual.copy()

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        columns = {name: nulls(len(text)) for name in self._usual}
        rows = self._match(text, pl.int_range(len(text), eager=True), columns)
        if len(rows):
            # Only after a miss, since a pattern may spell these characters out.
            visible = text.gather(rows).str.replace_all(COLOUR_CODE, "").str.strip_chars_end()
            rows = self._match(visible, rows, columns, len(text))
        return pl.DataFrame(columns), dict.fromkeys(rows, self.mismatch)

    def _match(
        self, lines: pl.Series, rows: pl.Series, columns: dict[str, pl.Series], height: int = 0
    ) -> pl.Series:
        """Put the groups of these rows' lines into `columns`. Return the rows left unmatched."""
        height = height or len(lines)
        for pattern, names in self._groups.items():
            matches = lines.str.contains(pattern)
            if matches.any():
                found = lines.filter(matches).str.extract_groups(pattern).struct.unnest()
                for name in names:
                    column = found.get_column(name)
                    if len(column) < height:
                        whole = columns[name] if name in columns else nulls(height)
                        column = whole.scatter(rows.filter(matches), column)
                    columns[name] = column
                lines, rows = lines.filter(~matches), rows.filter(~matches)
            if rows.is_empty():
                break
        return rows


class KnownLog(Pattern):
    """A log whose group `rest` holds any number of further fields."""

    def __init__(self, patterns: Sequence[str], context: Context) -> None:
        super().__init__(patterns, context)
        self.names = [name for name in self.names if name != "rest"]

    def cells_in_rest(self, rests: pl.DataFrame) -> pl.DataFrame:
        """Turn the columns row and rest into the columns row, name and cell."""
        raise NotImplementedError

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        fields, reasons = super().split(records, text, max_cells)
        columns = fields.to_dict()
        rests = columns.pop("rest", nulls(0))
        if rests.count():
            cells = self.cells_in_rest(rests.to_frame("rest").with_row_index("row").drop_nulls())
            cells = cells.unique(["row", "name"], keep="last", maintain_order=True)
            columns |= frame_of_cells(len(text), *cells.get_columns()).to_dict()
        return pl.DataFrame(columns), reasons

    def study(self, records: list[bytes]) -> None:
        super().study(records)
        if self.context.sample is not None:
            self.names = field_names(self.context.sample)


def _named_groups(pattern: str) -> list[str]:
    try:
        groups = pl.Series([""]).str.extract_groups(pattern).struct.fields
    except pl.exceptions.PolarsError as error:
        causes = [line for line in str(error).splitlines() if line.startswith("error: ")]
        cause = causes[0].removeprefix("error: ") if causes else str(error).splitlines()[0]
        raise SettingsError(f"--pattern is not valid: {printable(cause)}") from None
    # Polars numbers the groups that have no name.
    if names := [name for name in groups if not name.isdigit()]:
        return names
    raise SettingsError("--pattern has no named group, such as (?P<level>\\w+)")
