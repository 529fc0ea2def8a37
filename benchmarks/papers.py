"""The experiments of the papers behind streamtree. See docs/papers.md.

python -m benchmarks.papers DATA [--only weighted_gain work]
"""

import math
from collections import Counter, defaultdict

import numpy as np

from benchmarks import harness
from benchmarks.harness import Data, print_table
from streamtree import ID5RClassifier

SIZES = (250, 500, 1000, 2000, 4000)


def weighted_gain(arguments):
    def rows():
        for name, step in (("car", 4), ("nursery", 8)):
            data = Data.read(arguments.data / f"papers/{name}_uci_order.csv.gz")
            trains = np.arange(len(data.y)) % step == 0
            for criterion in ("info_gain", "weighted_gain"):
                model = ID5RClassifier(criterion=criterion, min_samples_split=3)
                model.learn_many(data.X.filter(trains), data.y.filter(trains))
                right = model.predict_many(data.X.filter(~trains)) == data.y.filter(~trains)
                yield name, criterion, model.n_leaves, 100 * right.mean()

    print_table(["set", "criterion", "leaves", "accuracy, %"], rows())


def bits(counts):
    return sum(count * math.log2(sum(counts) / count) for count in counts)


class CountingTree:
    """A plain ID3 tree that counts its work. It keeps class counts per value, as ID5R does.

    A node scores its attributes at every record, or with `waits` only when the `a_max` records that
    the paper proves safe have passed. A node whose test has lost is built again.
    """

    def __init__(self, records, names, work, waits):
        self.records, self.names, self.work, self.waits = [], names, work, waits
        self.tables = {name: defaultdict(Counter) for name in names}
        self.labels, self.test, self.children, self.safe_for = set(), None, {}, 0
        for record in records:
            self.count(record)
        self.revise(None)

    def count(self, record):
        self.records.append(record)
        self.labels.add(record[1])
        for name in self.names:
            self.tables[name][record[0][name]][record[1]] += 1
        self.work["additions"] += len(self.names)

    def choose(self):
        tables = {name: table for name, table in self.tables.items() if len(table) > 1}
        self.work["scores"] += len(tables)
        size, scores = len(self.records), []
        for name, table in tables.items():
            scores.append(
                (round(sum(bits(row.values()) for row in table.values()) / size, 12), name)
            )
        scores.sort()
        if self.waits and len(scores) > 1:
            branch = max(row.total() for row in tables[scores[0][1]].values())
            lead = scores[1][0] - scores[0][0]
            self.safe_for = int((size + 1) * lead / (math.log2(branch + 2) + math.log2(math.e)))
        return scores[0][1] if scores else None

    def child(self, records):
        names = [name for name in self.names if name != self.test]
        return CountingTree(records, names, self.work, self.waits)

    def revise(self, record):
        self.safe_for -= 1
        test = self.choose() if len(self.labels) > 1 and self.safe_for < 0 else self.test
        if test != self.test:
            self.test, groups = test, defaultdict(list)
            for each in self.records:
                groups[each[0][test]].append(each)
            self.children = {value: self.child(group) for value, group in groups.items()}
        elif test is not None and record[0][test] in self.children:
            self.children[record[0][test]].learn(record)
        elif test is not None:
            self.children[record[0][test]] = self.child([record])

    def learn(self, record):
        self.count(record)
        self.revise(record)


def work(arguments):
    data = Data.read(arguments.data / "classification/nursery.csv.gz").head(max(SIZES))
    names, model = data.X.columns, ID5RClassifier()
    rebuilt, always, waiting = Counter(), Counter(), Counter()
    trees = CountingTree([], names, always, False), CountingTree([], names, waiting, True)

    def rows():
        for count, record in enumerate(data.records, 1):
            CountingTree(data.records[:count], names, rebuilt, False)
            for tree in trees:
                tree.learn(record)
            model.learn_one(*record)
            model.n_nodes  # noqa: B018 (settles the whole tree, as the others have)
            if count in SIZES:
                stats = model.stats
                ours = {"additions": stats["count_additions"], "scores": stats["features_scored"]}
                columns = (rebuilt, always, waiting, ours)
                yield count, *(f"{each['additions']:,} / {each['scores']:,}" for each in columns)

    print_table(["records", "rebuild ID3", "rescore always", "a_max", "streamtree"], rows())


if __name__ == "__main__":
    harness.run_parts(__doc__, {"weighted_gain": weighted_gain, "work": work}, needs_data=True)
