"""What every estimator does beyond predicting: learn, forget, save, and show its tree."""

import copyreg
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Self

import numpy as np

from streamtree.base.atomic import write_atomically
from streamtree.base.outcome import Label
from streamtree.engine.count_blocks import nodes_in_use
from streamtree.engine.handle import Engine
from streamtree.engine.operations import SETTLE
from streamtree.engine.tree.layout import LEAF, Counters
from streamtree.errors import FormatError, RecordError, SettingsError
from streamtree.estimators import registry
from streamtree.estimators.parameters import check_detector, make_rules, nominal_names
from streamtree.estimators.predictors import Predictor
from streamtree.estimators.readable import Readable
from streamtree.estimators.snapshot import Snapshot
from streamtree.estimators.storage import pickle_learner
from streamtree.model import documents, storage
from streamtree.model.learner import Learner
from streamtree.model.relearning import relearn

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_WINDOW = 1_000_000
copyreg.pickle(Learner, pickle_learner)


def _stats(learner: Learner) -> dict[str, int]:
    counters = [tree.counters for tree in learner.engine.trees]
    work = {name: sum(getattr(each, name) for each in counters) for name in Counters.hints}
    drifts = learner.drift.cuts if learner.drift else 0
    return {"records_held": learner.engine.now.held, **work, "drifts": drifts}


def _node_fields(engine: Engine, field: str) -> NDArray[Any]:
    engine.call(SETTLE)
    return np.concatenate(
        [tree.nodes.view()[field][: tree.n_nodes][nodes_in_use(tree)] for tree in engine.trees]
    )


class TreeEstimator(Predictor, Readable):
    """Subclasses set their parameters as attributes, then call `_start`."""

    _name: ClassVar[str]  # in `registry.MODELS`
    is_regressor = False
    nominal_attributes: Iterable[Any] | None
    drift_detector: Any

    def _start(self, seed: int = 0, **fixed_rules: Any) -> None:
        nominal = nominal_names(self.nominal_attributes)
        if self.nominal_attributes is not None:
            self.nominal_attributes = nominal  # river cannot clone an empty tuple
        check_detector(self.drift_detector, self.is_regressor)
        self._learner = Learner(make_rules(self, **fixed_rules), nominal, self.drift_detector, seed)

    @classmethod
    @functools.cache
    def _parameter_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._parameter_names())

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._parameter_names()}

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change parameters, and learn the held records again under the new values."""
        old = self._parameters()
        if unknown := new_attrs.keys() - old.keys():
            raise SettingsError(f"'{min(unknown)}' is not a parameter of {type(self).__name__}")
        new = old | new_attrs
        if isinstance(new["drift_detector"], dict) and self.drift_detector is not None:
            new["drift_detector"] = self.drift_detector.clone(new["drift_detector"])
        changed = type(self)(**new)
        if changed._parameters() != old:
            changed.learn_from(self)
            vars(self).update(changed._parameters(), _learner=changed._learner)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_learner" in vars(self) and name in self._parameter_names():
            self.mutate({name: value})
        else:
            super().__setattr__(name, value)

    def learn_one(self, x: dict[Any, Any], y: Any, *, w: float = 1.0) -> None:
        """Learn a record with a positive weight. A refused record raises and leaves no trace."""
        self._learner.learn(x, y, w)

    def learn_many(self, X: Any, y: Any, *, w: Any = 1) -> None:
        """Learn the rows of a pandas, polars or pyarrow frame, as `learn_one` would."""
        self._process(X, y, w=w, predict=False, shares=False)

    def forget_one(self, x: dict[Any, Any], y: Any) -> None:
        """Remove the newest held record that equals this one. Raise KeyError if there is none."""
        try:
            was_held = self._learner.alone(self._learner.forget, x, y)
        except RecordError as error:
            raise KeyError(f"no held record matches: {error}") from None
        if not was_held:
            raise KeyError("no held record has these features and this label")

    def relabel_one(self, x: dict[Any, Any], old: Any, new: Any) -> bool:
        """Change the label of the newest held record that equals this one, if there is one."""
        return self._learner.alone(self._learner.relabel, x, old, new)

    def learn_from(
        self, other: TreeEstimator, *, features: Callable[[Any], bool] | None = None
    ) -> None:
        """Learn the records that another model holds, with the `features` that pass."""
        relearn(other._learner, self._learner, features or (lambda name: True))

    @property
    def name(self) -> str:
        """What `--model` calls this kind of model."""
        return self._name

    @property
    def classes(self) -> list[Label]:
        """The labels that it knows, in order of first appearance."""
        return self._learner.alone(lambda: list(self._learner.vocabulary.classes))

    @property
    def memory_bytes(self) -> int:
        return self._learner.alone(sys.getsizeof, self._learner.engine)

    def snapshot(self, extras: dict[str, Any] | None = None) -> Snapshot:
        """Return the tree as it is now, frozen. `extras` become further keys of its document."""
        return Snapshot((extras or {}) | self._document())

    def _document(self) -> dict[str, Any]:
        return documents.describe(self._learner)

    def write(self, file: BinaryIO) -> None:
        """Write the whole state to an open file."""
        parameters = self._parameters()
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
            model = registry.read_model(file)
        if not isinstance(model, cls):
            raise FormatError(f"{path} holds an {type(model).__name__}, not an {cls.__name__}")
        return model

    @property
    def stats(self) -> dict[str, int]:
        """The records held, and counts of the work done so far."""
        return self._learner.alone(_stats, self._learner)

    def _node_fields(self, field: str) -> NDArray[Any]:
        return self._learner.alone(_node_fields, self._learner.engine, field)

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
    def summary(self) -> dict[str, float]:
        sizes = {
            name: getattr(self, name) for name in ("n_nodes", "n_branches", "n_leaves", "height")
        }
        (weight,) = self._learner.engine.as_weights(self._node_fields("weight")[:1])
        return sizes | {"total_observed_weight": weight}
