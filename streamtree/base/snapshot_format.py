"""The snapshot format's names, and the check that a document is sound. See docs/snapshots.md."""

import math
import reprlib
import zlib
from typing import Any

from streamtree.errors import FormatError

TREE_FORMATS = ("streamtree.tree/1", "streamtree.tree/2")
FOREST_FORMATS = ("streamtree.forest/1", "streamtree.forest/2")
_N_EXPERTS = 12
_BINARY_OPS = (["<=", ">"], ["==", "!="])


def trees_of(document: dict[str, Any]) -> list[dict[str, Any]]:
    return document["trees"] if document["format"] in FOREST_FORMATS else [document]


def as_name(name: Any) -> Any:
    """Return a feature's name from JSON, which holds a tuple as a list."""
    return tuple(map(as_name, name)) if type(name) is list else name


def _is_name(name: Any) -> bool:
    return all(map(_is_name, name)) if type(name) is tuple else type(name) in (str, int)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise FormatError(fault)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _are_distinct(items: Any, *kinds: type) -> bool:
    return type(items) is list and set(map(type, items)) <= {*kinds} and len({*items}) == len(items)


def _children(node: dict[str, Any], kinds: dict[Any, bool]) -> list[Any]:
    """Check an inner node's test, and return its children."""
    name = node["feature"] = as_name(node["feature"])
    branches, missing = node["branches"], node.get("missing")
    ops, children = [b["op"] for b in branches], [b["node"] for b in branches]
    _require(_is_name(name), "its feature is not a name")
    if ops == ["present"]:
        return [*children, missing]
    values = [branch["value"] for branch in branches]
    nominal = ops[0] == "=="
    _require(kinds.setdefault(name, nominal) == nominal, "its feature is both numeric and nominal")
    if ops in _BINARY_OPS:
        is_value = _is_number(values[0]) or (nominal and type(values[0]) in (str, bool))
        _require(is_value and values[0] == values[1], "its branches do not test one value")
        _require(missing is None or missing in children, "its missing values go to no branch")
        return children
    _require(set(ops) == {"=="}, "its branches are no known test")
    _require(_are_distinct(values, str, int, float, bool), "its values are not distinct")
    return children if missing is None else [*children, missing]


def _are_places(items: Any, length: int) -> bool:
    return set(map(type, items)) <= {int} and all(0 <= item < length for item in items)


def _class_counts(counts: Any, n_classes: int) -> list[Any]:
    if type(counts) is dict:
        places, counts = counts["class"], counts["count"]
        fits = _are_places(places, n_classes) and len({*places}) == len(places) == len(counts)
    else:
        fits = len(counts) == n_classes
    _require(fits, "counts and classes differ")
    return counts


def _weights(tree: dict[str, Any], regression: bool, unit: float) -> list[int]:
    """Return each node's weight, in whole units."""
    nodes, n_classes = tree["nodes"], len(tree["classes"])
    if regression:
        _require(all(_is_number(node["mean"]) for node in nodes), "a mean is not a number")
        rows = [[node["count"]] for node in nodes]
    else:
        rows = [_class_counts(node["counts"], n_classes) for node in nodes]
    if unit != 1:
        rows = [[round(count * unit) for count in row] for row in rows]
    counts, weights = [count for row in rows for count in row], list(map(sum, rows))
    are_whole = set(map(type, counts)) <= {int} and min(counts, default=0) >= 0
    _require(are_whole and max(weights) < 2**62, "a count is not a whole number")
    return weights


def _check_tree(
    tree: dict[str, Any], regression: bool, unit: float, kinds: dict[Any, bool]
) -> None:
    nodes = tree["nodes"]
    _require(type(nodes) is list and nodes, "it has no nodes")
    weights, reached = _weights(tree, regression, unit), bytearray(len(nodes))
    for index, node in enumerate(nodes):
        try:
            _require(reached[index] or not index, "no branch leads to it")
            if "feature" not in node and "branches" not in node:
                continue
            weight = 0
            for child in _children(node, kinds):
                is_below = type(child) is int and index < child < len(nodes)
                _require(is_below and not reached[child], "a branch leads to no node of its own")
                _require(weights[child], "a branch holds no records")
                reached[child], weight = True, weight + weights[child]
            _require(weight == weights[index], "its counts are not the sum of its branches'")
        except FormatError as error:
            raise FormatError(f"node {index}: {error}") from None


