"""How well one class's probability ranks the records, from a histogram of bounded size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Probabilities share a bin when their odds are within 0.4% of each other, which moves AUC and
# average precision by about 0.0001. Bins are of log odds, so rare classes keep their detail.
BINS_PER_LOGIT = 256
# Odds past this many logits are beyond a float's precision near 1. That leaves 18,433 bins.
MAX_LOGIT = 36
CURVE_POINTS = 100
_CALIBRATION_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Ranking:
    """Counts the records of each bin that were of the class, and those that were not."""

    def __init__(self, bins: Any = (), counts: Any = ()) -> None:
        self.bins = np.asarray(bins, np.int16)  # those in use, ascending
        self.counts = np.asarray(counts, np.int64).reshape(-1, 2)  # not of the class, of the class

    def add(self, probabilities: NDArray[Any], hits: NDArray[Any], weight: int) -> None:
        """Count records. A weight of -1 takes them back."""
        with np.errstate(divide="ignore"):
            logits = np.log(probabilities) - np.log1p(-probabilities)
        new = np.rint(logits.clip(-MAX_LOGIT, MAX_LOGIT) * BINS_PER_LOGIT).astype(np.int16)
        bins = np.union1d(self.bins, new)
        cells = 2 * bins.searchsorted(new) + hits
        counts = weight * np.bincount(cells, minlength=2 * len(bins)).reshape(-1, 2)
        counts[bins.searchsorted(self.bins)] += self.counts
        self.bins, self.counts = bins, counts

    def flipped(self) -> Ranking:
        """Return the ranking of the other of two classes."""
        return Ranking(-self.bins[::-1], self.counts[::-1, ::-1])

    def _falling(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return each bin's probability, misses and hits, from the likeliest down."""
        used = self.counts.any(axis=1)
        probabilities = 1 / (1 + np.exp(self.bins[used] / -BINS_PER_LOGIT))
        misses, hits = self.counts[used][::-1].T.astype(np.float64)
        return probabilities[::-1], misses, hits

    def figures(self) -> dict[str, float | None]:
        _, misses, hits = self._falling()
        found, pairs = hits.cumsum(), hits.sum() * misses.sum()
        if not pairs:
            return {"roc_auc": None, "average_precision": None}
        return {
            "roc_auc": float(misses @ (found - hits / 2) / pairs),
            "average_precision": float(hits @ (found / (found + misses.cumsum())) / found[-1]),
        }

    def curves(self) -> dict[str, Any]:
        """Return precision and recall at thresholds evenly spread in recall, and calibration."""
        probabilities, misses, hits = self._falling()
        if not (hits.any() and misses.any()):
            return {}
        found, sizes = hits.cumsum(), hits + misses
        recall = found / found[-1]
        points = np.unique(recall.searchsorted(np.linspace(0, 1, CURVE_POINTS + 1)[1:]))
        groups = np.searchsorted(_CALIBRATION_EDGES, probabilities, side="right")
        count, predicted, observed = (
            np.bincount(groups, each)[np.unique(groups)]
            for each in (sizes, sizes * probabilities, hits)
        )
        # A bin's lower edge, so that the threshold takes in all of the bin.
        odds = np.exp(0.5 / BINS_PER_LOGIT) * (1 / probabilities[points] - 1)
        return {
            "precision_recall": {
                "threshold": _rounded(1 / (1 + odds)),
                "precision": _rounded((found / sizes.cumsum())[points]),
                "recall": _rounded(recall[points]),
            },
            "calibration": {
                "predicted": _rounded(predicted / count),
                "observed": _rounded(observed / count),
                "count": count.astype(np.int64).tolist(),
            },
        }


def _rounded(values: NDArray[Any]) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]
