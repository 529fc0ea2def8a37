"""The HTML report: each snapshot is cut down to a frame of JSON, which `report.js` displays."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from streamtree.base.snapshot_format import trees_of
from streamtree.errors import FormatError, SettingsError
from streamtree.views import phrases
from streamtree.views.changes import Change, changes_between
from streamtree.views.chart import Curve, Event, line_chart, percentage, rolling
from streamtree.views.colours import BASELINES, colour
from streamtree.views.importances import feature_importances
from streamtree.views.outline import POOLED, Outline, outlines
from streamtree.views.page import asset, page
from streamtree.views.tree import (
    Document,
    Node,
    children_of,
    classifies,
    counts_of,
    is_forest,
    is_regression,
    weight_of,
)

Figure = tuple[str, str, str]  # a tile at the top of the page: a name, a value and a remark

_FEATURES_LISTED = 12
_CLASSES_IN_MATRIX = 30  # rarer classes share one row and one column


def report_page(documents: Iterable[Document], max_nodes: int | None) -> str:
    """Return the page. No more than two documents are held at a time."""
    frames: list[dict[str, Any]] = []
    colours: dict[Any, str] = {}  # a class keeps its colour through the run
    latest = None
    for document in documents:
        for label in document["classes"]:
            colours.setdefault(label, colour(len(colours)))
        frames.append(_frame(document, latest, colours, max_nodes))
        latest = document
    if latest is None:
        raise SettingsError("a report needs at least one snapshot")
    # With no "<" in it, no text can end the script element that holds it.
    data = json.dumps(frames, separators=(",", ":")).replace("<", "\\u003c")
    with _reading_extras():
        body = asset("report.html").format(history=_history(latest), frames=data)
        target = latest.get("fields", {}).get("target")
    title = "Decision forest" if is_forest(latest) else "Decision tree"
    if target is not None:
        title += f" for “{phrases.bare(target)}”"
    return page(title, body, style=asset("report.css"), script=asset("report.js"))


@contextlib.contextmanager
def _reading_extras() -> Iterator[None]:
    """Loading a snapshot checks its tree, but not what a job added beside it."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f'a snapshot\'s "run" or "fields" is damaged ({error})') from error


def _frame(
    document: Document, previous: Document | None, colours: dict[Any, str], max_nodes: int | None
) -> dict[str, Any]:
    trees = [tree["nodes"] for tree in trees_of(document)]
    earlier = [tree["nodes"] for tree in trees_of(previous)] if previous else []
    shown = []
    for place, outline in enumerate(outlines(document, max_nodes=max_nodes)):
        changes = changes_between(earlier[place], trees[place]) if place < len(earlier) else {}
        shown.append(_tree(outline, changes, colours))
    importances = list(feature_importances(document).items())
    with _reading_extras():
        run = document.get("run", {})
        figures, confusion = _run_figures(run), _confusion(run.get("confusion"))
    return {
        "records": run.get("records"),
        "time": run.get("time"),
        "figures": figures + _tree_figures(trees),
        "trees": shown,
        "importances": [(phrases.bare(f), share) for f, share in importances[:_FEATURES_LISTED]],
        "moreFeatures": len(importances[_FEATURES_LISTED:]),
        "confusion": confusion,
    }


def _tree(outline: Outline, changes: dict[int, Change], colours: dict[Any, str]) -> dict[str, Any]:
    rows = []
    for row in outline.rows:
        node, edge = row.node, row.edge
        mean = phrases.amount(node["mean"]) if node.get("count") else None
        rows.append(
            (
                row.parent,
                "" if edge is None else phrases.bare(edge.feature),
                phrases.condition(None) if edge is None else phrases.comparison(edge),
                weight_of(node),
                list(counts_of(node).items()) if classifies(node) else (node["mean"], mean),
                row.hidden,
                None if row.number == POOLED else changes.get(row.number),
            )
        )
    return {
        "title": outline.title,
        "note": outline.note,
        "classes": [(phrases.bare(label), colours[label]) for label in outline.classes],
        "changes": len(changes),
        "rows": rows,
    }


def _run_figures(run: dict[str, Any]) -> list[Figure]:
    figures = []
    if "records" in run:
        remark = f"{run.get('learned', 0):,} learned, {run.get('rejected', 0):,} rejected"
        figures.append(("Records", f"{run['records']:,}", remark))
    if run.get("accuracy") is not None:
        figures.append(("Accuracy", f"{run['accuracy']:.1%}", "predicted, then learned"))
    if run.get("mae") is not None:
        figures.append(("Mean error", phrases.amount(run["mae"]), "predicted, then learned"))
    return figures


def _tree_figures(trees: list[list[Node]]) -> list[Figure]:
    leaves = sum("branches" not in node for nodes in trees for node in nodes)
    remark = "1 leaf" if leaves == 1 else f"{leaves:,} leaves"
    return [
        ("Nodes", f"{sum(map(len, trees)):,}", remark),
        ("Depth", f"{max(map(_depth, trees)):,}", "the longest path"),
    ]


def _depth(nodes: list[Node]) -> int:
    depths = [0] * len(nodes)
    for index, node in enumerate(nodes):
        for child in children_of(node):
            depths[child] = depths[index] + 1
    return max(depths)


def _confusion(confusion: dict[str, Any] | None) -> dict[str, Any] | None:
    if not confusion or not confusion["classes"]:
        return None
    names, counts = list(map(phrases.bare, confusion["classes"])), confusion["counts"]
    order = sorted(range(len(names)), key=lambda place: names[place])
    groups = [[place] for place in order]
    if len(names) > _CLASSES_IN_MATRIX:
        rare = set(sorted(order, key=lambda place: -sum(counts[place]))[_CLASSES_IN_MATRIX - 1 :])
        groups = [*([place] for place in order if place not in rare), list(rare)]
    return {
        "classes": [names[g[0]] if len(g) == 1 else f"{len(g):,} others" for g in groups],
        "counts": [
            [sum(counts[row][column] for row in rows for column in columns) for columns in groups]
            for rows in groups
        ],
    }


def _history(document: Document) -> str:
    run = document.get("run", {})
    if not run.get("history"):
        return ""
    regression = is_regression(document)
    own, constant = ("mae", "mean") if regression else ("accuracy", "majority")
    name = "forest" if is_forest(document) else "tree"
    curves = [Curve(name, colour(0), rolling(run["history"], own))]
    for key in ("repeat_last", constant):
        curves.append(Curve(*BASELINES[key], rolling(run["history"], key), is_baseline=True))
    drifts = [
        Event(at["record"], f"Drift at record {at['record']:,}: {at['dropped']:,} records dropped")
        for at in run.get("drifts", ())
    ]
    chart = line_chart(curves, phrases.amount if regression else percentage, run["records"], drifts)
    heading = "Rolling mean absolute error" if regression else "Rolling accuracy"
    return f'<section class="card" id="history"><h2>{heading}</h2>{chart}</section>'
