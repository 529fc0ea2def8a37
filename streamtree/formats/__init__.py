"""Turning bytes into named fields. Files and Kafka messages share this code."""

import importlib
from typing import TYPE_CHECKING, Any

from streamtree.formats.options import FORMATS, ReadOptions

if TYPE_CHECKING:
    from streamtree.formats.decoded import take
    from streamtree.formats.messages import decode_messages

__all__ = ["FORMATS", "ReadOptions", "decode_messages", "take"]

# Imported on first use, so that the command line can list its options without polars.
_MODULES = {"decode_messages": "messages", "take": "decoded"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
