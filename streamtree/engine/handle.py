"""The engine as Python holds it: its memory, and the calls into the kernels."""

import ctypes
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine import operations
from streamtree.engine.jit.lanes import KEY_LANES
from streamtree.engine.jit.memory import Span, Struct
from streamtree.engine.predicting.walking import EXPERTS, STRENGTHS
from streamtree.engine.tree.costs import xlogx_table
from streamtree.engine.tree.layout import NONE, SQUARED_ERROR, Feature, Ledger, Model, Node, Tree
from streamtree.engine.tree.nodes import FAST_FADE, SEED_RANGE, SLOW_FADE

if TYPE_CHECKING:
    from numpy.typing import NDArray

UNLIMITED = 2**62
_shared_xlogx = functools.cache(xlogx_table)
# Records times trees in a batch, from which threads repay their start.
_THREADED_WORK = 2000
# Scratch spans by the size they need, in features or classes, and those that grow with a node.
_BY_FEATURE = ("chosen", "batched", "tests", "cell_starts", "chain_starts")
_BY_CLASS = (
    *("local_class", "classes", "totals", "sums", "factors", "class_starts"),
    *("missing_totals", "missing_sums", "left_totals", "left_sums"),
)
_BY_ROW = (
    *("rows", "sample", "labels", "weights", "amounts"),
    *("columns", "keys", "costs", "order", "ordered"),
    *("cell_labels", "cell_totals", "cell_sums", "chains"),
)


@dataclass(frozen=True)
class Rules:
    """The engine's settings. `layout.Store` explains them."""

    criterion: int
    multiway: bool = False
    smoothing: bool = False
    frozen: bool = False
    bagging: bool = False
    tolerance: float = 0.0
    min_gain: float = 0.0
    max_depth: int = UNLIMITED
    min_weight: int = 2
    window: int = UNLIMITED
    budget: int = UNLIMITED
    n_trees: int = 1


def widen(span: Span[Any], rows: int, used: int, width: int, filling: float) -> None:
    """Give a table more columns in place, keeping its first `used` rows."""
    old_width = span.width
    span.resize(rows * width)
    flat = span.view()
    # From the last block to the first, so that no row is overwritten before it has moved.
    for start in reversed(range(0, used, 4096)):
        stop = min(start + 4096, used)
        old = flat[start * old_width : stop * old_width].reshape(stop - start, old_width).copy()
        block = flat[start * width : stop * width].reshape(-1, width)
        block[:, :old_width], block[:, old_width:] = old, filling
    span.width = width


def _ledgers(tree: Tree) -> list[Ledger]:
    size = ctypes.sizeof(Ledger)
    return [
        Ledger.from_address(tree.ledgers.address + at * size) for at in range(tree.ledgers.length)
    ]


