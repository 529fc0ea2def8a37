"""Words that differ only in case. `Yes`, `yes` and `YES` are one value; `A` and `a` are two."""

import re
import string
import zlib
from collections.abc import Callable

# Words remembered for one field. Typed categories are few, and these are the first that it shows.
MAX_SPELLINGS = 64
# Case tells shorter words apart, such as Aa and AA or Co and CO, and so it does in codes.
_WORDS = re.compile(r"(?i)(?:[^\W\d_]|[ '_-]){3,50}|no|ok|on|up|ja|s[ií]")
_MAX_COMPARED = 50  # characters
# A word is plain, or in full width as East Asian keyboards type it, or has a web page's spaces.
_FULL_WIDTH = {ord(letter): ord(letter) + 0xFEE0 for letter in string.ascii_letters}
_FORMS: tuple[dict[int, int], ...] = ({}, _FULL_WIDTH, {ord(" "): ord("\xa0")})
_PLAIN = {other: plain for form in _FORMS for plain, other in form.items()}

# Is told of two values that differ only in case, and whether they are read as one.
type Listener = Callable[[str, str, bool], None]


class LetterCase:
    """Spells each word as it was first seen.

    It keeps a word's hash, form and places of capitals, so snapshots do not list the words.
    """

    def __init__(self, capitals: dict[str, int] | None, listener: Listener) -> None:
        self.capitals = capitals  # None if case is always kept
        self._listener = listener
        self._kept: dict[str, str] = {}

    def respell(self, text: str) -> str:
        if len(text) > _MAX_COMPARED:
            return text
        plain, form = (text, 0) if text.isascii() else _plain(text)
        lower = plain.lower()
        if self.capitals is not None and len(lower) == len(text) and _WORDS.fullmatch(plain):
            key = f"{zlib.crc32(lower.encode()):x}"
            if key not in self.capitals:
                if len(self.capitals) < MAX_SPELLINGS:
                    places = sum(c.isupper() << at for at, c in enumerate(plain))
                    self.capitals[key] = form << _MAX_COMPARED | places
                return text
            places = self.capitals[key]
            first = "".join(c.upper() if places >> at & 1 else c for at, c in enumerate(lower))
            # People type these four. Capitals anywhere else were put there for a reason.
            is_typed = plain in (first, lower, plain.upper(), plain.title(), plain.capitalize())
            if first.lower() != lower:
                return text
            if first_form := places >> _MAX_COMPARED:
                first = first.translate(_FORMS[first_form])
            if first == text:
                return text
            self._listener(first, text, is_typed)
            return first if is_typed else text
        if lower in self._kept and self._kept[lower] != text:
            self._listener(self._kept[lower], text, False)
        elif len(self._kept) < MAX_SPELLINGS:
            self._kept[lower] = text
        return text


def _plain(text: str) -> tuple[str, int]:
    """Return a word and its place in `_FORMS`. One that mixes forms is left as it is."""
    plain = text.translate(_PLAIN)
    found = (number for number, form in enumerate(_FORMS) if plain.translate(form) == text)
    return (plain, number) if (number := next(found, 0)) else (text, 0)
