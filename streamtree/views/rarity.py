"""Rare classes, and the nodes that find them."""

import math
from typing import Any, NamedTuple

from streamtree.views.tree import Node, counts_of

# A class is rare below this part of an even share: with two classes, a quarter of the records.
_RARE_BELOW = 0.5
_LEAST_LIFT = 1.5


class Find(NamedTuple):
    """A rare class that is much commoner among some records than among all."""

    label: Any
    share: float  # of these records
    lift: float  # that share, divided by the class's share of all records
    recall: float  # the part of the class that is among these records

    @property
    def worth(self) -> float:
        """The Poisson deviance of the class's count here from chance, for each record of the class.

        By lift alone a leaf of one record would come first, and by recall alone the largest leaf.
        """
        return self.recall * (math.log(self.lift) - 1 + 1 / self.lift)


class Rarity:
    def __init__(self, root: Node, classes: list[Any]) -> None:
        counts = counts_of(root)
        self._classes = classes
        self._total = sum(counts.values())
        self._rare = {
            at: n for at, n in counts.items() if n * len(counts) < _RARE_BELOW * self._total
        }

    def find(self, node: Node) -> Find | None:
        """Return the rare class that a node finds best, if it finds one."""
        if not self._rare:
            return None
        counts = counts_of(node)
        weight = sum(counts.values())
        finds = []
        for place, count in counts.items():
            if whole := self._rare.get(place):
                share = count / weight
                lift = share * self._total / whole
                if lift >= _LEAST_LIFT:
                    finds.append(Find(self._classes[place], share, lift, count / whole))
        return max(finds, key=lambda find: find.worth, default=None)
