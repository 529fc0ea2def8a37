"""A tree's class counts as flat arrays, for saved models and snapshots."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamtree.engine.tree.class_counts import ALWAYS_COUNTED
from streamtree.engine.tree.layout import NONE, Tree

if TYPE_CHECKING:
    from numpy.typing import NDArray


class FlatCounts(NamedTuple):
    """An entry for each class of each node, in order of node and then of class."""

    node: NDArray[Any]
    label: NDArray[Any]
    weight: NDArray[Any]
    fast: NDArray[Any]
    slow: NDArray[Any]


def _places_within(sizes: NDArray[Any]) -> NDArray[Any]:
    """Return 0, 1, 2 and so on, starting over for each size."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def nodes_in_use(tree: Tree) -> NDArray[Any]:
    in_use = tree.nodes.view()["parent"][: tree.n_nodes] != NONE
    in_use[0] = True
    return in_use


def read_counts(tree: Tree, indexes: Any) -> FlatCounts:
    """Return the counts of some nodes that are not all zero. `node` is a place in `indexes`."""
    nodes = tree.nodes.view()
    sizes = nodes["n_counts"][indexes].astype(np.intp)
    counts = tree.counts.view()[
        np.repeat(nodes["first_count"][indexes], sizes) + _places_within(sizes)
    ]
    kept = (counts["weight"] != 0) | (counts["fast"] != 0) | (counts["slow"] != 0)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return FlatCounts(owners[kept], *(counts[name][kept] for name in FlatCounts._fields[1:]))


def from_tables(weight: NDArray[Any], recent: NDArray[Any]) -> FlatCounts:
    """Take counts by node and class, and beside them each class's fast and slow count."""
    fast, slow = recent[:, 0::2], recent[:, 1::2]
    places = np.nonzero((weight != 0) | (fast != 0) | (slow != 0))
    return FlatCounts(places[0], places[1], weight[places], fast[places], slow[places])


def write_counts(tree: Tree, flat: FlatCounts) -> None:
    """Give every node a block with its counts. A free node's is never used."""
    is_extra = flat.label >= ALWAYS_COUNTED
    extras = np.bincount(flat.node[is_extra], minlength=tree.n_nodes)
    rooms = np.ceil(np.log2(extras + ALWAYS_COUNTED)).astype(np.intp)
    firsts = np.cumsum(1 << rooms) - (1 << rooms)
    counts = np.zeros((1 << rooms).sum(), tree.counts.dtype)
    counts["label"][firsts + 1] = 1
    within = flat.label.astype(np.intp)
    within[is_extra] = ALWAYS_COUNTED + _places_within(extras)
    for name in FlatCounts._fields[1:]:
        counts[name][firsts[flat.node] + within] = getattr(flat, name)
    nodes = tree.nodes.view()[: tree.n_nodes]
    nodes["first_count"], nodes["n_counts"] = firsts, extras + ALWAYS_COUNTED
    nodes["count_room"] = rooms
    tree.counts.assign(counts)
    tree.counts_used, tree.free_counts.view()[:] = len(counts), NONE
