"""Syslog: RFC 5424, and RFC 3164 as it is sent and as daemons write it to files."""

from dataclasses import replace

import polars as pl

from streamtree.formats.decoded import Context
from streamtree.formats.patterns import KnownLog

_FACILITIES = (
    *("kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron"),
    *("authpriv", "ftp", "ntp", "audit", "alert", "clock", *(f"local{n}" for n in range(8))),
)
_SEVERITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")

# Over TCP, a message comes after its length.
_PRIORITY = r"(?:[0-9]+ )?<(?P<priority>[0-9]{1,3})>"
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
_ISO_TIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{_CLOCK}(?:Z|[-+][0-9]{{2}}:?[0-9]{{2}})"
_TIME = rf"(?P<time>[A-Z][a-z]{{2}} +[0-9]{{1,2}} (?:[0-9]{{4}} )?{_CLOCK}|{_ISO_TIME})"
_HOST = r"(?P<host>[^ \[]*[^ :\[])"
_TAG = r"(?P<program>[^ :\[]+)(?:\[(?P<pid>[^\]]*)\](?: \([^ ]*\))?)?:(?: +|$)"
_VALUE = r'"(?:[^"\\]|\\.)*"'
_NAME = r'[^ =\]"]{1,100}'
_ELEMENT = rf"\[{_NAME}(?: {_NAME}={_VALUE})*\]"

_RFC_3164 = rf"^(?:{_PRIORITY})?{_TIME} +(?:{_HOST} +)?(?:{_TAG})?(?P<message>(?s:.*))$"
_RFC_5424 = (
    rf"^{_PRIORITY}1 (?P<time>[^ ]+) (?P<host>[^ ]+) (?P<program>[^ ]+) (?P<pid>[^ ]+) "
    rf"(?P<msgid>[^ ]+)(?: -| (?P<rest>(?:{_ELEMENT})+))?(?: \x{{feff}}?(?P<message>(?s:.*)))?$"
)
# Many programs' own logs begin with a time too, so there a host and a program must follow.
SYSLOG_LOOK = rf"{_RFC_5424}|^(?:<[0-9]+>)?" + f"{_TIME} +{_HOST} +{_TAG}".replace("?P<", "?P<_")


class Syslog(KnownLog):
    mismatch = "the line is not in a syslog format"

    def __init__(self, context: Context) -> None:
        super().__init__([_RFC_3164, _RFC_5424], context)
        self.names.remove("priority")
        nominal = ("host", "program", "pid", "msgid", "facility", "severity")
        kinds = dict.fromkeys(nominal, "nominal") | {"message": "text"}
        self.context = replace(context, kinds=kinds, missing=("-",))

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        fields, reasons = super().split(records, text, max_cells)
        priority = fields.get_column("priority").cast(pl.Int64)
        if priority.count():
            fields = fields.with_columns(
                facility=_named(priority // len(_SEVERITIES), _FACILITIES),
                severity=_named(priority % len(_SEVERITIES), _SEVERITIES),
            )
        return fields.drop("priority"), reasons

    def cells_in_rest(self, rests: pl.DataFrame) -> pl.DataFrame:
        """`[origin ip="192.0.2.1"]` is the field `data.origin.ip`."""
        element, pair = pl.col("element"), pl.col("pair")
        return (
            rests.select("row", element=pl.col("rest").str.extract_all(_ELEMENT))
            .explode("element", empty_as_null=False)
            .with_columns(pair=element.str.extract_all(f" {_NAME}={_VALUE}"))
            .with_columns(element=element.str.extract(f"^.({_NAME})"))
            .explode("pair", empty_as_null=False)
            .select(
                "row",
                name="data." + element + "." + pair.str.extract(f"^ ({_NAME})"),
                cell=pair.str.extract('(?s)="(.*)"$').str.replace_all(r'\\(["\\\]])', "${1}"),
            )
        )


def _named(codes: pl.Series, names: tuple[str, ...]) -> pl.Series:
    return codes.replace_strict(range(len(names)), names, default=None, return_dtype=pl.String)
