"""A comparison's results as a terminal table or a page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamtree.base.escape import markup, printable
from streamtree.views import phrases
from streamtree.views.chart import Curve, line_chart, percentage
from streamtree.views.colours import BASELINES, colour
from streamtree.views.page import page

_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "accuracy": ("accuracy", "{:.2%}".format),
    "kappa": ("kappa", "{:z.3f}".format),
    "log_loss": ("log loss", "{:.3f}".format),
    "mae": ("MAE", phrases.amount),
    "rmse": ("RMSE", phrases.amount),
    "r2": ("R2", "{:z.3f}".format),
    "records_per_second": ("records/s", "{:,.0f}".format),
    "memory_bytes": ("memory", lambda size: f"{size / 1024:,.0f} KiB"),
}


@dataclass(frozen=True)
class Result:
    model: str
    origin: str  # "streamtree", "river" or "baseline"
    figures: dict[str, float | None]  # empty if the model failed
    curve: list[tuple[int, float]]
    failure: str | None


def table_text(results: list[Result]) -> str:
    cells = _cells(results)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if place < 2 else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    ]
    return "\n".join([*lines, *map(printable, _failures(results))])


def results_page(results: list[Result], title: str, summary: str) -> str:
    heading, *rows = _cells(results)
    table = "<thead><tr>" + "".join(f"<th>{cell}</th>" for cell in heading) + "</tr></thead>"
    for row in rows:
        table += "<tr>" + "".join(f"<td>{markup(cell)}</td>" for cell in row) + "</tr>"
    notes = "".join(f'<p class="note">{markup(line)}</p>' for line in _failures(results))
    classifies = "accuracy" in heading
    curves = [_curve(result, place) for place, result in enumerate(results)]
    records = max((curve.points[-1][0] for curve in curves if curve.points), default=1)
    chart = line_chart(curves, percentage if classifies else phrases.amount, records)
    body = (
        f'<p class="note">{markup(summary)}</p><section class="card" style="--chart-height:320px">'
        f"<h2>Rolling {'accuracy' if classifies else 'mean absolute error'}</h2>{chart}</section>"
        f'<section class="card"><h2>Over the whole stream</h2><div class="scroll" tabindex="0">'
        f'<table class="scores">{table}</table></div>{notes}</section>'
    )
    return page(title, body)


def _curve(result: Result, place: int) -> Curve:
    if result.origin == "baseline":
        return Curve(*BASELINES[result.model.replace("-", "_")], result.curve, True)
    return Curve(result.model, colour(place), result.curve)


def _cells(results: list[Result]) -> list[list[str]]:
    keys = [key for key in _COLUMNS if any(key in result.figures for result in results)]
    cells = [["model", "from", *(_COLUMNS[key][0] for key in keys)]]
    for result in results:
        values = {key: value for key, value in result.figures.items() if value is not None}
        figures = [_COLUMNS[key][1](values[key]) if key in values else "-" for key in keys]
        cells.append([result.model, result.origin, *figures])
    return cells


def _failures(results: list[Result]) -> list[str]:
    return [f"{result.model} {result.failure}" for result in results if result.failure]
