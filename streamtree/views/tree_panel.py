"""The report's panel on one tree: its rows, what changed in it, and its rules for rare classes."""

from collections import Counter
from typing import Any

from streamtree.views import conditions, phrases
from streamtree.views.changes import Change, changes_between, summary
from streamtree.views.colours import legend_classes
from streamtree.views.if_then import rules_of
from streamtree.views.meanings import Meanings
from streamtree.views.outline import POOLED, Outline, Row
from streamtree.views.pruning import choose_children
from streamtree.views.tree import Node, answer_of, children_of, classifies, counts_of, weight_of

_ROWS_AT_FIRST = 23  # about one screen
_CLASSES_IN_ROW = 12  # the rest share one part of its bar
_RULES_LISTED = 5


def tree_panel(
    outline: Outline,
    nodes: list[Node],
    before: list[Node] | None,
    meanings: Meanings,
    colours: dict[Any, str],
) -> dict[str, Any]:
    """`nodes` is the whole tree, and `before` the same tree in the previous snapshot."""
    changes, notes = {}, list(outline.notes)
    if before is not None:
        changes = changes_between(before, nodes, meanings)
        notes.append(summary(before, nodes, changes))
    folded = _folded_changes(outline, nodes, changes)
    opened = _opened_at_first(outline, nodes)
    rows = [
        _row(row, outline) | _marks(changes.get(row.number), folded[place], row.number in opened)
        for place, row in enumerate(outline.rows)
    ]
    legend = legend_classes(outline.classes, counts_of(nodes[0]))
    named = {*legend, *(place for row in rows for place, _ in row.get("counts", ()))}
    return {
        "name": f"Tree {outline.place + 1}",
        "title": outline.title,
        "notes": notes,
        "weighted": outline.weighted,
        "classes": {
            place: (phrases.bare(outline.classes[place]), colours[outline.classes[place]])
            for place in sorted(named)
        },
        "legend": legend,
        "moreClasses": len(outline.classes) - len(legend),
        "rows": rows,
        "rules": _rare_rules(outline),
    }


def _row(row: Row, outline: Outline) -> dict[str, Any]:
    node, edge = row.node, row.edge
    shown: dict[str, Any] = {
        "above": row.parent,
        "subject": phrases.bare(conditions.subject(edge.feature, edge.meaning)) if edge else "",
        "test": conditions.comparison(edge) if edge else conditions.condition(None),
        "weight": weight_of(node),
    }
    if row.hidden:
        shown["hidden"] = row.hidden
    prediction, share = answer_of(node, outline.classes)
    if prediction is None:
        return shown
    if not classifies(node):
        return shown | {"mean": prediction, "answer": phrases.amount(prediction)}
    assert share is not None
    counts = sorted(counts_of(node).items(), key=lambda item: (-item[1], item[0]))
    shown |= {"counts": counts[:_CLASSES_IN_ROW], "share": phrases.percent(share)}
    if len(counts) > _CLASSES_IN_ROW:
        shown["moreClasses"] = len(counts) - _CLASSES_IN_ROW
    if find := outline.rarity.find(node):
        shown["find"] = phrases.found(find, prediction)
    return shown


def _marks(change: Change | None, folded: int, starts_open: bool) -> dict[str, Any]:
    marks = {"change": change and change[:2], "foldedChanges": folded, "startsOpen": starts_open}
    return {name: mark for name, mark in marks.items() if mark}


def _opened_at_first(outline: Outline, nodes: list[Node]) -> set[int]:
    """Return the worthiest nodes, as many as it takes to fill a screen."""
    widths = Counter(outline.rows[row.parent].number for row in outline.rows[1:])
    opened, shown = {0}, 1
    for number in outline.opened or choose_children(nodes, len(nodes) * 3):
        if shown >= _ROWS_AT_FIRST:
            break
        opened.add(number)
        shown += widths[number]
    return opened


def _folded_changes(
    outline: Outline, nodes: list[Node], changes: dict[int, Change]
) -> Counter[int]:
    """Count the changes that pruning hides, by the place of the row that they are folded into."""
    if not changes:
        return Counter()
    places = {row.number: place for place, row in enumerate(outline.rows)}
    pools = {row.parent: at for at, row in enumerate(outline.rows) if row.number == POOLED}
    hosts = [0] * len(nodes)
    for index, node in enumerate(nodes):
        for child in children_of(node):
            hosts[child] = places.get(child, pools.get(hosts[index], hosts[index]))
    return Counter(hosts[index] for index in changes if index not in places)


def _rare_rules(outline: Outline) -> list[tuple[str, str]]:
    if not any(outline.rarity.find(row.node) for row in outline.rows if row.is_leaf):
        return []  # and a deep tree's rules, which take long, are not built
    unit = "a weight of {}" if outline.weighted else "{} records"
    return [
        (
            rule.premise,
            f"{phrases.word(rare.label)} in {phrases.percent(rare.share)} of "
            f"{unit.format(phrases.weight(rule.support))}: {phrases.lift(rare)}, "
            f"recall {phrases.percent(rare.recall)}",
        )
        for rule in rules_of(outline)[:_RULES_LISTED]
        if (rare := rule.rare)
    ]
