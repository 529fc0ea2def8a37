"""A snapshot's checksum. It covers the content, not its layout, and other writers may omit it."""

import hashlib
import re
from typing import Any

from streamtree.base import jsonio
from streamtree.errors import FormatError

KEY = "checksum"
_CHECKSUM = re.compile("sha256:[0-9a-f]{64}")


def checksum(document: dict[str, Any]) -> str:
    try:
        text = jsonio.dumps_sorted(document)
    except TypeError:  # keys that are not yet strings cannot be sorted
        text = jsonio.dumps_sorted(jsonio.loads(jsonio.dumps(document)))
    # Many programs write 1.0 back as 1.
    for end in (b",", b"]", b"}"):
        text = text.replace(b"-0.0" + end, b"0" + end).replace(b".0" + end, end)
    return f"sha256:{hashlib.sha256(text).hexdigest()}"


def verify(document: dict[str, Any]) -> None:
    """Take the checksum out of a document, and raise FormatError if it does not fit the rest."""
    # It is found by its value too, in case the damage is in its key.
    for key, value in list(document.items()):
        if key == KEY or (type(value) is str and _CHECKSUM.fullmatch(value) and _is_near(key)):
            del document[key]
            if key != KEY or value != checksum(document):
                raise FormatError(
                    "the snapshot is damaged: its content does not match its checksum "
                    f'(if it was changed on purpose, remove "{KEY}")'
                )


def _is_near(key: str) -> bool:
    return len(key) == len(KEY) and sum(map(str.__ne__, key, KEY, strict=True)) == 1
