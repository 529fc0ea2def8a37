"""Lines that a regular expression splits: the user's own, and web servers' access logs."""

from dataclasses import replace

import polars as pl

from streamtree.base.escape import printable
from streamtree.errors import SettingsError
from streamtree.formats.decoded import Context
from streamtree.formats.line_format import LineFormat

_COLOUR_CODE = r"\x1b\[[0-9;]*m"
_IN_QUOTES = r'(?:[^"\\]|\\.)*'
_WORD = r'(?:[^ "\\?]|\\.)'
# A request that is no HTTP at all still has a status. It is kept whole, as the path.
_REQUEST = (
    rf"(?:(?P<method>[A-Z]+) )?(?P<path>{_WORD}*|{_IN_QUOTES}?)"
    rf"(?:\?(?P<query>(?:{_WORD}|\?)*))?(?: (?P<protocol>HTTP/[0-9.]+))?"
)
_COMMON = (
    r"^(?P<client>[^ ]+) (?P<ident>[^ ]+) (?P<user>[^\[]+) \[(?P<time>[^\]]+)\] "
    rf'"{_REQUEST}" (?P<status>[0-9]{{3}}) (?P<bytes>[0-9]+|-)'
)
ACCESS_LOGS = {
    # Many servers add fields of their own after the combined format's.
    "combined": rf'{_COMMON} "(?P<referrer>{_IN_QUOTES})" "(?P<agent>{_IN_QUOTES})"(?: .*)?$',
    "common": rf"{_COMMON} *$",
}


class Pattern(LineFormat):
    """Polars' regex engine takes time in proportion to the line, whatever the pattern."""

    mismatch = "the line does not match --pattern"

    def __init__(self, pattern: str, context: Context) -> None:
        super().__init__(context)
        try:
            groups = pl.Series([""]).str.extract_groups(pattern).struct.fields
        except pl.exceptions.PolarsError as error:
            causes = [line for line in str(error).splitlines() if line.startswith("error: ")]
            cause = causes[0].removeprefix("error: ") if causes else str(error).splitlines()[0]
            raise SettingsError(f"--pattern is not valid: {printable(cause)}") from None
        self._pattern = pattern
        # Polars numbers the groups that have no name.
        self.names = [name for name in groups if not name.isdigit()]
        if not self.names:
            raise SettingsError("--pattern has no named group, such as (?P<level>\\w+)")

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        unmatched = (~text.str.contains(self._pattern)).arg_true()
        if len(unmatched):
            # Only after a miss, since a pattern may spell these characters out.
            visible = text.gather(unmatched).str.replace_all(_COLOUR_CODE, "").str.strip_chars_end()
            text = text.clone().scatter(unmatched, visible)
            unmatched = unmatched.filter(~visible.str.contains(self._pattern))
        fields = text.str.extract_groups(self._pattern).struct.unnest().select(self.names)
        return fields, dict.fromkeys(unmatched, self.mismatch)


class AccessLog(Pattern):
    def __init__(self, name: str, context: Context) -> None:
        super().__init__(ACCESS_LOGS[name], context)
        kinds = {field: "nominal" for field in self.names or () if field != "time"}
        self.context = replace(context, kinds=kinds | {"bytes": "numeric"}, missing=("-",))
        self.mismatch = f"the line is not in the {name} log format"
