"""Words that differ only in case. `Yes`, `yes` and `YES` are one value; `A` and `a` are two."""

import re
import zlib
from collections.abc import Callable

# Words remembered for one field. Typed categories are few, and these are the first that it shows.
MAX_SPELLINGS = 64
# Case tells shorter words apart, such as Aa and AA or Co and CO, and so it does in codes.
_WORDS = re.compile(r"(?i)(?:[^\W\d_]|[ '_-]){3,50}|no|ok|on|up|ja|s[ií]")
_MAX_COMPARED = 50  # characters

# Is told of two values that differ only in case, and whether they are read as one.
type Listener = Callable[[str, str, bool], None]


class LetterCase:
    """Spells each word as it was first seen.

    It keeps a word's hash and the places of its capitals, so snapshots do not list the words.
    """

    def __init__(self, capitals: dict[str, int] | None, listener: Listener) -> None:
        self.capitals = capitals  # None if case is always kept
        self._listener = listener
        self._kept: dict[str, str] = {}

    def respell(self, text: str) -> str:
        if len(text) > _MAX_COMPARED:
            return text
        lower = text.lower()
        if self.capitals is not None and len(lower) == len(text) and _WORDS.fullmatch(text):
            key = f"{zlib.crc32(lower.encode()):x}"
            if key not in self.capitals:
                if len(self.capitals) < MAX_SPELLINGS:
                    self.capitals[key] = sum(c.isupper() << at for at, c in enumerate(text))
                return text
            places = self.capitals[key]
            first = "".join(c.upper() if places >> at & 1 else c for at, c in enumerate(lower))
            # People type these four. Capitals anywhere else were put there for a reason.
            is_typed = text in (lower, text.upper(), text.title(), text.capitalize())
            if first == text or first.lower() != lower:
                return text
            self._listener(first, text, is_typed)
            return first if is_typed else text
        if lower in self._kept and self._kept[lower] != text:
            self._listener(self._kept[lower], text, False)
        elif len(self._kept) < MAX_SPELLINGS:
            self._kept[lower] = text
        return text
