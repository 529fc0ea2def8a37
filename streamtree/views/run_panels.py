"""The report's panels on the job: its scores, curves, confusion matrix and drifts."""

import datetime
import statistics
from collections.abc import Callable
from typing import Any

from streamtree.views import phrases
from streamtree.views.chart import Curve, rolling, score_chart, share_chart
from streamtree.views.colours import BASELINES, colour

Run = dict[str, Any]  # a snapshot's "run"
Figure = tuple[str, str, str]  # a tile at the top of the page: a name, a value and a remark

_CLASSES_IN_MATRIX = 30  # rarer classes share one row and one column
_THREE_PLACES = "{:z.3f}".format
# Each score's name, wording and remark. The positive class takes the place of {}.
_SCORES: dict[str, tuple[str, Callable[[float], str], str]] = {
    "precision": ("Precision", phrases.percent, "of those predicted {}"),
    "recall": ("Recall", phrases.percent, "of those labelled {}"),
    "roc_auc": ("ROC AUC", _THREE_PLACES, "0.5 is chance"),
    "average_precision": ("Average precision", _THREE_PLACES, "for {}"),
    "log_loss": ("Log loss", _THREE_PLACES, "in nats"),
    "kappa": ("Kappa", _THREE_PLACES, "0 is chance"),
    "rmse": ("RMSE", phrases.amount, "root mean squared error"),
    "r2": ("R²", _THREE_PLACES, "1 is perfect"),
}


def _main_score(run: Run) -> tuple[str, Callable[[float], str]]:
    return ("mae", phrases.amount) if "mae" in run else ("accuracy", phrases.percent)


def _baselines(run: Run) -> dict[str, str]:
    """Word each baseline's score over the run. Older snapshots have only its history."""
    score, word = _main_score(run)
    figures = {}
    for key in ("repeat_last", "mean" if score == "mae" else "majority"):
        values = [point[key] for point in run.get("history", ()) if point.get(key) is not None]
        if (exact := (run.get("baselines") or {}).get(key)) is not None:
            figures[key] = word(exact)
        elif values:
            figures[key] = f"about {word(statistics.fmean(values))}"
    return figures


def run_figures(run: Run) -> list[Figure]:
    figures = []
    if "records" in run:
        remark = f"{run.get('learned', 0):,} learned\n{run.get('rejected', 0):,} rejected"
        figures.append(("Records", f"{run['records']:,}", remark))
    score, word = _main_score(run)
    if run.get(score) is not None:
        remark = "\n".join(f"{BASELINES[key][0]}: {it}" for key, it in _baselines(run).items())
        figures.append(("Mean error" if score == "mae" else "Accuracy", word(run[score]), remark))
    positive = phrases.word(run.get("positive"))
    if run.get("threshold") is not None:
        figures.append(
            ("Threshold", f"{run['threshold']:g}", f"from which {positive} is predicted")
        )
    for key, (name, word, remark) in _SCORES.items():
        if run.get(key) is not None:
            figures.append((name, word(run[key]), remark.format(positive)))
    return figures


def history(run: Run, model: str) -> dict[str, Any] | None:
    if not run.get("history"):
        return None
    score, word = _main_score(run)
    figure = "" if run.get(score) is None else word(run[score])
    curves = [Curve(model, colour(0), rolling(run["history"], score), figure)]
    for key, figure in _baselines(run).items():
        curves.append(Curve(*BASELINES[key], rolling(run["history"], key), figure, True))
    return score_chart(curves, run["records"], regression=score == "mae")


def precision_recall(run: Run, model: str) -> dict[str, Any] | None:
    curve = run.get("precision_recall") or {"threshold": [], "recall": [], "precision": []}
    rows = list(zip(curve["threshold"], curve["precision"], curve["recall"], strict=True))
    if not rows:
        return None
    curves = [Curve(model, colour(0), [(recall, precision) for _, precision, recall in rows])]
    if run.get("precision") is not None and run.get("recall") is not None:
        curves.append(Curve("as predicted", colour(3), [(run["recall"], run["precision"])]))
    # The thresholds that first reach each tenth of recall.
    marks = {
        next((row for row in rows if row[2] >= tenth / 10), rows[-1]) for tenth in range(1, 11)
    }
    return {
        "chart": share_chart(curves, "recall", "precision"),
        "note": f"For {phrases.word(run.get('positive'))}, as the threshold falls.",
        "table": [
            ("threshold", "precision", "recall"),
            *(
                (f"{p:.3g}", *map(phrases.percent, rest))
                for p, *rest in sorted(marks, reverse=True)
            ),
        ],
    }


def calibration(run: Run, model: str) -> dict[str, Any] | None:
    bins = run.get("calibration") or {"predicted": [], "observed": [], "count": []}
    rows = zip(bins["predicted"], bins["observed"], bins["count"], strict=True)
    if not (filled := [row for row in rows if row[2]]):
        return None
    top = max(max(row[:2]) for row in filled)
    curves = [
        Curve(model, colour(0), [(predicted, observed) for predicted, observed, _ in filled]),
        Curve("perfect", BASELINES["mean"][1], [(0, 0), (top, top)], is_baseline=True),
    ]
    return {
        "chart": share_chart(curves, "predicted", "observed"),
        "note": f"How often {phrases.word(run.get('positive'))} came, by its probability.",
        "table": [
            ("predicted", "observed", "records"),
            *((phrases.percent(p), phrases.percent(o), phrases.weight(n)) for p, o, n in filled),
        ],
    }


def confusion(run: Run) -> dict[str, Any] | None:
    if not (matrix := run.get("confusion")) or not matrix["classes"]:
        return None
    classes, counts = matrix["classes"], matrix["counts"]
    kept = list(range(len(classes)))
    if len(kept) > _CLASSES_IN_MATRIX:
        kept = sorted(kept, key=lambda place: -sum(counts[place]))[: _CLASSES_IN_MATRIX - 1]
    kept.sort(key=lambda place: phrases.natural_order(classes[place]))
    names, rows = [phrases.bare(classes[place]) for place in kept], [counts[at] for at in kept]
    if rest := set(range(len(classes))).difference(kept):
        names.append(f"{len(rest):,} others")
        rows.append(list(map(sum, zip(*(counts[place] for place in rest), strict=True))))
    cells = [[row[place] for place in kept] for row in rows]
    if rest:
        cells = [[*shown, sum(row) - sum(shown)] for row, shown in zip(rows, cells, strict=True)]
    return {"classes": names, "counts": cells}


def drifts(run: Run) -> dict[int, str]:
    """Word each cut, by the record after which it was made."""
    return {
        drift["record"]: f"Drift at record {drift['record']:,}"
        + (f", on {moment(drift['time'])}" if drift.get("time") else "")
        + f": {phrases.counted(drift['dropped'], 'older record')} dropped."
        for drift in run.get("drifts", ())
    }


def moment(time: str) -> str:
    """Word an ISO time in UTC, as the tree's dates are."""
    instant = datetime.datetime.fromisoformat(time)
    instant = instant.astimezone(datetime.UTC) if instant.tzinfo else instant
    return f"{instant:%Y-%m-%d %H:%M:%S} UTC"
