"""A tree as if-then rules: one for each leaf, with one condition for each feature."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamtree.views import conditions, phrases
from streamtree.views.meanings import Meaning
from streamtree.views.outline import Outline
from streamtree.views.rarity import Find
from streamtree.views.tree import Edge, Feature, answer_of, weight_of

_MISSING_NOTE = (
    'A missing value meets only conditions that say "missing" or "lacks". '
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
    meaning: Meaning | None = None  # if the feature is a word, or a part of a timestamp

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
        name = phrases.word(conditions.subject(self.feature, self.meaning))
        if not self.present:
            return f"{name} {conditions.presence(False, self.meaning)}"
        if self.equals is not None:
            text = f"{name} = {phrases.word(self.equals)}"
        elif len(self.excluded) == 1:
            text = f"{name} != {phrases.word(self.excluded[0])}"
        elif self.excluded:
            text = f"{name} not in {{{', '.join(map(phrases.word, self.excluded))}}}"
        elif self.above is not None or self.at_most is not None:
            text = conditions.interval(name, self.above, self.at_most, self.meaning)
        else:
            text = f"{name} {conditions.presence(True, self.meaning)}"
        return f"({text} or missing)" if self.missing else text


@dataclass(frozen=True)
class Rule:
    """The records of one leaf: which they are, and what they say."""

    conditions: tuple[Condition, ...]
    prediction: Any  # their commonest class, or their mean
    support: float  # how many they are, each counted by its weight
    confidence: float | None  # the share of them that has the predicted class; None for a mean
    tree: int = 0  # which tree of a forest, from 0
    rare: Find | None = None  # the rare class that it finds, if any, with its share and lift

    def matches(self, x: Mapping[Any, Any]) -> bool:
        return all(condition.matches(x.get(condition.feature)) for condition in self.conditions)

    @property
    def premise(self) -> str:
        return " and ".join(map(str, self.conditions))

    def __str__(self) -> str:
        premise = f"if {self.premise} then" if self.conditions else "always"
        support = f"support {phrases.weight(self.support)}"
        if self.confidence is None:
            return f"{premise} {phrases.amount(self.prediction)}  [{support}]"
        outcome = phrases.word(self.prediction)
        figures = [support, f"confidence {phrases.percent(self.confidence)}"]
        if rare := self.rare:
            if rare.label != self.prediction:
                figures[1] = f"mostly {outcome}"
                outcome = f"{phrases.word(rare.label)} in {phrases.percent(rare.share)}"
            figures += [phrases.lift(rare), f"recall {phrases.percent(rare.recall)}"]
        return f"{premise} {outcome}  [{', '.join(figures)}]"


@dataclass(slots=True)
class _Demand:
    """A `Condition` being built on the way down. Narrowing it takes constant time."""

    feature: Feature
    meaning: Meaning | None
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
            self.feature,
            self.meaning,
            above,
            at_most,
            equals,
            excluded,
            len(excluded),
            present,
            missing,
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
            self.meaning,
        )
        return self.built


def rules_of(outline: Outline) -> list[Rule]:
    """Return the leaves' rules: those that find a rare class, then the best supported."""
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
            demands[feature] = (earlier or _Demand(feature, row.edge.meaning)).narrowed(row.edge)
        if row.is_leaf and (support := weight_of(row.node)):
            asked = tuple([demand.built or demand.build() for demand in demands.values()])
            prediction, confidence = answer_of(row.node, outline.classes)
            rules.append(
                Rule(
                    asked,
                    prediction,
                    support,
                    confidence,
                    outline.place,
                    outline.rarity.find(row.node),
                )
            )
    return sorted(rules, key=lambda rule: (-rule.rare.worth if rule.rare else 0, -rule.support))


def rules_text(outline: Outline) -> str:
    heading = [outline.title, *outline.notes, _MISSING_NOTE, ""]
    return "\n".join([*heading, *map(str, rules_of(outline))]) + "\n"
