"""What models are called on a topic of snapshots."""

import hashlib
import re

_PARTITION = re.compile(r"partition=[0-9]+")
# `=` is kept for names of our own. The surrogates stand for bytes that are not UTF-8.
_ESCAPED = re.compile("[%=\x00-\x1f\x7f\udc80-\udcff]")
_LONGEST_NAME = 200


def model_name(partition: int, key: bytes) -> str:
    """Name a key's model, or with an empty key the partition's. No two keys get one name."""
    if not key:
        return f"partition={partition}"
    text = key.decode(errors="surrogateescape")
    name = _ESCAPED.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", text)
    return name if len(name) <= _LONGEST_NAME else f"sha256={hashlib.sha256(key).hexdigest()}"


def is_partition_model(name: str) -> bool:
    return bool(_PARTITION.fullmatch(name))
