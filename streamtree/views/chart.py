"""A line chart against the number of records.

The lines are an SVG that stretches and the labels are HTML, so text keeps its size on a phone.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamtree.base.escape import markup

# The part of a run that a rolling score covers: enough to calm noise, and still show a drift.
_WINDOW_SHARE = 0.04


class Curve(NamedTuple):
    name: str
    colour: str
    points: list[tuple[int, float]]  # records so far, and the value there
    is_baseline: bool = False


class Event(NamedTuple):
    record: int
    description: str


def rolling(history: list[dict[str, Any]], score: str) -> list[tuple[int, float]]:
    """Smooth a score whose points each cover an equal stretch of a run."""
    points = [(point["records"], point[score]) for point in history if point.get(score) is not None]
    width = max(1, round(len(points) * _WINDOW_SHARE))
    return [
        (records, statistics.fmean(value for _, value in points[max(0, end - width) : end]))
        for end, (records, _) in enumerate(points, 1)
    ]


def percentage(share: float) -> str:
    return f"{share * 100:.3g}%"


def line_chart(
    curves: list[Curve], word: Callable[[float], str], records: int, drifts: Sequence[Event] = ()
) -> str:
    """Return the chart and its legend. `word` formats a value, and the x axis ends at `records`."""
    curves = [curve for curve in curves if curve.points]
    if not curves:
        return '<p class="note">No prediction has been scored yet.</p>'
    values = [value for curve in curves for _, value in curve.points]
    levels = _ticks(min(values), max(values))
    low, span = levels[0], levels[-1] - levels[0]
    marks = [
        f'<div class="level" style="bottom:{(level - low) / span:.2%}">'
        f"<span>{word(level)}</span></div>"
        for level in levels
    ]
    marks += [
        f'<div class="tick" style="left:{tick / records:.2%}">{_short_count(tick)}</div>'
        for tick in _ticks(0, max(records, 5))
        if tick <= records
    ]
    marks += [
        f'<div class="drift" style="left:{drift.record / records:.2%}" '
        f'title="{markup(drift.description)}"></div>'
        for drift in drifts
    ]
    lines = "".join(_line(curve, records, low, span) for curve in reversed(curves))
    summary = "; ".join(f"{curve.name} ends at {word(curve.points[-1][1])}" for curve in curves)
    return (
        f'{_legend(curves, len(drifts))}<div class="chart" data-records="{records:d}">'
        f'{"".join(marks)}<svg viewBox="0 0 1000 1000" preserveAspectRatio="none" role="img" '
        f'aria-label="{markup(summary)}">{lines}</svg></div><p class="axis">records</p>'
    )


def _line(curve: Curve, records: int, low: float, span: float) -> str:
    points = [
        f"{1000 * record / records:.1f},{1000 - 1000 * (value - low) / span:.1f}"
        for record, value in curve.points
    ]
    # The last point is given twice, so that a curve of one point shows as a dot.
    return (
        f'<polyline class="{"baseline" if curve.is_baseline else "model"}" stroke="{curve.colour}" '
        f'points="{" ".join(points)} {points[-1]}"><title>{markup(curve.name)}</title></polyline>'
    )


def _legend(curves: list[Curve], n_drifts: int) -> str:
    items = [
        f'<li><i class="{"baseline" if curve.is_baseline else "model"}" '
        f'style="color:{curve.colour}"></i>{markup(curve.name)}</li>'
        for curve in curves
    ]
    if n_drifts:
        items.append(f'<li><i class="drift-key"></i>drift ({n_drifts:,})</li>')
    return f'<ul class="legend">{"".join(items)}</ul>'


def _ticks(low: float, high: float) -> list[float]:
    """Return about five round values that enclose a range of values that are not negative."""
    if math.isclose(low, high, abs_tol=1e-12):
        low, high = 0, max(high, 1)
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5.01 >= high - low)
    # Rounding keeps 1.0 / 0.1 from adding a level above 100%.
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [place * step for place in range(first, last + 1)]


def _short_count(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}"
    return f"{count:g}"
