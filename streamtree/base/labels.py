"""Spelling labels and ids, and telling when two spellings mean one label."""

import functools
import re
from typing import Any

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0*")
# Case tells shorter words apart, such as A and a, or Co and CO.
_WORD = re.compile(r"(?:[^\W\d_]|[ '_-]){3,50}|no|ok", re.IGNORECASE)


def label_text(label: Any) -> str:
    """Spell a label as a JSON key. Labels with one spelling are one class."""
    return str(label).lower() if isinstance(label, bool) else str(label)


@functools.lru_cache(maxsize=4096, typed=True)
def label_key(label: Any) -> str:
    """Give `Yes` and `yes` one key, and `1.0` and `1`: a flag need not match a file's habit."""
    text = label_text(label)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    is_typed = text in (text.upper(), text.title(), text.capitalize())
    return text.lower() if is_typed and _WORD.fullmatch(text) else text


def is_same_label(one: Any, other: Any) -> bool:
    return one is not None and label_key(one) == label_key(other)
