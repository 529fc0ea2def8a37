"""What one value of one field means to a model. Every faster path must agree with this."""

import functools
import math
import re
import unicodedata
from collections.abc import Callable

import polars as pl

from streamtree.base.feature_names import TIME_PARTS, face_name, word_name
from streamtree.fields.categories import BOOLEANS
from streamtree.fields.conventions import Conventions
from streamtree.fields.frames import Reading
from streamtree.fields.kinds import (
    CODE,
    IP_ADDRESS,
    LEADING_ZERO,
    NOMINAL,
    NUMERIC,
    TEXT,
    TIME,
    Cell,
    Kind,
)
from streamtree.fields.letter_case import LetterCase
from streamtree.fields.numbers import number_in
from streamtree.fields.times import (
    PLAIN_DATE,
    UNDECIDED,
    date_order,
    epoch_microseconds,
    is_epoch,
    time_in,
    time_parts,
)
from streamtree.fields.words import LONG_TEXT, is_free_text, may_repeat, words_in
from streamtree.formats.cells import as_text, whole_if_exact

_DIGIT = re.compile(r"\d")
_MAX_CACHED_TEXT = 256  # characters


class Field:
    """A field has a face for each sort of value, and each face is missing where another is not.

    The sort that came first has the field's own name: `amount` and `amount (text)`.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        features: tuple[str, ...],
        claim: Callable[[str], str],
        is_kept: Callable[[str, str], bool],
        case: LetterCase | None = None,
    ) -> None:
        """`claim` turns the name of a face into one that no other field has."""
        self.name = name
        self.kind = kind
        self.features = features  # of the first face
        self.case = case
        is_category = kind.name in (NOMINAL, CODE, TEXT)
        self.number = features[0] if kind.name == NUMERIC else claim(face_name(name, "number"))
        self.category = features[0] if is_category else claim(face_name(name, "text"))
        parts = (claim(face_name(name, part)) for part in TIME_PARTS)
        self.times = features if kind.name == TIME else tuple(parts)
        self.faces = (self.number, self.category, *self.times)
        self.left_out = frozenset(face for face in self.faces if not is_kept(name, face))
        # Such fields are read together, under one decimal mark.
        self.is_numeric = kind.name == NUMERIC and not (
            kind.decimal or self.number in self.left_out
        )
        self._has_words = is_kept(name, name)
        self._reads_all_as_text = is_category and not kind.judged

    def settle_order(self, value: Cell) -> None:
        """Take the order of day and month from the first date that shows it."""
        if self.kind.order == UNDECIDED and (order := date_order([str(value).strip()])):
            self.kind = self.kind._replace(order=order)

    def read(self, value: Cell, conventions: Conventions) -> Reading:
        """Return a value's features. The caller must not change them."""
        if self.kind.name != TIME and (
            type(value) is bool or (type(value) is str and len(value) <= _MAX_CACHED_TEXT)
        ):
            return _cached_reading(self, value, conventions)
        return self._read(value, conventions)

    def _read(self, value: Cell, conventions: Conventions) -> Reading:
        if isinstance(value, str):
            reading = self._of_text(value.strip(), conventions)
        elif type(value) is bool or self._reads_all_as_text:
            reading = self._of_text(_spelled(value), conventions)
        else:
            reading = self._of_number(_as_float(value), conventions)
            if reading and self.kind.name == CODE and (text := _spelled(value)).isdecimal():
                reading[self.category] = text
        if self.left_out:
            return {name: value for name, value in reading.items() if name not in self.left_out}
        return reading

    def _of_text(self, text: str, conventions: Conventions) -> Reading:
        kind = self.kind
        if kind.name in (NUMERIC, TIME) and text.lower() in conventions.no_number:
            return {}
        if text in conventions.no_category(kind.keeps_na):
            return {}
        if self._reads_all_as_text:
            return self._of_words(words_in(text)) if kind.name == TEXT else self._of_category(text)
        # Without a digit, only a numeric field has a number: Infinity may be a name.
        if kind.name == NUMERIC or _DIGIT.search(text):
            reading = self._of_measure(text, conventions)
            if reading is not None:
                return reading
        if kind.name != TEXT and not is_free_text(text):
            return self._of_category(text)
        reading = self._of_words(words := words_in(text))
        if may_repeat(text, words):
            return reading | self._of_category(text)
        reading[self.category] = LONG_TEXT
        return reading

    def _of_measure(self, text: str, conventions: Conventions) -> Reading | None:
        """Read a time or a number, or return None if the text is neither."""
        kind = self.kind
        if kind.name == TIME or PLAIN_DATE.match(text):
            time = time_in(text, conventions.dates or kind.order, kind.style)
            if time is not None:
                return self._of_time(time)
        if kind.judged and LEADING_ZERO.fullmatch(text):
            return None
        if kind.name != NUMERIC and IP_ADDRESS.fullmatch(text):
            return None
        if (number := number_in(text, kind.decimal or conventions.decimal, kind.unit)) is None:
            return None
        reading = self._of_number(number, conventions)
        if reading and kind.name == CODE and text.isdecimal():
            reading[self.category] = text
        return reading

    def _of_number(self, number: float, conventions: Conventions) -> Reading:
        if number != number or number in conventions.markers:
            return {}
        if self.kind.name == TIME and is_epoch(number):
            return self._of_time(int(epoch_microseconds(number)))
        return {self.number: number}

    def _of_time(self, microseconds: int) -> Reading:
        return dict(zip(self.times, time_parts(microseconds)))  # noqa: B905

    def _of_words(self, words: list[str]) -> Reading:
        return {word_name(self.name, word): 1.0 for word in words} if self._has_words else {}

    def _of_category(self, text: str) -> Reading:
        text = BOOLEANS.get(text, text) if text.isascii() else unicodedata.normalize("NFC", text)
        return {self.category: self.case.respell(text) if self.case else text}


# Categories repeat. What one reads as never changes, since a spelling once learned is kept.
_cached_reading = functools.lru_cache(maxsize=8192)(Field._read)


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _spelled(value: float) -> str:
    """Spell a number or a bool as `as_text` spells a column of them."""
    if type(value) is not float or type(value := whole_if_exact(value)) is int:
        return str(value).lower()
    # Python and polars differ on where exponents begin.
    return repr(value) if 1e-4 <= abs(value) < 1e15 else as_text(pl.Series([value]))[0] or ""
