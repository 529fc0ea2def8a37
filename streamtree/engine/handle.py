"""The engine as Python holds it: its memory, and the calls into the kernels.

Where spans grow together, the one whose length is checked grows last, so that neither Ctrl-C nor
a failed allocation leaves the others too short.
"""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine import operations
from streamtree.engine.helping.advising import LONGEST_AGEING, SHORTEST_AGEING
from streamtree.engine.jit.hashing import SEED_RANGE
from streamtree.engine.jit.lanes import KEY_LANES
from streamtree.engine.jit.memory import Span, Struct
from streamtree.engine.predicting.walking import EXPERTS, STRENGTHS
from streamtree.engine.tree.class_counts import ALWAYS_COUNTED, BLOCK_SIZES
from streamtree.engine.tree.criteria import xlogx_table
from streamtree.engine.tree.layout import NONE, SQUARED_ERROR, Feature, Ledger, Model, Tree
from streamtree.engine.tree.workspace import Workspace

if TYPE_CHECKING:
    from numpy.typing import NDArray

UNLIMITED = 2**62
_shared_xlogx = functools.cache(xlogx_table)


@dataclass(frozen=True)
class Rules:
    """The engine's settings. `layout.Store` explains them."""

    criterion: int
    multiway: bool = False
    smoothing: bool = False
    unhelped: bool = False  # smoothing, but without the helpers
    frozen: bool = False
    bagging: bool = False
    tolerance: float = 0.0
    min_gain: float = 0.0
    max_depth: int = UNLIMITED
    min_weight: int = 2
    window: int = UNLIMITED
    budget: int = UNLIMITED
    n_trees: int = 1


def hashable(value: Any) -> Any:
    """Return what the engine hashes in place of a name: for a tuple, a string."""
    return f"\0{value!a}" if type(value) is tuple else value


def _struct_at[S: Struct](kind: type[S], span: Span[S], index: int) -> S:
    return kind.from_address(span.address + index * ctypes.sizeof(kind))


def _large_scratch(work: Workspace) -> list[Span[Any]]:
    """Return the spans that grow with a node, each after the one whose length stands for it."""
    sample, sort, tally = work.sample, work.sort, work.tally
    return [
        *(sample.rows, sample.labels, sample.weights, sample.amounts, work.rows, work.sweep.costs),
        *(sort.columns, sort.keys, sort.order, sort.ordered),
        *(tally.totals, tally.sums, tally.labels, work.listed.items, work.listed.threads),
    ]


