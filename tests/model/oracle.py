"""A slow, obvious batch tree builder, written from the definitions alone.

Records are `(x, y, weight)`. Nodes come out as in a snapshot.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise

from scipy import stats

BIT = 2 * math.log(2)
CLOSE = 1e-9


def order(value):
    return (0 if isinstance(value, bool) else 2 if isinstance(value, str) else 1), value


def weight(records):
    return sum(w for _, _, w in records)


def class_counts(records):
    counts = Counter()
    for _, y, w in records:
        counts[y] += w
    return counts


def mean(records):
    return sum(Fraction(y) * w for _, y, w in records) / weight(records)


def entropy_bits(counts):
    total = sum(counts)
    return -sum(count * math.log2(count / total) for count in counts if count)


def cost(records, criterion):
    if criterion == "squared_error":
        centre = mean(records)
        return float(sum(w * (Fraction(y) - centre) ** 2 for _, y, w in records))
    counts, total = class_counts(records).values(), weight(records)
    if criterion == "gini":
        return 2 * total * (1 - sum((count / total) ** 2 for count in counts))
    if criterion == "chi_square":
        return total * (len(counts) - 1) / BIT
    return entropy_bits(counts)


def gain(records, groups, criterion):
    if criterion != "chi_square":
        return cost(records, criterion) - sum(cost(group, criterion) for group in groups)
    statistic = 0.0
    for group in groups:
        seen = class_counts(group)
        for label, count in class_counts(records).items():
            expected = count * weight(group) / weight(records)
            statistic += (seen[label] - expected) ** 2 / expected
    return statistic / BIT


def merit(records, groups, criterion, multiway):
    saved = gain(records, groups, criterion)
    if criterion == "gain_ratio":
        return saved / entropy_bits([weight(group) for group in groups])
    if criterion == "weighted_gain":
        return saved / math.log2(len(groups))
    if criterion == "chi_square" and multiway:
        freedom = (len(groups) - 1) * (len(class_counts(records)) - 1)
        return -stats.chi2.logsf(saved * BIT, freedom) if saved > CLOSE else 0.0
    return saved


def feature_tests(records, name, multiway):
    """Yield `(branches, index of the group for missing values, groups)`, in tie-breaking order."""
    present = [record for record in records if record[0].get(name) is not None]
    lacking = [record for record in records if record[0].get(name) is None]
    values = sorted({x[name] for x, _, _ in present}, key=order)
    if not values:
        return
    nominal = isinstance(values[0], str | bool)
    if nominal and multiway:
        groups = [[r for r in present if r[0][name] == value] for value in values]
        if len(groups) + bool(lacking) > 1:
            branches = [("==", value) for value in values]
            yield branches, len(groups) if lacking else None, groups + [lacking] * bool(lacking)
        return
    if nominal:
        cuts = [("==", "!=", value) for value in values if len(values) > 1]
    else:
        cuts = [("<=", ">", (a + b) / 2) for a, b in pairwise(values)]
    for first, second, value in cuts:
        sides = [[], []]
        for record in present:
            sides[record[0][name] != value if nominal else record[0][name] > value].append(record)
        branches = [(first, value), (second, value)]
        if lacking:
            yield branches, 0, [sides[0] + lacking, sides[1]]
            yield branches, 1, [sides[0], sides[1] + lacking]
        else:
            yield branches, None, sides
    if lacking:
        yield [("present", None)], 1, [present, lacking]


def all_tests(records, multiway):
    for name in sorted({name for x, _, _ in records for name in x}, key=order):
        for test in feature_tests(records, name, multiway):
            yield name, *test


def one_bit(records, criterion):
    regression = criterion == "squared_error"
    return BIT * cost(records, criterion) / weight(records) if regression else 1.0


def required_gain(records, criterion, min_gain):
    required = min_gain * one_bit(records, criterion)
    return 0.0 if cost(records, criterion) >= 128 * required else required


def may_split(records, depth, max_depth=None, min_samples_split=2):
    impure = len({y for _, y, _ in records}) > 1
    return impure and weight(records) >= min_samples_split and depth != max_depth


def best_test(records, criterion, multiway, min_gain):
    tests = list(all_tests(records, multiway))
    close = CLOSE * (cost(records, criterion) if criterion == "squared_error" else 1)
    highest_gain = max((gain(records, test[3], criterion) for test in tests), default=-math.inf)
    if highest_gain < required_gain(records, criterion, min_gain) - close:
        return None
    merits = [merit(records, test[3], criterion, multiway) for test in tests]
    best = max(merits)
    return next(test for test, each in zip(tests, merits, strict=True) if each >= best - close)


def summarise(records, classes, criterion):
    if criterion == "squared_error":
        return {"count": weight(records), "mean": float(mean(records)) if records else 0.0}
    return {"counts": [class_counts(records)[label] for label in classes]}


def build(records, criterion="info_gain", multiway=False, min_gain=0, **limits):
    classes = sorted({y for _, y, _ in records}, key=order)
    nodes, queue = [], [(list(records), 0)]
    for held, depth in queue:
        nodes.append(summarise(held, classes, criterion))
        test = may_split(held, depth, **limits) and best_test(held, criterion, multiway, min_gain)
        if test:
            name, branches, missing, groups = test
            nodes[-1]["feature"] = name
            nodes[-1]["missing"] = None if missing is None else len(queue) + missing
            nodes[-1]["branches"] = [
                {"op": op, "node": len(queue) + at} | ({} if op == "present" else {"value": value})
                for at, (op, value) in enumerate(branches)
            ]
            queue += [(group, depth + 1) for group in groups]
    return nodes


def child_for(node, x):
    value = x.get(node["feature"])
    if value is None:
        return node["missing"]
    for branch in node["branches"]:
        op, tested = branch["op"], branch.get("value")
        if op in ("<=", ">"):
            fits = (value <= tested) == (op == "<=")
        else:
            fits = op == "present" or (value == tested) == (op == "==")
        if fits:
            return branch["node"]
    return None


def assert_within_bound(document, records, tolerance, criterion="info_gain", min_gain=0, **limits):
    """Check every node's counts, threshold and cost against all its possible tests."""
    held, depths = {0: list(records)}, {0: 0}
    for index, node in enumerate(document["nodes"]):
        rows = held[index]
        summary = summarise(rows, document["classes"], criterion)
        assert node.get("counts", node.get("count")) == summary.get("counts", summary.get("count"))
        if not may_split(rows, depths[index], **limits):
            assert "feature" not in node
            continue
        whole = cost(rows, criterion)
        scale = min(whole, weight(rows)) if criterion == "chi_square" else whole
        slack = tolerance * (scale + 80 * one_bit(rows, criterion)) + 1e-7 * whole
        rivals = [test[3] for test in all_tests(rows, False)]
        gains = [gain(rows, groups, criterion) for groups in rivals]
        if "feature" not in node:
            assert max(gains, default=0) <= required_gain(rows, criterion, min_gain) + slack
            assert min_gain or not rivals
            continue
        groups = {}
        for record in rows:
            groups.setdefault(child_for(node, record[0]), []).append(record)
        assert len(groups) == 2 and None not in groups
        held |= groups
        depths |= dict.fromkeys(groups, depths[index] + 1)
        if node["branches"][0]["op"] == "<=":
            values = [x[node["feature"]] for x, _, _ in rows if x.get(node["feature"]) is not None]
            threshold = node["branches"][0]["value"]
            low = max(value for value in values if value <= threshold)
            assert threshold == (low + min(value for value in values if value > threshold)) / 2
        own = gain(rows, list(groups.values()), criterion)
        if criterion == "gain_ratio":
            ratio = merit(rows, list(groups.values()), criterion, False)
            splits = [entropy_bits([weight(group) for group in rival]) for rival in rivals]
            assert max(g - ratio * s for g, s in zip(gains, splits, strict=True)) <= slack
        else:
            assert max(gains) <= own + slack
