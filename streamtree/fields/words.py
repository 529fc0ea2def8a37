"""Telling free text from a category, and splitting it into words."""

import functools
import re
import unicodedata

from streamtree.fields.units import CURRENCY
from streamtree.formats.spellings import COLOUR_CODE

# Later words of one value are passed over.
MAX_WORDS = 10_000
# Chinese, Japanese and Thai, which are written without spaces.
_UNSPACED = "\u0e00-\u0e3e\u0e40-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Words are what lies between these. `\w` would cut at the vowel signs of Indian scripts.
_BREAKS = r"\s\x00-/:-@\[-`{-\xb4\xb6-\xbf\u0964\u060c\u2000-\u206f\u20a0-\u20c0\u3000-\u303f"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_MAC_OR_IPV6 = r"[0-9a-fA-F]{1,4}(?:::?[0-9a-fA-F]{1,4}){3,7}"
_TOKEN = re.compile(f"{_UUID}|{_MAC_OR_IPV6}|[{_UNSPACED}]+|[^{_BREAKS}{_UNSPACED}]+|{CURRENCY}")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
ID = "<id>"
# The category of a text that is not one itself, so that its field does not seem to be missing.
LONG_TEXT = "<long text>"
_MAX_LETTERS = 30
_MAX_DIGITS = 12
# A token with digits is a word only if it is a number, with a unit or a short name: 30ms, db12.
_NUMBERED = re.compile(r"\d+\D{0,8}|\D{1,8}\d+")
_HEX_ID = re.compile(r"(?i)(?=.*[a-f])(?:(?=.*\d)[0-9a-f]{6,}|[a-f]{8,}|0x[0-9a-f]+)")
# Random letters change case far more often than camelCase does.
_RANDOM_CASE = re.compile(r"[a-z][A-Z]{1,3}[a-z]?[A-Z]")
_DIGIT = re.compile(r"\d")
# A path, a URL or a user agent.
_ADDRESS = re.compile(r"/[^\s/]|[a-z][a-z0-9+]{1,9}://\S|[A-Za-z]:\\|[A-Za-z][\w.-]{1,40}/\d+\.\d")
_UNSPACED_SENTENCE = re.compile(f"[{_UNSPACED}]{{12}}")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_LONG_NUMBER = re.compile(r"\d{5}")
# A phrase of up to this many words may well be one of a few categories.
_MAX_PHRASE = 5


def is_free_text(text: str) -> bool:
    """Tell a message, a path or a user agent from a name such as `New York City`."""
    if _ADDRESS.match(text):
        return True
    n_tokens = len(text.split(None, 3))
    if n_tokens == 4 or (n_tokens == 3 and _DIGIT.search(text)):
        first = _LETTERS.search(text)
        return first is not None and _LETTERS.search(text, first.end()) is not None
    return not text.isascii() and _UNSPACED_SENTENCE.search(text) is not None


def may_repeat(text: str, words: list[str]) -> bool:
    """Whether free text is so short, and so free of ids, that it serves as a category as well."""
    is_short = len(text.split(None, _MAX_PHRASE)) <= _MAX_PHRASE and len(words) <= 2 * _MAX_PHRASE
    return is_short and ID not in words and not _LONG_NUMBER.search(text)


def words_in(text: str) -> list[str]:
    """Return the different words in lower case, each digit as 0 and each id as `ID`."""
    if "\x1b" in text:
        text = re.sub(COLOUR_CODE, "", text)
    if text.isascii():
        tokens = _TOKEN.findall(text)
    else:
        tokens = _TOKEN.findall(_UNSPACED_RUN.sub(_pairs, unicodedata.normalize("NFKC", text)))
    if max(map(len, tokens), default=0) > _MAX_LETTERS:  # which the cache must not hold
        tokens = [token if len(token) <= _MAX_LETTERS else ID for token in tokens]
    return list(dict.fromkeys(map(_word, tokens)))[:MAX_WORDS]


def _pairs(run: re.Match[str]) -> str:
    """Stand each pair of neighbouring characters for a word."""
    pairs = (run[0][at : at + 2] for at in range(max(len(run[0]) - 1, 1)))
    return f" {' '.join(pairs)} "


@functools.lru_cache(maxsize=65_536)
def _word(token: str) -> str:
    if token.isdecimal():
        return "0" * min(len(token), _MAX_DIGITS)
    if ":" in token or _HEX_ID.fullmatch(token) or (len(token) > 7 and _RANDOM_CASE.search(token)):
        return ID
    if _DIGIT.search(token) and not _NUMBERED.fullmatch(token):
        return ID
    return _DIGIT.sub("0", token.lower())
