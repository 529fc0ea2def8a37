"""The one table in a zip archive or a workbook, as text."""

import csv
import datetime
import io
import logging
import re
import zipfile
from collections.abc import Iterator
from itertools import batched, chain, islice
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from streamtree.base.escape import printable
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.files.chunks import DAMAGE, unpacked
from streamtree.formats.cells import shown
from streamtree.formats.options import ReadOptions
from streamtree.formats.spellings import find_decimal_marks

log = logging.getLogger(__name__)

ZIP_MAGIC = b"PK\x03\x04"
XLS_MAGIC = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# A sheet is held in memory whole, at about the size of its XML.
MAX_WORKBOOK_BYTES = 2**30
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
# What archivers and authors put beside a table.
_NO_TABLE = re.compile(
    r"(?i)(?:^|/)(?:__MACOSX/|\.|(?:readme|licen[cs]e|copying|index)(?:\.txt)?$)"
    r"|\.(?:md|names|pdf|docx?|html?|rtf)$"
)
_ROWS_AT_ONCE = 1_000


class Unpacked(NamedTuple):
    chunks: Iterator[bytes]
    member: str | None = None  # the name of the file in a zip archive
    decimal: str | None = None  # the mark with which a sheet's numbers are written, as CSV


def open_archive(file: BinaryIO, start: bytes, options: ReadOptions) -> Unpacked:
    if start.startswith(ZIP_MAGIC):
        try:
            archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise StreamtreeError("the zip archive or workbook is cut short or damaged") from None
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            member = _choose_member(archive, options.table)
            return Unpacked(_read_member(archive, member), member.filename)
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise StreamtreeError(
                f"the workbook unpacks to over the limit of {MAX_WORKBOOK_BYTES >> 30} GiB; "
                "save it as CSV"
            )
    rows = _sheet_rows(file, options.table)
    first = list(islice(rows, _ROWS_AT_ONCE))
    # Numbers that were typed in as text have a mark, which the real ones must then share.
    texts = pl.Series([cell for row in first for cell in row if type(cell) is str], dtype=pl.String)
    decimal = options.decimal or find_decimal_marks(texts.to_frame(), ",")[0] or "."
    return Unpacked(_as_csv(chain(first, rows), decimal), decimal=decimal)


def _choose_member(archive: zipfile.ZipFile, table: str | None) -> zipfile.ZipInfo:
    files = [member for member in archive.infolist() if not member.is_dir()]
    if table is None:
        found = [member for member in files if not _NO_TABLE.search(member.filename)]
    else:
        found = [m for m in files if table in (m.filename, PurePosixPath(m.filename).name)]
    if len(found) != 1:
        raise _no_single_table([member.filename for member in found or files], table)
    return found[0]


def _no_single_table(names: list[str], table: str | None) -> SettingsError:
    listed = ", ".join(map(shown, names[:10])) + (", ..." if len(names) > 10 else "")
    fault = "choose one with --table" if table is None else f"--table {shown(table)} is not one"
    return SettingsError(f"it holds {listed}; {fault}")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.flag_bits & 1:
        raise StreamtreeError("the zip archive is encrypted; unpack it first")
    try:
        yield from unpacked(archive.open(member))
    except (zipfile.BadZipFile, NotImplementedError, *DAMAGE) as error:
        raise StreamtreeError(f"the zip archive cannot be read: {printable(str(error))}") from None


def _sheet_rows(file: BinaryIO, table: str | None) -> Iterator[list[Any]]:
    """Yield the rows of the sheet that is named, or else of the largest visible one."""
    import python_calamine as calamine

    try:
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        if table is not None and table not in book.sheet_names:
            raise _no_single_table(book.sheet_names, table)
        visible = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        names = visible if table is None else [table]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
        if sheet is not None and sheet.height:
            if len(names) > 1:
                log.warning(
                    "reading %s, the largest of %d sheets; choose another with --table",
                    *(shown(sheet.name), len(names)),
                )
            yield from sheet.iter_rows()
    except calamine.CalamineError as error:
        raise StreamtreeError(f"the workbook cannot be read: {printable(str(error))}") from None


def _as_csv(rows: Iterator[list[Any]], decimal: str) -> Iterator[bytes]:
    """A sheet then gets the same care as any table, over titles, totals and repeated headers."""
    for some in batched(rows, _ROWS_AT_ONCE, strict=False):
        text = io.StringIO()
        csv.writer(text).writerows([_spelled(cell, decimal) for cell in row] for row in some)
        yield text.getvalue().encode()


def _spelled(cell: Any, decimal: str) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        # A workbook has no integers.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
