"""What a worker's process has done, over all its models."""

from collections.abc import Iterable
from typing import Any

from streamtree.loop.late_labels import JoinCounts
from streamtree.loop.rejects import Rejects
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step
from streamtree.loop.totals import Counts, Totals

# Records, from which it tells that nearly each one went to a model that had seen none.
TELLING_NEWCOMERS = 1_000
_LATE_NAMES = (*vars(JoinCounts()), "waiting_records", "waiting_labels")
_NAMES = (*vars(Counts()), *_LATE_NAMES)

Tally = tuple[int, ...]


def tally(step: Step) -> Tally:
    late = step.late
    counts = (*vars(step.counts).values(), *vars(late.counts).values())
    return *counts, len(late.records), len(late.labels)


class WorkerTotals(Totals):
    def __init__(self, settings: Settings, *, regression: bool) -> None:
        super().__init__(settings, regression=regression)
        self._sums = dict.fromkeys(_NAMES, 0)
        self.rejects = Rejects()
        self.newcomers = 0  # records that were the first of their model

    def add(self, before: Iterable[Tally], after: Iterable[Tally]) -> None:
        """Count what some models did between two tallies."""
        sums = (map(sum, zip(*tallies, strict=True)) for tallies in (before, after))
        for name, old, new in zip(_NAMES, *sums, strict=True):
            self._sums[name] += new - old
        self.counts = Counts(**{name: self._sums[name] for name in vars(self.counts)})

    def late_counts(self) -> dict[str, int]:
        # An earlier process may have begun waits that this one ends.
        return {name: max(self._sums[name], 0) for name in _LATE_NAMES}

    def figures(self) -> dict[str, Any]:
        """Baselines across models would mean nothing. Each model's are in its snapshots."""
        return super().figures() | {"baselines": {}}

    def _how_labels_meet(self) -> str:
        where = "key and partition" if self.settings.per == "key" else "partition"
        return (
            f"a label needs its record's {self.settings.id} and must be sent with its record's "
            f"{where}, or it goes to another model"
        )

    def warnings(self, *, final: bool = False) -> list[str]:
        found, records = super().warnings(final=final), self.counts.records
        if records >= (10 if final else TELLING_NEWCOMERS) and self.newcomers > 0.99 * records:
            found.append(
                "so far nearly every record has a key of its own, and so meets a new model that "
                "knows nothing; if keys are unique, use --per partition, under a new --name"
            )
        return found
