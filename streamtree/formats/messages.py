"""Decoding Kafka messages, each of which is one record."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from streamtree.base.records import Decoded
from streamtree.errors import SettingsError
from streamtree.formats.decoded import RowCap, nulls, with_reasons
from streamtree.formats.delimited import Table
from streamtree.formats.detect import headless_format, new_context
from streamtree.formats.dialect import Dialect
from streamtree.formats.line_format import LineFormat
from streamtree.formats.options import ReadOptions


def decode_messages(
    messages: Sequence[bytes | None], options: ReadOptions, *, partial: bool = False
) -> Decoded:
    """Return one row a message. With `partial`, stop early rather than build a huge batch."""
    reasons = {}
    records: list[bytes] = list(messages)  # type: ignore[arg-type]
    if options.encoding or not all(messages):
        for row, message in enumerate(messages):
            records[row], reason = _as_utf8(message, options.encoding)
            if reason:
                reasons[row] = reason
    records = [record.rstrip(b"\r\n") for record in records]
    reader = _message_format(options)
    decoded = reader.decode_some(records) if partial else reader.decode(records, math.inf)
    count = len(decoded)
    if not reasons:
        return decoded
    reasons = {row: reason for row, reason in reasons.items() if row < count}
    errors = with_reasons(nulls(count), reasons).fill_null(decoded.errors)
    return replace(decoded, errors=errors, raw=pl.Series(messages[:count], dtype=pl.Binary))


class MessageDecoder:
    """Decodes one stream's messages, a batch at a time."""

    def __init__(self, options: ReadOptions) -> None:
        self.cap = RowCap()
        self._options = options

    def decode_some(self, messages: Iterable[bytes | None]) -> Decoded:
        """Decode as many of the first messages as fit in one batch."""
        offered = list(islice(messages, self.cap.rows))
        decoded = decode_messages(offered, self._options, partial=True)
        self.cap.note(len(offered), decoded)
        return decoded


def _as_utf8(message: bytes | None, encoding: str | None) -> tuple[bytes, str | None]:
    if not message:
        return b"", "the message is a tombstone" if message is None else "the message is empty"
    try:
        return message.decode(encoding).encode() if encoding else message, None
    except UnicodeError:
        return b"", f"the message is not in the --encoding {encoding}"


@functools.lru_cache(maxsize=8)
def _message_format(options: ReadOptions) -> LineFormat:
    name = options.format or ("csv" if options.describes_table else "jsonl")
    context = new_context(options)
    if headless := headless_format(name, context):
        return headless
    if name not in ("csv", "tsv"):
        raise SettingsError(f"--format {name} is for files; a message holds one record")
    if not options.columns:
        raise SettingsError("messages have no header, so name their fields with --columns")
    delimiter = options.delimiter or ("\t" if name == "tsv" else ",")
    return Table(
        replace(context, decimal=options.decimal), Dialect(delimiter), list(options.columns)
    )
