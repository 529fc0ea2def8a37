"""The text in a file, whatever it is packed in."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from streamtree.files.archives import XLS_MAGIC, ZIP_MAGIC, Unpacked, open_archive
from streamtree.files.chunks import MAGIC_BYTES, as_utf8, decompressor_for, is_regular, read_to_end
from streamtree.files.json_documents import one_record_a_line
from streamtree.formats.detect import named_format
from streamtree.formats.options import ReadOptions


class Content(NamedTuple):
    chunks: Iterator[bytes]  # UTF-8, with records on lines
    options: ReadOptions  # with what the packing says about the text
    format_name: str | None  # if the options or a file's name give one


def unpack(file: BinaryIO, options: ReadOptions) -> Unpacked:
    """Undo compression, or take the table from an archive or a workbook."""
    if (start := _magic(file)).startswith((ZIP_MAGIC, XLS_MAGIC)):
        return open_archive(file, start, options)
    return Unpacked(read_to_end(file))


def content_of(
    name: str, file: BinaryIO, options: ReadOptions, chunks: Iterator[bytes] | None = None
) -> Content:
    """`chunks` replaces reading the file to its end, for a file that is followed."""
    chunks, member, decimal = Unpacked(chunks) if chunks else unpack(file, options)
    if decimal:
        return Content(chunks, replace(options, delimiter=",", decimal=decimal), "csv")
    chunks = as_utf8(chunks, options.encoding)
    format_name = named_format(member or name, options)
    if format_name in (None, "jsonl") and options.pattern is None:
        chunks = one_record_a_line(chunks)
    return Content(chunks, options, format_name)


def is_packed(name: str) -> bool:
    """Whether a file is compressed, an archive or a workbook, and so does not grow by lines."""
    with open(name, "rb", buffering=0) as file:
        start = _magic(file)
    return start.startswith((ZIP_MAGIC, XLS_MAGIC)) or decompressor_for(start) is not None


def _magic(file: BinaryIO) -> bytes:
    if not is_regular(file):
        return b""
    start = file.read(MAGIC_BYTES)
    file.seek(-len(start), os.SEEK_CUR)
    return start
