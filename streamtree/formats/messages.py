"""Decoding Kafka messages, each of which is one record."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import polars as pl

from streamtree.base.records import Decoded, Headers
from streamtree.errors import SettingsError
from streamtree.formats.decoded import RowCap, nulls, with_reasons
from streamtree.formats.delimited import Table
from streamtree.formats.detect import headless_format, new_context
from streamtree.formats.dialect import Dialect
from streamtree.formats.line_format import CONTROL_BYTE, LineFormat
from streamtree.formats.options import ReadOptions

if TYPE_CHECKING:
    from streamtree.formats.registry.framing import Unframer

# Confluent's newer serializers can put a message's frame here, instead of before it.
_FRAME_HEADER = "__value_schema_id"
_NOT_TEXT = {
    re.compile(rb"(?s)\0\0..."): "the message is framed with a schema's id; give --schema-registry",
    re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[ -~]\0){3}"): (
        "the message is not UTF-8 text; if it is UTF-16, give --encoding utf-16"
    ),
    re.compile(rb"\x1f\x8b|\x28\xb5\x2f\xfd"): "the message is compressed by itself, not by Kafka",
    re.compile(rb"(?s).{0,64}?(?:\0|%b)" % CONTROL_BYTE.pattern): (
        "the message is binary; Avro and Protobuf are read if a schema registry's id frames them"
    ),
}


def decode_messages(
    messages: Sequence[bytes | None],
    options: ReadOptions,
    *,
    partial: bool = False,
    headers: Sequence[Headers] | None = None,
) -> Decoded:
    """Return one row a message. With `partial`, stop early rather than build a huge batch.

    Raises `Unavailable` while a schema is needed and its registry is down.
    """
    reader = _message_format(options)
    records: list[Any] = list(messages)
    reasons: dict[int, str] = {}
    if options.schema_registry:
        framed = list(map(_with_frame, messages, headers, strict=False)) if headers else messages
        records, reasons = _unframer(options.schema_registry).rewrite(framed)
    if options.encoding or not all(records):
        for row, record in enumerate(records):
            is_as_it_came = record is messages[row] and row not in reasons
            records[row], reason = _as_utf8(record, options.encoding if is_as_it_came else None)
            if reason:
                reasons[row] = reason
    # All that can be read is text by now.
    records = [record.rstrip(b"\r\n") for record in records]
    decoded = reader.decode_some(records) if partial else reader.decode(records, math.inf)
    count = len(decoded)
    if not reasons and not decoded.errors.count():
        return decoded
    if not options.encoding:
        reasons = _hints(records, decoded.errors) | reasons
    reasons = {row: reason for row, reason in reasons.items() if row < count}
    errors = with_reasons(nulls(count), reasons).fill_null(decoded.errors)
    return replace(decoded, errors=errors, raw=pl.Series(messages[:count], dtype=pl.Binary))


class MessageDecoder:
    """Decodes one stream's messages, a batch at a time. A call that raises may be repeated."""

    def __init__(self, options: ReadOptions) -> None:
        self.cap = RowCap()
        self._options = options
        decode_messages([], options)  # so that wrong options are refused at the start

    def decode_some(
        self, messages: Iterable[bytes | None], headers: Sequence[Headers] | None = None
    ) -> Decoded:
        """Decode as many of the first messages as fit in one batch."""
        offered = list(islice(messages, self.cap.rows))
        decoded = decode_messages(offered, self._options, partial=True, headers=headers)
        self.cap.note(len(offered), decoded)
        return decoded

    def decode_keys(self, keys: Sequence[bytes | None]) -> Sequence[bytes | None]:
        """Turn the keys that a schema frames into text, and leave the others as they are."""
        address = self._options.schema_registry
        return _unframer(address).rewrite_keys(keys) if address else keys


def _with_frame(message: bytes | None, headers: Headers) -> bytes | None:
    frame = dict(headers).get(_FRAME_HEADER) if headers else None
    return frame + message if frame and message is not None else message


def _as_utf8(message: bytes | None, encoding: str | None) -> tuple[bytes, str | None]:
    if not message:
        return b"", "the message is a tombstone" if message is None else "the message is empty"
    try:
        return message.decode(encoding).encode() if encoding else message, None
    except UnicodeError:
        return b"", f"the message is not in the --encoding {encoding}"


def _hints(records: list[bytes], errors: pl.Series) -> dict[int, str]:
    """Say what the rejected messages that are no text at all look like."""
    return {
        row: hint
        for row in errors.is_not_null().arg_true()
        for look, hint in reversed(_NOT_TEXT.items())
        if look.match(records[row])
    }


@functools.lru_cache(maxsize=8)
def _unframer(address: str) -> Unframer:
    try:
        from streamtree.formats.registry.framing import Unframer
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"--schema-registry needs the module {error.name}; add the extra 'registry'"
        ) from None
    return Unframer(address)


@functools.lru_cache(maxsize=8)
def _message_format(options: ReadOptions) -> LineFormat:
    if options.table is not None:
        raise SettingsError("--table is for files; a message holds one record")
    name = options.format or ("csv" if options.describes_table else "jsonl")
    if options.schema_registry and (name != "jsonl" or options.pattern):
        raise SettingsError("with --schema-registry, each message's schema says how to read it")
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
