"""Web servers' access logs: the common and combined formats, and what servers add to them."""

from dataclasses import replace

import polars as pl

from streamtree.formats.decoded import Context
from streamtree.formats.patterns import KnownLog

_IN_QUOTES = r'(?:[^"\\]|\\.)*'
_WORD = r'(?:[^ "\\?]|\\.)'
# A request that is no HTTP at all still has a status. It is kept whole, as the path.
_REQUEST = (
    rf"(?:(?P<method>[A-Z]+) )?(?P<path>{_WORD}*|{_IN_QUOTES}?)"
    rf"(?:\?(?P<query>(?:{_WORD}|\?)*))?(?: (?P<protocol>HTTP/[0-9.]+))?"
)
# Behind proxies, the client is a list. A user's name may have spaces, so what shows that a host
# comes first is an address in the place of the ident, which is next to always a dash.
_CLIENT = r"(?P<client>(?:[^ ]+, )*[^ ]+)"
_STARTS = (rf"^{_CLIENT} (?P<ident>[^ .:]+)", rf"^(?P<vhost>[^ ]+) {_CLIENT} (?P<ident>[^ ]+)")
_COMMON = (
    rf' (?P<user>[^\[]+) \[(?P<time>[^\]]+)\] "{_REQUEST}" '
    r"(?P<status>[0-9]{3}) (?P<bytes>[0-9]+|-)"
)
_ENDS = {
    "combined": rf' "(?P<referrer>{_IN_QUOTES})" "(?P<agent>{_IN_QUOTES})"(?P<rest> .*)?$',
    "common": r'(?: *| +(?P<rest>[^" ].*))$',
}
ACCESS_LOGS = {name: [start + _COMMON + end for start in _STARTS] for name, end in _ENDS.items()}
# nginx writes a request that went to several servers as `0.5, 0.1 : 0.2`.
_EXTRA = rf'(?:[\w.-]{{1,100}}=)?(?:"{_IN_QUOTES}"|\[[^\[\]]*\])|[^ ]+?(?:(?:, | : )[^ ]+?)*(?: |$)'
_JUDGED = ("time", "path", "referrer", "agent")  # by their values, as a time or as words
_NAMED = r"^([\w.-]{1,100})="


class AccessLog(KnownLog):
    def __init__(self, name: str, context: Context) -> None:
        super().__init__(ACCESS_LOGS[name], context)
        kinds = {field: "nominal" for field in [*self.names, "vhost"] if field not in _JUDGED}
        self.context = replace(context, kinds=kinds | {"bytes": "numeric"}, missing=("-",))
        self.mismatch = f"the line is not in the {name} log format"

    def cells_in_rest(self, rests: pl.DataFrame) -> pl.DataFrame:
        """`rt=0.5` is the field `extra.rt`. Those with no name are counted: `extra.1`."""
        cell = pl.col("cell")
        key = cell.str.extract(_NAMED)
        place = key.is_null().cum_sum().over("row").cast(pl.String)
        return (
            rests.select("row", cell=pl.col("rest").str.extract_all(_EXTRA))
            .explode("cell", empty_as_null=False)
            .select(
                "row",
                name="extra." + key.fill_null(place),
                cell=cell.str.replace(_NAMED, "").str.replace(r'^["\[](.*)["\]]$| $', "${1}"),
            )
        )