class Engine:
    """One store of records, and the trees over it."""

    # The compiled code is on the class, where river does not count it as each model's memory.
    operate: operations.Operate
    _operate_unlocked: operations.Operate

    def __init__(self, rules: Rules, seed: int = 0) -> None:
        self.model = Model()
        self.store = self.model.store
        self.trees: list[Tree] = []
        self.rules, self.address = rules, ctypes.addressof(self.model)
        if not hasattr(Engine, "_operate_unlocked"):
            Engine.operate, Engine._operate_unlocked = operations.load_engine()
        self.intake_arrays: dict[str, Any] = {}
        for name, value in vars(rules).items():
            setattr(self.store, name, value)
        self.store.unit = 1.0
        helpers = self.model.helpers
        helpers.is_on = rules.smoothing and not rules.unhelped
        helpers.is_regressor = rules.criterion == SQUARED_ERROR
        helpers.ageing_period = min(max(rules.window, SHORTEST_AGEING), LONGEST_AGEING)
        helpers.until_ageing = helpers.ageing_period
        self.store.xlogx.borrow(_shared_xlogx())
        self.store.strengths.assign(np.array(STRENGTHS))
        self.store.records.sparse.starts.assign(np.zeros(1))
        python = self.model.python
        python.dict_type, python.int_type, python.bool_type = id(dict), id(int), id(bool)
        python.float_type, python.numpy_float_type = id(float), id(np.float64)
        python.str_type, python.tuple_type, python.none = id(str), id(tuple), id(None)
        self.model.trees.assign(np.zeros(rules.n_trees, self.model.trees.dtype))
        for number in range(rules.n_trees):
            tree = _struct_at(Tree, self.model.trees, number)
            self.trees.append(tree)
            tree.point("store", self.store)
            tree.number, tree.seed = number, (seed + number * 0x9E3779B97F4A7C15) % SEED_RANGE
            tree.scores.assign(np.zeros(EXPERTS))
            tree.mix.assign(np.full(EXPERTS, 1 / EXPERTS))
            tree.free_counts.resize(BLOCK_SIZES)
            tree.work.sort.lane_features.resize(KEY_LANES)
            tree.work.sort.origins.resize(KEY_LANES)
        self.now = self.trees[0].now
        self.set_classes([0] if rules.criterion == SQUARED_ERROR else [])
        self.model.unfinished = True  # so that the first call plants the trees
        self.call(operations.MEND)

    def _owners(self) -> Iterator[Struct]:
        """Yield the structs that own memory, each before any that holds it."""
        for tree in self.trees:
            yield from (_struct_at(Ledger, tree.ledgers, at) for at in range(tree.ledgers.length))
            yield tree
        yield self.model

    def __del__(self) -> None:
        for owner in self._owners():
            owner.free_spans()

    def __sizeof__(self) -> int:
        return sum(owner.owned_bytes() for owner in self._owners())

    def call(self, operation: int, number: float = 0, target: float = 0.0) -> None:
        self.operate(self.address, operation, 0, target, number)

    def call_unlocked(self, operation: int, number: int = 0) -> None:
        """Call the engine while other threads run."""
        if self._operate_unlocked(self.address, operation, 0, 0.0, number) != operations.DONE:
            raise MemoryError("the tree cannot grow")

    def hash_of(self, value: Any) -> int:
        """Return the hash of a checked name or nominal value."""
        return self.operate(self.address, operations.HASH, hashable(value), 0.0, 0.0)

    def number(self, hashes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a code for each of some 64-bit hashes, and the first row of each code."""
        numbering, size = self.model.numbering, len(hashes)
        codes, first_rows = np.empty(size, np.int64), np.empty(size, np.int64)
        table = np.zeros(2 << size.bit_length(), np.int64)
        arrays = hashes.view(np.int64), codes, first_rows, table
        for name, array in zip(numbering.hints, arrays, strict=True):
            getattr(numbering, name).borrow(array)
        return codes, first_rows[: self.operate(self.address, operations.NUMBER, 0, 0.0, 0.0)]

    def feature(self, number: int) -> Feature:
        """Return a feature's struct, valid until more features are reserved."""
        return _struct_at(Feature, self.store.features, number)

    def reserve_features(self, count: int) -> None:
        """Make room for `count` features. New slots are not initialised."""
        if count > self.store.features.length:
            self.store.features.resize(max(count, self.store.features.length * 5 // 4))

    def as_weights(self, units: NDArray[Any]) -> list[Any]:
        """Return weights as users count them: ints, unless fractions were needed."""
        return (units if self.store.unit == 1 else units / self.store.unit).tolist()

    def column_features(self) -> NDArray[Any]:
        return self.store.columns.view()["feature"][: self.store.records.table.width].copy()

    def arrange(self, features: list[int], n_features: int) -> None:
        """Make these features, in order of name, the columns of a compacted store."""
        places = np.full(n_features, NONE, np.int32)
        places[features] = np.arange(len(features))
        self.model.intake.places.borrow(places)
        try:
            self.call(operations.ARRANGE, len(features))
        finally:
            self.model.spare.free_spans()

    def set_classes(self, ranks: list[int]) -> None:
        room = max(len(ranks), ALWAYS_COUNTED)
        self.model.answers.assign(np.zeros((len(self.trees), room)))
        if room > self.model.own.length:
            self._reserve_classes(max(room, 2 * self.model.own.length))
        self.store.class_ranks.assign(np.array(ranks))
        self.answer = np.zeros(len(ranks))
        self.model.answer.borrow(self.answer)
        self.store.n_classes, self.model.answered = len(ranks), False

    def _reserve_classes(self, room: int) -> None:
        for tree in self.trees:
            sample, sweep = tree.work.sample, tree.work.sweep
            tree.work.trail.votes.reserve(room * EXPERTS)
            for span in (
                *(sample.local_class, sample.classes, sample.totals, sample.sums, sample.factors),
                *(sweep.missing_totals, sweep.missing_sums, sweep.left_totals, sweep.left_sums),
                sweep.class_starts,
            ):
                span.reserve(room)
        self.model.own.reserve(room)

    def reserve_rows(self, capacity: int) -> None:
        store = self.store
        if capacity >= 2**31:
            raise MemoryError("a model holds fewer than 2**31 records; set a window")
        store.records.table.reserve(capacity * store.records.table.width)
        store.records.sparse.starts.reserve(capacity + 1)
        store.labels.reserve(capacity)
        if store.criterion == SQUARED_ERROR:
            store.targets.reserve(capacity)
        for tree in self.trees:
            tree.links.reserve(capacity)
        store.weights.reserve(capacity)

    def release_scratch(self) -> None:
        """Free the scratch memory that scoring a very large node took."""
        for tree in self.trees:
            if tree.work.sample.rows.length > operations.SCRATCH_ROWS:
                for span in _large_scratch(tree.work):
                    span.free()

    def load_intake(self, entries: Sequence[NDArray[Any]], **arrays: NDArray[Any]) -> None:
        """Set the spans of `layout.Intake`, and keep their arrays alive in `intake_arrays`."""
        intake, self.intake_arrays = self.model.intake, arrays | {"entries": entries}
        for name, array in arrays.items():
            getattr(intake, name).borrow(array)
        lists = intake.entries
        lists.starts.length = 0
        for name, array in zip(lists.hints, entries, strict=False):
            getattr(lists, name).borrow(array)
