"""River's predict methods over a learner. Estimators and snapshots share them."""

from typing import TYPE_CHECKING, Any

from streamtree.base.outcome import Answer, Label, Outcome

if TYPE_CHECKING:
    from streamtree.model.learner import Learner


def probability_frame(learner: Learner, X: Any, outcome: Outcome) -> Any:
    """Return a column for each class, in sorted order. A class not yet known has probability 0."""
    import numpy as np

    from streamtree.model.frames import frame_like
    from streamtree.model.vocabulary import ranks

    order = np.argsort(ranks(outcome.classes)).astype(np.intp)
    table = outcome.probabilities[:, order]
    return frame_like(X, [outcome.classes[at] for at in order], np.fmax(table, 0.0, out=table))


class Predictor:
    """What classifiers, regressors and snapshots have in common."""

    _learner: Learner

    def _process(self, X: Any, y: Any = None, **options: Any) -> Outcome:
        from streamtree.model.batches import process

        return process(self._learner, X, y, **options)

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
        return self._process(X, y, predict=asked, explain=explain, strict=False)

    def predict_many(self, X: Any) -> Any:
        """Predict each row of a pandas, polars or pyarrow frame. Return a series of its kind."""
        from streamtree.model.frames import series_like

        outcome = self._process(X)
        labels = None if self._learner.is_regressor else outcome.classes
        return series_like(X, outcome.predictions, labels)

    def debug_one(self, x: dict[Any, Any]) -> str:
        """Return the conditions that a record meets on its way down, and the counts at its end."""
        from streamtree import views
        from streamtree.model.trail import last_path

        with self._learner.lock:
            self._learner.predict(x)
            return views.describe_path(last_path(self._learner))


class ClassPredictor(Predictor):
    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Label, float]:
        """Return each known class's probability, or an empty dict before any record is held."""
        return self._learner.predict_probabilities(x)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame of the same kind as `X`, with a column for each class."""
        return probability_frame(self._learner, X, self._process(X))
