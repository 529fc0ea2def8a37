"""How people write numbers, missing values and colours."""

import logging

import polars as pl

from streamtree.errors import SettingsError
from streamtree.formats.cells import shown

log = logging.getLogger(__name__)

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


def find_decimal_mark(sample: pl.DataFrame, delimiter: str) -> str | None:
    """Return the mark that most of a table's numbers show, or None if none has a fraction."""
    if sample.is_empty():
        return None
    cells = pl.concat(sample.get_columns()).alias("").str.strip_chars()
    votes, doubtful = {}, {}
    for mark, other in (".,", ",."):
        whole = rf"(?:[0-9]+|{grouped(other + _SPACES)})"
        numbers = cells.filter(
            cells.str.contains(rf"^[-+\p{{Sc}} ]*{whole}[{mark}][0-9]+[%\p{{Sc}} ]*$")
        )
        doubtful[mark] = numbers.filter(numbers.str.contains(either_way(mark)))
        votes[mark] = len(numbers) - len(doubtful[mark])
    if any(votes.values()):
        mark, other = ",." if votes[","] > votes["."] else ".,"
        if votes[other] and len(doubtful[other]):
            log.warning(
                "the numbers have both decimal marks; most have '%s', so %s is read as a whole "
                "number. If it is a fraction, save the table with one mark, or give --decimal %s",
                *(mark, shown(doubtful[other][0]), other),
            )
        return mark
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
