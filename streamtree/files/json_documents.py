"""JSON arrays and indented objects, rewritten as one record a line while they are read."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain

from streamtree.base.limits import MAX_NESTING, MAX_RECORD_BYTES
from streamtree.errors import StreamtreeError
from streamtree.files.chunks import CHUNK_BYTES

_DOCUMENT = re.compile(rb'\s*(?:\[\s*(?:\{|\]\s*\Z)|\{[ \t]*[\r\n]\s*")')
_UNDECIDED = re.compile(rb"\s*(?:\[\s*|\{(?:[ \t]*[\r\n]\s*|[ \t]*))?\Z")
_BETWEEN_RECORDS = re.compile(r"[ \t\r\n,\[\]]*")
# Only a record's end is wanted. Its numbers are read later, and its faults named there.
_scan = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


def one_record_a_line(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Rewrite a JSON document. Pass anything else on as it is."""
    start = b""
    for chunk in chunks:
        start = (start + chunk).removeprefix(codecs.BOM_UTF8)
        if len(start) > CHUNK_BYTES or not _UNDECIDED.match(start):
            break
        if not chunk:
            yield b""
    whole = chain([start], chunks)
    yield from _records(whole) if _DOCUMENT.match(start) else whole


def _records(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest, count, open_arrays, fault = "", 0, 0, None
    for chunk in chunks:
        if not chunk:
            yield b""
            continue
        # Latin-1 keeps every byte, so that text which is not UTF-8 costs only its own record.
        text, place, lines, fault = rest + chunk.decode("latin-1"), 0, [], None
        while between := _BETWEEN_RECORDS.match(text, place):
            open_arrays += between[0].count("[") - between[0].count("]")
            place = between.end()
            if place == len(text):
                break
            try:
                _, end = _scan(text, place)
            except json.JSONDecodeError as error:
                fault = f"is not valid JSON, or is cut short ({error.msg.removesuffix(' at')})"
                break
            except RecursionError:
                fault = f"is nested deeper than the limit of {MAX_NESTING} levels"
                break
            if end == len(text) and text[-1].isdigit():
                break  # the number may go on in the next chunk
            lines.append(text[place:end].replace("\n", " ").replace("\r", " "))
            place = end
        rest, count = text[place:], count + len(lines)
        if lines:
            yield "\n".join([*lines, ""]).encode("latin-1")
        if len(rest) > MAX_RECORD_BYTES:
            fault = f"is not valid JSON, or is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
            break
    if fault:
        raise StreamtreeError(f"record {count + 1:,} of the JSON document {fault}")
    if open_arrays > 0:
        raise StreamtreeError(f"the JSON array is cut short after record {count:,}")
