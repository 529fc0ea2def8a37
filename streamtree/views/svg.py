"""A tree as an SVG picture, laid out here so that Graphviz is not needed.

The tree grows to the right: leaves stack down the page, where labels need no extra width.
There is no style sheet, since in a notebook it would apply to the whole page.
"""

import functools
import itertools
import unicodedata
from typing import Any

from streamtree.base.escape import markup
from streamtree.views import phrases
from streamtree.views.colours import colour
from streamtree.views.outline import Outline, Row
from streamtree.views.tree import counts_of, weight_of

# In pixels.
_MARGIN, _LINE, _BOX_HEIGHT, _ROW_HEIGHT, _COLUMN_GAP, _PADDING = 16, 20, 48, 56, 24, 8
_CHARACTER = 7.3  # the advance of a 12-pixel monospaced font
_FONT = 'font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="12"'
_LONGEST_LINE = 56  # characters; the tooltip has the rest
_LEGEND_WIDTH = 720


def svg_source(outlines: list[Outline], classes: list[Any]) -> str:
    parts: list[str] = []
    colours = {label: colour(place) for place, label in enumerate(classes)}
    width, top = _draw_legend(parts, colours)
    for outline in outlines:
        for line in filter(None, [outline.title, outline.note]):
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


def _draw_legend(parts: list[str], colours: dict[Any, str]) -> tuple[int, int]:
    """Add the classes' colours to `parts`. Return the right and bottom edges."""
    left = right = top = _MARGIN
    for label, fill in colours.items():
        name = phrases.clipped(phrases.bare(label), _LONGEST_LINE)
        if left > _LEGEND_WIDTH:
            left, top = _MARGIN, top + _LINE
        parts.append(
            f'<rect x="{left}" y="{top + 2}" width="11" height="11" rx="2" fill="{fill}"/>'
            f'<text x="{left + 16}" y="{top + 12}">{markup(name)}</text>'
        )
        left += _width(name) + 32
        right = max(right, left)
    return right, top + (_LINE + _PADDING if colours else 0)


def _draw_tree(parts: list[str], outline: Outline, top: int) -> tuple[int, int]:
    """Add one tree to `parts`. Return the right and bottom edges."""
    rows = outline.rows
    labels = [_labels(row, outline) for row in rows]
    widths = [0] * (max(row.depth for row in rows) + 1)
    for row, (first, second, _) in zip(rows, labels, strict=True):
        widths[row.depth] = max(widths[row.depth], _width(first), _width(second))
    widths = [width + 2 * _PADDING for width in widths]
    lefts = list(itertools.accumulate((width + _COLUMN_GAP for width in widths), initial=_MARGIN))
    tops, bottom = _stack(rows, top)
    records = weight_of(rows[0].node) or 1
    for row, label, y in zip(rows, labels, tops, strict=True):
        x = lefts[row.depth]
        if row.depth:
            start, end = tops[row.parent] + _BOX_HEIGHT // 2, y + _BOX_HEIGHT // 2
            half = _COLUMN_GAP // 2
            parts.append(
                f'<path d="M{x - _COLUMN_GAP} {start}h{half}V{end}h{half}" '
                f'fill="none" stroke="#b3bcc9" stroke-linejoin="round" '
                f'stroke-width="{1 + int(5 * weight_of(row.node) / records)}"/>'
            )
        parts.append(_box(row, label, x, y, widths[row.depth]))
    return lefts[-1] - _COLUMN_GAP, bottom + _PADDING


def _labels(row: Row, outline: Outline) -> tuple[str, str, str]:
    """Return a box's two lines, and a tooltip if they had to be shortened."""
    first = phrases.condition(row.edge)
    second = f"{phrases.answer(row.node, outline.classes)} {phrases.folded(row.hidden)}".rstrip()
    if max(len(first), len(second)) <= _LONGEST_LINE:
        return first, second, ""
    tooltip = f"<title>{markup(first)}: {markup(second)}</title>"
    return phrases.clipped(first, _LONGEST_LINE), phrases.clipped(second, _LONGEST_LINE), tooltip


def _stack(rows: list[Row], top: int) -> tuple[list[int], int]:
    """Give each leaf a line of its own, and put each parent level with its first child."""
    tops = []
    for row in rows:
        tops.append(top)
        top += _ROW_HEIGHT if row.is_leaf else 0
    return tops, top


def _box(row: Row, label: tuple[str, str, str], x: int, y: int, width: int) -> str:
    first, second, tooltip = label
    shares = _shares(tuple(counts_of(row.node).items()), width)
    dashes = ' stroke-dasharray="4 3"' if row.hidden else ""
    return (
        f'<g transform="translate({x} {y})">{tooltip}'
        f'<rect width="{width}" height="{_BOX_HEIGHT}" rx="6" stroke="#b3bcc9"{dashes} '
        f'fill="{"#f3f5f8" if row.is_leaf else "#fff"}"/>'
        f'<text x="{_PADDING}" y="16" font-weight="bold">{markup(first)}</text>'
        f'<text x="{_PADDING}" y="32">{markup(second)}</text>{shares}</g>'
    )


@functools.lru_cache(maxsize=4096)  # most nodes of a large tree have the same few small counts
def _shares(counts: tuple[tuple[int, float], ...], width: int) -> str:
    bars = []
    left, scale = float(_PADDING), (width - 2 * _PADDING) / (sum(n for _, n in counts) or 1)
    for place, count in counts:
        path = f"M{left:.1f} 38h{count * scale:.1f}v4H{left:.1f}"
        bars.append(f'<path d="{path}" fill="{colour(place)}"/>')
        left += count * scale
    return "".join(bars)
