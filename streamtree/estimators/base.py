"""What every estimator does beyond predicting: learn, forget, save, and show its tree."""

import inspect
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Self

import numpy as np

from streamtree.base.atomic import write_atomically
from streamtree.base.outcome import Label
from streamtree.engine.operations import SETTLE
from streamtree.engine.tree.layout import LEAF, NONE, Counters
from streamtree.errors import FormatError
from streamtree.estimators import registry
from streamtree.estimators.parameters import check_detector, make_rules, nominal_names
from streamtree.estimators.predictors import Predictor
from streamtree.estimators.readable import Readable
from streamtree.estimators.snapshot import Snapshot
from streamtree.model import documents, storage
from streamtree.model.learner import Learner, check_target

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_WINDOW = 1_000_000


class TreeEstimator(Predictor, Readable):
    """Subclasses set their parameters as attributes, then call `_start`."""

    _name: ClassVar[str]  # in `registry.MODELS`
    is_regressor = False
    nominal_attributes: Iterable[str | int] | None
    drift_detector: Any

    def _start(self, seed: int = 0, **fixed_rules: Any) -> None:
        nominal = nominal_names(self.nominal_attributes)
        if self.nominal_attributes is not None:
            self.nominal_attributes = nominal  # river cannot clone an empty tuple
        check_detector(self.drift_detector, self.is_regressor)
        self._learner = Learner(make_rules(self, **fixed_rules), nominal, self.drift_detector, seed)

    def learn_one(self, x: dict[Any, Any], y: Any, *, w: int = 1) -> None:
        """Learn a record `w` times over. A refused record raises and leaves no trace."""
        self._learner.learn(x, y, w)

    def learn_many(self, X: Any, y: Any, *, w: Any = 1) -> None:
        """Learn the rows of a pandas, polars or pyarrow frame, as `learn_one` would."""
        self._process(X, y, w=w, predict=False)

    def forget_one(self, x: dict[Any, Any], y: Any) -> None:
        """Remove the newest held record that equals this one. Raise KeyError if there is none."""
        self._learner.forget(x, y)

    def relabel_one(self, x: dict[Any, Any], old: Any, new: Any) -> bool:
        """Change the label of the newest held record that equals this one, if there is one."""
        (check_target if self.is_regressor else self._learner.vocabulary.check_label)(new)
        try:
            self.forget_one(x, old)
        except KeyError:
            return False
        self.learn_one(x, new)
        return True

    def learn_from(self, other: TreeEstimator) -> None:
        """Learn the records that another model holds, oldest first."""
        with other._learner.lock:
            for x, y, w in other._learner.held_records():
                self.learn_one(x, y, w=w)

    @property
    def name(self) -> str:
        """What `--model` calls this kind of model."""
        return self._name

    @property
    def classes(self) -> list[Label]:
        """The labels that it knows, in order of first appearance."""
        return list(self._learner.vocabulary.classes)

    @property
    def memory_bytes(self) -> int:
        return sys.getsizeof(self._learner.engine)

    def snapshot(self, extras: dict[str, Any] | None = None) -> Snapshot:
        """Return the tree as it is now, frozen. `extras` become further keys of its document."""
        return Snapshot((extras or {}) | self._document())

    def _document(self) -> dict[str, Any]:
        return documents.describe(self._learner)

    def write(self, file: BinaryIO) -> None:
        """Write the whole state to an open file."""
        parameters = {
            name: getattr(self, name) for name in inspect.signature(type(self)).parameters
        }
        for name, value in parameters.items():
            parameters[name] = value.item() if isinstance(value, np.generic) else value
        if self.drift_detector is not None:
            parameters["drift_detector"] = registry.describe_detector(self.drift_detector)
        storage.write_learner(self._learner, file, {"model": self._name, "parameters": parameters})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to a file, atomically and without pickle."""
        with write_atomically(path) as file:
            self.write(file)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved model. It goes on exactly as the one that was saved would have."""
        with open(path, "rb") as file:
            model = storage.read_model(file)
        if not isinstance(model, cls):
            raise FormatError(f"{path} holds an {type(model).__name__}, not an {cls.__name__}")
        return model

    @property
    def stats(self) -> dict[str, int]:
        """The records held, and counts of the work done so far."""
        learner = self._learner
        trees = learner.engine.trees
        work = {
            name: sum(getattr(tree.counters, name) for tree in trees) for name in Counters.hints
        }
        drifts = learner.drift.cuts if learner.drift else 0
        return {"records_held": trees[0].held, **work, "drifts": drifts}

    def _node_fields(self, field: str) -> NDArray[Any]:
        engine, columns = self._learner.engine, []
        with self._learner.lock:
            engine.call(SETTLE)
            for tree in engine.trees:
                nodes = tree.nodes.view()[: tree.n_nodes]
                in_use = nodes["parent"] != NONE
                in_use[0] = True
                columns.append(nodes[field][in_use])
        return np.concatenate(columns)

    @property
    def n_nodes(self) -> int:
        return len(self._node_fields("kind"))

    @property
    def n_leaves(self) -> int:
        return int((self._node_fields("kind") == LEAF).sum())

    @property
    def n_branches(self) -> int:
        return self.n_nodes - self.n_leaves

    @property
    def height(self) -> int:
        """The number of nodes on the longest path, as river counts it."""
        return int(self._node_fields("depth").max()) + 1

    @property
    def summary(self) -> dict[str, int]:
        sizes = {
            name: getattr(self, name) for name in ("n_nodes", "n_branches", "n_leaves", "height")
        }
        weight = self._learner.engine.root(self._learner.engine.trees[0]).weight
        return sizes | {"total_observed_weight": weight}
