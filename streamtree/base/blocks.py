"""Bytes or JSON data in a binary file, with its length and checksum in front."""

import os
import struct
import zlib
from typing import Any, BinaryIO

from streamtree.base import jsonio
from streamtree.errors import FormatError

_HEAD = struct.Struct("<QI")  # the body's length, and its CRC-32


def write_block(file: BinaryIO, data: Any) -> None:
    write_bytes(file, jsonio.dumps(data))


def read_block(file: BinaryIO) -> Any:
    return jsonio.loads(read_bytes(file))


def write_bytes(file: BinaryIO, body: bytes | memoryview) -> None:
    """Write a block that is not empty: a run of zeros must not pass for one."""
    file.write(_HEAD.pack(len(body), zlib.crc32(body)))
    file.write(body)


def read_bytes(file: BinaryIO) -> bytes:
    head = file.read(_HEAD.size)
    start = file.tell()
    left = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    if len(head) < _HEAD.size or _HEAD.unpack(head)[0] > left:
        raise FormatError("it is cut short")
    length, checksum = _HEAD.unpack(head)
    body = file.read(length)
    if not body or zlib.crc32(body) != checksum:
        raise FormatError("its checksum is wrong")
    return body
