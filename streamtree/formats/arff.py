"""Weka's ARFF: declared attributes, then dense or sparse rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from streamtree.errors import RecordError, SettingsError, StreamtreeError
from streamtree.formats.cells import shown
from streamtree.formats.decoded import Context
from streamtree.formats.delimited import Table
from streamtree.formats.dialect import ArffDialect
from streamtree.formats.java_dates import as_iso
from streamtree.formats.line_format import not_utf8

_QUOTED = ArffDialect.quoted
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\{{.*\}}|\w+)\s*(.*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_SPARSE_CELL = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?:,|\Z)")
_KINDS = {"numeric": "numeric", "nominal": "nominal"}
_NUMERIC = ("numeric", "real", "integer")


class _Attribute(NamedTuple):
    name: str
    type: str  # numeric, nominal, string or date
    unwritten: str = ""  # its value where a sparse row leaves it out
    date_pattern: str = ""


def is_arff(head: list[bytes]) -> bool:
    first = next((line for line in map(bytes.lstrip, head) if line[:1] not in b"%"), b"")
    return first[:9].lower() == b"@relation"


def ends_header(line: bytes) -> bool:
    return line.lstrip()[:5].lower() == b"@data"


class Arff(Table):
    def __init__(self, head: list[bytes], context: Context) -> None:
        dialect = ArffDialect(",")
        attributes = []
        for number, line in enumerate(head, start=1):
            if ends_header(line):
                break
            if line.lstrip()[:10].lower() == b"@attribute":
                attributes.append(_attribute(line, number, dialect))
        else:
            raise StreamtreeError("the ARFF header has no @data line")
        if not attributes:
            raise StreamtreeError("the ARFF header has no @attribute line")
        names = [each.name for each in attributes]
        kinds = {name: _KINDS[type] for name, type, *_ in attributes if type in _KINDS}
        super().__init__(replace(context, kinds=kinds, missing=("?",)), dialect, names)
        self.header_lines = number
        self._unwritten = [each.unwritten for each in attributes]
        self._strings = [each.name for each in attributes if each.type == "string"]
        self._dates = {each.name: each.date_pattern for each in attributes if each.date_pattern}

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        # MOA ends each row with a comma. Without it, the row can take the fast path.
        if (ends_in_comma := text.str.ends_with(",")).any():
            shorter = text.str.strip_suffix(",")
            fits = ends_in_comma & self.dialect.plain(shorter, len(self.names))
            text = shorter.zip_with(fits, text)
            records = text.cast(pl.Binary).to_list()
        fields, reasons = super().split(records, text, max_cells)
        for name, pattern in self._dates.items():
            dates = as_iso(fields.get_column(name).alias(""), pattern)
            fields.replace_column(self.names.index(name), dates.alias(name))
        return fields, reasons

    def study(self, records: list[bytes]) -> None:
        """A string with spaces may be free text, so it is left to be judged like any field."""
        super().study(records)
        if (sample := self.context.sample) is not None:
            prose = {name for name in self._strings if _has_spaces(sample.get_column(name))}
            kinds = {name: kind for name, kind in self.context.kinds.items() if name not in prose}
            self.context = replace(self.context, kinds=kinds)

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        return [line[:1] not in b"%" for line in map(bytes.lstrip, lines)]

    def cells(self, row: str) -> list[str]:
        row = _without_comment(row)
        if not row.startswith("{"):
            cells = self.dialect.cells(row)
            return self._checked(cells[:-1] if cells[len(self.names) :] == [""] else cells)
        if not row.endswith("}"):
            raise RecordError("the sparse row does not end with }")
        row = row[1:-1].strip()
        cells = self._unwritten.copy()
        position = 0
        while position < len(row):
            match = _SPARSE_CELL.match(row, position)
            if not match or int(match[1]) >= len(cells):
                raise RecordError(f"{shown(row[position:])} is no attribute's index and value")
            cells[int(match[1])] = self.dialect.cells(match[2])[0]
            position = match.end()
        return cells


def _has_spaces(column: pl.Series) -> bool:
    return column.alias("").str.strip_chars().str.contains(" ").any()


def _without_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line)
    return (match[0] if match else line).strip()


def _attribute(line: bytes, number: int, dialect: ArffDialect) -> _Attribute:
    try:
        match = _ATTRIBUTE.match(_without_comment(line.decode()))
        if not match:
            raise RecordError("an attribute needs a name and a type")
        name, declared = dialect.cells(match[1])[0], match[2]
        if declared.startswith("{"):
            return _Attribute(name, "nominal", dialect.cells(declared[1:-1])[0])
        if declared.lower() in _NUMERIC:
            return _Attribute(name, "numeric", "0")
        if declared.lower() == "string":
            return _Attribute(name, "string")
        if declared.lower() == "date":
            return _Attribute(name, "date", date_pattern=dialect.cells(match[3])[0])
        raise RecordError(f"attributes of type {shown(declared)} are not supported")
    except UnicodeDecodeError as error:
        raise SettingsError(f"line {number}: {not_utf8(error)}") from None
    except RecordError as error:
        raise StreamtreeError(f"line {number}: {error}") from None
