"""Rewriting framed messages as JSON, so that they are named, limited and unwrapped as JSON is.

A frame is a zero and a schema's id in four bytes, or a one and its GUID in sixteen.
"""

import decimal
import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

import msgspec

from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.errors import RecordError
from streamtree.formats.cells import shown
from streamtree.formats.json_columns import TOO_DEEP
from streamtree.formats.registry.avro import AvroReader
from streamtree.formats.registry.client import RegistryClient
from streamtree.formats.registry.protobuf import ProtobufReader

type _Rewriter = Callable[[bytes], bytes]

_FRAME_BYTES = {0: 5, 1: 17}
_READERS: dict[str, type[AvroReader | ProtobufReader]] = {
    "AVRO": AvroReader,
    "PROTOBUF": ProtobufReader,
}
_SCHEMAS_KEPT = 1_000
# The last bytes of an infinite float or double. msgspec would write it as null.
_INFINITY = re.compile(rb"\0\0[\x80\xf0][\x7f\xff]")
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Unframer:
    def __init__(self, address: str) -> None:
        self._client = RegistryClient(address)
        self._rewriter = functools.lru_cache(_SCHEMAS_KEPT)(self._new_rewriter)

    def rewrite(self, messages: Sequence[bytes | None]) -> tuple[list[Any], dict[int, str]]:
        """Return the messages, the framed ones as JSON, and why any of those cannot be read."""
        records, reasons = list(messages), {}
        # A schema that is missing is asked for once a batch, since it may yet arrive.
        rewriters: dict[bytes, _Rewriter] = {}
        for row, message in enumerate(messages):
            if not message or not (size := _FRAME_BYTES.get(message[0])):
                continue
            if (rewrite := rewriters.get(frame := message[:size])) is None:
                rewrite = rewriters[frame] = self._rewriter_or_refusal(frame, size)
            try:
                # What is past the limit is left for the format to refuse.
                if len(message) <= MAX_RECORD_BYTES:
                    records[row] = rewrite(message[size:])
            except RecordError as error:
                reasons[row] = str(error)
            except RecursionError:
                reasons[row] = TOO_DEEP
        return records, reasons

    def rewrite_keys(self, keys: Sequence[bytes | None]) -> list[bytes | None]:
        """Keys are often raw numbers or hashes, so only those with a likely id are looked up."""
        framed = [key if key and key.startswith(b"\0\0") else None for key in keys]
        texts, reasons = self.rewrite(framed)
        return [
            key if text is None or row in reasons else _as_key(text)
            for row, (key, text) in enumerate(zip(keys, texts, strict=True))
        ]

    def _rewriter_or_refusal(self, frame: bytes, size: int) -> _Rewriter:
        if len(frame) < size:
            return functools.partial(_refuse, "the message is too short to hold a schema's id")
        id = UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
        try:
            if isinstance(id, int) and not 0 < id < 2**31:
                raise RecordError("no registry gives that id")
            return self._rewriter(id)
        except (RecordError, RecursionError) as error:
            return functools.partial(_refuse, f"the schema {id} cannot be used: {error}")

    def _new_rewriter(self, id: int | UUID) -> _Rewriter:
        schema = self._client.schema(id)
        if schema.type == "JSON":
            return bytes
        try:
            if schema.type not in _READERS:
                raise RecordError(f"its type is {shown(schema.type)}")
            read = _READERS[schema.type](schema).read
        except RecordError as error:
            return functools.partial(_refuse, f"the schema {id} cannot be used: {error}")

        def rewrite(payload: bytes) -> bytes:
            text = _encode(record := read(payload))
            if b"null" in text and _INFINITY.search(payload):
                plain = msgspec.to_builtins(record, builtin_types=[decimal.Decimal])
                return json.dumps(plain, default=float).encode()
            return text

        return rewrite


def _refuse(reason: str, payload: bytes) -> bytes:
    raise RecordError(reason)


def _as_key(text: bytes) -> bytes:
    """A key of one field, as Debezium writes a primary key, stands for that field's value."""
    try:
        key = msgspec.json.decode(text)
    except msgspec.DecodeError, RecursionError, UnicodeError:
        return text
    if isinstance(key, dict) and len(key) == 1:
        (key,) = key.values()
    return key.encode() if isinstance(key, str) else _encode(key)
