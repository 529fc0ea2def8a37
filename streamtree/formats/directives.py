"""Logs that declare their own fields in lines starting with #: Zeek's, and W3C's (IIS)."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from streamtree.errors import StreamtreeError
from streamtree.formats.decoded import Context
from streamtree.formats.delimited import Table
from streamtree.formats.dialect import Dialect
from streamtree.formats.line_format import Framed, lenient

_ZEEK_KINDS = {
    **dict.fromkeys(("count", "int", "double", "interval", "port"), "numeric"),
    **dict.fromkeys(("addr", "subnet", "enum", "bool"), "nominal"),
}


def declared_format(head: list[bytes]) -> str | None:
    above = b"\n".join(directives_of(head))
    if re.search(rb"(?m)^#fields[^:]", above):
        return "zeek"
    return "w3c" if W3cLog.declaration.search(above) else None


def directives_of(head: list[bytes]) -> list[bytes]:
    """Return the lines above the first record."""
    first = next((at for at, line in enumerate(head) if line.lstrip()[:1] not in b"#"), len(head))
    return head[:first]


class _DeclaredLog(Table):
    """A server that is set up anew declares other fields, in the middle of the same file."""

    declaration: re.Pattern[bytes]  # a line that says what the columns are: a key and a value

    def __init__(self, head: list[bytes], context: Context, delimiter: str) -> None:
        super().__init__(context, Dialect(delimiter), [])
        self._declared: dict[bytes, bytes] = {}
        self.header_lines = len(directives_of(head))
        self.note_passed(b"\n".join(head[: self.header_lines]))
        if not self.names:
            raise StreamtreeError("no line above the first record declares the log's fields")

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        return [line.lstrip()[:1] not in b"#" for line in lines]

    def frame(self, lines: list[bytes], limit: int, final: bool) -> Framed:
        block = b"\n".join(lines)
        for found in self._declarations(block):
            if self._declared.get(found[1].lower()) != found[2]:
                above = lines[: block.count(b"\n", 0, found.start()) + 1]
                return super().frame(above, limit, final)._replace(interrupted=True)
        return super().frame(lines, limit, final)

    def note_passed(self, block: bytes) -> None:
        declared = {found[1].lower(): found[2] for found in self._declarations(block)}
        if not declared.items() <= self._declared.items():
            self._declared |= declared
            self._redefine(
                {lenient(k): lenient(text).strip() for k, text in self._declared.items()}
            )

    def _declarations(self, block: bytes) -> list[re.Match[bytes]]:
        has_directive = block.startswith(b"#") or b"\n#" in block
        return list(self.declaration.finditer(block)) if has_directive else []

    def _redefine(self, declared: dict[str, str]) -> None:
        raise NotImplementedError


class W3cLog(_DeclaredLog):
    declaration = re.compile(rb"(?im)^#(fields):[ \t]*(\S.*)$")

    def __init__(self, head: list[bytes], context: Context) -> None:
        # IIS writes spaces, CloudFront tabs in its records only, and Exchange commas.
        above = directives_of(head)
        fields = self.declaration.search(b"\n".join(above))
        record = b"".join(head[len(above) : len(above) + 1])
        delimiter = "," if fields and b"," in fields[2] else "\t" if b"\t" in record else " "
        context = replace(context, missing=("-",))
        super().__init__(head, context, context.options.delimiter or delimiter)

    def cells(self, row: str) -> list[str]:
        return super().cells(row.rstrip(" "))

    def _redefine(self, declared: dict[str, str]) -> None:
        self.name_columns(declared["fields"].replace(",", " ").split())
        kinds = {name: "nominal" for name in self.names if name.endswith("status")}
        self.context = replace(self.context, kinds=kinds)


class ZeekLog(_DeclaredLog):
    declaration = re.compile(rb"(?m)^#(fields|types|unset_field|empty_field)\W(.*)$")

    def __init__(self, head: list[bytes], context: Context) -> None:
        code = re.search(rb"(?m)^#separator \\x([0-7][0-9a-f])", b"\n".join(directives_of(head)))
        self._times: list[str] = []
        super().__init__(head, context, chr(int(code[1], 16)) if code else "\t")

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        fields, reasons = super().split(records, text, max_cells)
        for name in self._times:
            seconds = fields.get_column(name).cast(pl.Float64, strict=False)
            microseconds = (seconds * 1e6).round().cast(pl.Int64, strict=False)
            fields = fields.with_columns(microseconds.cast(pl.Datetime("us")))
        return fields, reasons

    def _redefine(self, declared: dict[str, str]) -> None:
        mark = self.dialect.delimiter
        self.name_columns(declared["fields"].split(mark) if "fields" in declared else [])
        types = dict(zip(self.names, declared.get("types", "").split(mark), strict=False))
        self._times = [name for name, kind in types.items() if kind == "time"]
        self.context = replace(
            self.context,
            kinds={name: _ZEEK_KINDS[kind] for name, kind in types.items() if kind in _ZEEK_KINDS},
            missing=(declared.get("unset_field", "-"), declared.get("empty_field", "(empty)")),
        )
