"""How people write numbers, missing values and colours."""

import polars as pl

from streamtree.errors import SettingsError
from streamtree.formats.cells import shown

COLOUR_CODE = r"\x1b\[[0-9;]*m"
_SPACES = " \u00a0\u202f"
# Missing in any column of untyped text. "None" is absent: it is a real category too often.
MISSING = (
    *("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"),
    *("NaN", "nan", "null", "NULL", "Null"),
)
# What a spreadsheet saves in the place of a number that it could not work out.
ERROR_CELLS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!")
# Missing, in any letter case, where a number or a time is expected.
NOT_A_VALUE = (
    *dict.fromkeys(spelling.lower() for spelling in (*MISSING, *ERROR_CELLS)),
    *("none", "nil", "nat", "n.a.", "missing", "unknown", "undefined", "(null)"),
    *("-", "--", ".", "\u2013", "\u2014", "0000-00-00", "0000-00-00 00:00:00"),
)


def grouped(separator: str) -> str:
    """A pattern for a whole number with its thousands set apart."""
    return rf"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+"


def either_way(mark: str) -> str:
    """A pattern for numbers such as 1,234, where the mark may or may not be the decimal one."""
    return rf"^[^0-9.,]*[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}[^0-9.,]*$"


def find_decimal_marks(sample: pl.DataFrame, delimiter: str) -> tuple[str | None, dict[str, str]]:
    """Return the mark that most of a table's numbers show, or None if none has a fraction.

    Beside it, return the mark of each column that shows only the other, as pasted ones may.
    """
    if sample.is_empty():
        return None, {}
    cells = pl.concat(sample.get_columns()).alias("").str.strip_chars()
    showing, doubtful = {}, {}
    for mark, other in (".,", ",."):
        whole = rf"(?:[0-9]+|{grouped(other + _SPACES)})"
        number = rf"^[-+\p{{Sc}} ]*{whole}[{mark}][0-9]+[%\p{{Sc}} ]*$"
        places = cells.str.contains(number).arg_true()
        is_doubtful = (numbers := cells.gather(places)).str.contains(either_way(mark))
        doubtful[mark] = numbers.filter(is_doubtful)
        showing[mark] = places.filter(~is_doubtful) // sample.height  # the column of each
    if not any(map(len, showing.values())):
        return _mark_of_doubtful(cells, doubtful, delimiter), {}
    mark, other = ",." if len(showing[","]) > len(showing["."]) else ".,"
    names, apart = sample.columns, set(showing[other].unique()) - set(showing[mark].unique())
    return mark, {names[column]: other for column in apart}


def _mark_of_doubtful(
    cells: pl.Series, doubtful: dict[str, pl.Series], delimiter: str
) -> str | None:
    # Semicolons are what spreadsheets write where 1.234 is a thousand and more.
    for mark, other in (",.", ".,") if delimiter == ";" else (",.",):
        if len(doubtful[mark]):
            # A number has one decimal mark at most, so 1,234,567 settles it.
            millions = rf"^[-+\p{{Sc}} ]*[0-9]{{1,3}}(?:[{mark}][0-9]{{3}}){{2}}$"
            if cells.str.contains(millions).any():
                return other
            raise SettingsError(
                f"the number {shown(doubtful[mark][0])} can be read in two ways; "
                "name the decimal mark with --decimal . or --decimal ,"
            )
    return "." if len(doubtful["."]) else None