class Engine:
    """One store of records, and the trees over it."""

    def __init__(self, rules: Rules, seed: int = 0) -> None:
        self.model = Model()
        self.store = self.model.store
        self.trees: list[Tree] = []
        self.rules, self.address = rules, ctypes.addressof(self.model)
        self.operate, self._operate_unlocked = operations.load_engine()
        for name, value in vars(rules).items():
            setattr(self.store, name, value)
        self.store.xlogx.borrow(_shared_xlogx())
        self.store.strengths.assign(np.array(STRENGTHS))
        self.store.fades.assign(np.array([FAST_FADE, SLOW_FADE] * 2))
        python = self.model.python
        python.dict_type, python.int_type, python.bool_type = id(dict), id(int), id(bool)
        python.float_type, python.numpy_float_type = id(float), id(np.float64)
        python.str_type, python.none = id(str), id(None)
        self.model.trees.assign(np.zeros(rules.n_trees, self.model.trees.dtype))
        for number in range(rules.n_trees):
            tree = Tree.from_address(self.model.trees.address + number * ctypes.sizeof(Tree))
            tree.point("store", self.store)
            tree.number, tree.seed = number, (seed + number * 0x9E3779B97F4A7C15) % SEED_RANGE
            tree.scores.assign(np.zeros(EXPERTS))
            tree.mix.assign(np.full(EXPERTS, 1 / EXPERTS))
            tree.work.lane_features.resize(KEY_LANES)
            tree.work.origins.resize(KEY_LANES)
            self.trees.append(tree)
            self.plant(tree)
        self.reserve_features(1)
        self.reserve_classes(2)
        if rules.criterion == SQUARED_ERROR:
            self.set_classes([0])

    def _spans(self) -> list[Span[Any]]:
        """Return the memory that the engine owns, each span before any that holds it."""
        store = self.store
        owners: list[Struct] = [self.feature(number) for number in range(store.n_features)]
        for tree in self.trees:
            owners += [*_ledgers(tree), tree.work, tree]
        spans = [
            span for each in (*owners, store.lists, store, self.model) for span in each.spans()
        ]
        return [span for span in spans if span.address != store.xlogx.address]

    def __del__(self) -> None:
        for span in self._spans():
            span.free()

    def __sizeof__(self) -> int:
        return sum(span.length * span.dtype.itemsize for span in self._spans())

    def call(self, operation: int) -> None:
        self.operate(self.address, operation, 0, 0.0, 0)

    def plant(self, tree: Tree) -> None:
        """Cut a tree back to an empty root."""
        for span in [*(span for each in _ledgers(tree) for span in each.spans()), tree.ledgers]:
            span.free()
        tree.free_ledger = tree.ledger_cells = 0
        tree.nodes.assign(np.zeros(1, tree.nodes.dtype))
        tree.n_nodes, tree.free = 1, NONE
        root = self.root(tree)
        root.parent = root.child = root.sibling = root.newest = root.core_from = NONE
        root.n_features, root.seed = tree.n_features, (tree.seed + tree.learned) % SEED_RANGE
        for table in (tree.counts, tree.recent, tree.floors, tree.cores):
            table.assign(np.zeros((1, table.width)))

    @staticmethod
    def root(tree: Tree) -> Node:
        return Node.from_address(tree.nodes.address)

    def feature(self, number: int) -> Feature:
        """Return a feature's struct, valid until the next feature is added."""
        return Feature.from_address(self.store.features.address + number * ctypes.sizeof(Feature))

    def reserve_features(self, count: int) -> None:
        store, model = self.store, self.model
        if count <= store.values.width:
            return
        width = max(count, store.values.width * 9 // 8)
        widen(store.values, store.weights.length, store.end, width, np.nan)
        features = np.zeros(width, store.features.dtype)
        features[: store.features.length] = store.features.view()
        store.features.assign(features)
        for span in (model.record, model.predicted, model.last_order):
            span.assign(np.zeros(width))
        model.answered = False
        for tree in self.trees:
            for table in (tree.floors, tree.cores):
                widen(table, tree.nodes.length, tree.n_nodes, width, 0)
            for name in (*_BY_FEATURE, "record"):
                getattr(tree.work, name).resize(width)

    def reserve_classes(self, count: int) -> None:
        if count <= self.model.answer.length:
            return
        width = max(count, self.model.answer.length * 5 // 4)
        width += width % 2  # recent counts fade two classes at a time
        self.model.answers.assign(np.zeros((len(self.trees), width)))
        self.model.answer.assign(np.zeros(width))
        for tree in self.trees:
            widen(tree.counts, tree.nodes.length, tree.n_nodes, width, 0)
            widen(tree.recent, tree.nodes.length, tree.n_nodes, 2 * width, 0)
            tree.work.votes.resize(width * EXPERTS)
            for name in _BY_CLASS:
                getattr(tree.work, name).resize(width)

    def set_classes(self, ranks: list[int]) -> None:
        self.reserve_classes(len(ranks))
        self.store.class_ranks.assign(np.array(ranks))
        self.store.n_classes, self.model.answered = len(ranks), False
        self.answer = self.model.answer.view()[: len(ranks)]

    def resize_rows(self, capacity: int) -> None:
        store = self.store
        if capacity >= 2**31:
            raise MemoryError("a model holds fewer than 2**31 records; set a window")
        store.values.resize(capacity * store.values.width)
        store.labels.resize(capacity)
        if store.criterion == SQUARED_ERROR:
            store.targets.resize(capacity)
        for tree in self.trees:
            tree.links.resize(capacity)
        store.weights.resize(capacity)

    def release_scratch(self) -> None:
        """Free the scratch memory that scoring a very large node took."""
        for tree in self.trees:
            if tree.work.sample.length > operations.SCRATCH_ROWS:
                for name in _BY_ROW:
                    getattr(tree.work, name).free()

    def load_batch(self, **arrays: NDArray[Any]) -> None:
        """Set the spans of `layout.Batch`. The caller keeps the arrays alive."""
        for name, array in arrays.items():
            getattr(self.model.batch, name).borrow(array)

    def run_batch(self, start: int, stop: int) -> None:
        """Predict and learn some records of the batch. The store must have room for them."""
        self.model.batch.start, self.model.batch.stop = start, stop
        n_trees = len(self.trees)
        if n_trees == 1 or (stop - start) * n_trees < _THREADED_WORK:
            self.call(operations.RUN)
            return

        def run_tree(number: int) -> int:
            return self._operate_unlocked(self.address, operations.RUN_TREE, 0, 0.0, number)

        # Leaving the block waits for every tree, even after Ctrl-C, so they stay in step.
        with ThreadPoolExecutor(min(n_trees, os.cpu_count() or 1)) as pool:
            self.call(operations.ADMIT)
            runs = [pool.submit(run_tree, number) for number in range(n_trees)]
        if any(run.result() != operations.DONE for run in runs):
            raise MemoryError("a tree cannot grow")
        self.call(operations.COMBINE)

    def keep_newest(self, count: int) -> int:
        """Drop all but the newest records, and start the trees over. Return how many went."""
        first, store = self.trees[0], self.store
        dropped = first.held - count
        if dropped <= 0:
            return 0
        held = np.flatnonzero(store.weights.view()[first.oldest : store.end])
        oldest = first.oldest + int(held[dropped])
        for tree in self.trees:
            tree.oldest, tree.held = oldest, count
            self.plant(tree)
            self.root(tree).fresh = True
        self.call(operations.REFILL)
        return dropped
