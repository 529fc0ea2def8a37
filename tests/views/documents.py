"""Snapshot documents made without streamtree's learner, and a plain reader of them."""

import operator
import random
from collections import deque
from pathlib import Path

TREE = "streamtree.tree/1"
CLASSES = ["high", "low", "middle"]
HOSTILE = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1">',
    '"]; x [label="y',
    "\x1b[31mred\x07\r\nline",
    "back\\slash\\",
    "&amp; \\N {0} <!--",
    "\u202eevil\x9b\x00",
]
OPERATORS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


def tree(nodes, classes=("no", "yes"), **extras):
    return {"format": TREE, "classes": list(classes), "nodes": nodes, **extras}


def forest(*trees):
    return {"format": "streamtree.forest/1", "classes": trees[0]["classes"], "trees": list(trees)}


def split(counts, feature, value, first, missing=None):
    """A binary test whose children are `first` and the node after it."""
    ops = ("==", "!=") if isinstance(value, str) else ("<=", ">")
    branches = [{"op": op, "value": value, "node": first + i} for i, op in enumerate(ops)]
    return {"counts": counts, "feature": feature, "missing": missing, "branches": branches}


def leaves(*counts):
    return [{"counts": list(pair)} for pair in counts]


def ages(threshold=30.5, feature="age"):
    return tree([split([5, 3], feature, threshold, 1, missing=2), *leaves([4, 0], [1, 3])])


def frauds():
    """One record in 100 is a fraud. No leaf has a majority of them, so no test saves an error."""
    nodes = [split([9900, 100], "amount", 500.0, 1), split([9700, 40], "shop", "web", 3)]
    nodes += [*leaves([200, 60], [700, 30]), split([9000, 10], "noise", 0.5, 5)]
    return tree([*nodes, *leaves([4500, 5], [4500, 5])], [False, True])


def chain(depth, nominal=False):
    """Each test cuts off one record, as the full tree of `x = i, y = i % 2` does."""
    nodes = []
    for level in range(depth):
        counts = [(depth + 2 - level - (level + label) % 2) // 2 for label in (0, 1)]
        nodes.append(split(counts, "x", f"v{level}" if nominal else level + 0.5, 2 * level + 1))
        nodes.append({"counts": [1 - level % 2, level % 2]})
    return tree([*nodes, {"counts": [1 - depth % 2, depth % 2]}])


def hostile():
    branches = [{"op": "==", "value": text, "node": i + 1} for i, text in enumerate(HOSTILE)]
    root = {"counts": [1] * len(HOSTILE), "feature": HOSTILE[0], "missing": None}
    below = [{"counts": [int(text == other) for other in HOSTILE]} for text in HOSTILE]
    return tree([{**root, "branches": branches}, *below], HOSTILE)


def from_sklearn(model):
    fitted, classifies = model.tree_, hasattr(model, "classes_")
    nodes, order = [], [0]
    for old in order:
        count, value = int(fitted.n_node_samples[old]), fitted.value[old][0]
        counts = [round(share * count) for share in value]
        node = {"counts": counts} if classifies else {"count": count, "mean": float(value[0])}
        if fitted.children_left[old] >= 0:
            test = split(None, f"x{fitted.feature[old]}", float(fitted.threshold[old]), len(order))
            del test["counts"]
            node |= test
            order += [fitted.children_left[old], fitted.children_right[old]]
        nodes.append(node)
    return (
        tree(nodes, model.classes_.tolist()) if classifies else tree(nodes, [], task="regression")
    )


def random_records(seed, n=300):
    """Noisy records with two numeric and two nominal features, each sometimes missing."""
    rng = random.Random(seed)
    records = []
    for _ in range(n):
        x = {"a": rng.randrange(20), "b": rng.random()}
        x |= {"c": rng.choice("pqrs"), "d": f"v{rng.randrange(12)}"}
        label = CLASSES[(x["a"] > 8) + (x["c"] == "q")]
        label = rng.choice(CLASSES) if rng.random() < 0.1 else label
        records.append(({k: v for k, v in x.items() if rng.random() > 0.15}, label))
    return records


def random_tree(records, seed):
    """Grow a tree of random tests, of every kind that the format has."""
    rng = random.Random(seed)
    nodes, waiting = [], deque([records])
    while waiting:
        held = waiting.popleft()
        node = {"counts": [sum(y == label for _, y in held) for label in CLASSES]}
        nodes.append(node)
        for _ in range(8):
            test = _random_test(held, rng)
            parts = {}
            for x, y in held:
                parts.setdefault(child_taken(test, x), []).append((x, y))
            if len(parts) > 1 and all(branch["node"] in parts for branch in test["branches"]):
                first = len(nodes) + len(waiting)
                for branch in test["branches"]:
                    branch["node"] += first
                lacking = any(test["feature"] not in x for x, _ in held)
                node |= test | {"missing": test["missing"] + first if lacking else None}
                waiting.extend(parts[place] for place in sorted(parts))
                break
    return tree(nodes, CLASSES)


def _random_test(held, rng):
    feature = rng.choice("abcd")
    values = sorted({x[feature] for x, _ in held if feature in x})
    kind = rng.random()
    if kind < 0.15 or not values:
        return {"feature": feature, "missing": 1, "branches": [{"op": "present", "node": 0}]}
    if kind < 0.4 and feature in "cd":
        branches = [{"op": "==", "value": v, "node": i} for i, v in enumerate(values)]
        return {"feature": feature, "missing": len(values), "branches": branches}
    test = split(None, feature, rng.choice(values), 0, missing=rng.randrange(2))
    del test["counts"]
    return test


def child_taken(node, x):
    value = x.get(node["feature"])
    if value is None:
        return node["missing"]
    for branch in node["branches"]:
        if branch["op"] == "present" or OPERATORS[branch["op"]](value, branch["value"]):
            return branch["node"]
    return None


def leaf_reached(document, x):
    """Return the leaf's index, or None where no branch takes the record."""
    index = 0
    while index is not None and "branches" in document["nodes"][index]:
        index = child_taken(document["nodes"][index], x)
    return index


def write_csv(path, records, delimiter=",", missing="", label=True):
    rows = [[*(x.get(name, missing) for name in "abcd"), y] for x, y in records]
    lines = [delimiter.join(map(str, row[: 4 + label])) for row in [[*"abcd", "label"], *rows]]
    Path(path).write_text("\n".join(lines) + "\n")
