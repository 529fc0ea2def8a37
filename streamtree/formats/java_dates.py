"""Times in a pattern of Java's SimpleDateFormat, as ARFF files declare them."""

import re

import polars as pl

# A run of letters, cut to the longest of these that it begins with.
_CODES = {
    **{"yyy": "%Y", "yy": "%y", "y": "%Y", "MMM": "%B", "M": "%m", "d": "%d", "D": "%j", "E": "%A"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%3f", "a": "%p", "Z": "%#z", "X": "%#z"},
}
_PART = re.compile(r"'((?:[^']|'')+)'|([A-Za-z])\2*|''|.")
# Java fills in what a pattern leaves out, and polars does not: the codes for a part, and its value.
_DEFAULTS = {
    ("%Y", "%y"): 1970,
    ("%m", "%B", "%j"): 1,
    ("%d", "%j"): 1,
    ("%H", "%I"): 0,
    ("%M",): 0,
}


def as_iso(cells: pl.Series, pattern: str) -> pl.Series:
    """Rewrite the cells that follow the pattern in ISO 8601, and leave the others as they are."""
    codes = list(map(_code, _PART.finditer(pattern)))
    if None in codes:
        return cells
    format, text = "".join(map(str, codes)), cells.str.strip_chars()
    for choices, value in _DEFAULTS.items():
        if not any(code in codes for code in choices):
            format, text = f"{format} {choices[0]}", text + f" {value}"
    try:
        times = text.str.to_datetime(format, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:  # such as for hours up to 12 with no AM or PM
        return cells
    return times.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").fill_null(cells)


def _code(part: re.Match[str]) -> str | None:
    if part[2]:
        return next((code for run, code in _CODES.items() if part[0].startswith(run)), None)
    return (part[1] or part[0]).replace("''", "'").replace("%", "%%")
