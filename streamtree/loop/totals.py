"""What a job has done so far, for its summary, its metrics and its warnings."""

from dataclasses import dataclass
from typing import Any

from streamtree.base.labels import label_key
from streamtree.formats.cells import shown
from streamtree.loop.class_scores import ClassScores
from streamtree.loop.scores import ErrorScores, Scores
from streamtree.loop.settings import Settings

# While a stream goes on, this many labels must have come before they show a fault.
TELLING_LABELS = 100
# And this many, before it is a fault that a rare class has not come among labels for all records.
TELLING_RECORDS = 5_000


@dataclass
class Counts:
    """Totals since the start of the stream."""

    records: int = 0  # read from the source, good or bad
    labels: int = 0  # read from the source of labels
    predicted: int = 0
    learned: int = 0
    rejected: int = 0
    drifts: int = 0

    @property
    def rows(self) -> int:
        return self.records + self.labels


class Totals:
    """The figures of one model, or of all the models of a worker."""

    def __init__(self, settings: Settings, *, regression: bool) -> None:
        self.settings = settings
        self.counts = Counts()
        self.scores: Scores = ErrorScores() if regression else ClassScores(settings.positive)

    def late_counts(self) -> dict[str, int]:
        """Return what became of records and labels that came apart."""
        raise NotImplementedError

    def _label_counts(self) -> dict[str, int]:
        scores = self.scores
        learns = self.counts.learned and isinstance(scores, ClassScores)
        return scores.label_counts() if learns else {}  # type: ignore[attr-defined]

    def figures(self) -> dict[str, Any]:
        figures = self.scores.figures()
        if self.scores.width() == 1 and self._label_counts():
            # With one class every guess is right, and that says nothing.
            baselines = dict.fromkeys(figures["baselines"])
            return dict.fromkeys(figures) | {"scored": figures["scored"], "baselines": baselines}
        return figures

    def summary(self) -> dict[str, Any]:
        """Return the totals as JSON data."""
        late = self.late_counts()
        return (
            vars(self.counts)
            | self.figures()
            | ({"late_labels": late} if any(late.values()) else {})
        )

    def gauges(self) -> dict[str, float]:
        """Return, by name, each number that is known."""
        rolling = {f"rolling_{self.scores.names[0]}": self.scores.rolling()}
        values = vars(self.counts) | self.figures() | rolling | self.late_counts()
        for name in ("baselines", "positive"):
            values.pop(name, None)
        return {name: value for name, value in values.items() if value is not None}

    def warnings(self, *, final: bool = False) -> list[str]:
        """Return what the user should know. A warning's text stays the same while it holds."""
        late, learned = self.late_counts(), self.counts.learned
        few_labelled = late["waiting_records"] > learned and self.settings.default_label is None
        telling = final or learned >= (TELLING_LABELS if few_labelled else TELLING_RECORDS)
        return [*(self._warn_of_classes() if telling else ()), *self._warn_of_waiting(late, final)]

    def _warn_of_classes(self) -> list[str]:
        settings, seen, found = self.settings, self._label_counts(), []
        if len(seen) == 1:
            advice = (
                "if other records never get a label, give --label-timeout and --default-label"
                if settings.default_label is None
                else "see that labels come, with their records' ids, within --label-timeout"
            )
            only = shown(next(iter(seen)))
            found.append(f"every label so far is {only}, and one class teaches nothing; {advice}")
        if len(seen) > 1 and settings.positive is not None:
            if label_key(settings.positive) not in seen:
                found.append(f"no label so far is --positive {shown(str(settings.positive))}")
        elif len(seen) > 2 and settings.threshold is not None:
            found.append("of more than two classes, --threshold needs one named as --positive")
        return found

    def _how_labels_meet(self) -> str:
        return f"a label needs its record's {self.settings.id}, spelled alike"

    def _warn_of_waiting(self, late: dict[str, int], final: bool) -> list[str]:
        settings, found = self.settings, []
        limits = "--max-waiting" if settings.max_waiting else "--waiting-memory"
        untimely = late["timed_out"] if settings.default_label is None else 0
        if untimely:
            found.append("records past --label-timeout are dropped; --default-label learns them")
        if late["dropped_records"] > untimely:
            found.append(f"some records found no room to wait, and are not learned; raise {limits}")
        if late["dropped_labels"]:
            limits += " and --label-timeout" * bool(settings.label_timeout)
            found.append(f"some labels were dropped without meeting their records; see {limits}")
        if late["repeated_ids"]:
            found.append(
                f"some records have the same {settings.id} as one that still waits; they are "
                "predicted, and a label for that id goes to the first"
            )
        strays = late["waiting_labels"] + late["dropped_labels"]
        met = late["joined"] + late["corrected"]
        if late["waited"] and strays > met and (final or strays >= TELLING_LABELS):
            found.append(f"most labels so far have met no record; {self._how_labels_meet()}")
        if late["waiting_labels"] and not (late["waited"] or late["joined"] or self.counts.labels):
            found.append(
                "rows with an id and a label but no features wait as labels for records to come; "
                f"if they are records, give --ignore {settings.id} instead of --id"
            )
        return found
