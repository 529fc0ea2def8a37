"""The HTML report: each snapshot is cut down to a frame of JSON, which `report.js` displays."""

from collections.abc import Iterable
from typing import Any

from streamtree.base.snapshot_format import trees_of
from streamtree.errors import SettingsError
from streamtree.views import conditions, helping, phrases, run_panels
from streamtree.views.colours import colour
from streamtree.views.importances import feature_importances
from streamtree.views.meanings import Meanings, reading_extras
from streamtree.views.outline import outlines
from streamtree.views.page import asset, page
from streamtree.views.run_panels import Figure
from streamtree.views.tree import (
    Document,
    Feature,
    Node,
    children_of,
    feature_of,
    is_forest,
    model_kind,
)
from streamtree.views.tree_panel import tree_panel

_FEATURES_LISTED = 12


def report_page(documents: Iterable[Document], max_nodes: int | None, tree: int | None) -> str:
    """Return the page. No more than two documents are held at a time."""
    frames: list[dict[str, Any]] = []
    colours: dict[Any, str] = {}  # a class keeps its colour through the run
    drifts: dict[int, str] = {}  # of every snapshot, since a long job's newest lists only the last
    latest = None
    for document in documents:
        for label in document["classes"]:
            colours.setdefault(label, colour(len(colours)))
        trees = _tree_panels(document, latest, colours, max_nodes, tree)
        frames.append(_frame(document) | {"trees": trees})
        with reading_extras():
            drifts |= run_panels.drifts(document.get("run", {}))
        latest = document
    if latest is None:
        raise SettingsError("a report needs at least one snapshot")
    with reading_extras():
        history = run_panels.history(latest.get("run", {}), _scored(latest))
        target = latest.get("fields", {}).get("target")
    title = f"Decision {model_kind(latest)}"
    if target is not None:
        title += f" for “{phrases.bare(target)}”"
    data = {"frames": frames, "history": history, "drifts": sorted(drifts.items())}
    return page(title, asset("report.html"), data, ["report.css"], ["tree.js", "report.js"])


def _scored(document: Document) -> str:
    """Name what gave the answers that a curve scores."""
    return model_kind(document) + (" with helpers" if "helpers" in document else "")


def _tree_panels(
    document: Document,
    previous: Document | None,
    colours: dict[Any, str],
    max_nodes: int | None,
    tree: int | None,
) -> list[dict[str, Any]]:
    trees, meanings = trees_of(document), Meanings(document)
    earlier = dict(enumerate(each["nodes"] for each in trees_of(previous))) if previous else {}
    return [
        tree_panel(each, trees[each.place]["nodes"], earlier.get(each.place), meanings, colours)
        for each in outlines(document, max_nodes=max_nodes, tree=tree)
    ]


def _frame(document: Document) -> dict[str, Any]:
    """Return the panels that cover the whole model."""
    meanings, scored = Meanings(document), _scored(document)
    importances = [entry for entry in feature_importances(document).items() if entry[1]]
    with reading_extras():
        run = document.get("run", {})
        return {
            "forest": len(trees_of(document)) if is_forest(document) else 0,
            "records": run.get("records"),
            "time": run.get("time") and run_panels.moment(run["time"]),
            "figures": run_panels.run_figures(run) + _size_figures(document),
            "importances": _titled(importances, meanings),
            "moreFeatures": len(importances[_FEATURES_LISTED:]),
            "helpers": _helpers(document, meanings),
            "precisionRecall": run_panels.precision_recall(run, scored),
            "calibration": run_panels.calibration(run, scored),
            "confusion": run_panels.confusion(run),
        }


def _helpers(document: Document, meanings: Meanings) -> dict[str, Any] | None:
    if not (summary := helping.summary_of(document)):
        return None
    strongest = [(feature_of(entry), float(entry["strength"])) for entry in summary["strongest"]]
    return {
        "shares": helping.named_shares(summary["shares"], model_kind(document)),
        "strongest": _titled(strongest, meanings),
    }


def _titled(shares: list[tuple[Feature, float]], meanings: Meanings) -> list[tuple[str, float]]:
    return [
        (conditions.feature_title(feature, meanings.get(feature)), share)
        for feature, share in shares[:_FEATURES_LISTED]
    ]


def _size_figures(document: Document) -> list[Figure]:
    trees = [tree["nodes"] for tree in trees_of(document)]
    leaves = sum("branches" not in node for nodes in trees for node in nodes)
    remark = "1 leaf" if leaves == 1 else f"{leaves:,} leaves"
    scope = f", in all {len(trees):,} trees" if is_forest(document) else ""
    return [
        ("Nodes", f"{sum(map(len, trees)):,}", remark + scope),
        ("Depth", f"{max(map(_depth, trees)):,}", "the longest path" + scope),
    ]


def _depth(nodes: list[Node]) -> int:
    depths = [0] * len(nodes)
    for index, node in enumerate(nodes):
        for child in children_of(node):
            depths[child] = depths[index] + 1
    return max(depths)
