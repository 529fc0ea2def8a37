"""Weka's ARFF: declared attributes, then dense or sparse rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamtree.errors import RecordError, SettingsError, StreamtreeError
from streamtree.formats.cells import shown
from streamtree.formats.decoded import Context
from streamtree.formats.delimited import Table
from streamtree.formats.dialect import ArffDialect
from streamtree.formats.line_format import not_utf8

_QUOTED = ArffDialect.quoted
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_SPARSE_CELL = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?:,|\Z)")
_KINDS = {"numeric": "numeric", "real": "numeric", "integer": "numeric", "string": "nominal"}


def is_arff(head: list[bytes]) -> bool:
    first = next((line for line in map(bytes.lstrip, head) if line[:1] not in b"%"), b"")
    return first[:9].lower() == b"@relation"


def ends_header(line: bytes) -> bool:
    return line.lstrip()[:5].lower() == b"@data"


class Arff(Table):
    def __init__(self, head: list[bytes], context: Context) -> None:
        dialect = ArffDialect(",")
        names = []
        kinds = {}
        self._unwritten = []  # each attribute's value where a sparse row leaves it out
        for number, line in enumerate(head, start=1):
            if ends_header(line):
                break
            if line.lstrip()[:10].lower() == b"@attribute":
                name, kind, unwritten = _attribute(line, number, dialect)
                names.append(name)
                self._unwritten.append(unwritten)
                if kind:
                    kinds[name] = kind
        else:
            raise StreamtreeError("the ARFF header has no @data line")
        if not names:
            raise StreamtreeError("the ARFF header has no @attribute line")
        super().__init__(replace(context, kinds=kinds, missing=("?",)), dialect, names)
        self.header_lines = number

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        return [line[:1] not in b"%" for line in map(bytes.lstrip, lines)]

    def cells(self, row: str) -> list[str]:
        row = _without_comment(row)
        if not row.startswith("{"):
            return super().cells(row)
        if not row.endswith("}"):
            raise RecordError("the sparse row does not end with }")
        row = row[1:-1].strip()
        cells = self._unwritten.copy()
        position = 0
        while position < len(row):
            match = _SPARSE_CELL.match(row, position)
            if not match or int(match[1]) >= len(cells):
                raise RecordError(f"{shown(row[position:])} is no attribute's index and value")
            cells[int(match[1])] = super().cells(match[2])[0]
            position = match.end()
        return cells


def _without_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line)
    return (match[0] if match else line).strip()


def _attribute(line: bytes, number: int, dialect: ArffDialect) -> tuple[str, str | None, str]:
    """Return an attribute's name, its kind (None for a date) and its value in sparse rows."""
    try:
        match = _ATTRIBUTE.match(_without_comment(line.decode()))
        if not match:
            raise RecordError("an attribute needs a name and a type")
        name, declared = dialect.cells(match[1])[0], match[2]
        if declared.startswith("{"):
            return name, "nominal", dialect.cells(declared[1:-1])[0]
        if declared.lower() not in (*_KINDS, "date"):
            raise RecordError(f"attributes of type {shown(declared)} are not supported")
    except UnicodeDecodeError as error:
        raise SettingsError(f"line {number}: {not_utf8(error)}") from None
    except RecordError as error:
        raise StreamtreeError(f"line {number}: {error}") from None
    kind = _KINDS.get(declared.lower())
    return name, kind, "0" if kind == "numeric" else ""
