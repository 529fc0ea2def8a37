"""A tree as an SVG picture, laid out here so that Graphviz is not needed.

The tree grows to the right: leaves stack down the page, where labels need no extra width.
There is no style sheet, since in a notebook it would apply to the whole page.
"""

import functools
import itertools
import unicodedata
from typing import NamedTuple

from streamtree.base.escape import markup
from streamtree.views import conditions, phrases
from streamtree.views.colours import colour, legend_classes
from streamtree.views.outline import Outline, Row
from streamtree.views.tree import counts_of, weight_of

# In pixels.
_MARGIN, _LINE, _BOX_LINE, _COLUMN_GAP, _PADDING = 16, 20, 16, 24, 8
_JOINT = 24  # how far below the top of a box its connectors meet it
_CHARACTER = 7.3  # the advance of a 12-pixel monospaced font
_FONT = 'font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="12"'
_LONGEST_LINE = 56  # characters
_LEGEND_WIDTH = 720


class _Label(NamedTuple):
    condition: list[str]
    answer: list[str]

    @property
    def height(self) -> int:
        return _BOX_LINE * (len(self.condition) + len(self.answer) + 1)


def svg_source(outlines: list[Outline]) -> str:
    parts: list[str] = []
    width, top = _draw_legend(parts, outlines[0])
    for outline in outlines:
        for line in [outline.title, *outline.notes]:
            parts.append(f'<text x="{_MARGIN}" y="{top + 12}">{markup(line)}</text>')
            width, top = max(width, _MARGIN + _width(line)), top + _LINE
        right, top = _draw_tree(parts, outline, top + _PADDING)
        width = max(width, right)
    width += _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
        f'viewBox="0 0 {width} {top}" {_FONT} fill="#1c2430" role="img" '
        'aria-label="Decision tree">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return round((len(text) + wide) * _CHARACTER)


def _draw_legend(parts: list[str], outline: Outline) -> tuple[int, int]:
    """Add the classes' colours to `parts`. Return the right and bottom edges."""
    places = legend_classes(outline.classes, counts_of(outline.rows[0].node))
    entries = [(phrases.bare(outline.classes[place]), colour(place)) for place in places]
    if rarer := len(outline.classes) - len(places):
        entries.append((f"and {rarer:,} rarer", "none"))
    left = right = top = _MARGIN
    for name, fill in entries:
        if left > _LEGEND_WIDTH:
            left, top = _MARGIN, top + _LINE
        parts.append(
            f'<rect x="{left}" y="{top + 2}" width="11" height="11" rx="2" fill="{fill}"/>'
            f'<text x="{left + 16}" y="{top + 12}">{markup(name)}</text>'
        )
        left += _width(name) + 32
        right = max(right, left)
    return right, top + (_LINE + _PADDING if entries else 0)


def _draw_tree(parts: list[str], outline: Outline, top: int) -> tuple[int, int]:
    """Add one tree to `parts`. Return the right and bottom edges."""
    rows = outline.rows
    labels = [_label(row, outline) for row in rows]
    widths = [0] * (max(row.depth for row in rows) + 1)
    for row, label in zip(rows, labels, strict=True):
        widths[row.depth] = max(widths[row.depth], *map(_width, label.condition + label.answer))
    widths = [width + 2 * _PADDING for width in widths]
    lefts = list(itertools.accumulate((width + _COLUMN_GAP for width in widths), initial=_MARGIN))
    tops, bottom = _stack(rows, labels, top)
    records = weight_of(rows[0].node) or 1
    for row, label, y in zip(rows, labels, tops, strict=True):
        x = lefts[row.depth]
        if row.depth:
            half = _COLUMN_GAP // 2
            parts.append(
                f'<path d="M{x - _COLUMN_GAP} {tops[row.parent] + _JOINT}h{half}V{y + _JOINT}'
                f'h{half}" fill="none" stroke="#b3bcc9" stroke-linejoin="round" '
                f'stroke-width="{1 + int(5 * weight_of(row.node) / records)}"/>'
            )
        parts.append(_box(row, label, x, y, widths[row.depth]))
    return lefts[-1] - _COLUMN_GAP, bottom + _PADDING


def _label(row: Row, outline: Outline) -> _Label:
    answer = f"{outline.answer(row)} {phrases.folded(row.hidden)}".rstrip()
    condition = conditions.condition(row.edge)
    return _Label(phrases.wrapped(condition, _LONGEST_LINE), phrases.wrapped(answer, _LONGEST_LINE))


def _stack(rows: list[Row], labels: list[_Label], top: int) -> tuple[list[int], int]:
    """Give each leaf a line of its own, and put each parent level with its first child."""
    tops, tallest = [], 0
    for row, label in zip(rows, labels, strict=True):
        tops.append(top)
        tallest = max(tallest, label.height)
        if row.is_leaf:
            top, tallest = top + tallest + _PADDING, 0
    return tops, top


def _box(row: Row, label: _Label, x: int, y: int, width: int) -> str:
    bold = ' font-weight="bold"'
    lines = "".join(
        f'<text x="{_PADDING}" y="{_BOX_LINE * number}"'
        f"{bold if number <= len(label.condition) else ''}>{markup(line)}</text>"
        for number, line in enumerate(label.condition + label.answer, 1)
    )
    shares = _shares(tuple(counts_of(row.node).items()), width, label.height - 10)
    dashes = ' stroke-dasharray="4 3"' if row.hidden else ""
    return (
        f'<g transform="translate({x} {y})">'
        f'<rect width="{width}" height="{label.height}" rx="6" stroke="#b3bcc9"{dashes} '
        f'fill="{"#f3f5f8" if row.is_leaf else "#fff"}"/>{lines}{shares}</g>'
    )


@functools.lru_cache(maxsize=4096)  # most nodes of a large tree have the same few small counts
def _shares(counts: tuple[tuple[int, float], ...], width: int, top: int) -> str:
    bars = []
    left, scale = float(_PADDING), (width - 2 * _PADDING) / (sum(n for _, n in counts) or 1)
    for place, count in counts:
        path = f"M{left:.1f} {top}h{count * scale:.1f}v4H{left:.1f}"
        bars.append(f'<path d="{path}" fill="{colour(place)}"/>')
        left += count * scale
    return "".join(bars)
