"""How every view words a number, a name and a node's answer."""

import functools
import math
import re
import textwrap
import unicodedata
from typing import Any

from streamtree.base.escape import LEFT_TO_RIGHT, printable
from streamtree.views.rarity import Find
from streamtree.views.tree import Node, answer_of, weight_of

_PLAIN_WORD = re.compile(r"[\w.+/:@-]+")
_DIGITS = re.compile(r"([0-9]+)")
# Below this size, 15 digits drop only the rounding noise of a midpoint. Above it they
# could move a threshold past a neighbouring timestamp.
_ROUNDED_BELOW = 1e11


def number(value: float) -> str:
    return f"{value:.15g}" if abs(value) < _ROUNDED_BELOW else repr(value)


def amount(value: float) -> str:
    """Word a mean or an error, where a few digits are enough."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def weight(count: float) -> str:
    """Word a number of records, which is a fraction if their weights are."""
    return f"{count:,.0f}" if 999.95 <= count < 1e15 else f"{count:.4g}"


def counted(count: float, noun: str) -> str:
    return f"{weight(count)} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Word a share, with the digits that it takes not to round a rare class away."""
    gap = round(min(share, 1 - share), 12)
    digits = min(6, -math.floor(math.log10(gap)) - 2) if 0 < gap < 0.001 else 1
    return f"{share:.{digits}%}"


def lift(find: Find) -> str:
    return f"lift {find.lift:,.1f}" if find.lift < 100 else f"lift {find.lift:,.0f}"


def _fenced(text: str) -> str:
    """Keep right-to-left text from drawing the operator and number beside it into its own order."""
    if text.isascii() or {"R", "AL", "AN"}.isdisjoint(map(unicodedata.bidirectional, text)):
        return text
    return f"{LEFT_TO_RIGHT}{text}{LEFT_TO_RIGHT}"


def quoted(text: str) -> str:
    return '"' + _fenced(printable(text.replace("\\", "\\\\").replace('"', '\\"'))) + '"'


def bare(value: Any) -> str:
    """Word a name, value or label for a place where it stands alone."""
    if isinstance(value, str):
        return _fenced(printable(value)) if value.strip() else quoted(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(word, value))})"
    if isinstance(value, bool):
        return "true" if value else "false"
    return number(value) if isinstance(value, float) else str(value)


@functools.lru_cache(maxsize=4096, typed=True)
def word(value: Any) -> str:
    """Word a name, value or label for a sentence: quoted, if it could pass for part of one."""
    if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value):
        return quoted(value)
    return bare(value)


def natural_order(label: Any) -> tuple[Any, ...]:
    """Sort labels as people do: -1, 2, 10, and `c2` before `c10`."""
    text = bare(label)
    if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+", text):
        return 0, float(text), text
    parts: list[Any] = _DIGITS.split(text.casefold())
    parts[1::2] = map(float, parts[1::2])
    return 1, parts, text


def wrapped(text: str, width: int) -> list[str]:
    """Break text into lines. Cutting it short could make two names look the same."""
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)


def answer(node: Node, classes: list[Any], find: Find | None = None) -> str:
    """Word what a node's records say, as in `no (75.0% of 4; yes 25.0%, lift 12.5)`."""
    prediction, share = answer_of(node, classes)
    if prediction is None:
        return "nothing learned yet"
    if share is None:
        return f"{amount(prediction)} (mean of {weight(weight_of(node))})"
    figures = f"{percent(share)} of {weight(weight_of(node))}"
    if find is not None:
        figures += f"; {found(find, prediction)}"
    return f"{word(prediction)} ({figures})"


def found(find: Find, prediction: Any) -> str:
    """Word a find beside the commonest class, whose name and share have been given."""
    if find.label == prediction:
        return lift(find)
    return f"{word(find.label)} {percent(find.share)}, {lift(find)}"


def folded(hidden: int) -> str:
    return f"+{counted(hidden, 'node')}" if hidden else ""
