"""One record's path through a tree, and what the helpers made of it, as text."""

from typing import Any

from streamtree.views import conditions, helping, phrases
from streamtree.views.meanings import Meanings
from streamtree.views.tree import Document, Edge, feature_of


def describe_path(
    steps: list[dict[str, Any]], document: Document | None = None, *, n_trees: int = 1
) -> str:
    """Word the steps of `Outcome.paths`: each test that a record met, then where it ended.

    The snapshot's `document` tells which features are dates and words.
    """
    meanings = Meanings(document or {})
    lines = [f"in tree 1 of {n_trees}, whose counts are weights:"] if n_trees > 1 else []
    for step in steps:
        counts = step.get("counts")
        node = step if counts is None else {"counts": list(counts.values())}
        answer = phrases.answer(node, list(counts or ()))
        if "op" in step:
            feature = feature_of(step)
            edge = Edge(feature, step["op"], step.get("value"), False, -1, meanings.get(feature))
            lines.append(f"{answer}, then {conditions.condition(edge)}")
            continue
        lines.append(answer)
        for label in sorted(counts or (), key=phrases.natural_order):
            lines.append(f"  {phrases.word(label)}: {phrases.weight(step['counts'][label])}")
        if "helpers" in step:
            lines += _helpers(step["helpers"], "forest" if n_trees > 1 else "tree", meanings)
    return "\n".join(lines) + "\n"


def _helpers(helpers: dict[str, Any], model: str, meanings: Meanings) -> list[str]:
    shares, answer = helping.shares_text(helpers["shares"], model), helpers["answer"]
    lines = [
        f"the {model} says {_verdict(helpers['tree'])}",
        f"with its helpers ({shares}), {_verdict(answer)}",
    ]
    if helpers["strongest"]:
        lines.append(f"what moved it most{_unit_of_effects(answer)}:")
    for entry in helpers["strongest"]:
        feature = feature_of(entry)
        fact = conditions.fact(feature, entry.get("value"), meanings.get(feature))
        lines.append(f"  {fact}: {entry['effect']:+.3g}")
    return lines


def _unit_of_effects(answer: dict[Any, float] | float) -> str:
    if not isinstance(answer, dict):
        return ""
    likeliest = sorted(answer, key=answer.__getitem__, reverse=True)[:2]
    return f", in log odds of {' against '.join(map(phrases.word, likeliest))}"


def _verdict(answer: dict[Any, float] | float | None) -> str:
    if isinstance(answer, int | float):
        return phrases.amount(answer)
    if not answer:
        return "nothing"
    label = max(answer, key=answer.__getitem__)
    return f"{phrases.word(label)} ({phrases.percent(answer[label])})"
