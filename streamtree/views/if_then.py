"""A tree as if-then rules: one for each leaf, with one condition for each feature."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamtree.views import phrases
from streamtree.views.outline import Outline
from streamtree.views.tree import Edge, Feature, answer_of, weight_of

_MISSING_NOTE = (
    'A missing value meets only conditions that say "missing". '
    "A record that meets no rule gets a blend of the nearest ones."
)


@dataclass(frozen=True)
class Condition:
    """Everything that a path asks of one feature."""

    feature: Feature
    above: float | None = None  # the value is greater than this
    at_most: float | None = None
    equals: Any = None
    excluded: tuple[Any, ...] = ()
    present: bool = True  # False if only a missing value will do
    missing: bool = False  # True if a missing value will do

    def matches(self, value: Any) -> bool:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return self.missing
        return (
            self.present
            and (self.above is None or value > self.above)
            and (self.at_most is None or value <= self.at_most)
            and (self.equals is None or value == self.equals)
            and value not in self.excluded
        )

    def __str__(self) -> str:
        return self._text

    @functools.cached_property  # all the rules under a node share its conditions
    def _text(self) -> str:
        name = phrases.word(self.feature)
        if not self.present:
            return f"{name} is missing"
        if self.equals is not None:
            text = f"{name} = {phrases.word(self.equals)}"
        elif len(self.excluded) == 1:
            text = f"{name} != {phrases.word(self.excluded[0])}"
        elif self.excluded:
            text = f"{name} not in {{{', '.join(map(phrases.word, self.excluded))}}}"
        elif self.at_most is not None:
            lower = "" if self.above is None else f"{phrases.number(self.above)} < "
            text = f"{lower}{name} <= {phrases.number(self.at_most)}"
        elif self.above is not None:
            text = f"{name} > {phrases.number(self.above)}"
        else:
            text = f"{name} is present"
        return f"({text} or missing)" if self.missing else text


@dataclass(frozen=True)
class Rule:
    """The records of one leaf: which they are, and what they say."""

    conditions: tuple[Condition, ...]
    prediction: Any  # their commonest class, or their mean
    support: float  # how many they are, each counted by its weight
    confidence: float | None  # the share of them that has the predicted class; None for a mean
    tree: int = 0  # which tree of a forest, from 0

    def matches(self, x: Mapping[Any, Any]) -> bool:
        return all(condition.matches(x.get(condition.feature)) for condition in self.conditions)

    def __str__(self) -> str:
        premise = " and ".join(map(str, self.conditions))
        premise = f"if {premise} then" if premise else "always"
        support = f"support {phrases.weight(self.support)}"
        if self.confidence is None:
            return f"{premise} {phrases.amount(self.prediction)}  [{support}]"
        figures = f"{support}, confidence {self.confidence:.1%}"
        return f"{premise} {phrases.word(self.prediction)}  [{figures}]"


@dataclass(slots=True)
class _Demand:
    """A `Condition` being built on the way down. Narrowing it takes constant time."""

    feature: Feature
    above: float | None = None
    at_most: float | None = None
    equals: Any = None
    # The first `n_excluded` entries count. One list serves all the demands along a path.
    excluded: list[Any] = field(default_factory=list)
    n_excluded: int = 0
    present: bool = True
    missing: bool = True
    built: Condition | None = None

    def narrowed(self, edge: Edge) -> _Demand:
        above, at_most, equals = self.above, self.at_most, self.equals
        del self.excluded[self.n_excluded :]  # what an earlier sibling added
        if edge.op == "<=":
            at_most = edge.value if at_most is None else min(at_most, edge.value)
        elif edge.op == ">":
            above = edge.value if above is None else max(above, edge.value)
        elif edge.op == "==":
            equals = edge.value
        elif edge.op == "!=":
            self.excluded.append(edge.value)
        elif edge.op == "other":
            self.excluded.extend(edge.value)
        # A branch that no value can reach was made for the missing ones.
        contradicts = (edge.op == "!=" and edge.value == equals) or (
            above is not None and at_most is not None and above >= at_most
        )
        present = self.present and edge.op != "missing" and not contradicts
        missing = self.missing and (edge.or_missing or edge.op == "missing")
        excluded = self.excluded
        return _Demand(
            self.feature, above, at_most, equals, excluded, len(excluded), present, missing
        )

    def build(self) -> Condition:
        excluded = tuple(self.excluded[: self.n_excluded]) if self.equals is None else ()
        self.built = Condition(
            self.feature,
            self.above,
            self.at_most,
            self.equals,
            excluded,
            self.present,
            self.missing,
        )
        return self.built


def rules_of(outline: Outline, tree: int = 0) -> list[Rule]:
    """Return the rules of an outline's leaves, best supported first."""
    rules = []
    demands: dict[Feature, _Demand] = {}
    replaced: list[tuple[Feature, _Demand | None]] = []  # one entry for each edge of the path
    for row in outline.rows:
        if row.edge is not None:
            while len(replaced) >= row.depth:
                feature, earlier = replaced.pop()
                if earlier is None:
                    del demands[feature]
                else:
                    demands[feature] = earlier
            feature = row.edge.feature
            earlier = demands.get(feature)
            replaced.append((feature, earlier))
            demands[feature] = (earlier or _Demand(feature)).narrowed(row.edge)
        if row.is_leaf and (support := weight_of(row.node)):
            conditions = tuple([demand.built or demand.build() for demand in demands.values()])
            prediction, confidence = answer_of(row.node, outline.classes)
            rules.append(Rule(conditions, prediction, support, confidence, tree))
    return sorted(rules, key=lambda rule: -rule.support)


def rules_text(outline: Outline) -> str:
    heading = [outline.title, *filter(None, [outline.note]), _MISSING_NOTE, ""]
    return "\n".join([*heading, *map(str, rules_of(outline))]) + "\n"
