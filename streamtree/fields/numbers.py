"""Reading one cell as a number."""

import re
import unicodedata

from streamtree.fields.units import CURRENCY, SECONDS, ratio
from streamtree.formats.spellings import either_way, grouped

_PLAIN = re.compile(r"(?ai)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|infinity)")
_SWAPPED_MARKS = str.maketrans(".,", "_.")  # so that 1.234 is not taken for a fraction
_LETTER = r"[^\W\d_]"
_QUANTITY = re.compile(
    rf"([-+\u2212(]?)({CURRENCY})? ?([-+\u2212]?[\d.,][\d.,'\u2019\s]*?[-)]?)"
    rf"\s?(%|{CURRENCY}|(?:°|{_LETTER})(?:/|{_LETTER}){{0,6}})?"
)
# As East Asian keyboards type the characters of ASCII.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_MAX_QUANTITY = 60  # characters
# As Go and Prometheus write durations: 1h2m3.5s.
_DURATION_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(ms|[dhms]) ?")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern}){{2,5}}")
_ACCOUNTANTS_MINUS = re.compile(r"\((.*[.,][0-9]+)\)|(.*[.,][0-9]+)-")
_EITHER_WAY = re.compile(either_way(","))
# For each decimal mark, what may set thousands apart.
SEPARATORS = {".": ", '\u2019", ",": ". '\u2019"}
_GROUPED = {
    mark: re.compile(rf"[-+]?{grouped(separators)}(?:[{mark}][0-9]+)?")
    for mark, separators in SEPARATORS.items()
}
_MARKS_TRIED = {".": ".", ",": ",.", None: ".,"}


def plain_number(text: str, decimal: str | None) -> float | None:
    if decimal == ",":
        text = text.translate(_SWAPPED_MARKS)
    return float(text) if _PLAIN.fullmatch(text) else None


def number_in(text: str, decimal: str | None, field_unit: str = "") -> float | None:
    """Return the number that stripped text stands for, in the field's unit, or None."""
    if (quantity := quantity_in(text, decimal)) is None:
        return None
    scale = ratio(quantity[1], field_unit)
    return scale and quantity[0] * scale[0] / scale[1]


def quantity_in(text: str, decimal: str | None) -> tuple[float, str] | None:
    """Return a number and the unit beside it, which may be empty."""
    if (number := plain_number(text, decimal)) is not None:
        return number, ""
    if len(text) > _MAX_QUANTITY:
        return None
    if not text.isascii():
        text = text.translate(_FULL_WIDTH)
    if match := _QUANTITY.fullmatch(text):
        sign, before, digits, after = match.groups("")
        number = None if before and after else _dressed(sign + digits, decimal)
        return None if number is None else (number, before or after)
    if _DURATION.fullmatch(text):
        parts = map("".join, _DURATION_PART.findall(text))
        return sum(number_in(part, ".", SECONDS) or 0.0 for part in parts), SECONDS
    return None


def _dressed(text: str, decimal: str | None) -> float | None:
    """Read a number with grouped thousands, or with an accountant's or a typographer's minus."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if match := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = "-" + (match[1] or match[2])
    if decimal is None and _EITHER_WAY.match(text):
        return None
    for mark in _MARKS_TRIED[decimal]:
        is_grouped = _GROUPED[mark].fullmatch(text)
        bare = re.sub(f"[{SEPARATORS[mark]}]", "", text) if is_grouped else text
        if (number := plain_number(bare, mark)) is not None:
            return number
    return None
