"""How every view words a number, a name, a condition and a node's answer."""

import functools
import re
from typing import Any

from streamtree.base.escape import printable
from streamtree.views.tree import Edge, Node, answer_of, weight_of

_PLAIN_WORD = re.compile(r"[\w.+/:@-]+")
# Below this size, 15 digits drop only the rounding noise of a midpoint. Above it they
# could move a threshold past a neighbouring timestamp.
_ROUNDED_BELOW = 1e11
_OPERATORS = {"==": "=", "present": "is present", "missing": "is missing"}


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


def bare(value: Any) -> str:
    """Word a name, value or label for a place where it stands alone."""
    if isinstance(value, str):
        return printable(value) if value.strip() else printable(f'"{value}"')
    if isinstance(value, tuple):
        return f"({', '.join(map(word, value))})"
    if isinstance(value, bool):
        return "true" if value else "false"
    return number(value) if isinstance(value, float) else str(value)


@functools.lru_cache(maxsize=4096, typed=True)
def word(value: Any) -> str:
    """Word a name, value or label for a sentence: quoted, if it could pass for part of one."""
    if isinstance(value, str) and not _PLAIN_WORD.fullmatch(value):
        return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    return bare(value)


def clipped(text: str, length: int) -> str:
    """Shorten text in the middle: the end of a condition matters as much as its start."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def operator(op: str) -> str:
    return _OPERATORS.get(op, op)


def comparison(edge: Edge) -> str:
    """Word an edge without its feature, as in `<= 30.5 or missing`."""
    if edge.op in ("present", "missing"):
        return operator(edge.op)
    if edge.op == "other":
        return "is any other value"
    value = word(edge.value) if edge.op in ("==", "!=") else number(edge.value)
    return f"{operator(edge.op)} {value}{' or missing' if edge.or_missing else ''}"


def condition(edge: Edge | None) -> str:
    return "all records" if edge is None else f"{word(edge.feature)} {comparison(edge)}"


def answer(node: Node, classes: list[Any]) -> str:
    """Word what a node's records say, as in `yes (75.0% of 4)`."""
    prediction, share = answer_of(node, classes)
    if prediction is None:
        return "nothing learned yet"
    if share is None:
        return f"{amount(prediction)} (mean of {weight(weight_of(node))})"
    return f"{word(prediction)} ({share:.1%} of {weight(weight_of(node))})"


def folded(hidden: int) -> str:
    return f"+{counted(hidden, 'node')}" if hidden else ""
