"""Closing the gaps that dropped records leave in the store. No later answer depends on when."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine.tree.layout import NONE, SQUARED_ERROR, Tree

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from streamtree.engine.handle import Engine

# Rows moved at a time, so that moving them takes no second copy of the store.
_BLOCK = 8192


def _pack(table: NDArray[Any], kept: NDArray[Any]) -> None:
    for start in range(0, len(kept), _BLOCK):
        rows = kept[start : start + _BLOCK]
        unbroken = rows[-1] - rows[0] == len(rows) - 1
        table[start : start + len(rows)] = (
            table[rows[0] : rows[-1] + 1] if unbroken else table[rows]
        )


def _renumber(tree: Tree, kept: NDArray[Any], kept_before: NDArray[Any]) -> None:
    """`kept_before[row]` is how many of the rows before `row` are kept."""
    links, nodes = tree.links.view(), tree.nodes.view()[: tree.n_nodes]
    _pack(links.view(f"V{links.itemsize}"), kept)
    older = links["older"][: len(kept)]
    older[:] = kept_before[older + 1] - 1
    hints = links["much_older"][: len(kept)]
    hints[:] = kept_before.take(hints, mode="clip")
    nodes["newest"] = kept_before[nodes["newest"] + 1] - 1
    for field in ("covers_from", "covers_to", "core_to"):
        nodes[field] = kept_before[nodes[field]]
    nodes["core_from"] = np.where(nodes["core_from"] == NONE, NONE, kept_before[nodes["core_from"]])
    tree.oldest, tree.end = 0, len(kept)


def wipe_free_nodes(tree: Tree) -> None:
    """Erase what freed nodes still say about records."""
    nodes = tree.nodes.view()[: tree.n_nodes]
    free = np.flatnonzero(nodes["parent"] == NONE)[1:]
    blank = np.zeros(len(free), nodes.dtype)
    blank["parent"], blank["sibling"] = NONE, nodes["sibling"][free]
    nodes[free] = blank
    for table in (tree.counts, tree.recent, tree.floors, tree.cores):
        table.table()[free] = 0


def compact(engine: Engine) -> None:
    """Move the held records to the start of the store, in order."""
    store, first = engine.store, engine.trees[0]
    if first.held == store.end:
        return
    is_held = store.weights.view()[: store.end] > 0
    is_held[: first.oldest] = False
    kept = np.flatnonzero(is_held)
    kept_before = np.zeros(store.end + 1, np.int32)
    np.cumsum(is_held, out=kept_before[1:])
    tables = [store.values.table(), store.labels.view(), store.weights.view()]
    if store.criterion == SQUARED_ERROR:
        tables.append(store.targets.view())
    for table in tables:
        _pack(table, kept)
    for tree in engine.trees:
        _renumber(tree, kept, kept_before)
    store.end, store.lists.n_rows, store.lists.next_census = len(kept), 0, 0
