"""River's predict methods over a learner. Estimators and snapshots share them."""

from typing import TYPE_CHECKING, Any

from streamtree.base.outcome import Answer, Label, Outcome

if TYPE_CHECKING:
    from streamtree.model.frames import Frame
    from streamtree.model.learner import Learner


def probability_frame(frame: Frame, outcome: Outcome) -> Any:
    """Return a column for each class, in sorted order. A class not yet known has probability 0."""
    import numpy as np

    from streamtree.model.values import ranks

    order = np.argsort(ranks(outcome.classes)).tolist()
    table = np.fmax(outcome.probabilities, 0.0, out=outcome.probabilities)
    return frame.with_table({outcome.classes[at]: at for at in order}, table)


class Predictor:
    """What classifiers, regressors and snapshots have in common."""

    _learner: Learner

    def _process(self, X: Any, y: Any = None, **options: Any) -> tuple[Frame, Outcome]:
        from streamtree.model.batches import process
        from streamtree.model.frames import Frame

        frame = Frame(X)
        return frame, process(self._learner, frame, y, **options)

    def process_one(
        self, x: dict[Any, Any], y: Any, *, predict: bool = True, explain: bool = False
    ) -> Answer:
        """Predict a record, then learn it if it has a label. A snapshot never learns."""
        return self._learner.process(x, y, predict, explain)

    def process_many(
        self, X: Any, y: Any, *, predict: Any = None, explain: bool = False
    ) -> Outcome:
        """Predict each row, then learn it if it has a label. A snapshot never learns.

        `predict` may mask the rows to predict. Refused rows are listed, not raised.
        """
        asked = True if predict is None else predict
        return self._process(X, y, predict=asked, explain=explain, strict=False)[1]

    def predict_many(self, X: Any) -> Any:
        """Predict each row of a pandas, polars or pyarrow frame. Return a series of its kind."""
        frame, outcome = self._process(X, shares=False)
        labels = None if self._learner.is_regressor else outcome.classes
        return frame.with_series(outcome.predictions, labels)

    def debug_one(self, x: dict[Any, Any]) -> str:
        """Return the conditions that a record meets on its way down, and the counts at its end."""
        from streamtree import views

        learner = self._learner
        steps = learner.alone(learner.explain, x)
        return views.describe_path(steps, self._job_document(), n_trees=len(learner.engine.trees))

    def _job_document(self) -> dict[str, Any] | None:
        """Return the snapshot that says which features are times, if there is one."""
        return None


class ClassPredictor(Predictor):
    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Label, float]:
        """Return each known class's probability, or an empty dict before any record is held."""
        return self._learner.predict_probabilities(x)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame of the same kind as `X`, with a column for each class."""
        return probability_frame(*self._process(X))