def _check_smoothing(tree: dict[str, Any], n_classes: int) -> None:
    smoothing = tree["smoothing"]
    if "listed" in smoothing:
        listed = [smoothing["listed"][name] for name in ("node", "label", "fast", "slow")]
        fits = _are_places(listed[0], len(tree["nodes"])) and _are_places(listed[1], n_classes)
        fits &= len(set(map(len, listed))) == 1 and all(map(_is_number, listed[2] + listed[3]))
        _require(fits, "its smoothing does not fit its nodes")
        n_classes = 0
    lengths = {"strengths": _N_EXPERTS, "mix": _N_EXPERTS}
    for name, length in (lengths | {"recent": len(tree["nodes"]) * (2 + 2 * n_classes)}).items():
        numbers = smoothing[name]
        fits = len(numbers) == length and set(map(type, numbers)) <= {int, float}
        _require(fits and math.isfinite(sum(numbers)), "its smoothing does not fit its nodes")


def helpers_checksum(helpers: dict[str, Any]) -> int:
    """Only the engine can tell whether the helpers' arrays fit, so this stands in for it."""
    numbers = sorted((name, float(number)) for name, number in helpers["numbers"].items())
    return zlib.crc32(ascii([numbers, helpers["arrays"], helpers["packed"]]).encode())


def _check_helpers(helpers: dict[str, Any], n_classes: int) -> None:
    numbers = helpers["numbers"]
    _require(all(map(_is_number, numbers.values())), "its helpers' numbers are not numbers")
    _require(helpers_checksum(helpers) == helpers["checksum"], "its helpers' checksum is wrong")
    _require(0 < numbers["n_classes"] <= n_classes, "its helpers do not fit its classes")
    for entry in helpers["summary"]["strongest"]:
        entry["feature"] = as_name(entry["feature"])


def _check_contents(document: dict[str, Any]) -> None:
    regression = document.get("task") == "regression"
    classes, trees = document["classes"], trees_of(document)
    known = document.get("known_classes", classes)
    are_labels = _are_distinct(classes, str, int, bool) and _are_distinct(known, str, int, bool)
    _require(are_labels and {*classes} <= {*known}, "its classes are not distinct labels")
    _require(not (regression and known), "a regression tree has classes")
    _require(type(trees) is list and trees, "it has no trees")
    features = document.get("features", [])
    for each in features:
        each["name"] = as_name(each["name"])
    names, unit = [each["name"] for each in features], document.get("unit", 1)
    _require(all(map(_is_name, names)) and len({*names}) == len(names), "a feature is not a name")
    _require(_is_number(unit) and unit > 0, "its unit is not a positive number")
    kinds = {each["name"]: each["kind"] == "nominal" for each in features}
    for tree in trees:
        _require(tree["classes"] == classes, "its trees have different classes")
        _check_tree(tree, regression, unit, kinds)
        if "smoothing" in tree or "smoothing" in trees[0]:
            _check_smoothing(tree, 1 if regression else len(known))
    if "helpers" in document:
        _check_helpers(document["helpers"], 1 if regression else len(known))


def check_document(document: Any) -> None:
    """Raise FormatError unless `document` is a whole snapshot that this release can read.

    Names that are lists become tuples.
    """
    name = document.get("format") if isinstance(document, dict) else None
    if name not in TREE_FORMATS + FOREST_FORMATS:
        if isinstance(name, str) and name.startswith(("streamtree.tree/", "streamtree.forest/")):
            raise FormatError(
                f"the snapshot is in the newer format {reprlib.repr(name)}; upgrade streamtree"
            )
        raise FormatError(
            f'this is not a streamtree snapshot: its "format" is not {TREE_FORMATS[0]}'
        )
    try:
        _check_contents(document)
    except FormatError as error:
        raise FormatError(f"the snapshot is damaged: {error}") from None
    except KeyError as error:
        raise FormatError(f"the snapshot is damaged: the key {error} is missing") from None
    except TypeError, IndexError, AttributeError, OverflowError, RecursionError:
        raise FormatError("the snapshot is damaged: a value has the wrong type") from None
