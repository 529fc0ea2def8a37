"""A tree's state as named arrays, free of any struct's layout in memory.

The *core* is what predictions need, and every later version reads it. The *search state* is kept
only by a version that has the same `SEARCH_FORMAT`; any other proves its bounds afresh.
"""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine.count_blocks import FlatCounts, nodes_in_use, read_counts, write_counts
from streamtree.engine.handle import Engine
from streamtree.engine.jit.memory import Span
from streamtree.engine.tree.layout import NONE, SQUARED_ERROR, Counters, Gap, Search, Tree

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]

CORE_FIELDS = (
    *("parent", "child", "sibling", "left", "right", "branch", "depth", "fresh", "pending"),
    *("kind", "feature", "value", "missing_side", "n_missing", "seed"),
    *("newest", "size", "weight", "cost", "fast_mass", "slow_mass"),
    *("mean", "mean_error", "peak_cost"),
)
_SEARCH_FIELDS = ("gap", "search")
# Raise this when a field of the search state changes its meaning. A new layout is noticed anyway.
_SEARCH_VERSION = 1
SEARCH_FORMAT = f"{_SEARCH_VERSION}.{zlib.crc32(f'{np.dtype(Gap)}{np.dtype(Search)}'.encode())}"


def tree_numbers(tree: Tree) -> dict[str, Any]:
    return {
        "seed": tree.seed,
        "learned": tree.now.learned,
        "free": tree.free,
        "mean_loss": tree.mean_loss,
        "run": [tree.run.label, tree.run.chance],
        "counters": {name: getattr(tree.counters, name) for name in Counters.hints},
        "n_choices": tree.n_choices,
    }


def tree_arrays(tree: Tree) -> Arrays:
    """Return the state of a compacted tree. What free nodes still say of records is left out."""
    in_use, size = nodes_in_use(tree), tree.n_nodes
    nodes, links = tree.nodes.view()[:size].copy(), tree.links.view()[: tree.now.end]
    blank = np.zeros(size - np.count_nonzero(in_use), nodes.dtype)
    blank["parent"], blank["sibling"] = NONE, nodes["sibling"][~in_use]
    nodes[~in_use], nodes["search"]["ledger"] = blank, 0
    counts = read_counts(tree, used := np.flatnonzero(in_use))
    counts = counts._replace(
        node=used[counts.node].astype(np.int32), label=counts.label.astype(np.int32)
    )
    arrays = {f"links.{name}": links[name] for name in ("older", "weight")}
    arrays |= {f"nodes.{name}": nodes[name] for name in CORE_FIELDS}
    arrays |= {f"counts.{name}": items for name, items in counts._asdict().items()}
    arrays |= {"scores": tree.scores.view(), "mix": tree.mix.view()}
    for group in _SEARCH_FIELDS:
        arrays |= {f"search.{name}": items for name, items in _leaves(group, nodes[group]).items()}
    for name, table in (("floors", tree.floors), ("cores", tree.cores)):
        arrays[f"search.{name}"] = np.where(in_use[:, None], table.table()[:size], 0).ravel()
    return arrays


def _leaves(name: str, items: NDArray[Any]) -> Arrays:
    if items.dtype.names is None:
        return {name: items}
    parts = (_leaves(f"{name}.{field}", items[field]) for field in items.dtype.names)
    return {name: leaf for part in parts for name, leaf in part.items()}


def restore_core(tree: Tree, n_items: int, numbers: dict[str, Any], arrays: Arrays) -> None:
    """Fill a tree over a store that is filled. DISCARD_SEARCH must follow."""
    rows = len(arrays["links.older"])
    tree.seed, tree.free, tree.mean_loss = numbers["seed"], numbers["free"], numbers["mean_loss"]
    tree.now.end = tree.now.held = rows
    tree.now.learned, tree.now.held_items = numbers["learned"], n_items
    tree.run.label, tree.run.chance = numbers.get("run", (0, 0.0))
    for name, count in numbers["counters"].items():
        setattr(tree.counters, name, count)
    links = tree.links.view()[:rows]
    links["older"], links["weight"] = arrays["links.older"], arrays["links.weight"]
    links["much_older"] = 0
    nodes = np.zeros(len(arrays["nodes.kind"]), tree.nodes.dtype)
    for name in CORE_FIELDS:
        nodes[name] = arrays[f"nodes.{name}"]
    tree.nodes.assign(nodes)
    tree.n_nodes = len(nodes)
    write_counts(tree, FlatCounts(*(arrays[f"counts.{name}"] for name in FlatCounts._fields)))
    tree.scores.view()[:], tree.mix.view()[:] = arrays["scores"], arrays["mix"]


def restore_search(tree: Tree, numbers: dict[str, Any], arrays: Arrays) -> None:
    tree.n_choices = numbers["n_choices"]
    for group in _SEARCH_FIELDS:
        for name, items in _leaves(group, tree.nodes.view()[group]).items():
            items[:] = arrays[f"search.{name}"]
    tree.floors.view()[:], tree.cores.view()[:] = arrays["search.floors"], arrays["search.cores"]


def record_spans(engine: Engine) -> dict[str, tuple[Span[Any], int]]:
    """Return the spans of a compacted store, and how many items each has in use."""
    store, rows, items = engine.store, engine.store.end, engine.now.held_items
    table, lists = store.records.table, store.records.sparse
    return {
        "table": (table, rows * table.width),
        "sparse.starts": (lists.starts, rows + 1),
        "sparse.values": (lists.values, items),
        "sparse.keys": (lists.keys, items),
        "labels": (store.labels, rows),
        "targets": (store.targets, rows if store.criterion == SQUARED_ERROR else 0),
        "weights": (store.weights, rows),
    }
