"""JSON data in a binary file, with its length and checksum in front."""

import os
import struct
import zlib
from typing import Any, BinaryIO

from streamtree.base import jsonio
from streamtree.errors import FormatError

_HEAD = struct.Struct("<QI")  # bytes of JSON, and their CRC-32


def write_block(file: BinaryIO, data: Any) -> None:
    body = jsonio.dumps(data)
    file.write(_HEAD.pack(len(body), zlib.crc32(body)))
    file.write(body)


def read_block(file: BinaryIO) -> Any:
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
    return jsonio.loads(body)
