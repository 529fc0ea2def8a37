"""The names of features that a job makes of a field, besides the field's own."""

import re

TIME_PARTS = ("time", "hour", "weekday")
_FACE = re.compile(rf"(.*) \((text|number|{'|'.join(TIME_PARTS)})\)", re.DOTALL)
_WORD = re.compile(r'(.*) has "([^\s"]+)"', re.DOTALL)


def face_name(field: str, face: str) -> str:
    """Name the values of a field that are of another sort than its first: `amount (text)`."""
    return f"{field} ({face})"


def word_name(field: str, word: str) -> str:
    return f'{field} has "{word}"'


def face_of(feature: object) -> tuple[str, str] | None:
    """Return the field and the face, if `face_name` made this name."""
    return _parts(_FACE, feature)


def word_of(feature: object) -> tuple[str, str] | None:
    """Return the field and the word, if `word_name` made this name."""
    return _parts(_WORD, feature)


def _parts(pattern: re.Pattern[str], feature: object) -> tuple[str, str] | None:
    match = pattern.fullmatch(feature) if isinstance(feature, str) else None
    return (match[1], match[2]) if match else None
