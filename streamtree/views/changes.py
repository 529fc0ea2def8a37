"""What was restructured between two snapshots of a tree."""

from typing import Any, NamedTuple

from streamtree.views import conditions
from streamtree.views.meanings import Meanings
from streamtree.views.phrases import counted
from streamtree.views.tree import Edge, Node, children_of, edges_of


class Change(NamedTuple):
    kind: str  # "grown", "moved", "restructured" or "collapsed"
    detail: str
    removed: int = 0  # tests, here and below
    added: int = 0


def changes_between(before: list[Node], after: list[Node], meanings: Meanings) -> dict[int, Change]:
    """Return the changed nodes of `after`, by index.

    The trees are walked together from the root. Below a replaced test the nodes hold other
    records and have no counterparts, so only the top of that subtree is listed.
    """
    changes = {}
    old_tests, new_tests = _tests_under(before), _tests_under(after)
    pairs = [(0, 0)]
    while pairs:
        earlier, index = pairs.pop()
        old, new = edges_of(before[earlier], meanings), edges_of(after[index], meanings)
        if not old and not new:
            continue
        if not old or not new or _test(old) != _test(new):
            changes[index] = _replacement(old, old_tests[earlier], new_tests[index])
            continue
        was, now = ({_branch(edge): edge.child for edge in edges} for edges in (old, new))
        pairs += [(was[branch], now[branch]) for branch in was.keys() & now.keys()]
        if [edge._replace(child=0) for edge in old] != [edge._replace(child=0) for edge in new]:
            removed = sum(old_tests[was[branch]] for branch in was.keys() - now.keys())
            added = sum(new_tests[now[branch]] for branch in now.keys() - was.keys())
            detail = "in the next test, a value or missing values took another branch"
            if old[0].op == "<=" and old[0].value != new[0].value:
                detail = f"the next test was {conditions.condition(old[0])}"
            changes[index] = Change("moved", detail, removed, added)
    return changes


def summary(before: list[Node], after: list[Node], changes: dict[int, Change]) -> str:
    """Account for every test of both trees."""
    if not changes:
        return "No test has changed since the previous snapshot."
    was, now = (sum("branches" in node for node in nodes) for nodes in (before, after))
    moved = sum(change.kind == "moved" for change in changes.values())
    added = sum(change.added for change in changes.values())
    fates = {
        "unchanged": now - moved - added,
        "moved": moved,
        "removed": sum(change.removed for change in changes.values()),
        "new": added,
    }
    text = f"Since the previous snapshot, {counted(was, 'test')} became {now:,}: "
    text += ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count) + "."
    if 0 in changes and changes[0].kind == "restructured":
        text += " The root has a new test, so the whole tree was rebuilt."
    return text


def _replacement(old: list[Edge], removed: int, added: int) -> Change:
    if not old:
        return Change("grown", f"a leaf became {counted(added, 'test')}", removed, added)
    detail = f"the next test was {conditions.condition(old[0])}; {counted(removed, 'test')} became "
    if not added:
        return Change("collapsed", f"{detail}a leaf", removed, added)
    return Change("restructured", f"{detail}{added:,}", removed, added)


def _tests_under(nodes: list[Node]) -> list[int]:
    tests = [0] * len(nodes)
    for index in reversed(range(len(nodes))):
        if children := children_of(nodes[index]):
            tests[index] = 1 + sum([tests[child] for child in children])
    return tests


def _test(edges: list[Edge]) -> tuple[Any, ...]:
    """Return what two tests must share for their branches to correspond."""
    against_the_rest = edges[-1].op == "!="
    return edges[0].feature, edges[0].op, (edges[0].value,) if against_the_rest else ()


def _branch(edge: Edge) -> tuple[str, Any]:
    return edge.op, edge.value if edge.op == "==" else None
