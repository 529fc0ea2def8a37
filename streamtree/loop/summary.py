"""The closing summary, for people or as JSON."""

import json
import logging
import sys
from typing import Any

from streamtree.base.escape import printable
from streamtree.base.labels import label_text
from streamtree.loop.logs import logs_json
from streamtree.loop.settings import Settings

_BASELINES = {"majority": "commonest label", "mean": "mean", "repeat_last": "last label"}
_RANKING = {
    "precision": "precision",
    "recall": "recall",
    "roc_auc": "AUC",
    "average_precision": "average precision",
}

log = logging.getLogger(__name__)


def format_score(name: str, value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.2%}" if name in ("accuracy", "precision", "recall") else f"{value:.4g}"


def report(summary: dict[str, Any], settings: Settings) -> None:
    """Print the summary. Text stays out of standard output when lines of JSON go there."""
    if settings.json:
        print(json.dumps(summary))
        return
    piped = {"-", "/dev/stdout"} & {settings.predictions, settings.rejects}
    if piped and logs_json():
        log.info("finished", extra={"summary": summary})
        return
    for name, value in _rows(summary):
        print(f"{name:<10}{value}", file=sys.stderr if piped else sys.stdout)


def _rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        (name, f"{summary[name]:,}") for name in ("records", "predicted", "learned", "rejected")
    ]
    if rejects := summary.get("rejects"):
        rows += [("", f"{n:,}: {printable(why)}") for why, n in rejects["reasons"].items()]
        rows.append(("", printable(rejects["records"])))
    score = "accuracy" if "accuracy" in summary else "mae"
    if summary[score] is not None:
        baselines = ", ".join(
            f"{_BASELINES[name]} {format_score(score, value)}"
            for name, value in summary["baselines"].items()
        )
        beside = f" ({baselines})" if baselines else ""
        rows.append((score, format_score(score, summary[score]) + beside))
    if summary.get("log_loss") is not None:
        rows.append(("log loss", format_score("log_loss", summary["log_loss"])))
    if summary.get("positive") is not None:
        scores = (f"{word} {format_score(name, summary[name])}" for name, word in _RANKING.items())
        rows.append(
            ("positive", f"{printable(label_text(summary['positive']))}: {', '.join(scores)}")
        )
    if late := summary.get("late_labels"):
        counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in late.items() if count)
        rows.append(("labels", ", ".join(counts)))
    if summary["drifts"]:
        rows.append(("drifts", f"{summary['drifts']:,}"))
    rows.append(
        ("time", f"{summary['seconds']:.1f} s ({summary['records_per_second']:,} records/s)")
    )
    return rows
