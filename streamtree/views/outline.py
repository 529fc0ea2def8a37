"""The nodes that a view shows, in reading order. Every view of a tree is a loop over these."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from streamtree.base.snapshot_format import trees_of
from streamtree.errors import SettingsError
from streamtree.views import phrases
from streamtree.views.helping import mix_notes
from streamtree.views.meanings import Meanings
from streamtree.views.phrases import counted
from streamtree.views.pruning import choose_children
from streamtree.views.rarity import Rarity
from streamtree.views.tree import (
    Document,
    Edge,
    Node,
    children_of,
    classifies,
    edges_of,
    is_forest,
    pooled,
    weight_of,
)

POOLED = -1  # the `number` of a row that stands for several branches
# A forest shares a view's nodes among its trees, but each keeps enough for three tests.
_FEWEST_NODES = 7


class Row(NamedTuple):
    number: int  # the node's index in the document, or POOLED
    node: Node
    edge: Edge | None  # None at the root
    parent: int  # the parent's place among the rows; -1 at the root
    depth: int
    is_last: bool  # no sibling follows
    is_leaf: bool  # no child is shown
    hidden: int  # nodes of the tree that are folded into this row


@dataclass(frozen=True)
class Outline:
    place: int  # of the tree in its forest, from 0
    classes: list[Any]
    rows: list[Row]  # depth first
    title: str
    notes: list[str]  # what the counts mean, and what was left out and why
    weighted: bool  # the counts are weights, and not numbers of records
    rarity: Rarity
    opened: list[int]  # the nodes that pruning opened, worthiest first; empty for a whole tree

    def answer(self, row: Row) -> str:
        return phrases.answer(row.node, self.classes, self.rarity.find(row.node))


def outlines(
    document: Document,
    *,
    max_nodes: int | None = None,
    max_depth: int | None = None,
    tree: int | None = None,
) -> list[Outline]:
    """Outline each tree of a document, or only the one that is `tree`, counted from 1.

    A tree is pruned only if it has more than `max_nodes`.
    """
    if max_nodes is not None and max_nodes < 1:
        raise SettingsError(f"max_nodes must be at least 1, not {max_nodes}")
    if max_depth is not None and max_depth < 0:
        raise SettingsError(f"max_depth must be at least 0, not {max_depth}")
    n_trees = len(trees_of(document))
    if tree is not None and not 1 <= tree <= n_trees:
        raise SettingsError(f"--tree takes a number from 1 to {n_trees} here, not {tree}")
    places = range(n_trees) if tree is None else [tree - 1]
    if max_nodes is not None:
        max_nodes = max(max_nodes // len(places), min(max_nodes, _FEWEST_NODES))
    meanings = Meanings(document)
    shown = [_outline(document, place, meanings, max_nodes, max_depth) for place in places]
    shown[0].notes.extend(mix_notes(document))
    return shown


def _outline(
    document: Document, place: int, meanings: Meanings, max_nodes: int | None, max_depth: int | None
) -> Outline:
    tree = trees_of(document)[place]
    nodes, classes = tree["nodes"], tree["classes"]
    chosen = None
    if max_nodes is not None and len(nodes) > max_nodes:
        chosen = choose_children(nodes, max_nodes)
    rows = _rows(nodes, meanings, chosen, max_depth)
    reasons = []
    if chosen is not None:
        aim = "tell most about the classes" if classifies(nodes[0]) else "save most squared error"
        reasons.append(f"pruned for reading to the tests that {aim}")
    if any(row.hidden and row.depth == max_depth for row in rows):
        reasons.append(f"cut at depth {max_depth}")
    weight = weight_of(nodes[0])
    weighting = _weighting(document, weight)
    notes = [weighting] if weighting else []
    if reasons:
        notes.append(f"{len(rows):,} of {len(nodes):,} nodes shown, {' and '.join(reasons)}.")
    name = f"Tree {place + 1} of {len(document['trees'])}" if is_forest(document) else "Tree"
    size = f"weight {phrases.weight(weight)}" if weighting else counted(weight, "record")
    title = f"{name}: {counted(len(nodes), 'node')}, {size}"
    rarity = Rarity(nodes[0], classes)
    return Outline(place, classes, rows, title, notes, bool(weighting), rarity, list(chosen or ()))


def _weighting(document: Document, weight: float) -> str:
    """Say why a tree's counts are no numbers of records, if they are not."""
    held = document.get("held")
    records = f"the {counted(held, 'held record')}" if isinstance(held, int) else "the records"
    if is_forest(document):
        return f"Counts are weights: each tree counts each of {records} a random number of times."
    if weight % 1 or held not in (None, weight):
        return f"Counts are weights: {records} did not all come with a weight of 1."
    return ""


def _rows(
    nodes: list[Node], meanings: Meanings, chosen: dict[int, set[int]] | None, max_depth: int | None
) -> list[Row]:
    sizes = [] if chosen is None and max_depth is None else _subtree_sizes(nodes)
    rows: list[Row] = []
    waiting: list[tuple[int, Edge | None, int, int, bool]] = [(0, None, -1, 0, True)]
    while waiting:
        number, edge, parent, depth, is_last = waiting.pop()
        if number == POOLED:
            assert chosen is not None
            above = rows[parent]
            rest = [child for child in children_of(above.node) if child not in chosen[above.number]]
            node, hidden = pooled([nodes[child] for child in rest]), sum(sizes[i] for i in rest) - 1
            rows.append(Row(number, node, edge, parent, depth, is_last, True, hidden))
            continue
        node = nodes[number]
        edges = []
        if depth != max_depth and (chosen is None or number in chosen):
            edges = edges_of(node, meanings)
            edges = edges if chosen is None else _chosen_edges(edges, chosen[number])
        hidden = sizes[number] - 1 if sizes and not edges else 0
        for below in reversed(edges):
            waiting.append((below.child, below, len(rows), depth + 1, below is edges[-1]))
        rows.append(Row(number, node, edge, parent, depth, is_last, not edges, hidden))
    return rows


def _chosen_edges(every: list[Edge], children: set[int]) -> list[Edge]:
    edges = [edge for edge in every if edge.child in children]
    if len(edges) < len(every):
        values = tuple(edge.value for edge in edges if edge.op == "==")
        edges.append(every[0]._replace(op="other", value=values, or_missing=False, child=POOLED))
    return edges


def _subtree_sizes(nodes: list[Node]) -> list[int]:
    sizes = [1] * len(nodes)
    for index in reversed(range(len(nodes))):
        for child in children_of(nodes[index]):
            sizes[index] += sizes[child]
    return sizes
