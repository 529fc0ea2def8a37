"""JSON as bytes. numpy's arrays and numbers are written as Python's are, and NaN as null."""

from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()


dumps = msgspec.json.Encoder(enc_hook=_plain).encode
dumps_sorted = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode
loads = msgspec.json.Decoder().decode
# What `loads` raises for bytes that are no JSON, and for JSON nested past the stack.
UNREADABLE = (ValueError, RecursionError)
