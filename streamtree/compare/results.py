"""A comparison's results as a terminal table or a page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamtree.base.escape import markup, printable
from streamtree.views import phrases
from streamtree.views.chart import Curve, score_chart
from streamtree.views.colours import BASELINES, colour
from streamtree.views.page import page


class _Column(NamedTuple):
    heading: str
    word: Callable[[Any], str]
    higher_is_better: bool


_THREE_PLACES = "{:z.3f}".format
# The table is sorted by the first of these that it has.
_COLUMNS = {
    "accuracy": _Column("accuracy", "{:.2%}".format, True),
    "kappa": _Column("kappa", _THREE_PLACES, True),
    "log_loss": _Column("log loss", _THREE_PLACES, False),
    "precision": _Column("precision", "{:.1%}".format, True),
    "recall": _Column("recall", "{:.1%}".format, True),
    "roc_auc": _Column("ROC AUC", _THREE_PLACES, True),
    "average_precision": _Column("avg precision", _THREE_PLACES, True),
    "mae": _Column("MAE", phrases.amount, False),
    "rmse": _Column("RMSE", phrases.amount, False),
    "r2": _Column("R2", _THREE_PLACES, True),
    "records_per_second": _Column("records/s", "{:,.0f}".format, True),
    "memory_bytes": _Column("memory", lambda size: f"{size / 1024:,.0f} KiB", False),
}


@dataclass(frozen=True)
class Result:
    model: str
    origin: str  # "streamtree", "river" or "baseline"
    figures: dict[str, float | None]  # empty if the model failed
    curve: list[tuple[float, float]]
    failure: str | None


class _Cell(NamedTuple):
    text: str
    rank: int  # how many models did better

    @property
    def is_best(self) -> bool:
        return not self.rank and self.text != "-"


def table_text(results: list[Result]) -> str:
    columns, rows = _table(results)
    cells = [["model", "from", *(f"{column.heading} " for column in columns)]]
    for result, row in rows:
        figures = [cell.text + ("*" if cell.is_best else " ") for cell in row]
        cells.append([printable(result.model), result.origin, *figures])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if place < 2 else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
    return "\n".join([*lines, "", "* the best of its column", *map(printable, _failures(results))])


def results_page(results: list[Result], title: str, summary: str) -> str:
    columns, rows = _table(results)
    regression = _COLUMNS["mae"] in columns
    curves = [_curve(result, results.index(result), row) for result, row in rows]
    records = max((curve.points[-1][0] for curve in curves if curve.points), default=1)
    notes = "".join(f'<p class="note">{markup(line)}</p>' for line in _failures(results))
    body = (
        f'<p class="note">{markup(summary)}</p><section class="card" style="--chart-height:320px">'
        f"<h2>Rolling {'mean absolute error' if regression else 'accuracy'}</h2>"
        '<p class="note">Press entries of the legend to see only those.</p><div id="curves"></div>'
        '</section><section class="card"><h2>Over the whole stream</h2>'
        '<p class="note">The best of each column is marked. Press a heading to sort by it.</p>'
        f'<div class="scroll" tabindex="0">{_table_markup(columns, rows)}</div>{notes}</section>'
    )
    chart = score_chart(curves, int(records), regression=regression)
    return page(title, body, {"chart": chart}, [], ["compare.js"])


def _table_markup(columns: list[_Column], rows: list[tuple[Result, list[_Cell]]]) -> str:
    parts = ['<table class="scores"><thead><tr><th>model</th><th>from</th>']
    for place, column in enumerate(columns):
        order = "descending" if column.higher_is_better else "ascending"
        state = "" if place else f' aria-sort="{order}"'
        parts.append(f'<th data-order="{order}"{state}><button>{column.heading}</button></th>')
    parts.append("</tr></thead><tbody>")
    for result, row in rows:
        parts.append(f'<tr><th scope="row">{markup(result.model)}</th><td>{result.origin}</td>')
        for cell in row:
            mark = ' class="best"' if cell.is_best else ""
            parts.append(f'<td data-rank="{cell.rank}"{mark}>{cell.text}</td>')
        parts.append("</tr>")
    return "".join(parts) + "</tbody></table>"


def _curve(result: Result, place: int, row: list[_Cell]) -> Curve:
    figure = row[0].text if row else ""
    if result.origin == "baseline":
        return Curve(*BASELINES[result.model.replace("-", "_")], result.curve, figure, True)
    return Curve(result.model, colour(place), result.curve, figure)


def _table(results: list[Result]) -> tuple[list[_Column], list[tuple[Result, list[_Cell]]]]:
    """Return the columns that have figures, and each result with its cells, best first."""
    keys = [key for key in _COLUMNS if any(_figure(result, key) is not None for result in results)]
    rows = [(result, [_cell(result, key, results) for key in keys]) for result in results]
    rows.sort(key=lambda row: [cell.rank for cell in row[1]])
    return [_COLUMNS[key] for key in keys], rows


def _figure(result: Result, key: str) -> float | None:
    value = result.figures.get(key)
    return None if value is None or math.isnan(value) else value


def _cell(result: Result, key: str, results: list[Result]) -> _Cell:
    if (value := _figure(result, key)) is None:
        return _Cell("-", len(results))
    column = _COLUMNS[key]
    others = [other for each in results if (other := _figure(each, key)) is not None]
    better = [other > value if column.higher_is_better else other < value for other in others]
    return _Cell(column.word(value), sum(better))


def _failures(results: list[Result]) -> list[str]:
    return [f"{result.model} {result.failure}" for result in results if result.failure]
