"""Reading a saved model of format 1, in which every feature and class has a column everywhere."""

import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from streamtree.base import jsonio
from streamtree.engine.count_blocks import from_tables
from streamtree.engine.state import Arrays
from streamtree.errors import FormatError
from streamtree.model.values import spelling

# A block's length and the CRC-32 of its bytes, then the CRC-32 of those two.
_HEAD = struct.Struct("<QII")
_HEAVIEST = 65_535


def _read_block(file: BinaryIO) -> bytes:
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size or _HEAD.unpack(head)[2] != zlib.crc32(head[:-4]):
        raise FormatError("it is cut short, or a block's checksum is wrong")
    length, checksum, _ = _HEAD.unpack(head)
    if zlib.crc32(content := file.read(length)) != checksum:
        raise FormatError("it is cut short, or a block's checksum is wrong")
    return content


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Return the header as today's format would have it."""
    old = jsonio.loads(_read_block(file))
    engine, features = old["engine"], old["features"]
    names = [feature["name"] for feature in features]
    nominal = [number for number, feature in enumerate(features) if feature["kind"] == "nominal"]
    return old | {
        "first_format": True,
        "rows": engine["rows"],
        "items": 0,
        "unit": 1.0,
        "heaviest": _HEAVIEST,
        "next_census": engine["trees"][0]["learned"] + 1,
        "names": names,
        "columns": sorted(range(len(names)), key=lambda number: spelling(names[number])),
        "categories": list(zip(nominal, old["categories"], strict=True)),
        "trees": engine["trees"],
        "search": None,
    }


def read_arrays(file: BinaryIO, header: dict[str, Any], records: Arrays) -> Arrays:
    """Fill the `records`, and return the other arrays as today's format would have them."""
    arrays = {name: np.frombuffer(_read_block(file), dtype) for name, dtype, _ in header["arrays"]}
    values = arrays.pop("values").reshape(header["rows"], header["engine"]["feature_room"])
    for column, number in enumerate(header["columns"]):
        records["table"][column :: len(header["columns"])] = values[:, number]
    records["sparse.starts"][:] = 0
    for name in arrays.keys() & records.keys():
        records[name][:] = arrays.pop(name)
    for number, tree in enumerate(header["trees"]):
        tables = (
            arrays[f"{number}.{name}"].reshape(tree["n_nodes"], -1) for name in ("counts", "recent")
        )
        for name, items in from_tables(*tables)._asdict().items():
            arrays[f"{number}.counts.{name}"] = items
    return arrays
