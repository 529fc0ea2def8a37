"""Curves, as the data that `chart.js` draws."""

import math
import statistics
from typing import Any, NamedTuple

# The part of a run that a rolling score covers: enough to calm noise, and still show a drift.
_WINDOW_SHARE = 0.04


class Curve(NamedTuple):
    name: str
    colour: str
    points: list[tuple[float, float]]
    figure: str = ""  # the one number that the legend gives for it
    is_baseline: bool = False

    def drawn(self) -> dict[str, Any]:
        points = [(x, float(f"{y:.5g}")) for x, y in self.points if math.isfinite(y)]
        return self._asdict() | {"points": points}


def rolling(history: list[dict[str, Any]], score: str) -> list[tuple[float, float]]:
    """Smooth a score whose points each cover an equal stretch of a run."""
    points = [(point["records"], point[score]) for point in history if point.get(score) is not None]
    width = max(1, round(len(points) * _WINDOW_SHARE))
    return [
        (records, statistics.fmean(value for _, value in points[max(0, end - width) : end]))
        for end, (records, _) in enumerate(points, 1)
    ]


def score_chart(curves: list[Curve], records: int, *, regression: bool) -> dict[str, Any]:
    """Return a chart of rolling accuracies or errors, against the number of records."""
    return {
        "curves": [curve.drawn() for curve in curves],
        "x": {"unit": "count", "name": "records", "end": int(records)},
        "y": {"unit": "error" if regression else "share"},
    }


def share_chart(curves: list[Curve], across: str, up: str) -> dict[str, Any]:
    """Return a chart with shares on both axes, from zero."""
    return {
        "curves": [curve.drawn() for curve in curves],
        "x": {"unit": "share", "name": across},
        "y": {"unit": "share", "name": up, "start": 0},
    }
